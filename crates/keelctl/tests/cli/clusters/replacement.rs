//! Edits that take a new group, and pruning.

use serde_json::json;

use super::{HEAD, WEB, change_web, group, group_names, instances, live};
use crate::support::{Cloud, eventually};

/// Live clusters have groups named by this hash, so it must never change.
const SUCCESSOR: &str = "web-e4e870";

#[test]
fn the_old_group_goes_only_once_its_successor_is_ready_at_the_live_size() {
    let cloud = live(WEB);
    change_web(&cloud, json!({"scalingConfig": {"desiredSize": 3}}));
    let old_nodes = instances(&cloud);
    cloud.edit("it.yaml", "m5.large", "m6i.large");
    cloud
        .run("plan -f it.yaml --detailed-exitcode")
        .exits(2)
        .says("± nodegroup/web instanceType m5.large → m6i.large")
        .says("role's ARN");

    cloud.fault(json!({"kind": "nodes", "nodegroup": "web-*"}));
    let mut apply = cloud.start("apply -f it.yaml --yes");
    apply.until_it_says(&format!("check nodes of {SUCCESSOR}: started"));
    cloud.forget_calls();
    eventually("a few looks at the nodes", || {
        (cloud.calls().iter().filter(|call| call["service"] == "kubernetes").count() > 2)
            .then_some(())
    });
    assert_eq!(group_names(&cloud), ["web", SUCCESSOR]);
    assert!(old_nodes.iter().all(|node| instances(&cloud).contains(node)));
    cloud.heal();
    apply.finish().ok();

    assert_eq!(group_names(&cloud), [SUCCESSOR]);
    let successor = group(&cloud, SUCCESSOR);
    assert_eq!(
        (
            &successor["ScalingConfig"]["DesiredSize"],
            &successor["Labels"]["alpha.eksctl.io/nodegroup-name"]
        ),
        (&json!(3), &json!("web"))
    );
    let tags = Cloud::tags(&cloud.stack(&format!("eksctl-shop-nodegroup-{SUCCESSOR}")));
    assert_eq!(
        (&tags["keelctl/nodegroup"], &tags["alpha.eksctl.io/nodegroup-name"]),
        (&json!("web"), &json!(SUCCESSOR))
    );
    assert_eq!(cloud.planned(), [""; 0]);

    cloud.edit("it.yaml", "maxSize: 4", "maxSize: 5");
    cloud.converges_by(&["update cluster/shop/nodegroup/web: maxSize 4 -> 5"]);
    cloud.is_destroyed_whole();
}

#[test]
fn each_create_only_field_takes_a_new_group() {
    let cloud = live(WEB);
    for field in [
        "spot: true",
        "privateNetworking: true",
        "availabilityZones: [us-west-2a]",
        "amiFamily: Bottlerocket",
    ] {
        let before = group_names(&cloud);
        cloud.append("it.yaml", &format!("    {field}\n"));
        cloud.apply().ok().says("1 to replace.");
        assert!(group_names(&cloud).len() == 1 && group_names(&cloud) != before, "{field}");
    }
    cloud.write("it.yaml", format!("{HEAD}{WEB}"));
    cloud.converges();
    let back = cloud.the("EKS::Nodegroup");
    assert_eq!(
        json!([back["CapacityType"], back["AmiType"], back["Subnets"].as_array().unwrap().len()]),
        json!(["ON_DEMAND", "AL2023_x86_64_STANDARD", 3])
    );
    assert_eq!(cloud.all("EC2::Instance")[0]["BlockDeviceMappings"][0]["DeviceName"], "/dev/xvda");
}

#[test]
fn an_interrupted_replacement_is_finished_or_undone_as_the_file_says() {
    for (instance_type, remaining) in [("m6i.large", SUCCESSOR), ("m5.large", "web")] {
        let cloud = live(WEB);
        cloud.edit("it.yaml", "m5.large", "m6i.large");
        cloud.fault(json!({"kind": "nodes", "nodegroup": "web-*"}));
        let mut apply = cloud.start("apply -f it.yaml --yes");
        apply.until_it_says("check nodes of web-");
        apply.interrupt().exits(130).says("Run the same command again");
        cloud.heal();

        cloud.edit("it.yaml", "m6i.large", instance_type);
        cloud
            .converges_by(&["delete cluster/shop/nodegroup/web"])
            .says("left from an unfinished replacement");
        assert_eq!(group_names(&cloud), [remaining]);
    }
}

#[test]
fn a_successor_that_fails_leaves_the_old_group_alone() {
    let cloud = live(WEB);
    let nodes = instances(&cloud);
    cloud.edit("it.yaml", "m5.large", "m6i.large");
    cloud.fault(json!({"kind": "resource", "logicalId": "ManagedNodeGroup", "operation": "create", "reason": "InsufficientInstanceCapacity", "times": 1}));
    cloud.apply().exits(1).says("Add instance types or zones");
    assert_eq!(instances(&cloud), nodes);

    cloud.edit("it.yaml", "m6i.large", "m7i.large");
    cloud.converges();
    assert_eq!(
        (
            cloud.the("EKS::Nodegroup")["InstanceTypes"].clone(),
            cloud.all("CloudFormation::Stack").len()
        ),
        (json!(["m7i.large"]), 2)
    );
}

#[test]
fn without_the_kubernetes_api_a_create_succeeds_but_no_node_is_removed() {
    let cloud = Cloud::with(&format!(
        "{HEAD}vpc: {{clusterEndpoints: {{publicAccess: false, privateAccess: true}}}}\n{WEB}"
    ));
    cloud.converges().says("the nodes of web were not checked");

    cloud.edit("it.yaml", "m5.large", "m6i.large");
    cloud.without_writes(|| {
        cloud
            .apply()
            .exits(3)
            .says("its nodes would be removed, but the Kubernetes API cannot be reached")
    });
    cloud.write("other.yaml", format!("{HEAD}managedNodeGroups: []\n"));
    cloud.without_writes(|| cloud.run("apply -f other.yaml --yes --prune").exits(3));
    cloud.is_destroyed_whole();
}

#[test]
fn the_public_endpoint_closes_only_after_a_replacement_that_needs_it() {
    let cloud = live(WEB);
    cloud.edit("it.yaml", "m5.large", "m6i.large");
    cloud
        .append("it.yaml", "vpc: {clusterEndpoints: {publicAccess: false, privateAccess: true}}\n");
    cloud.converges().never_says("not checked");
    assert_eq!(group_names(&cloud), [SUCCESSOR]);
}

#[test]
fn an_omitted_group_is_listed_and_removed_only_by_prune_and_only_from_a_list_that_the_files_have() {
    let cloud = live(&format!("{WEB}  - {{name: batch, ssh: {{publicKey: '{}'}}}}\n", super::KEY));
    cloud.write("it.yaml", format!("{HEAD}{WEB}"));
    cloud.without_writes(|| {
        cloud
            .apply()
            .ok()
            .says("nodegroup/batch not in these files; left alone (--prune removes it)")
    });
    cloud.write("bare.yaml", HEAD);
    cloud.without_writes(|| cloud.run("apply -f bare.yaml --yes --prune").ok().says("No changes."));

    cloud.run("apply -f it.yaml --yes --prune").ok().says("- nodegroup/batch");
    assert_eq!(
        (group_names(&cloud), cloud.all("EKS::Addon").len(), cloud.all("EC2::KeyPair").len()),
        (vec!["web".to_owned()], 4, 0)
    );
}

fn scale(cloud: &Cloud, name: &str, size: u32) {
    let paths = (format!("/node-groups/{name}/update-config"), format!("?nodegroupName={name}"));
    cloud.eks_update("shop", (&paths.0, &paths.1), json!({"scalingConfig": {"desiredSize": size}}));
}

#[test]
fn a_successor_grows_to_the_size_that_the_old_group_has_by_then() {
    let cloud = live(&WEB.replace("minSize: 2", "minSize: 0"));
    cloud.edit("it.yaml", "m5.large", "m6i.large");
    cloud.run("plan -f it.yaml --out saved").ok();
    scale(&cloud, "web", 4);
    cloud.run("apply --plan saved --yes").ok().says("4 of 4 Ready");

    // An autoscaler empties a successor whose nodes do not come up.
    cloud.edit("it.yaml", "m6i.large", "m7i.large");
    cloud.fault(json!({"kind": "call", "action": "DeleteStack", "effect": "accessDenied"}));
    cloud.apply().exits(1);
    cloud.heal();
    assert_eq!(
        cloud.stack(&format!("eksctl-shop-nodegroup-{SUCCESSOR}"))["EnableTerminationProtection"],
        true
    );
    let newest = group_names(&cloud).into_iter().find(|name| name != SUCCESSOR).unwrap();
    scale(&cloud, &newest, 0);
    cloud.converges().says("first grows to 4 nodes");
    assert_eq!((group_names(&cloud), instances(&cloud).len()), (vec![newest], 4));
}

#[test]
fn a_half_deleted_group_that_is_wanted_again_is_replaced_at_its_size() {
    let cloud = live(&format!("{WEB}  - name: other\n"));
    scale(&cloud, "web", 4);
    cloud.write("less.yaml", format!("{HEAD}managedNodeGroups: [{{name: other}}]\n"));
    cloud.fault(json!({"kind": "resource", "logicalId": "ManagedNodeGroup", "operation": "delete", "reason": "no", "times": 1}));
    cloud.run("apply -f less.yaml --yes --prune").exits(1);
    cloud.converges().says("whose stack is DELETE_FAILED");
    assert_eq!(instances(&cloud).len(), 6);
}

#[test]
fn what_others_added_to_a_group_goes_to_its_successor() {
    let cloud = live(WEB);
    let taint = json!({"key": "theirs", "value": "x", "effect": "PREFER_NO_SCHEDULE"});
    change_web(
        &cloud,
        json!({"labels": {"addOrUpdateLabels": {"theirs": "1"}}, "taints": {"addOrUpdateTaints": [taint]}}),
    );
    cloud.edit("it.yaml", "m5.large", "m6i.large");
    cloud.converges().says("that others added are copied over");
    let successor = group(&cloud, SUCCESSOR);
    assert_eq!(
        json!([successor["Labels"]["theirs"], successor["Taints"][0]["Key"]]),
        json!(["1", "theirs"])
    );
}
