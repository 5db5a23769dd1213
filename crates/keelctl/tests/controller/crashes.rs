//! Killed at any point, it resumes and makes nothing twice.

use serde_json::{Value, json};

use crate::rig::{Rig, SETTING};
use crate::support::{Server, eventually};

const ELECTION: &str = "--enable-leader-election --leader-election-lease-duration=8s \
    --leader-election-renew-deadline=7s --leader-election-retry-period=200ms";

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn killed_during_create_update_and_delete() {
    let rig = Rig::new("killed", SETTING);
    let mut controller = rig.controller("");
    let restart = |controller: Server| {
        drop(controller);
        let controller = rig.controller("");
        rig.says("shop", "Progressing", "waiting for the running operation");
        rig.cloud.heal();
        controller
    };
    rig.cloud.fault(json!({"kind": "hold"}));
    rig.declare("shop", json!({"destroyStackOnDeletion": true}));
    rig.cloud.until_stack_is("shop", "CREATE_IN_PROGRESS");
    controller = restart(controller);
    rig.ready("shop");

    rig.cloud.fault(json!({"kind": "hold"}));
    rig.set_value("shop", "two");
    rig.cloud.until_stack_is("shop", "UPDATE_IN_PROGRESS");
    controller = restart(controller);
    let status = &rig.ready("shop")["status"];
    assert_eq!(
        (rig.value("shop"), &status["lastAppliedChangeSet"]),
        (json!("two"), &status["lastAttemptedChangeSet"])
    );

    rig.cloud.fault(json!({"kind": "hold"}));
    rig.delete("shop");
    rig.cloud.until_stack_is("shop", "DELETE_IN_PROGRESS");
    let _controller = restart(controller);
    rig.until_gone("shop");
    let deploy = ["CreateChangeSet shop", "ExecuteChangeSet shop"];
    assert_eq!(rig.cloud.writes(), [&deploy[..], &deploy, &["DeleteStack shop"]].concat());
    assert_eq!(rig.cloud.ids("SSM::Parameter"), [""; 0]);
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn killed_between_a_change_set_and_its_execution() {
    let rig = Rig::new("between", SETTING);
    let controller = rig.controller("");
    rig.cloud.fault(json!({"kind": "call", "action": "ExecuteChangeSet", "effect": "throttle"}));
    for name in ["shop", "regretted"] {
        rig.declare(name, json!({"destroyStackOnDeletion": true}));
        eventually("an attempt", || {
            rig.cloud.writes().contains(&format!("ExecuteChangeSet {name}")).then_some(())
        });
    }
    drop(controller);
    rig.cloud.heal();
    rig.cloud.fault(
        json!({"kind": "call", "action": "ExecuteChangeSet", "effect": "lostReply", "times": 1}),
    );
    rig.delete("regretted");
    let _controller = rig.controller("");
    rig.ready("shop");
    rig.until_gone("regretted");
    assert_eq!(rig.cloud.the("CloudFormation::Stack")["StackStatus"], "CREATE_COMPLETE");
    assert_eq!(rig.cloud.ids("SSM::Parameter"), ["/shop"]);
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn a_standby_takes_over_from_a_killed_or_stopped_leader_and_loses_nothing() {
    let rig = Rig::new("leaders", SETTING);
    let standby = || {
        let mut replica = rig.controller(ELECTION);
        replica.until_it_says("standing by");
        replica
    };
    let mut first = rig.controller(ELECTION);
    first.until_it_says("leading");
    let mut second = standby();
    rig.cloud.fault(json!({"kind": "hold"}));
    rig.declare("shop", json!({}));
    rig.cloud.until_stack_is("shop", "CREATE_IN_PROGRESS");
    second.until_it_says("standing by").never_says("shop");
    drop(first);
    rig.declare("late", json!({}));
    rig.cloud.heal();
    rig.ready("shop");
    rig.ready("late");

    // A signal does not wait for a running stack, and frees the Lease.
    let third = standby();
    rig.cloud.fault(json!({"kind": "hold"}));
    rig.set_value("shop", "two");
    rig.cloud.until_stack_is("shop", "UPDATE_IN_PROGRESS");
    second.interrupt().ok();
    rig.cloud.heal();
    rig.ready("shop");
    assert_eq!((rig.value("shop"), rig.accepted("CreateChangeSet").len()), (json!("two"), 3));

    let leases = "/apis/coordination.k8s.io/v1/namespaces/flux-system/leases";
    let name = format!(
        "cfn-flux-controller-leader-election-{}",
        hex::encode(&<sha2::Sha256 as sha2::Digest>::digest("test=leaders")[..4])
    );
    let lease = rig.cluster.api.call(
        "PATCH",
        &format!("{leases}/{name}"),
        &json!({"spec": {"holderIdentity": "usurper"}}),
    );
    assert_eq!(lease.unwrap()["spec"]["leaseTransitions"], Value::from(2));
    third.finish().exits(1).says("no longer leads: usurper has the Lease");
}
