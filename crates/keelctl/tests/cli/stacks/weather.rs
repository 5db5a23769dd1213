//! Throttling, server errors and lost replies.

use serde_json::json;

use super::{TEMPLATE, TOPIC, change_sets, manifest};
use crate::support::{Cloud, eventually};

fn lifecycle_survives(effect: &str, seed: u64) {
    let cloud = Cloud::with(
        &(manifest("shop", "t.yaml")
            + "  terminationProtection: true\n"
            + &manifest("other", "other.yaml")),
    );
    cloud.write("t.yaml", TEMPLATE);
    cloud.write("other.yaml", format!("Resources:\n{TOPIC}"));
    cloud.fault(json!({"kind": "call", "effect": effect, "probability": 0.3, "seed": seed}));
    cloud.converges();
    cloud.append("t.yaml", TOPIC);
    cloud.converges();

    let counts =
        ["CloudFormation::Stack", "SQS::Queue", "SNS::Topic"].map(|kind| cloud.all(kind).len());
    assert_eq!((counts, change_sets(&cloud)), ([2, 1, 2], 0));
    cloud.run("destroy -f it.yaml --yes --allow-destroy stack/shop").ok();
    assert_eq!(
        ["CloudFormation::Stack", "SQS::Queue", "SNS::Topic"].map(|kind| cloud.all(kind).len()),
        [0; 3]
    );
}

#[test]
fn three_calls_in_ten_are_throttled() {
    lifecycle_survives("throttle", 1);
}

#[test]
fn a_rate_limit_slows_a_run_and_does_not_fail_it() {
    let cloud = Cloud::with(
        &(0..80).map(|index| manifest(&format!("s{index}"), "t.yaml")).collect::<String>(),
    );
    cloud.write("t.yaml", format!("Resources:\n{TOPIC}"));
    cloud.fault(json!({"kind": "rate", "perSecond": 10, "burst": 2}));
    cloud.apply().ok();
    assert!(cloud.calls().iter().any(|call| call["isFaulted"] == true));
    assert_eq!(cloud.all("SNS::Topic").len(), 80);
}

#[test]
fn a_full_quota_of_stacks_is_not_taken_for_throttling() {
    let cloud = super::described(TEMPLATE);
    cloud.fault(json!({"kind": "quota", "code": "L-0485CB21", "value": 0}));
    cloud.apply().exits(1).says("LimitExceededException");
    assert_eq!(cloud.calls().iter().filter(|call| call["action"] == "CreateChangeSet").count(), 1);
}

#[test]
fn three_calls_in_ten_get_a_server_error() {
    lifecycle_survives("serverError", 2);
}

#[test]
fn three_replies_in_ten_are_lost() {
    lifecycle_survives("lostReply", 3);
}

#[test]
fn each_write_can_lose_its_reply() {
    let cloud = super::described(TEMPLATE);
    let lose_once = |actions: &[&str]| {
        actions.iter().for_each(|action| {
            cloud
                .fault(json!({"kind": "call", "action": action, "effect": "lostReply", "times": 1}))
        })
    };
    lose_once(&[
        "CreateChangeSet",
        "ExecuteChangeSet",
        "DeleteChangeSet",
        "ContinueUpdateRollback",
        "DeleteStack",
    ]);
    cloud.converges();
    cloud.edit("t.yaml", "Default: 30", "Default: 60");
    cloud.fault(json!({"kind": "resource", "operation": "update", "reason": "no", "times": 2}));
    cloud.apply().exits(1).says("UPDATE_ROLLBACK_FAILED");
    cloud.planned();
    cloud.converges();
    cloud.is_destroyed_whole();
}

#[test]
fn many_stacks_share_one_listing_and_take_turns_with_their_events() {
    let cloud = Cloud::with(
        &(0..12).map(|index| manifest(&format!("s{index}"), "t.yaml")).collect::<String>(),
    );
    cloud.write("t.yaml", format!("Resources:\n{TOPIC}"));
    cloud.fault(json!({"kind": "hold"}));
    let apply = cloud.start("apply -f it.yaml --yes");
    (0..12).for_each(|index| cloud.until_stack_is(&format!("s{index}"), "CREATE_IN_PROGRESS"));

    cloud.forget_calls();
    let count = |calls: &[serde_json::Value], action: &str| {
        calls.iter().filter(|call| call["action"] == action).count()
    };
    let calls = eventually("some rounds of polling", || {
        Some(cloud.calls()).filter(|calls| count(calls, "ListStacks") >= 6)
    });
    assert!(
        calls.len() <= 2 * count(&calls, "ListStacks") + 1,
        "two calls a round, however many stacks: {calls:#?}"
    );

    cloud.fault(json!({"kind": "call", "action": "ListStacks", "effect": "throttle", "times": 3}));
    eventually("throttling", || {
        cloud.calls().iter().any(|call| call["status"] == 400).then_some(())
    });
    cloud.heal();
    apply.finish().ok();
}

#[test]
fn two_applies_at_once_make_nothing_twice() {
    let cloud = super::described(TEMPLATE);
    let codes = [cloud.start("apply -f it.yaml --yes"), cloud.start("apply -f it.yaml --yes")]
        .map(|apply| apply.finish().code);
    assert!(codes.contains(&0), "{codes:?}");
    cloud.converges();
    assert_eq!((cloud.all("CloudFormation::Stack").len(), cloud.all("SQS::Queue").len()), (1, 1));
}
