//! `--target`, `--exclude`, the turns of groups, and edits that must replace no node.

use serde_json::{Value, json};

use crate::support::Cloud;

const CLUSTER: &str = "
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata: {name: shop, region: us-west-2, version: '1.34'}
managedNodeGroups:
  - {name: a, desiredCapacity: 1, tags: {team: one, old: x}}
  - {name: b, desiredCapacity: 1}
  - {name: c, desiredCapacity: 1}
";

#[test]
fn a_control_plane_moves_today_and_its_groups_tomorrow() {
    let cloud = Cloud::with(CLUSTER);
    cloud.apply().ok();
    let versions = || -> Vec<Value> {
        cloud.all("EKS::Nodegroup").iter().map(|it| it["Version"].clone()).collect()
    };
    cloud.edit("it.yaml", "1.34", "1.35");
    cloud
        .run("apply -f it.yaml --yes --exclude cluster/shop/nodegroup/bb")
        .exits(1)
        .says("names nothing");
    cloud.run("plan -f it.yaml --exclude cluster/shop/nodegroups/b").exits(1).says("names nothing");
    cloud
        .run("apply -f it.yaml --yes --target cluster/shop")
        .ok()
        .says("nodegroup/a left out, by --target");
    assert_eq!(cloud.the("EKS::Cluster")["Version"], "1.35");
    assert_eq!(versions(), ["1.34", "1.34", "1.34"]);
    cloud.run("apply -f it.yaml --yes --target cluster/shop/nodegroup/b").ok();
    assert_eq!(versions(), ["1.34", "1.35", "1.34"]);

    let ran = cloud.run("apply -f it.yaml --yes --max-parallel-groups 2").ok();
    let at = |text: &str| ran.stderr.find(text).unwrap_or_else(|| panic!("{text}\n{ran}"));
    assert!(at("roll nodes of c: started") < at("roll nodes of a: done"), "{ran}");
    assert_eq!(versions(), ["1.35", "1.35", "1.35"]);
}

#[test]
fn an_edit_of_tags_replaces_no_node_and_the_launch_template_catches_up_at_the_next_roll() {
    let groups = "managedNodeGroups: [{name: a, desiredCapacity: 1, tags: &tags {team: one, old: x}}]\n\
                  nodeGroups: [{name: b, desiredCapacity: 1, tags: *tags}]\n";
    let cloud =
        Cloud::with(&(CLUSTER.split("managedNodeGroups").next().unwrap().to_owned() + groups));
    cloud.apply().ok();
    let of = |kind: &str| -> Vec<Value> {
        cloud.all(kind).iter().map(Cloud::tags).map(|it| json!([it["team"], it["old"]])).collect()
    };
    let instances = cloud.ids("EC2::Instance");

    // A run that stops before it has tagged the machines leaves that to the next.
    cloud.edit("it.yaml", "team: one, old: x", "team: two");
    cloud.fault(json!({"kind": "call", "action": "CreateTags", "effect": "accessDenied"}));
    cloud.apply().exits(1);
    cloud.heal();
    cloud.converges().says("its machines are tagged as they run");
    assert_eq!(cloud.ids("EC2::Instance"), instances);
    assert_eq!(of("EC2::Instance"), vec![json!(["two", null]); 2]);
    assert_eq!(of("AutoScaling::AutoScalingGroup"), vec![json!(["two", null]); 2]);

    cloud.edit("it.yaml", "1.34", "1.35");
    cloud.converges();
    assert!(cloud.ids("EC2::Instance").iter().all(|it| !instances.contains(it)));
    assert_eq!(of("EC2::Instance"), vec![json!(["two", null]); 2]);
}
