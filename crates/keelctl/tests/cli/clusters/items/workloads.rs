//! Fargate profiles, capabilities, Karpenter and Flux.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::*;

const SYSTEM: &str = "{name: system, selectors: [{namespace: kube-system}]}";

#[test]
fn profiles_are_made_one_at_a_time_and_run_a_clusters_dns() {
    let cloud = cloud_with(&format!(
        "fargateProfiles: [{{name: web, selectors: [{{namespace: web}}], tags: {{a: b}}}}, {SYSTEM}]"
    ));
    cloud.converges().never_says("cannot run");
    assert!(cloud.calls().iter().all(|call| call["status"] != 409));
    assert_eq!(addon(&cloud, "coredns")["status"], "ACTIVE");
    let web = || cloud.all("EKS::FargateProfile").remove(1);
    let before = web();
    assert_eq!(before["Subnets"].as_array().unwrap().len(), 3);

    cloud.edit("it.yaml", ", tags: {a: b}", "");
    cloud.converges_by(&["update cluster/shop/fargateprofile/web: tags.a b -> null"]);
    cloud.edit("it.yaml", "{namespace: web}", "{namespace: web, labels: {on: fargate}}");
    let loss = "--allow-destroy cluster/shop/fargateprofile/web";
    is_refused(&cloud, "", loss);
    apply_with(&cloud, loss).ok();
    assert_ne!(web()["FargateProfileArn"], before["FargateProfileArn"]);
    let subnets = |profile: &Value| {
        profile["Subnets"].as_array().unwrap().iter().map(Value::to_string).collect::<BTreeSet<_>>()
    };
    assert_eq!(subnets(&web()), subnets(&before));

    rewrite(&cloud, "fargateProfiles: []");
    is_refused(&cloud, "--prune", "--allow-destroy cluster/shop/dns");
    rewrite(&cloud, &format!("fargateProfiles: [{SYSTEM}]"));
    apply_with(&cloud, "--prune").ok();
    assert_eq!(cloud.ids("EKS::FargateProfile"), ["shop|system"]);
    is_destroyed(&cloud);
}

#[test]
fn a_later_profile_gets_its_role_and_the_dns_pods_that_had_no_node() {
    let cloud = live("");
    crate::support::eventually("coredns's verdict", || {
        (addon(&cloud, "coredns")["status"] == "DEGRADED").then_some(())
    });
    rewrite(&cloud, &format!("fargateProfiles: [{SYSTEM}]"));
    cloud.converges().says("made again, to run on Fargate");
    assert_eq!(addon(&cloud, "coredns")["status"], "ACTIVE");
}

#[test]
fn a_capability_has_a_role_a_stack_and_more_access() {
    let cloud = cloud_with(
        "capabilities:
  - name: kro
    type: kro
    accessPolicies: [{policyARN: EKS/ClusterAdminPolicy, accessScope: {type: cluster}}]
  - name: argo
    type: ARGOCD
    roleArn: IAM:role/a
    configuration:
      argocd:
        awsIdc: {idcInstanceArn: 'arn:aws:sso:::instance/ssoins-1234567890abcdef'}
        rbacRoleMappings: [{role: ADMIN, identities: [{id: u1, type: SSO_USER}]}]",
    );
    cloud.converges();
    let [argo, kro] = cloud.all("EKS::Capability").try_into().unwrap();
    let role = kro["RoleArn"].as_str().unwrap().replace(&format!("{IAM}:"), "");
    assert_eq!(access_policies(&cloud, &role), ["ClusterAdminPolicy", "KROPolicy"]);

    cloud.edit("it.yaml", "ClusterAdminPolicy", "EditPolicy");
    cloud.edit("it.yaml", "role: ADMIN", "role: VIEWER");
    cloud.edit("it.yaml", &format!("    roleArn: {IAM}:role/a\n"), "");
    cloud.converges();
    assert_eq!(access_policies(&cloud, &role), ["EditPolicy", "KROPolicy"]);
    let now = cloud.all("EKS::Capability").remove(0);
    assert_eq!(
        (&now["id"], &now["Configuration"]["ArgoCd"]["RbacRoleMappings"][0]["Role"]),
        (&argo["id"], &json!("VIEWER"))
    );
    assert_ne!(now["RoleArn"], argo["RoleArn"]);

    cloud.edit("it.yaml", "type: kro", "type: ACK");
    is_refused(&cloud, "", "--allow-destroy cluster/shop/capability/kro");
    rewrite(&cloud, "capabilities: [{name: kro, type: KRO}]");
    assert_eq!(
        actions(&cloud, "--prune"),
        ["update capability/kro/access", "delete capability/argo", "delete capability/argo/role"]
    );
    apply_with(&cloud, "--prune").ok();
    assert_eq!(access_policies(&cloud, &role), ["KROPolicy"]);
    is_destroyed(&cloud);
}

#[test]
fn what_a_capability_lost_in_eks_is_put_back_and_what_it_gained_stays() {
    let cloud = live(
        "capabilities:
  - name: argo
    type: ARGOCD
    roleArn: IAM:role/a
    configuration:
      argocd:
        awsIdc: {idcInstanceArn: 'arn:aws:sso:::instance/ssoins-1234567890abcdef'}
        networkAccess: {vpceIds: [vpce-0123456789abcdef0]}
        rbacRoleMappings: [{role: ADMIN, identities: [{id: ours, type: SSO_USER}]}]",
    );
    let user = |id| json!({"id": id, "type": "SSO_USER"});
    let mappings =
        json!({"addOrUpdateRoleMappings": [{"role": "ADMIN", "identities": [user("theirs")]}]});
    let argo = json!({"networkAccess": {"vpceIds": []}, "rbacRoleMappings": mappings});
    let edit = json!({"roleArn": format!("{IAM}:role/b"), "configuration": {"argoCd": argo}});
    cloud.eks_update("shop", ("/capabilities/argo", "?capabilityName=argo"), edit);

    assert_eq!(actions(&cloud, ""), ["update capability/argo"]);
    cloud.converges();
    let now =
        cloud.eks("GET", "/clusters/shop/capabilities/argo", Value::Null)["capability"].take();
    let argo = &now["configuration"]["argoCd"];
    assert_eq!(now["roleArn"], format!("{IAM}:role/a"));
    assert_eq!(argo["networkAccess"]["vpceIds"], json!(["vpce-0123456789abcdef0"]));
    assert_eq!(argo["rbacRoleMappings"][0]["identities"], json!([user("ours"), user("theirs")]));
}

#[test]
fn karpenter_gets_its_side_in_aws_when_its_chart_is_excluded() {
    let cloud = cloud_with(
        "  tags: {karpenter.sh/discovery: shop}\niam: {withOIDC: true}\nkarpenter: {version: 1.8.1}",
    );
    cloud.converges();
    let account = cloud.kubernetes("shop").get(&account_path("karpenter", "karpenter"));
    assert_eq!(
        account["metadata"]["annotations"]["eks.amazonaws.com/role-arn"],
        format!("{IAM}:role/eksctl-shop-iamservice-role")
    );
    assert_eq!(
        cloud.eks("GET", &entry_path("role/eksctl-KarpenterNodeRole-shop"), Value::Null)["accessEntry"]
            ["type"],
        "EC2_LINUX"
    );
    assert!(
        cloud
            .all("EC2::Subnet")
            .iter()
            .all(|it| Cloud::tags(it)["kubernetes.io/cluster/shop"] == "")
    );
    assert!(
        cloud
            .all("EC2::SecurityGroup")
            .iter()
            .all(|it| Cloud::tags(it)["karpenter.sh/discovery"] == "shop")
    );

    let reads_queue = || cloud.the("IAM::ManagedPolicy").to_string().contains("sqs:ReceiveMessage");
    cloud.edit("it.yaml", "1.8.1", "1.8.1, withSpotInterruptionQueue: true");
    cloud.converges_by(&["update cluster/shop/karpenter: withSpotInterruptionQueue false -> true"]);
    assert_eq!(
        (reads_queue(), cloud.ids("Events::Rule").len(), cloud.ids("SQS::Queue").len()),
        (true, 4, 1)
    );
    cloud.edit("it.yaml", "Queue: true", "Queue: false");
    let loss = "--allow-destroy stack/eksctl-shop-karpenter/KarpenterInterruptionQueue";
    is_refused(&cloud, "", loss);
    apply_with(&cloud, loss).ok();
    assert!(!reads_queue());

    rewrite(&cloud, "iam: {serviceAccounts: []}\naccessConfig: {accessEntries: []}");
    assert_eq!(actions(&cloud, "--prune"), [""; 0]);
    is_destroyed(&cloud);
}

#[test]
fn karpenters_nodes_join_through_aws_auth_where_there_are_no_entries() {
    let cloud = cloud_with(
        "accessConfig: {authenticationMode: CONFIG_MAP}\niam: {withOIDC: true}\nkarpenter: {version: v0.30.0, createServiceAccount: true}",
    );
    cloud.converges();
    let roles = cloud.kubernetes("shop").get(AWS_AUTH)["data"]["mapRoles"].to_string();
    assert!(
        roles.contains("role/eksctl-KarpenterNodeRole-shop") && roles.contains("system:nodes"),
        "{roles}"
    );
}

#[test]
fn an_upgrade_waits_for_karpenters_nodes_to_reach_the_version_before() {
    let cloud = live("  version: '1.33'\niam: {withOIDC: true}\nkarpenter: {version: 1.8.1}");
    let labels = json!({"karpenter.sh/nodepool": "general"});
    let node = json!({"metadata": {"name": "old", "labels": labels}, "status": {"nodeInfo": {"kubeletVersion": "v1.32.9-eks-1"}}});
    cloud.kubernetes("shop").create("/api/v1/nodes", node);
    cloud.edit("it.yaml", "1.33", "1.34");
    let version = || cloud.eks("GET", "/clusters/shop", Value::Null)["cluster"]["version"].take();
    let mut run = cloud.start("apply -f it.yaml --yes");
    run.until_it_says("1 node behind 1.33, such as old");
    assert_eq!(version(), "1.33");
    cloud.kubernetes("shop").delete("/api/v1/nodes/old");
    run.finish().ok();
    assert_eq!(version(), "1.34");
}
