//! Clusters that an old eksctl made.

use serde_json::{Value, json};

use super::surroundings::{cluster_template, control_plane, create_stack, each};
use super::{HEAD, WEB, instances};
use crate::support::Cloud;

const STACK: &str = "eksctl-shop-cluster";
const OLD: &str = include_str!("stacks/old-cluster.yaml");

fn old_cluster(template: &str) -> Cloud {
    let cloud = Cloud::with(HEAD);
    let tag = [
        ("Tags.member.1.Key", "eksctl.cluster.k8s.io/v1alpha1/cluster-name"),
        ("Tags.member.1.Value", "shop"),
    ];
    create_stack(&cloud, STACK, template, &tag);
    cloud
}

/// Whether all that `old` says is still in `new`.
fn is_kept(old: &Value, new: &Value) -> bool {
    old.as_object()
        .map_or(old == new, |old| old.iter().all(|(key, value)| is_kept(value, &new[key])))
}

fn added(old: &Value, new: &Value, section: &str) -> Vec<String> {
    new[section]
        .as_object()
        .unwrap()
        .keys()
        .filter(|key| old[section][key].is_null())
        .cloned()
        .collect()
}

fn public_subnets(cloud: &Cloud) -> Vec<Value> {
    cloud.all("EC2::Subnet").into_iter().filter(|it| it["MapPublicIpOnLaunch"] == true).collect()
}

#[test]
fn an_old_stack_is_migrated_only_when_the_file_needs_it_and_only_by_adding() {
    let cloud = old_cluster(OLD);
    cloud.append("it.yaml", "vpc: {nat: {gateway: Single}}\niam: {}\naccessConfig: {}\navailabilityZones: [us-west-2b, us-west-2a]\n");
    cloud.without_writes(|| cloud.apply().ok().says("No changes."));
    let old = cluster_template(&cloud);

    cloud.append("it.yaml", &format!("{WEB}    privateNetworking: true\n"));
    cloud.converges_by(&[
        "update cluster/shop/migration/node-groups",
        "create cluster/shop/nodegroup/web",
    ]);
    let new = cluster_template(&cloud);
    assert_eq!(
        added(&old, &new, "Resources"),
        ["IngressDefaultClusterToNodeSG", "IngressNodeToDefaultClusterSG"]
    );
    assert_eq!(added(&old, &new, "Outputs"), ["ClusterSecurityGroupId"]);
    assert_eq!((instances(&cloud).len(), public_subnets(&cloud).len()), (2, 0));

    cloud.append("it.yaml", "  - {name: edge}\n");
    cloud.converges_by(&[
        "update cluster/shop/migration/public-subnets",
        "create cluster/shop/nodegroup/edge",
    ]);
    let newest = cluster_template(&cloud);
    assert_eq!(
        (
            public_subnets(&cloud).len(),
            &newest["Resources"]["SubnetPublicUSWEST2A"]["Properties"]["MapPublicIpOnLaunch"]
        ),
        (2, &json!(true))
    );
    assert!(is_kept(&old, &newest), "{newest:#}");
    cloud.is_destroyed_whole();
}

#[test]
fn public_addresses_are_turned_on_wherever_they_are_off_in_ec2_or_in_the_template() {
    let cloud = old_cluster(&OLD.replace(
        "CidrBlock: 192.168.0.0/19",
        "CidrBlock: 192.168.0.0/19, MapPublicIpOnLaunch: true",
    ));
    for (cidr, is_on) in [("192.168.0.0/19", "false"), ("192.168.32.0/19", "true")] {
        let subnet =
            cloud.all("EC2::Subnet").into_iter().find(|it| it["CidrBlock"] == cidr).unwrap();
        cloud.query(
            "ec2",
            "ModifySubnetAttribute",
            &[("SubnetId", subnet["id"].as_str().unwrap()), ("MapPublicIpOnLaunch.Value", is_on)],
        );
    }
    cloud.append("it.yaml", WEB);
    cloud.forget_calls();
    cloud.converges().says("in the template for subnet-").says("and in EC2 for subnet-");
    assert_eq!(cloud.writes().iter().filter(|it| *it == "ModifySubnetAttribute").count(), 1);
    assert_eq!(public_subnets(&cloud).len(), 2);
}

#[test]
fn the_first_fargate_profile_brings_its_role() {
    let cloud = old_cluster(OLD);
    let old = cluster_template(&cloud);
    cloud.append("it.yaml", "fargateProfiles: [{name: jobs, selectors: [{namespace: jobs}]}]\n");
    cloud.converges().says("fargate-role");
    let new = cluster_template(&cloud);
    assert_eq!(
        [added(&old, &new, "Resources"), added(&old, &new, "Outputs")],
        [["FargatePodExecutionRole"], ["FargatePodExecutionRoleARN"]]
    );
    assert!(is_kept(&old, &new));
    assert!(
        each(&cloud, "EKS::FargateProfile", "PodExecutionRoleArn")[0]
            .contains("FargatePodExecutionRole")
    );

    cloud.append("it.yaml", "iam: {fargatePodExecutionRolePermissionsBoundary: 'arn:aws:iam::aws:policy/PowerUserAccess'}\n");
    cloud.converges_by(&["update cluster/shop/fargate-role: fargatePodExecutionRolePermissionsBoundary null -> arn:aws:iam::aws:policy/PowerUserAccess"]);
}

/// Scenario S9.
#[test]
fn moving_from_aws_auth_to_access_entries_leaves_the_create_only_flag_as_it_is() {
    let cloud = old_cluster(OLD);
    let born = control_plane(&cloud)["createdAt"].clone();
    cloud.append("it.yaml", "accessConfig: {authenticationMode: API_AND_CONFIG_MAP}\n");
    assert_eq!(
        cloud.planned(),
        ["update cluster/shop: accessConfig.authenticationMode CONFIG_MAP -> API_AND_CONFIG_MAP"]
    );
    cloud.run("apply -f it.yaml --yes --allow-destroy * --adopt --prune").ok();
    let properties = &cluster_template(&cloud)["Resources"]["ControlPlane"]["Properties"];
    assert_eq!(properties["AccessConfig"], json!({"AuthenticationMode": "API_AND_CONFIG_MAP"}));

    cloud.append("it.yaml", "autoModeConfig: {enabled: true}\n");
    cloud.converges();
    let cluster = control_plane(&cloud);
    assert_eq!(
        (&cluster["createdAt"], &cluster["computeConfig"]["enabled"]),
        (&born, &json!(true))
    );
    assert!(
        cloud
            .all("IAM::Role")
            .iter()
            .any(|it| it["ManagedPolicyArns"].to_string().contains("AmazonEKSServicePolicy"))
    );
}
