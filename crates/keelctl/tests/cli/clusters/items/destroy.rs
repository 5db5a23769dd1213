//! Destroying a cluster that has one of everything, whole or in part.

use std::fs;

use serde_json::{Value, json};

use super::*;
use crate::clusters::WEB;
use crate::support::{Server, eventually, tool};

const EVERYTHING: &str = "
iam:
  withOIDC: true
  serviceAccounts:
    - metadata: {name: app}
      subjectPattern: 'app-*'
      wellKnownPolicies: {autoScaler: true, awsLoadBalancerController: true, certManager: true, externalDNS: true, ebsCSIController: true, efsCSIController: true, imageBuilder: true}
  podIdentityAssociations:
    - {namespace: web, serviceAccountName: app, permissionPolicyName: my-policy, permissionPolicy: {Version: 2012-10-17, Statement: [{Effect: Allow, Action: 's3:GetObject', Resource: '*'}]}}
addons: [{name: eks-pod-identity-agent}, {name: aws-ebs-csi-driver, useDefaultPodIdentityAssociations: true}]
accessConfig: {accessEntries: [{principalARN: 'IAM:role/a', accessPolicies: [{policyARN: EKS/ViewPolicy, accessScope: {type: namespace, namespaces: [web]}}]}]}
fargateProfiles: [{name: one, selectors: [{namespace: one}]}, {name: two, selectors: [{namespace: two}]}]
capabilities:
  - name: argo
    type: ARGOCD
    configuration:
      argocd:
        namespace: argo
        awsIdc: {idcInstanceArn: 'arn:aws:sso:::instance/ssoins-1234567890abcdef', idcRegion: us-west-2}
        networkAccess: {vpceIds: [vpce-0123456789abcdef0]}
        rbacRoleMappings: [{role: ADMIN, identities: [{id: u1, type: SSO_USER}]}]
karpenter: {version: 1.8.1, withSpotInterruptionQueue: true}
";

#[test]
fn everything_goes_in_order_without_the_files_or_the_kubernetes_api() {
    let cloud = live(&format!("{EVERYTHING}{WEB}"));
    rewrite(&cloud, WEB);
    cloud.fault(json!({"kind": "kubernetes"}));
    cloud.forget_calls();
    is_destroyed(&cloud);
    let writes = cloud.writes();
    let at = |write: &str| {
        writes
            .iter()
            .rposition(|it| it.starts_with(write))
            .unwrap_or_else(|| panic!("{write}: {writes:?}"))
    };
    let order = [
        "DeleteFargateProfile",
        "DeleteStack eksctl-shop-capability-role",
        "DeleteStack eksctl-shop-karpenter",
        "DeleteOpenIDConnectProvider",
        "DeleteStack eksctl-shop-cluster",
    ];
    assert!(order.map(at).is_sorted(), "{writes:?}");
    assert!(
        at("DeleteStack eksctl-shop-nodegroup-web") < at("DeleteStack eksctl-shop-addon-vpc-cni")
    );
}

#[test]
fn a_half_made_cluster_goes_and_so_does_a_half_deleted_one() {
    let cloud = cloud_with(EVERYTHING);
    cloud.fault(
        json!({"kind": "resource", "logicalId": "ControlPlane", "operation": "create", "times": 1}),
    );
    cloud.apply().exits(1);
    assert!(role(&cloud, "podidentityrole-web-app").is_object());
    cloud.run("destroy -f it.yaml --yes").ok();
    assert_eq!(cloud.all("CloudFormation::Stack").len(), 0);

    cloud.converges();
    cloud.fault(json!({"kind": "resource", "stack": "*-default-app", "logicalId": "Role1", "operation": "delete", "times": 1}));
    cloud.run("destroy -f it.yaml --yes").exits(1).says("Role1");
    assert_eq!(cloud.ids("EKS::Cluster"), ["shop"]);
    // Someone else deletes the control plane, and with it the way to tell its issuer.
    cloud.eks("DELETE", "/clusters/shop", Value::Null);
    eventually("its deletion", || cloud.ids("EKS::Cluster").is_empty().then_some(()));
    is_destroyed(&cloud);
}

#[test]
fn a_sibling_cluster_and_a_strangers_capability_are_left_alone() {
    let cloud = live("iam: {withOIDC: true}");
    cloud.write(
        "sibling.yaml",
        file("iam: {withOIDC: true}").replace("name: shop", "name: shop-addon"),
    );
    cloud.run("apply -f sibling.yaml --yes").ok();
    let capability = json!({"capabilityName": "theirs", "type": "KRO", "roleArn": format!("{IAM}:role/a"), "deletePropagationPolicy": "RETAIN"});
    cloud.eks("POST", "/clusters/shop/capabilities", capability);
    cloud.without_writes(|| {
        cloud.run("destroy -f it.yaml --yes").exits(3).says("capability/theirs")
    });
    cloud.eks("DELETE", "/clusters/shop/capabilities/theirs", Value::Null);
    eventually("its deletion", || cloud.ids("EKS::Capability").is_empty().then_some(()));

    cloud.run("destroy -f it.yaml --yes").ok();
    cloud.run("plan -f sibling.yaml --detailed-exitcode").ok();
}

#[test]
fn a_saved_plan_carries_the_values_that_are_not_known_yet() {
    let cloud = cloud_with(EVERYTHING);
    cloud.run("plan -f it.yaml --out saved").ok();
    cloud.run("apply --plan saved --yes").ok();
    assert!(
        !json!([cloud.all("IAM::Role"), cloud.all("EKS::Capability")])
            .to_string()
            .contains("known-after-apply")
    );
}

#[test]
#[ignore = "needs python"]
fn their_templates_pass_cfn_lint() {
    let lint = tool("python", "cfn-lint");
    let cloud = cloud_with(&format!("kubernetesNetworkConfig: {{ipFamily: IPv6}}{EVERYTHING}"));
    cloud.run("render -f it.yaml --out-dir out").ok();
    let files: Vec<_> =
        fs::read_dir(cloud.path("out/us-west-2")).unwrap().map(|it| it.unwrap().path()).collect();
    assert_eq!(files.len(), 10);
    let mut command = cloud.command(&lint);
    Server::start(
        command
            .args(["--non-zero-exit-code", "error", "--regions", "us-west-2", "--template"])
            .args(files),
    )
    .finish()
    .ok();
}
