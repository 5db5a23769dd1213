//! `nodeGroups`: their stacks, their admission to the cluster, and their sizes.

use serde_json::{Value, json};

use super::surroundings::Theirs;
use super::{HEAD, instances, live, nodes};
use crate::support::{Cloud, Home};

/// It ends inside the group, so that a test can append fields to that.
pub const OWN: &str = "\
nodeGroups:
  - name: own
    instanceType: m5.large
    minSize: 2
    desiredCapacity: 2
    maxSize: 4
";
const STACK: &str = "eksctl-shop-nodegroup-own";
const AWS_AUTH: &str = "/api/v1/namespaces/kube-system/configmaps/aws-auth";

pub fn scaling_group(cloud: &Cloud) -> Value {
    cloud.the("AutoScaling::AutoScalingGroup")
}

pub fn sizes(cloud: &Cloud) -> String {
    let group = scaling_group(cloud);
    format!("{} {} {}", group["MinSize"], group["DesiredCapacity"], group["MaxSize"])
        .replace('"', "")
}

pub fn autoscale(cloud: &Cloud, size: usize) {
    let group = scaling_group(cloud);
    let fields = [
        ("AutoScalingGroupName", group["id"].as_str().unwrap()),
        ("DesiredCapacity", &size.to_string()),
    ];
    cloud.query("autoscaling", "SetDesiredCapacity", &fields);
    crate::support::eventually("the new nodes", || (nodes(cloud).len() == size).then_some(()));
}

fn mapped_roles(cloud: &Cloud) -> String {
    cloud.kubernetes("shop").call("GET", AWS_AUTH, Value::Null).1["data"]["mapRoles"].to_string()
}

#[test]
fn a_group_has_eksctls_stack_but_no_update_policy_and_its_nodes_join_as_declared() {
    let more = "    labels: {tier: web}\n    taints: {gpu: 'no:PreferNoSchedule'}\n    propagateASGTags: true\n    iam: {withAddonPolicies: {autoScaler: true}}\n";
    let cloud = Cloud::with(&format!("{HEAD}{OWN}{more}"));
    cloud.converges().says("2 of 2 Ready");
    for node in nodes(&cloud) {
        let labels = &node["metadata"]["labels"];
        assert_eq!(
            json!([
                labels["tier"],
                labels["alpha.eksctl.io/nodegroup-name"],
                node["spec"]["taints"]
            ]),
            json!(["web", "own", [{"key": "gpu", "value": "no", "effect": "PreferNoSchedule"}]])
        );
    }
    let tags = Cloud::tags(&scaling_group(&cloud));
    for (key, value) in [
        ("kubernetes.io/cluster/shop", "owned"),
        ("k8s.io/cluster-autoscaler/enabled", "true"),
        ("k8s.io/cluster-autoscaler/node-template/label/tier", "web"),
        ("k8s.io/cluster-autoscaler/node-template/taint/gpu", "no:PreferNoSchedule"),
    ] {
        assert_eq!(tags[key], value, "{tags}");
    }
    assert_eq!(Cloud::tags(&cloud.stack(STACK))["alpha.eksctl.io/nodegroup-type"], "unmanaged");
    let template = cloud.query("cloudformation", "GetTemplate", &[("StackName", STACK)]);
    for id in
        ["NodeGroupLaunchTemplate", "NodeInstanceProfile", "EgressInterClusterAPI", "AccessEntry"]
    {
        assert!(template.contains(id), "{id}");
    }
    assert!(!template.contains("UpdatePolicy"));
    cloud.without_writes(|| cloud.apply().ok().says("No changes."));
    cloud.is_destroyed_whole();
}

#[test]
fn a_policy_switch_changes_the_role_and_nothing_else() {
    let cloud = live(OWN);
    let before = instances(&cloud);
    cloud.append("it.yaml", "    iam: {withAddonPolicies: {externalDNS: true}}\n");
    cloud.converges_by(&[
        "update cluster/shop/nodegroup/own: iam.withAddonPolicies.externalDNS null -> true",
    ]);
    assert!(json!(cloud.all("IAM::Role")).to_string().contains("route53:ChangeResourceRecordSets"));
    assert_eq!(instances(&cloud), before);
}

#[test]
fn a_stack_that_outlasts_the_timeout_is_admitted_by_a_run_elsewhere() {
    let cloud = live("accessConfig: {authenticationMode: CONFIG_MAP}\n");
    cloud.append("it.yaml", OWN);
    cloud.fault(json!({"kind": "hold", "stack": STACK, "logicalId": "NodeGroup"}));
    let mut timeout = 1;
    // On a slow machine, the first try may end before it has made the stack.
    let ran = loop {
        timeout *= 3;
        let ran = cloud.run(&format!("apply -f it.yaml --yes --timeout {timeout}s")).exits(4);
        if cloud.stack(STACK)["StackStatus"] == "CREATE_IN_PROGRESS" {
            break ran;
        }
    };
    ran.says("own");
    assert!(!mapped_roles(&cloud).contains("NodeInstanceRole"));

    let elsewhere = Home::at(&cloud.endpoint);
    elsewhere.write("it.yaml", cloud.read("it.yaml"));
    let mut apply = elsewhere.start("apply -f it.yaml --yes");
    apply.until_it_says(&format!("wait for stack {STACK}: started"));
    cloud.heal();
    apply.finish().ok().says("2 of 2 Ready");
    assert_eq!(mapped_roles(&cloud).matches("NodeInstanceRole").count(), 1);
    assert_eq!(cloud.planned(), [""; 0]);
}

#[test]
fn dropping_a_type_replaces_only_the_nodes_that_have_it() {
    let mixed = OWN.replace(
        "instanceType: m5.large",
        "instancesDistribution: {instanceTypes: [m5.large, m6i.large]}",
    );
    let cloud = live(&mixed);
    let before = instances(&cloud);
    cloud.edit("it.yaml", "m6i.large", "m7i.large");
    cloud.converges().never_says("drained");
    assert_eq!(instances(&cloud), before);

    cloud.edit("it.yaml", "m5.large, ", "");
    cloud
        .run("plan -f it.yaml --detailed-exitcode")
        .exits(2)
        .says("instanceTypes")
        .says("2 nodes drained and replaced");
    cloud.converges();
    let types: Vec<_> =
        cloud.all("EC2::Instance").iter().map(|it| it["InstanceType"].clone()).collect();
    assert_eq!(types, ["m7i.large"; 2]);
}

#[test]
fn the_autoscalers_size_survives_an_edit_a_roll_and_a_successor() {
    let cloud = live(OWN);
    autoscale(&cloud, 4);
    let before = instances(&cloud);
    assert_eq!(cloud.planned(), [""; 0]);
    cloud.edit("it.yaml", "maxSize: 4", "maxSize: 8");
    cloud.converges_by(&["update cluster/shop/nodegroup/own: maxSize 4 -> 8"]);
    assert_eq!((sizes(&cloud), instances(&cloud)), ("2 4 8".to_owned(), before));

    for field in ["volumeSize: 100", "privateNetworking: true"] {
        cloud.append("it.yaml", &format!("    {field}\n"));
        cloud.converges().says("4 nodes drained");
        assert_eq!(sizes(&cloud), "2 4 8");
    }
}

#[test]
fn an_edited_size_is_sent_and_shrinking_drains() {
    let cloud = live(OWN);
    cloud.write(
        "it.yaml",
        format!("{HEAD}nodeGroups: [{{name: own, minSize: 3, desiredCapacity: 5, maxSize: 8}}]"),
    );
    cloud.converges().says("5 of 5 Ready");
    assert_eq!(sizes(&cloud), "3 5 8");

    cloud.write("it.yaml", format!("{HEAD}nodeGroups: [{{name: own, desiredCapacity: 2}}]"));
    cloud.converges().says("3 nodes drained and removed");
    assert_eq!((sizes(&cloud), instances(&cloud).len()), ("2 2 2".to_owned(), 2));
}

#[test]
fn pruning_a_group_leaves_a_shared_role_admitted() {
    for mode in ["CONFIG_MAP", "API"] {
        let cloud = Theirs::things("us-west-2");
        let group = |name| {
            format!(
                "  - {{name: {name}, desiredCapacity: 1, iam: {{instanceRoleARN: '((Role))'}}}}\n"
            )
        };
        let head = format!(
            "accessConfig: {{authenticationMode: {mode}}}\nnodeGroups:\n{}",
            group("stays")
        );
        cloud.declare(&format!("{head}{}", group("goes")));
        cloud.converges();
        cloud.declare(&head);
        cloud.run("apply -f it.yaml --yes --prune").ok().says("drain node group goes");
        assert_eq!(nodes(&cloud).len(), 1);
        cloud.without_writes(|| cloud.apply().ok().says("1 of 1 Ready"));
        cloud.is_destroyed_with_theirs();
    }
}

#[test]
fn a_groups_own_role_leaves_aws_auth_with_it() {
    let cloud = live(&format!("accessConfig: {{authenticationMode: CONFIG_MAP}}\n{OWN}"));
    let before = mapped_roles(&cloud);
    cloud.append("it.yaml", "    privateNetworking: true\n");
    cloud.converges().says("1 to replace");
    let after = mapped_roles(&cloud);
    assert!(after != before && after.matches("rolearn").count() == 1, "{after}");
}

#[test]
fn a_move_to_access_entries_alone_keeps_nodes_admitted_or_is_refused() {
    let cloud = live(&format!("accessConfig: {{authenticationMode: CONFIG_MAP}}\n{OWN}"));
    cloud.write(
        "part.yaml",
        format!("{HEAD}accessConfig: {{authenticationMode: API_AND_CONFIG_MAP}}\n"),
    );
    cloud.run("apply -f part.yaml --yes").ok();
    cloud.edit("part.yaml", "_AND_CONFIG_MAP", "");
    cloud.run("apply -f part.yaml --yes").exits(3).says("the nodes of own have no access entry");
    cloud.edit("it.yaml", "CONFIG_MAP", "API");
    cloud.converges();
    cloud.without_writes(|| cloud.apply().ok().says("2 of 2 Ready"));
}

#[test]
fn a_group_moves_between_the_two_lists_by_succession() {
    let cloud = live(OWN);
    for (from, to, managed) in
        [("nodeGroups", "managedNodeGroups", 1), ("managedNodeGroups", "nodeGroups", 0)]
    {
        cloud.edit("it.yaml", from, to);
        cloud.converges().says("1 to replace");
        assert_eq!((cloud.all("EKS::Nodegroup").len(), nodes(&cloud).len()), (managed, 2));
    }
    cloud.is_destroyed_whole();
}

#[test]
fn what_others_changed_is_put_back_and_what_they_added_stays() {
    let cloud = live(&format!("{OWN}    asgSuspendProcesses: [AZRebalance]\n"));
    let group = scaling_group(&cloud);
    let name = ("AutoScalingGroupName", group["id"].as_str().unwrap());
    cloud.query("autoscaling", "ResumeProcesses", &[name]);
    cloud.query(
        "autoscaling",
        "SuspendProcesses",
        &[name, ("ScalingProcesses.member.1", "AlarmNotification")],
    );
    cloud.query("autoscaling", "UpdateAutoScalingGroup", &[name, ("MaxSize", "9")]);
    cloud.converges_by(&[r#"update cluster/shop/nodegroup/own: maxSize 9 -> 4; asgSuspendProcesses null -> ["AZRebalance"]"#]);
    let group = scaling_group(&cloud).to_string();
    assert!(group.contains("AZRebalance") && group.contains("AlarmNotification"), "{group}");
}
