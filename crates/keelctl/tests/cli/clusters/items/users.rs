//! Before a thing is removed, what uses it and what others have put on it.

use super::*;
use crate::clusters::{WEB, nodes};
use crate::support::eventually;

const KARPENTER: &str = "iam: {withOIDC: true}\nkarpenter: {version: 1.8.1}";
const EBS: &str = "aws-ebs-csi-driver";

fn put_in_profile(cloud: &Cloud, role: &Value, name: &str, tags: &[(&str, &str)]) {
    let tags = tags.iter().zip(1..).flat_map(|((key, value), at)| {
        [(format!("Tags.member.{at}.Key"), *key), (format!("Tags.member.{at}.Value"), *value)]
    });
    let tags: Vec<_> = tags.collect();
    let mut fields = vec![("InstanceProfileName", name)];
    fields.extend(tags.iter().map(|(key, value)| (key.as_str(), *value)));
    cloud.query("iam", "CreateInstanceProfile", &fields);
    on_role(cloud, role, "AddRoleToInstanceProfile", &fields[..1]);
}

#[test]
fn destroy_takes_roles_out_of_the_profiles_that_karpenter_and_auto_mode_made() {
    let cloud = live(&format!("{KARPENTER}\nautoModeConfig: {{enabled: true}}"));
    let (karpenters, auto_modes) =
        (role_named(&cloud, "KarpenterNodeRole"), role_named(&cloud, "AutoMode"));
    let tags =
        [("kubernetes.io/cluster/shop", "owned"), ("karpenter.k8s.aws/ec2nodeclass", "default")];
    put_in_profile(&cloud, &karpenters, "shop_123", &tags);
    put_in_profile(
        &cloud,
        &auto_modes,
        "eks-us-west-2-shop-456",
        &[("eks:eks-cluster-name", "shop")],
    );
    put_in_profile(&cloud, &karpenters, "bastion", &tags[..1]);
    cloud
        .run("destroy -f it.yaml --dry-run")
        .ok()
        .says("shop_123")
        .says("eks-us-west-2-shop-456")
        .says("bastion");

    cloud.run("destroy -f it.yaml --yes").ok();
    assert_eq!(cloud.ids("IAM::InstanceProfile"), ["bastion"]);
    cloud.query("iam", "DeleteInstanceProfile", &[("InstanceProfileName", "bastion")]);
    is_destroyed(&cloud);
}

#[test]
fn destroy_and_prune_finish_whatever_policies_others_gave_the_roles() {
    let account =
        "serviceAccounts: [{metadata: {name: app}, wellKnownPolicies: {externalDNS: true}}]";
    let cloud = live(&format!(
        "iam: {{withOIDC: true, {account}}}\nfargateProfiles: [{{name: one, selectors: [{{namespace: one}}]}}]"
    ));
    for role in cloud.all("IAM::Role").iter().filter(|it| it["id"].as_str().unwrap().len() > 1) {
        on_role(
            &cloud,
            role,
            "AttachRolePolicy",
            &[("PolicyArn", &format!("{AWS_POLICY}/ReadOnlyAccess"))],
        );
    }
    cloud.edit("it.yaml", account, "serviceAccounts: []");
    apply_with(&cloud, "--prune").ok().says("ReadOnlyAccess");
    assert_eq!(role(&cloud, "addon-iamserviceaccount-default-app"), Value::Null);
    is_destroyed(&cloud);
}

#[test]
fn a_groups_role_that_other_instances_have_goes_only_when_asked_for_by_name() {
    let cloud = live(WEB);
    put_in_profile(&cloud, &role_named(&cloud, "NodeInst"), "shop_123", &[]);
    cloud.edit("it.yaml", "m5.large", "m6i.large");
    let loss = "--allow-destroy cluster/shop/nodegroup/web/role";
    is_refused(&cloud, "", loss);
    apply_with(&cloud, loss).ok();
    assert_eq!(cloud.the("IAM::InstanceProfile")["Roles"], json!([]));
}

#[test]
fn destroy_is_refused_while_someone_elses_role_has_karpenters_policy() {
    let cloud = live(KARPENTER);
    let (theirs, policy) = (json!({"RoleName": "a"}), cloud.ids("IAM::ManagedPolicy").remove(0));
    on_role(&cloud, &theirs, "AttachRolePolicy", &[("PolicyArn", &policy)]);
    cloud
        .without_writes(|| cloud.run("destroy -f it.yaml --yes").exits(3).says("is attached to a"));
    on_role(&cloud, &theirs, "DetachRolePolicy", &[("PolicyArn", &policy)]);
    is_destroyed(&cloud);
}

/// A cluster whose CNI runs without EKS, with a service account that EKS's would conflict with.
fn with_own_cni() -> Cloud {
    let cloud = live(WEB);
    cloud.eks("DELETE", "/clusters/shop/addons/vpc-cni?preserve=true", Value::Null);
    eventually("its end", || {
        (!cloud.ids("EKS::Addon").contains(&"shop|vpc-cni".to_owned())).then_some(())
    });
    let label = json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "eksctl"}}});
    cloud.kubernetes("shop").patch(&account_path("kube-system", "aws-node"), label);
    cloud
}

#[test]
fn a_running_cni_is_never_removed_to_retry_its_addon() {
    let cloud = with_own_cni();
    cloud.append("it.yaml", "addons: [{name: vpc-cni}]\n");
    cloud.apply().exits(1).says("resolveConflicts: overwrite");
    cloud.edit("it.yaml", "vpc-cni", "vpc-cni, resolveConflicts: overwrite");
    cloud.fault(
        json!({"kind": "call", "action": "CreateAddon", "effect": "accessDenied", "times": 1}),
    );
    cloud.apply().exits(1).says("eks:CreateAddon");
    for node in nodes(&cloud) {
        let mut conditions = node["status"]["conditions"].as_array().unwrap().iter();
        assert!(conditions.any(|it| it["type"] == "Ready" && it["status"] == "True"), "{node}");
    }
    cloud.converges();
}

#[test]
fn pruning_an_addon_that_was_never_installed_leaves_what_runs() {
    let account = "iam: {withOIDC: true, serviceAccounts: [{metadata: {name: ebs-csi-controller-sa, namespace: kube-system}, attachRoleARN: 'IAM:role/a'}]}";
    let cloud = live(account);
    rewrite(&cloud, &format!("{account}\n{WEB}addons: [{{name: {EBS}}}]"));
    cloud.apply().exits(1).says("ConfigurationConflict");
    rewrite(&cloud, &format!("{account}\n{WEB}addons: []"));
    apply_with(&cloud, "--prune").ok().says("whatever runs in the cluster stays");
    cloud.kubernetes("shop").get(&account_path("kube-system", "ebs-csi-controller-sa"));
}

const POLICY: &str = "[AWS/AmazonS3ReadOnlyAccess]";

#[test]
fn an_account_that_moves_to_pod_identity_loses_its_old_role_and_frees_the_provider() {
    let cloud = live(&format!(
        "iam: {{withOIDC: true, serviceAccounts: [{{metadata: {{name: app}}, attachPolicyARNs: {POLICY}}}]}}"
    ));
    rewrite(
        &cloud,
        &format!(
            "addons: [{{name: eks-pod-identity-agent}}]\niam: {{withOIDC: true, podIdentityAssociations: [{{namespace: default, serviceAccountName: app, permissionPolicyARNs: {POLICY}}}]}}"
        ),
    );
    cloud.run("plan -f it.yaml").ok().says("serviceaccount/default/app not in these files");
    apply_with(&cloud, "--prune").ok();
    let object = cloud.kubernetes("shop").get(&account_path("default", "app"));
    assert!(!object.to_string().contains("role-arn"), "{object}");
    assert_eq!(role(&cloud, "addon-iamserviceaccount-default-app"), Value::Null);

    cloud.edit("it.yaml", "withOIDC: true", "withOIDC: false");
    apply_with(&cloud, "--prune --allow-destroy cluster/shop/oidc").ok();
    assert_eq!(
        (cloud.ids("IAM::OIDCProvider").len(), role(&cloud, "addon-vpc-cni")),
        (0, Value::Null)
    );
}

#[test]
fn a_new_entry_that_allows_less_than_its_row_in_aws_auth_is_a_named_loss() {
    let cloud = live("iamIdentityMappings: [{arn: 'IAM:role/a', username: ops, groups: [ops]}]");
    cloud.append(
        "it.yaml",
        &format!("accessConfig: {{accessEntries: [{{principalARN: '{IAM}:role/a'}}]}}"),
    );
    is_refused(&cloud, "", "--allow-destroy cluster/shop/accessentry/123456789012/role/a");
    cloud.edit("it.yaml", "role/a'}]}", "role/a', kubernetesGroups: [ops]}]}");
    cloud.converges();
}

#[test]
fn a_new_role_that_eks_does_not_see_yet_is_waited_for() {
    for body in [
        format!("addons: [{{name: eks-pod-identity-agent}}]\niam: {{podIdentityAssociations: [{{namespace: a, serviceAccountName: b, permissionPolicyARNs: {POLICY}}}]}}"),
        "addons: [{name: eks-pod-identity-agent}, {name: vpc-cni, useDefaultPodIdentityAssociations: true}]".to_owned(),
        "fargateProfiles: [{name: one, selectors: [{namespace: one}]}]".to_owned(),
    ] {
        let cloud = cloud_with(&body);
        cloud.fault(json!({"kind": "unseenRole", "times": 2}));
        cloud.apply().ok();
        let is_refusal = |it: &&Value| it["service"] == "eks" && it["status"] == 400;
        assert_eq!(cloud.calls().iter().filter(is_refusal).count(), 2, "{body}");
    }
}

#[test]
fn a_crowd_of_service_accounts_does_not_hold_up_the_cnis_role() {
    let account = |at| {
        format!("{{metadata: {{name: app-{at}}}, roleOnly: true, attachPolicyARNs: {POLICY}}}")
    };
    let accounts: Vec<_> = (0..14).map(account).collect();
    let cloud =
        live(&format!("iam: {{withOIDC: true, serviceAccounts: [{}]}}", accounts.join(", ")));
    let writes = cloud.writes();
    let first = |text: &str| writes.iter().position(|it| it.contains(text)).unwrap();
    assert!(
        first("ExecuteChangeSet eksctl-shop-addon-vpc-cni") < first("iamserviceaccount"),
        "{writes:#?}"
    );
    assert!(
        writes.iter().rposition(|it| it.starts_with("CreateAddon"))
            < Some(first("iamserviceaccount"))
    );
}
