//! `addons` and `addonsConfig`.

use serde_json::{Value, json};

use super::*;
use crate::clusters::WEB;

const EBS: &str = "aws-ebs-csi-driver";

fn names(cloud: &Cloud) -> Vec<String> {
    cloud.ids("EKS::Addon").iter().map(|id| id.replace("shop|", "")).collect()
}

#[test]
fn versions_are_shown_as_numbers_and_move_only_when_asked() {
    let cloud = live("addons: [{name: VPC-CNI, version: '1.19'}]");
    assert_eq!(addon(&cloud, "vpc-cni")["addonVersion"], "v1.19.6-eksbuild.7");
    rewrite(&cloud, "addons: [{name: vpc-cni}]");
    assert_eq!(cloud.planned(), [""; 0]);
    rewrite(&cloud, "addons: [{name: vpc-cni, version: latest}]");
    cloud.converges_by(&[
        "update cluster/shop/addon/vpc-cni: version v1.19.6-eksbuild.7 -> v1.22.1-eksbuild.1",
    ]);

    for (addons, fault) in [
        (
            "{name: kube-proxy, version: v1.36.0}",
            "EKS has no kube-proxy v1.36.0 for Kubernetes 1.34",
        ),
        ("{name: vpc-cnl}", "EKS has no add-on named `vpc-cnl`"),
    ] {
        rewrite(&cloud, &format!("addons: [{addons}]"));
        cloud.without_writes(|| cloud.apply().exits(1).says(fault).says("it.yaml:6"));
    }
    rewrite(&cloud, "addons: [{name: vpc-cni, owners: [aws], publishers: [someone]}]");
    is_refused(&cloud, "", "EKS lists it under `eks`, which is not among its publishers");
}

#[test]
fn a_pinned_version_is_checked_against_the_end_of_an_upgrade() {
    let cloud = live("  version: 1.34\naddons: [{name: kube-proxy, version: v1.34.0}]");
    cloud.edit("it.yaml", "version: 1.34\n", "version: 1.36\n");
    cloud.without_writes(|| {
        cloud.apply().exits(1).says("EKS has no kube-proxy v1.34.0 for Kubernetes 1.36")
    });
    cloud.edit("it.yaml", "v1.34.0", "v1.36.1");
    cloud.converges();
    assert_eq!(addon(&cloud, "kube-proxy")["addonVersion"], "v1.36.1-eksbuild.2");
}

#[test]
fn values_are_compared_by_meaning_and_dropped_only_if_ours() {
    let cloud =
        live(r#"addons: [{name: vpc-cni, configurationValues: '{"env": {"A": "1", "B": "2"}}'}]"#);
    rewrite(
        &cloud,
        "addons:\n- name: vpc-cni\n  configurationValues: |\n    env:\n      B: '2'\n      A: '1'",
    );
    assert_eq!(cloud.planned(), [""; 0]);
    cloud.edit("it.yaml", "B: '2'", "apiKey: hunter2");
    cloud.run("plan -f it.yaml --out saved").ok().never_says("hunter2");
    assert!(!cloud.read("saved").contains("hunter2"));
    cloud.converges_by(&["update cluster/shop/addon/vpc-cni: configurationValues.env.apiKey null -> (hidden); configurationValues.env.B (hidden) -> null"]).never_says("hunter2");

    // A file that does not declare it says nothing of its values.
    rewrite(&cloud, "addons: []");
    assert_eq!(actions(&cloud, "--prune"), [""; 0]);

    cloud.eks_update(
        "shop",
        ("/addons/kube-proxy/update", "?addonName=kube-proxy"),
        json!({"configurationValues": "mode: ipvs"}),
    );
    rewrite(&cloud, "addons: [{name: vpc-cni}, {name: kube-proxy, version: latest}]");
    cloud.converges().says("has configurationValues, which keelctl did not set; left as it is");
    assert_eq!(addon(&cloud, "vpc-cni")["configurationValues"], "{}");
    assert_eq!(addon(&cloud, "kube-proxy")["configurationValues"], "mode: ipvs");
}

#[test]
fn prune_takes_an_addon_and_its_role_but_no_default_one() {
    let cloud = cloud_with(&format!("iam: {{withOIDC: true}}\naddons: [{{name: {EBS}}}]\n{WEB}"));
    cloud.converges();
    for (name, policy) in
        [("vpc-cni", "AmazonEKS_CNI_Policy"), (EBS, "service-role/AmazonEBSCSIDriverPolicy")]
    {
        let (addon, role) = (addon(&cloud, name), role(&cloud, &format!("addon-{name}")));
        assert_eq!(
            (&addon["status"], &addon["serviceAccountRoleArn"]),
            (&json!("ACTIVE"), &role["Arn"])
        );
        assert_eq!(role["ManagedPolicyArns"], json!([format!("{AWS_POLICY}/{policy}")]));
    }
    rewrite(&cloud, "");
    assert_eq!(actions(&cloud, "--prune"), [""; 0]);
    rewrite(&cloud, "addons: []");
    cloud.without_writes(|| {
        cloud.apply().ok().says("not in these files; left alone (--prune removes it)")
    });
    assert_eq!(
        actions(&cloud, "--prune"),
        [format!("delete addon/{EBS}"), format!("delete addon/{EBS}/role")]
    );
    apply_with(&cloud, "--prune").ok();
    assert_eq!(names(&cloud), ["coredns", "kube-proxy", "metrics-server", "vpc-cni"]);
    assert!(role(&cloud, "addon-vpc-cni").is_object());
}

#[test]
fn turning_oidc_on_gives_the_cni_its_role_even_if_interrupted() {
    let cloud = live("");
    rewrite(&cloud, "iam: {withOIDC: true}");
    cloud.fault(
        json!({"kind": "call", "action": "UpdateAddon", "effect": "accessDenied", "times": 1}),
    );
    cloud.apply().exits(1).says("eks:UpdateAddon");
    assert_eq!(actions(&cloud, ""), ["update addon/vpc-cni"]);
    cloud.converges();
    assert_eq!(
        addon(&cloud, "vpc-cni")["serviceAccountRoleArn"],
        role(&cloud, "addon-vpc-cni")["Arn"]
    );
}

#[test]
fn an_addon_moves_between_the_ways_to_a_role() {
    let body = |more: &str| {
        format!(
            "iam: {{withOIDC: true}}\naddons: [{{name: eks-pod-identity-agent}}, {{name: vpc-cni, {more}}}]"
        )
    };
    let cloud = live(&body("attachPolicyARNs: [AWS/AmazonVPCFullAccess]"));
    rewrite(&cloud, &body(""));
    assert_eq!(actions(&cloud, ""), ["update addon/vpc-cni/role"]);
    cloud.converges();
    assert_eq!(
        role(&cloud, "addon-vpc-cni")["ManagedPolicyArns"],
        json!([format!("{AWS_POLICY}/AmazonEKS_CNI_Policy")])
    );

    rewrite(&cloud, &body("useDefaultPodIdentityAssociations: true"));
    cloud.converges();
    let identity = || cloud.the("EKS::PodIdentityAssociation");
    assert_eq!(
        identity()["RoleArn"],
        role(&cloud, "addon-vpc-cni-podidentityrole-aws-node")["Arn"]
    );
    assert_eq!(addon(&cloud, "vpc-cni")["serviceAccountRoleArn"], Value::Null);

    rewrite(
        &cloud,
        &body(
            "podIdentityAssociations: [{namespace: kube-system, serviceAccountName: aws-node, roleARN: 'IAM:role/a'}]",
        ),
    );
    apply_with(&cloud, "--prune").ok();
    assert_eq!(identity()["RoleArn"], format!("{IAM}:role/a"));
    assert_eq!(cloud.all("CloudFormation::Stack").len(), 1);

    rewrite(&cloud, &body("serviceAccountRoleARN: 'IAM:role/b'"));
    cloud.converges();
    assert_eq!(
        (
            cloud.ids("EKS::PodIdentityAssociation").len(),
            &addon(&cloud, "vpc-cni")["serviceAccountRoleArn"]
        ),
        (0, &json!(format!("{IAM}:role/b")))
    );
    is_destroyed(&cloud);
}

#[test]
fn a_conflict_is_named_and_overwritten_only_when_asked() {
    let account = "iam: {withOIDC: true, serviceAccounts: [{metadata: {name: ebs-csi-controller-sa, namespace: kube-system}, attachRoleARN: 'IAM:role/a'}]}";
    let cloud = live(&format!("{account}\n{WEB}"));
    cloud.append("it.yaml", &format!("addons: [{{name: {EBS}}}]\n"));
    cloud.apply().exits(1).says("ConfigurationConflict").says("resolveConflicts: overwrite");
    cloud.edit("it.yaml", EBS, &format!("{EBS}, resolveConflicts: overwrite"));
    cloud.converges().says("it is CREATE_FAILED: it is made again");
    assert_eq!(addon(&cloud, EBS)["status"], "ACTIVE");

    cloud.edit("it.yaml", "resolveConflicts: overwrite", "namespaceConfig: {namespace: storage}");
    let loss = format!("--allow-destroy cluster/shop/addon/{EBS}");
    is_refused(&cloud, "", &loss);
    apply_with(&cloud, &loss).ok().says("and is then made again");
    assert_eq!(addon(&cloud, EBS)["namespaceConfig"]["namespace"], "storage");
    cloud.kubernetes("shop").get(&account_path("kube-system", "ebs-csi-controller-sa"));
}
