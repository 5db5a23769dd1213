//! When AWS, the network or the user gets in the way.

use serde_json::{Value, json};

use super::{HEAD, WEB, group_names, instances, live};
use crate::support::{Cloud, Home, eventually};

const WEB_STACK: &str = "eksctl-shop-nodegroup-web";

#[test]
fn a_failed_cluster_names_the_resource_and_the_reason_and_the_next_apply_recovers() {
    let cloud = Cloud::with(&format!("{HEAD}{WEB}"));
    let reason = "The maximum number of addresses has been reached.";
    cloud.fault(json!({"kind": "resource", "logicalId": "NATIP", "operation": "create", "reason": reason, "times": 1}));
    let failed = cloud
        .apply()
        .exits(1)
        .says("NATIP (AWS::EC2::EIP) CREATE_FAILED")
        .says("Service Quotas")
        .never_says("cancelled");
    assert_eq!(failed.stderr.matches(reason).count(), 1, "{failed}");
    assert_eq!(cloud.stack("eksctl-shop-cluster")["StackStatus"], "ROLLBACK_COMPLETE");

    cloud.converges().says("is ROLLBACK_COMPLETE: it is deleted and made again");
    cloud.is_destroyed_whole();
}

#[test]
fn a_failed_group_is_told_before_its_rollback_ends_and_is_made_again() {
    let cloud = Cloud::with(&format!("{HEAD}{WEB}  - name: other\n"));
    cloud.fault(json!({"kind": "resource", "stack": WEB_STACK, "logicalId": "ManagedNodeGroup", "reason": "NodeCreationFailure", "times": 1}));
    cloud.fault(json!({"kind": "hold", "stack": WEB_STACK, "operation": "delete"}));
    let mut apply = cloud.start("apply -f it.yaml --yes");
    apply
        .until_it_says("next: ")
        .says("ManagedNodeGroup (AWS::EKS::Nodegroup) CREATE_FAILED")
        .says("NodeCreationFailure");
    cloud.until_stack_is(WEB_STACK, "ROLLBACK_IN_PROGRESS");
    cloud.heal();
    apply.finish().exits(1).says("check nodes of other: done");
    assert_eq!(group_names(&cloud), ["other"]);

    cloud
        .converges()
        .says(&format!("stack {WEB_STACK} is ROLLBACK_COMPLETE: it is deleted and made again"))
        .says("2 of 2 Ready");
    assert_eq!(group_names(&cloud), ["other", "web"]);
}

#[test]
fn after_a_timeout_the_same_command_on_another_machine_finishes_the_job() {
    let cloud = Cloud::with(&format!("{HEAD}{WEB}"));
    cloud.fault(json!({"kind": "hold", "logicalId": "ControlPlane"}));
    cloud
        .times_out("apply -f it.yaml --yes", |_| !cloud.stack("eksctl-shop-cluster").is_null())
        .says("still running cluster/shop (us-west-2): create VPC and control plane");
    assert_eq!(cloud.planned(), ["wait cluster/shop"]);

    let elsewhere = Home::at(&cloud.endpoint);
    elsewhere.write("it.yaml", cloud.read("it.yaml"));
    let mut apply = elsewhere.start("apply -f it.yaml --yes");
    apply.until_it_says("wait for stack eksctl-shop-cluster: started");
    cloud.heal();
    apply.finish().ok().says("2 of 2 Ready");
    assert_eq!(
        (cloud.all("EC2::VPC").len(), cloud.all("EKS::Addon").len(), cloud.planned().len()),
        (1, 4, 0)
    );
}

#[test]
fn nodes_that_are_not_ready_never_give_exit_0() {
    let cloud = live("");
    cloud.append("it.yaml", WEB);
    cloud.fault(json!({"kind": "nodes"}));
    let mut apply = cloud.start("apply -f it.yaml --yes");
    apply.until_it_says("check nodes of web: started");
    apply.interrupt().exits(130);
    // The stacks are done, so the plan is empty. The cluster is no better for that.
    cloud
        .times_out("apply -f it.yaml --yes", |ran| ran.has_said("check nodes of web"))
        .says("No changes.")
        .says("check nodes of web");
    assert_eq!(cloud.run("status -o json").ok().json()["clusters"][0]["healthy"], false);
    cloud.heal();
    cloud.without_writes(|| cloud.apply().ok());
}

#[test]
fn add_ons_that_a_create_did_not_get_to_are_made_by_the_next_apply() {
    let cloud = Cloud::with(HEAD);
    cloud.fault(
        json!({"kind": "call", "action": "CreateAddon", "effect": "accessDenied", "skip": 1}),
    );
    cloud.apply().exits(1).says("eks:CreateAddon");
    cloud.heal();
    assert_eq!(cloud.planned().len(), 3);
    cloud.converges();
    assert_eq!(cloud.all("EKS::Addon").len(), 4);
}

#[test]
fn a_failed_update_rolls_back_and_a_failed_rollback_is_finished_by_the_next_apply() {
    let cloud = live(WEB);
    cloud.append("it.yaml", "    labels: {a: b}\n");
    cloud.fault(json!({"kind": "resource", "logicalId": "ManagedNodeGroup", "operation": "update", "reason": "EKS had a bad day"}));
    cloud.apply().exits(1).says("EKS had a bad day").says("UPDATE_ROLLBACK_FAILED");
    cloud.heal();
    let nodes = instances(&cloud);
    cloud.converges().says("finish the rollback").says("labels.a (none) → b");
    assert_eq!(instances(&cloud), nodes);
}

#[test]
fn a_group_deleted_behind_its_stacks_back_is_made_again() {
    let cloud = live(WEB);
    cloud.eks("DELETE", "/clusters/shop/node-groups/web", Value::Null);
    eventually("its deletion", || group_names(&cloud).is_empty().then_some(()));
    cloud.converges_by(&["create cluster/shop/nodegroup/web"]).says("has lost its node group");
}

#[test]
fn a_failed_read_is_an_error_and_never_leads_to_a_write() {
    let cloud = live(WEB);
    cloud.forget_calls();
    cloud.planned();
    let mut reads: Vec<String> =
        cloud.calls().iter().map(|call| call["action"].as_str().unwrap().to_owned()).collect();
    reads.sort();
    reads.dedup();
    assert!(reads.len() >= 8, "{reads:?}");
    for action in reads {
        cloud.fault(json!({"kind": "call", "action": action, "effect": "accessDenied"}));
        // A role that may not be read is only left unchecked.
        let code = if action.contains("Role") { 5 } else { 1 };
        cloud.without_writes(|| {
            cloud.run("apply -f it.yaml --yes --prune").exits(code).says(&action)
        });
        cloud.heal();
    }
}

#[test]
fn lost_replies_double_nothing() {
    let cloud = Cloud::with(&format!("{HEAD}{WEB}    ssh: {{publicKey: '{}'}}\n", super::KEY));
    cloud.fault(json!({"kind": "call", "effect": "lostReply", "probability": 0.25, "seed": 1}));
    cloud.converges();
    cloud.append("it.yaml", "    volumeSize: 50\n");
    cloud.converges();
    assert_eq!((cloud.all("CloudFormation::Stack").len(), instances(&cloud).len()), (2, 2));
    cloud.is_destroyed_whole();
}

#[test]
fn a_destroy_that_is_blocked_names_the_blocker_and_finishes_later() {
    let cloud = live(WEB);
    let vpc = cloud.ids("EC2::VPC").remove(0);
    cloud.fault(json!({"kind": "hold", "operation": "delete"}));
    let run = cloud.start("destroy -f it.yaml --yes");
    eventually("the first deletion", || group_names(&cloud).is_empty().then_some(()));
    cloud.query(
        "ec2",
        "CreateSecurityGroup",
        &[("GroupName", "theirs"), ("GroupDescription", "x"), ("VpcId", &vpc)],
    );
    cloud.heal();
    run.finish().exits(1).says("VPC (AWS::EC2::VPC) DELETE_FAILED").says("outside the stack");

    let theirs =
        cloud.all("EC2::SecurityGroup").into_iter().find(|it| it["GroupName"] == "theirs").unwrap();
    cloud.query("ec2", "DeleteSecurityGroup", &[("GroupId", theirs["id"].as_str().unwrap())]);
    cloud.is_destroyed_whole();
    cloud.without_writes(|| cloud.run("destroy -f it.yaml --yes").ok().says("Nothing to destroy."));
}
