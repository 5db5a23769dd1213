//! Files and states that EKS would fail on late: they are made to work, or stopped before any write.

use serde_json::json;

use super::checks::stops;
use super::rolling::BIGGER_DISKS;
use super::{HEAD, WEB, live};
use crate::support::{Cloud, Home};

#[test]
fn nodes_that_could_never_turn_ready_are_refused() {
    for (body, reason) in [
        ("addonsConfig: {disableDefaultAddons: true}", "no network plugin"),
        ("kubernetesNetworkConfig: {ipFamily: IPv6}", "could assign no address"),
    ] {
        stops(&Cloud::with(&format!("{HEAD}{WEB}{body}")), 3).says(reason);
    }
}

#[test]
fn groups_turn_ready_beside_auto_mode() {
    let cloud = Cloud::with(&format!("{HEAD}{WEB}autoModeConfig: {{enabled: true}}"));
    cloud.converges().says("2 of 2 Ready");
}

#[test]
fn a_private_cluster_with_pod_identities_can_reach_their_service() {
    let body = "privateCluster: {enabled: true}
addons: [{name: eks-pod-identity-agent}, {name: vpc-cni, useDefaultPodIdentityAssociations: true}]";
    let cloud = Cloud::with(&format!("{HEAD}{WEB}    privateNetworking: true\n{body}"));
    cloud.converges();
    assert!(json!(cloud.all("EC2::VPCEndpoint")).to_string().contains("eks-auth"));
}

#[test]
fn a_group_with_a_lasting_health_issue_is_not_rolled() {
    let cloud = live(WEB);
    cloud.fault(json!({"kind": "health", "nodegroup": "web", "code": "Ec2SecurityGroupNotFound"}));
    cloud.append("it.yaml", BIGGER_DISKS);
    stops(&cloud, 3).says("EKS replaces no node of a group with this health issue");
}

#[test]
fn a_roll_to_a_withdrawn_release_is_refused_and_a_newer_one_gets_through() {
    let cloud = Cloud::with(&format!("{HEAD}{WEB}"));
    cloud.fault(json!({"kind": "olderImages"}));
    cloud.apply().ok();
    cloud.heal();
    cloud.fault(json!({"kind": "withdrawnImages"}));
    cloud.append("it.yaml", BIGGER_DISKS);
    stops(&cloud, 3).says("which AWS has withdrawn").says("--update-ami");
    cloud.run("apply -f it.yaml --yes --update-ami").ok();
}

#[test]
fn an_insight_about_an_addon_is_mended_by_moving_that_first() {
    let cloud = live("  version: '1.34'\naddons: [{name: coredns, version: v1.11.4-eksbuild.2}]");
    cloud.fault(json!({"kind": "insight", "version": "1.35", "status": "ERROR", "name": "EKS add-on version compatibility", "addon": "coredns"}));
    cloud.run("status -f it.yaml").says("EKS add-on version compatibility");
    cloud.edit("it.yaml", "1.34", "1.35");
    cloud.edit("it.yaml", ", version: v1.11.4-eksbuild.2", "");
    cloud.converges().says("refresh upgrade insights");
}

#[test]
fn what_aws_takes_in_no_account_is_an_error_offline() {
    let taints: Vec<_> = (0..51).map(|n| format!("{{key: k{n}, effect: NoSchedule}}")).collect();
    let group = |fields: &str| format!("managedNodeGroups: [{{name: a, {fields}}}]");
    for (body, error) in [
        (group("labels: {gpu: ''}"), "the label `gpu` has no value"),
        (group(&format!("taints: [{}]", taints.join(", "))), "there are 51 taints"),
        (group(&format!("instanceName: {}", "n".repeat(257))), "this name is too long"),
        (
            group("iam: {attachPolicy: {Statement: [{Effect: Allow, Action: 's3:*'}]}}"),
            "this statement has no `Resource`",
        ),
    ] {
        let home = Home::offline();
        home.write("it.yaml", format!("{HEAD}{body}"));
        home.run("validate -f it.yaml").exits(1).says(error).says("it.yaml:6");
    }
}

#[test]
fn long_names_make_policies_whose_names_iam_takes() {
    let (cluster, group) = ("c".repeat(45), "g".repeat(50));
    let body = format!(
        "managedNodeGroups: [{{name: {group}, iam: {{withAddonPolicies: {{externalDNS: true}}}}}}]"
    );
    Cloud::with(&format!("{}{body}", HEAD.replace("shop", &cluster))).converges();
}

#[test]
fn status_names_a_group_that_only_the_files_have() {
    let cloud = live(WEB);
    cloud.append("it.yaml", "  - name: batch\n");
    cloud.run("status -f it.yaml").says("ABSENT").says("in the files, but not in the cluster");
}
