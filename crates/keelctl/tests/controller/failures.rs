//! Failures name their cause, and are retried at a pace.

use serde_json::{Value, json};

use crate::rig::{QUEUE, Rig, SETTING, condition};
use crate::support::eventually;

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn a_failing_creation_names_its_cause_at_once_and_backs_off() {
    let rig = Rig::new(
        "backoff",
        &format!("{SETTING}  Last: {{Type: AWS::SNS::Topic, DependsOn: Setting}}\n"),
    );
    let _controller = rig.controller("");
    rig.cloud.fault(json!({"kind": "resource", "logicalId": "Last", "operation": "create", "reason": "No room"}));
    rig.cloud.fault(json!({"kind": "hold", "logicalId": "Setting", "operation": "delete"}));
    rig.declare("shop", json!({"retryInterval": "1s"}));
    let object = rig.says(
        "shop",
        "UnrecoverableStackFailure",
        "Last (AWS::SNS::Topic, template.yaml:9) CREATE_FAILED: No room",
    );
    assert_eq!(rig.cloud.stack("shop")["StackStatus"], "ROLLBACK_IN_PROGRESS");
    assert_eq!(condition(&object, "Reconciling")["reason"], "ProgressingWithRetry");
    assert_eq!(rig.event("UnrecoverableStackFailure")["severity"], "error");

    rig.cloud.heal();
    rig.cloud.fault(json!({"kind": "resource", "logicalId": "Last", "operation": "create", "reason": "No room", "times": 2}));
    rig.ready("shop");
    let attempts = rig.accepted("ExecuteChangeSet");
    assert_eq!(attempts.len(), 4);
    for (pair, least) in attempts.windows(2).zip([1000, 2000, 4000]) {
        assert!(pair[1] - pair[0] >= least, "{attempts:?}");
    }
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn a_failed_update_waits_through_a_restart_until_it_is_asked_for_again() {
    let rig = Rig::new("update", SETTING);
    let controller = rig.controller("");
    rig.declare("shop", json!({}));
    let applied = rig.ready("shop")["status"]["lastAppliedChangeSet"].clone();
    rig.cloud.fault(
        json!({"kind": "resource", "operation": "update", "reason": "Not today", "times": 1}),
    );
    rig.commit(&[("template.yaml", &SETTING.replace("one", "two"))]);
    let object = rig.says("shop", "ChangeSetFailed", "UPDATE_FAILED: Not today");
    assert_eq!(object["status"]["lastAppliedChangeSet"], applied);
    assert_eq!(
        [&object["status"]["lastAppliedRevision"], &object["status"]["lastAttemptedRevision"]],
        ["main@sha1:1", "main@sha1:2"]
    );
    rig.cloud.until_stack_is("shop", "UPDATE_ROLLBACK_COMPLETE");
    drop(controller);
    let _controller = rig.cloud.without_writes(|| {
        let controller = rig.controller("");
        rig.says("shop", "ChangeSetFailed", "is UPDATE_ROLLBACK_COMPLETE: Setting");
        controller
    });
    // The same generation and revision, and so the same name, must not swallow the retry.
    rig.reconcile("shop");
    rig.ready_at("shop", "main@sha1:2");
    assert_eq!(rig.value("shop"), "two");
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn a_failed_rollback_is_finished_and_a_failed_deletion_retried() {
    let rig = Rig::new("stuck", SETTING);
    let _controller = rig.controller("");
    rig.declare("shop", json!({"destroyStackOnDeletion": true}));
    rig.ready("shop");
    let id = rig.cloud.ids("CloudFormation::Stack");
    rig.cloud.fault(json!({"kind": "resource", "operation": "update", "reason": "Locked"}));
    rig.set_value("shop", "two");
    rig.says("shop", "StackRollbackFailed", "keelctl stack recover shop --skip Setting");
    rig.cloud.heal();
    rig.reconcile("shop");
    rig.ready("shop");
    assert_eq!((rig.value("shop"), rig.cloud.ids("CloudFormation::Stack")), (json!("two"), id));

    rig.cloud
        .fault(json!({"kind": "resource", "operation": "delete", "reason": "In use", "times": 1}));
    rig.delete("shop");
    rig.says("shop", "UnrecoverableStackFailure", "--retain Setting");
    assert_eq!(rig.accepted("DeleteStack").len(), 1);
    rig.annotate("shop", "reconcile.fluxcd.io/requestedAt", "again");
    rig.until_gone("shop");
    assert_eq!(rig.cloud.stack("shop"), Value::Null);
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn a_refused_call_is_never_absence_and_a_refused_change_set_leaves_no_shell() {
    let rig = Rig::new("denied", &QUEUE.replace("QueueName", "Colour"));
    let _controller = rig.controller("");
    rig.declare("shop", json!({"destroyStackOnDeletion": true}));
    rig.says("shop", "ChangeSetFailed", "Colour");
    assert_eq!(rig.cloud.stack("shop"), Value::Null);
    rig.ready_at("shop", &rig.commit(&[("template.yaml", QUEUE)]));

    rig.cloud.fault(json!({"kind": "call", "action": "DescribeStacks", "effect": "accessDenied"}));
    rig.cloud.forget_calls();
    rig.delete("shop");
    rig.says(
        "shop",
        "CloudFormationApiCallFailed",
        "not authorized to perform: cloudformation:DescribeStacks",
    );
    let calls =
        eventually("two retries", || Some(rig.cloud.calls()).filter(|calls| calls.len() >= 3));
    assert!(calls[2]["atMs"].as_i64().unwrap() - calls[0]["atMs"].as_i64().unwrap() >= 3000);
    rig.cloud.heal();
    rig.until_gone("shop");
    assert_eq!(rig.cloud.ids("SQS::Queue"), [""; 0]);
}
