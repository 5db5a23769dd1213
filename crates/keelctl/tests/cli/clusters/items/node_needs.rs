//! A prune or an edit takes nothing that running nodes need.

use super::*;

const GROUP: &str = "nodeGroups: [{name: own, iam: {instanceRoleARN: 'IAM:role/nodes', instanceProfileARN: 'IAM:instance-profile/nodes'}}]\n";

/// A cloud with the role and the instance profile `nodes`.
fn with_node_role(body: &str) -> Cloud {
    let cloud = Cloud::with(&file(body));
    let trust = json!({"Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "ec2.amazonaws.com"}}]});
    let (role, profile) = (("RoleName", "nodes"), ("InstanceProfileName", "nodes"));
    cloud.query("iam", "CreateRole", &[role, ("AssumeRolePolicyDocument", &trust.to_string())]);
    for policy in ["EKSWorkerNodePolicy", "EKS_CNI_Policy", "EC2ContainerRegistryPullOnly"] {
        let arn = format!("{AWS_POLICY}/Amazon{policy}");
        cloud.query("iam", "AttachRolePolicy", &[role, ("PolicyArn", &arn)]);
    }
    cloud.query("iam", "CreateInstanceProfile", &[profile]);
    cloud.query("iam", "AddRoleToInstanceProfile", &[profile, role]);
    cloud.apply().ok();
    cloud
}

#[test]
fn the_entry_or_row_that_nodes_join_by_is_pruned_only_after_them() {
    let row = "{arn: 'IAM:role/nodes', username: 'system:node:{{EC2PrivateDNSName}}', groups: [system:bootstrappers, system:nodes]}";
    let entry = "{principalARN: 'IAM:role/nodes', type: EC2_LINUX}";
    for (list, item) in [
        ("accessConfig: {accessEntries: [ITEM]}", entry),
        ("accessConfig: {authenticationMode: CONFIG_MAP}\niamIdentityMappings: [ITEM]", row),
    ] {
        let cloud = with_node_role(&format!("{GROUP}{}", list.replace("ITEM", item)));
        let emptied = list.replace("ITEM", "");
        rewrite(&cloud, &format!("{GROUP}{emptied}"));
        apply_with(&cloud, "--prune").ok().says("the nodes of own join by it").says("No changes.");

        rewrite(&cloud, &format!("nodeGroups: [{{name: other}}]\n{emptied}"));
        let said = apply_with(&cloud, "--prune").ok().stderr;
        let last = said.rfind("delete accessentry").or(said.rfind("prune aws-auth"));
        assert!(said.find("delete node group own: done") < last, "{said}");
        assert_eq!(actions(&cloud, "--prune"), [""; 0]);
    }
}

#[test]
fn the_cni_loses_its_pod_identity_or_its_policy_only_by_name() {
    let body = "managedNodeGroups: [{name: web}]
addons: [{name: eks-pod-identity-agent}]
iam: {podIdentityAssociations: [ITEM]}";
    let item = "{namespace: kube-system, serviceAccountName: aws-node, permissionPolicyARNs: [AWS/AmazonEKS_CNI_Policy]}";
    let cloud = live(&body.replace("ITEM", item));
    for item in ["", &item.replace("AmazonEKS_CNI_Policy", "CloudWatchAgentServerPolicy")] {
        rewrite(&cloud, &body.replace("ITEM", item));
        is_refused(&cloud, "--prune", "--allow-destroy cluster/shop/addon/vpc-cni/role");
    }
}

#[test]
fn a_new_role_for_the_cni_that_lacks_its_policy_is_a_named_loss() {
    let body = "managedNodeGroups: [{name: web}]\naddons: [{name: eks-pod-identity-agent}";
    let cloud = live(&format!("{body}]"));
    let identity = "{serviceAccountName: aws-node, namespace: kube-system, permissionPolicyARNs: [AWS/CloudWatchAgentServerPolicy]}";
    rewrite(&cloud, &format!("{body}, {{name: vpc-cni, podIdentityAssociations: [{identity}]}}]"));
    is_refused(&cloud, "", "--allow-destroy cluster/shop/addon/vpc-cni/role");
}

#[test]
fn the_entry_of_nodes_in_no_group_is_pruned_only_by_name() {
    let cloud = with_node_role(
        "accessConfig: {accessEntries: [{principalARN: 'IAM:role/nodes', type: EC2_LINUX}]}",
    );
    rewrite(&cloud, "accessConfig: {accessEntries: []}");
    let loss = "--allow-destroy cluster/shop/accessentry/123456789012/role/nodes";
    is_refused(&cloud, "--prune", loss);
    apply_with(&cloud, &format!("--prune {loss}")).ok();
}
