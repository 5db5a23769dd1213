//! A step sends only what its change showed, whatever others have changed since the plan.

use super::*;
use crate::clusters::surroundings::cluster_template;
use crate::support::eventually;

const CLUSTER_STACK: &str = "eksctl-shop-cluster";
const OFFICE: &str = "203.0.113.0/24";

fn endpoints(cloud: &Cloud) -> Value {
    let vpc = &cloud.eks("GET", "/clusters/shop", Value::Null)["cluster"]["resourcesVpcConfig"];
    json!([vpc["endpointPublicAccess"], vpc["endpointPrivateAccess"], vpc["publicAccessCidrs"]])
}

fn change_endpoints(cloud: &Cloud, change: Value) {
    cloud.eks_update("shop", ("/update-config", ""), json!({"resourcesVpcConfig": change}));
}

fn control_plane_in_template(cloud: &Cloud) -> Value {
    cluster_template(cloud)["Resources"]["ControlPlane"]["Properties"].take()
}

#[test]
fn a_range_that_is_narrowed_after_a_plan_is_saved_stays_narrow() {
    let cloud = live("");
    rewrite(&cloud, "vpc: {clusterEndpoints: {privateAccess: true}}");
    cloud.run("plan -f it.yaml --out saved").ok();
    change_endpoints(&cloud, json!({"publicAccessCidrs": [OFFICE]}));
    cloud.run("apply --plan saved --yes").ok();
    assert_eq!(endpoints(&cloud), json!([true, true, [OFFICE]]));
}

#[test]
fn a_range_that_is_narrowed_while_an_earlier_step_runs_stays_narrow() {
    let cloud = live("");
    change_endpoints(&cloud, json!({"publicAccessCidrs": ["203.0.0.0/16"]}));
    rewrite(&cloud, "vpc: {extraCIDRs: [10.9.0.0/16], clusterEndpoints: {privateAccess: true}}");
    cloud.fault(json!({"kind": "hold", "stack": CLUSTER_STACK, "operation": "create"}));
    let run = cloud.start("apply -f it.yaml --yes");
    let has_rule =
        || cloud.all("EC2::SecurityGroupIngress").iter().any(|it| it["CidrIp"] == "10.9.0.0/16");
    eventually("the first step", || has_rule().then_some(()));
    change_endpoints(&cloud, json!({"publicAccessCidrs": [OFFICE]}));
    cloud.heal();
    run.finish().says("was changed by something else after the plan");
    cloud.converges();
    assert_eq!(endpoints(&cloud), json!([true, true, [OFFICE]]));
}

#[test]
fn an_edit_first_makes_the_template_say_what_is_live() {
    let cloud = live("  version: '1.34'\nprivateCluster: {enabled: true}");
    cloud.edit("it.yaml", "1.34", "1.35");
    cloud.converges();
    cloud.append("it.yaml", "cloudWatch: {clusterLogging: {enableTypes: [api]}}\n");
    cloud.converges().says("template first gets the live endpoint access, version");
    let template = control_plane_in_template(&cloud);
    assert_eq!(
        (&template["Version"], &template["ResourcesVpcConfig"]["EndpointPublicAccess"]),
        (&json!("1.35"), &json!(false))
    );
    assert_eq!(endpoints(&cloud)[0], false);
}

#[test]
fn a_setting_that_the_template_only_repeats_stays_someone_elses() {
    let cloud = live("vpc: {}");
    change_endpoints(&cloud, json!({"endpointPrivateAccess": true}));
    rewrite(&cloud, "vpc: {extraCIDRs: [10.9.0.0/16]}");
    cloud.converges();
    assert_eq!(
        control_plane_in_template(&cloud)["ResourcesVpcConfig"]["EndpointPrivateAccess"],
        true
    );
    rewrite(&cloud, &format!("vpc: {{publicAccessCIDRs: [{OFFICE}]}}"));
    cloud.converges();
    assert_eq!(endpoints(&cloud), json!([true, true, [OFFICE]]));
}

#[test]
fn a_rollback_to_an_old_template_does_not_leave_the_endpoint_open() {
    let cloud = live("vpc: {clusterEndpoints: {privateAccess: true}}");
    change_endpoints(&cloud, json!({"publicAccessCidrs": [OFFICE]}));
    cloud.append("it.yaml", "cloudWatch: {clusterLogging: {enableTypes: [api]}}\n");
    cloud.fault(
        json!({"kind": "resource", "logicalId": "ControlPlane", "operation": "update", "times": 1}),
    );
    cloud.apply().exits(1);
    assert_eq!(endpoints(&cloud), json!([true, true, [OFFICE]]));
}

fn upgrade_cni(cloud: &Cloud) -> &'static str {
    let (newest, path) = ("v1.22.1-eksbuild.1", ("/addons/vpc-cni/update", "?addonName=vpc-cni"));
    cloud.eks_update("shop", path, json!({"addonVersion": newest}));
    newest
}

#[test]
fn a_saved_edit_of_values_neither_downgrades_an_addon_nor_undoes_a_newer_edit() {
    let cloud = live("");
    rewrite(&cloud, "addons: [{name: vpc-cni, configurationValues: 'env: {A: first}'}]");
    cloud.run("plan -f it.yaml --out saved").ok();
    let newest = upgrade_cni(&cloud);
    cloud.run("apply --plan saved --yes").ok();
    assert_eq!(addon(&cloud, "vpc-cni")["addonVersion"], newest);

    cloud.write(
        "newer.yaml",
        file("addons: [{name: vpc-cni, configurationValues: 'env: {A: second}'}]"),
    );
    cloud.run("apply -f newer.yaml --yes").ok();
    cloud.run("apply --plan saved --yes").exits(3);
    assert_eq!(addon(&cloud, "vpc-cni")["configurationValues"], "env: {A: second}");
}

#[test]
fn an_addon_that_is_upgraded_while_its_role_is_made_keeps_its_version() {
    let cloud = live("");
    rewrite(
        &cloud,
        "iam: {withOIDC: true}\naddons: [{name: vpc-cni, configurationValues: 'env: {}'}]",
    );
    cloud.fault(json!({"kind": "hold", "stack": "*-addon-vpc-cni"}));
    let run = cloud.start("apply -f it.yaml --yes");
    cloud.until_stack_is("eksctl-shop-addon-vpc-cni", "CREATE_IN_PROGRESS");
    let newest = upgrade_cni(&cloud);
    cloud.heal();
    run.finish().ok();
    let cni = addon(&cloud, "vpc-cni");
    assert_eq!(
        (&cni["addonVersion"], &cni["configurationValues"]),
        (&json!(newest), &json!("env: {}"))
    );
}

#[test]
fn a_pod_identity_keeps_a_setting_that_it_is_given_while_its_new_role_is_made() {
    let body = |role: &str| {
        format!(
            "addons: [{{name: eks-pod-identity-agent}}]\niam: {{podIdentityAssociations: [{{namespace: web, serviceAccountName: app, {role}}}]}}"
        )
    };
    let cloud = live(&body("roleARN: 'IAM:role/a'"));
    rewrite(&cloud, &body("permissionPolicyARNs: [AWS/AmazonS3ReadOnlyAccess]"));
    cloud.fault(json!({"kind": "hold", "stack": "*-podidentityrole-*"}));
    let run = cloud.start("apply -f it.yaml --yes");
    cloud.until_stack_is("eksctl-shop-podidentityrole-web-app", "CREATE_IN_PROGRESS");
    let (id, far) =
        (cloud.the("EKS::PodIdentityAssociation")["AssociationId"].take(), format!("{IAM}:role/b"));
    let path = format!("/clusters/shop/pod-identity-associations/{}", id.as_str().unwrap());
    cloud.eks("POST", &path, json!({"targetRoleArn": far}));
    cloud.heal();
    run.finish().ok();
    assert_eq!(cloud.the("EKS::PodIdentityAssociation")["TargetRoleArn"], far);
}
