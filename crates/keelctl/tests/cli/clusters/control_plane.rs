//! Edits to the VPC and the control plane.

use serde_json::{Value, json};

use super::{WEB, group, instances, live};
use crate::support::{Cloud, eventually};

fn enabled_logs(cloud: &Cloud) -> Value {
    let setups =
        cloud.eks("GET", "/clusters/shop", Value::Null)["cluster"]["logging"]["clusterLogging"]
            .clone();
    setups
        .as_array()
        .unwrap()
        .iter()
        .find(|setup| setup["enabled"] == true)
        .map_or(json!([]), |setup| setup["types"].clone())
}

#[test]
fn several_kinds_of_setting_change_in_one_apply_and_return_to_their_defaults_when_dropped() {
    let cloud = live("  version: '1.35'\n");
    let sections = "cloudWatch: {clusterLogging: {enableTypes: [audit]}}\nupgradePolicy: {supportType: standard}\nvpc: {clusterEndpoints: {privateAccess: true}}\n";
    cloud.append("it.yaml", sections);
    cloud.converges_by(&[concat!(
        "update cluster/shop: clusterEndpoints.privateAccess false -> true; ",
        r#"clusterLogging.enableTypes null -> ["audit"]; upgradePolicy.supportType EXTENDED -> STANDARD"#
    )]);
    assert_eq!(enabled_logs(&cloud), json!(["audit"]));

    cloud.edit("it.yaml", sections, "");
    assert_eq!(cloud.planned(), [""; 0], "an omitted section is left as it is");

    cloud.append("it.yaml", "cloudWatch: {}\nupgradePolicy: {}\nvpc: {}\n");
    cloud.converges();
    assert_eq!(enabled_logs(&cloud), json!([]));
    assert_eq!(cloud.the("EKS::Cluster")["UpgradePolicy"]["SupportType"], "EXTENDED");
    assert_eq!(cloud.the("EKS::Cluster")["ResourcesVpcConfig"]["EndpointPrivateAccess"], false);
}

#[test]
fn a_setting_changed_outside_the_stack_is_put_back_only_if_the_file_sets_it() {
    let cloud = live("vpc: {}\ncloudWatch: {clusterLogging: {enableTypes: [audit]}}\n");
    cloud.eks_update(
        "shop",
        ("/update-config", ""),
        json!({"logging": {"clusterLogging": [{"types": ["audit"], "enabled": false}]}}),
    );
    cloud.eks_update(
        "shop",
        ("/update-config", ""),
        json!({"resourcesVpcConfig": {"endpointPrivateAccess": true}}),
    );
    cloud.converges_by(&[r#"update cluster/shop: clusterLogging.enableTypes null -> ["audit"]"#]);
    assert_eq!(enabled_logs(&cloud), json!(["audit"]));
    assert_eq!(cloud.the("EKS::Cluster")["ResourcesVpcConfig"]["EndpointPrivateAccess"], true);
}

#[test]
fn a_nat_mode_that_gives_up_an_address_has_to_be_allowed_by_name() {
    let cloud = live(&format!("{WEB}    privateNetworking: true\n"));
    let nodes = instances(&cloud);
    cloud.append("it.yaml", "vpc: {nat: {gateway: HighlyAvailable}}\n");
    cloud.apply().exits(3).says("--allow-destroy stack/eksctl-shop-cluster/NATIP");
    assert_eq!(
        (cloud.all("EC2::NatGateway").len(), cloud.all("CloudFormation::ChangeSet").len()),
        (1, 0)
    );

    cloud.run("apply -f it.yaml --yes --allow-destroy stack/*/NATIP").ok();
    assert_eq!((cloud.all("EC2::NatGateway").len(), cloud.all("EC2::EIP").len()), (3, 3));
    assert_eq!(instances(&cloud), nodes);

    cloud.edit("it.yaml", "HighlyAvailable", "Disable");
    cloud.without_writes(|| {
        cloud
            .run("apply -f it.yaml --yes --allow-destroy *")
            .exits(3)
            .says("private nodes of web would lose their way out")
    });
}

#[test]
fn ipv6_and_nat_can_be_turned_on_and_off() {
    let cloud = live("vpc: {nat: {gateway: Disable}}\n");
    assert_eq!(cloud.all("EC2::NatGateway").len(), 0);
    cloud.edit("it.yaml", "{nat: {gateway: Disable}}", "{autoAllocateIPv6: true}");
    cloud.converges_by(&[
        "update cluster/shop/vpc: nat.gateway Disable -> Single; autoAllocateIPv6 null -> true",
    ]);
    assert_eq!(
        (cloud.all("EC2::NatGateway").len(), cloud.all("EC2::SubnetCidrBlock").len()),
        (1, 6)
    );
    cloud.edit("it.yaml", "true", "false");
    cloud.apply().exits(3).says("AutoAllocatedCIDRv6");
    cloud.run("apply -f it.yaml --yes --allow-destroy *CIDRv6").ok();
    assert_eq!(cloud.all("EC2::SubnetCidrBlock").len(), 0);
}

#[test]
fn tags_reach_everything_and_those_of_others_stay() {
    let cloud = live(&format!(
        "  tags: {{team: données, old: x}}\n{WEB}    ssh: {{publicKey: '{}'}}\n",
        super::KEY
    ));
    cloud.without_writes(|| cloud.apply().ok().says("No changes."));
    let arn = "arn%3Aaws%3Aeks%3Aus-west-2%3A123456789012%3Acluster%2Fshop";
    cloud.eks("POST", &format!("/tags/{arn}"), json!({"tags": {"theirs": "1", "team": "other"}}));
    cloud.converges_by(&["update cluster/shop: tags.team other -> données"]);

    cloud.edit("it.yaml", "old: x", "new: 7");
    let fields = "tags.new null -> 7; tags.old x -> null";
    cloud.converges_by(&[
        &format!("update cluster/shop: {fields}"),
        &format!("update cluster/shop/nodegroup/web: {fields}"),
    ]);
    for resource in [
        cloud.the("EKS::Cluster"),
        cloud.the("EC2::VPC"),
        group(&cloud, "web"),
        cloud.all("EC2::Instance").remove(0),
    ] {
        let tags = Cloud::tags(&resource);
        assert_eq!(
            json!([tags["team"], tags["new"], tags["old"]]),
            json!(["données", "7", null]),
            "{resource:#}"
        );
    }
    assert_eq!(Cloud::tags(&cloud.the("EKS::Cluster"))["theirs"], "1");

    cloud.edit("it.yaml", "  tags: {team: données, new: 7}\n", "");
    cloud.run("plan -f it.yaml --detailed-exitcode").ok().says("`tags: {}` removes them");
}

#[test]
fn a_version_goes_through_the_eks_api_one_minor_at_a_time_and_the_nodes_follow() {
    let cloud = live(&format!("  version: '1.34'\n{WEB}"));
    cloud.edit("it.yaml", "1.34", "1.35");
    cloud.forget_calls();
    cloud.converges_by(&[
        "update cluster/shop: version 1.34 -> 1.35",
        "update cluster/shop/nodegroup/web: version 1.34 -> 1.35",
    ]);
    assert_eq!(cloud.writes(), ["UpdateClusterVersion shop", "UpdateNodegroupVersion shop"]);

    // The template still says 1.34, which a later edit must not bring back.
    cloud.edit(
        "it.yaml",
        "  version: '1.35'\n",
        "  version: '1.36'\ncloudWatch: {clusterLogging: {enableTypes: [api]}}\n",
    );
    cloud.converges().says("addon/kube-proxy");
    assert_eq!(
        (&cloud.the("EKS::Cluster")["Version"], &group(&cloud, "web")["Version"]),
        (&json!("1.36"), &json!("1.36"))
    );
}

#[test]
fn a_default_add_on_that_the_user_removed_stays_away() {
    let cloud = live(WEB);
    cloud.eks("DELETE", "/clusters/shop/addons/metrics-server", Value::Null);
    eventually("its deletion", || (cloud.all("EKS::Addon").len() == 3).then_some(()));
    assert_eq!(cloud.planned(), [""; 0]);
}
