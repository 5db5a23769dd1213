//! Only our groups, only our parts of them, and no harm from a run that is cut off.

use serde_json::{Value, json};

use super::{Account, column};
use crate::support::Cloud;

const TEMPLATE: (&str, &str) = ("LaunchTemplate.LaunchTemplateName", "workers");

#[test]
fn adoption_is_asked_for_and_keeps_what_others_set() {
    let account = Account::new();
    account.create_by_hand(&[
        TEMPLATE,
        ("LaunchTemplate.Version", "$Latest"),
        ("MaxInstanceLifetime", "86400"),
        ("Tags.member.1.Key", "owner"),
        ("Tags.member.1.Value", "ops"),
        ("LoadBalancerNames.member.1", "lb5"),
        ("TargetGroupARNs.member.1", &account.target_groups[5]),
    ]);
    account.change_by_hand(
        "PutLifecycleHook",
        &[
            ("LifecycleHookName", "theirs"),
            ("LifecycleTransition", "autoscaling:EC2_INSTANCE_TERMINATING"),
        ],
    );
    account.set(json!({
        "tags": {"team": "a"}, "loadBalancers": [{"name": "lb4"}], "targetGroupARNs": account.target_groups[..1],
        "lifecycleHooks": [{"name": "ours", "transition": "Terminating"}], "capacityRebalance": true,
    }));
    account.without_writes(|| {
        account.apply().exits(3).says("--adopt");
        account.run("destroy -f it.yaml --yes").exits(3);
    });
    let ran = account.run("apply -f it.yaml --yes --adopt").ok();
    ran.says("launchTemplate.version $Latest → 1").says("left alone: maxInstanceLifetime");

    account.set(json!({"targetGroupARNs": []}));
    account.converges();
    let web = account.web();
    assert_eq!(Cloud::tags(&web), json!({"keelctl/format": "1", "owner": "ops"}));
    assert_eq!(
        (&web["LoadBalancerNames"], &web["TargetGroupARNs"]),
        (&json!(["lb5"]), &json!([account.target_groups[5]]))
    );
    assert_eq!(column(&web["LifecycleHookSpecificationList"], "LifecycleHookName"), ["theirs"]);
    assert_eq!(
        (&web["MaxInstanceLifetime"], &web["CapacityRebalance"]),
        (&json!(86400), &Value::Null)
    );
}

#[test]
fn another_vpc_is_refused_and_tags_are_swapped_within_the_quota() {
    let account = Account::live(json!({}));
    account.set(json!({"subnets": [account.far_subnet]}));
    account.without_writes(|| account.apply().exits(3).says("a group cannot change its VPC"));

    for key in ["a", "b", "c"] {
        let tag = [
            ("Key", key),
            ("ResourceId", "web"),
            ("ResourceType", "auto-scaling-group"),
            ("PropagateAtLaunch", "false"),
        ];
        let tag = tag.map(|(name, value)| (format!("Tags.member.1.{name}"), value));
        account.change_by_hand(
            "CreateOrUpdateTags",
            &tag.each_ref().map(|(name, value)| (name.as_str(), *value)),
        );
    }
    let tags = |prefix: &str, count: usize| {
        (0..count).map(|it| (format!("{prefix}{it}"), "v")).collect::<Value>()
    };
    account.set(json!({"tags": tags("t", 43)}));
    account.converges();
    account.set(json!({"tags": tags("u", 43)}));
    account.converges();
}

#[test]
fn a_saved_plan_holds_its_version_and_goes_stale_with_the_group() {
    let account = Account::new();
    account.set(json!({"warmPool": {"minSize": 1}}));
    account.run("plan -f it.yaml --out plan.json").ok();
    account.new_version(json!({"InstanceType": "m6i.large"}));
    account.without_writes(|| {
        account.run("apply --plan plan.json --yes").exits(3).says("launchTemplate")
    });
    account.run("plan -f it.yaml --out plan.json").ok();
    account.run("apply --plan plan.json --yes").ok();
    assert_eq!(account.web()["LaunchTemplate"]["Version"], "2");
    account.without_writes(|| {
        account.run("apply --plan plan.json --yes").exits(3).says("group web was made after")
    });

    account.run("plan -f it.yaml --out plan.json").ok();
    account.change_by_hand("SetDesiredCapacity", &[("DesiredCapacity", "3")]);
    account.run("apply --plan plan.json --yes").ok();
    account.set(json!({}));
    account.run("plan -f it.yaml --out plan.json").ok();
    account.change_by_hand("UpdateAutoScalingGroup", &[("MaxSize", "7")]);
    account.without_writes(|| {
        account.run("apply --plan plan.json --yes").exits(3).says("group web was changed after")
    });
}

fn rich(account: &Account, index: usize) -> Value {
    json!({
        "tags": {format!("t{index}"): "v"}, "loadBalancers": [{"name": format!("lb{index}")}], "targetGroupARNs": [account.target_groups[index]],
        "lifecycleHooks": [{"name": format!("h{index}"), "transition": "Terminating"}], "warmPool": (index == 0).then(|| json!({})),
    })
}

#[test]
fn a_run_that_stops_at_any_call_forgets_nothing_that_it_added() {
    let account = Account::live(json!({}));
    let bare = account.web();
    let actions = [
        "CreateOrUpdateTags",
        "PutLifecycleHook",
        "AttachLoadBalancerTargetGroups",
        "DetachLoadBalancers",
        "DeleteLifecycleHook",
    ];
    for action in actions {
        account.set(rich(&account, 0));
        account.apply().ok();
        account.set(rich(&account, 1));
        account.fault(json!({"kind": "call", "action": action, "effect": "accessDenied"}));
        account.apply().exits(1).says(&format!("Allow autoscaling:{action}"));
        account.heal();
        account.set(json!({}));
        account.apply().ok();
        assert_eq!(account.web(), bare, "{action}");
    }
}

#[test]
fn a_lost_reply_to_any_write_does_no_harm() {
    let account = Account::new();
    let actions = [
        "CreateAutoScalingGroup",
        "DetachLoadBalancers",
        "DetachLoadBalancerTargetGroups",
        "DeleteLifecycleHook",
        "DeleteWarmPool",
        "DeleteAutoScalingGroup",
    ];
    actions.iter().for_each(|action| {
        account.fault(json!({"kind": "call", "action": action, "effect": "lostReply", "times": 1}))
    });
    for index in 0..2 {
        account.set(rich(&account, index));
        account.converges();
    }
    account.fault(json!({"kind": "call", "action": "DescribeAutoScalingGroups", "effect": "accessDenied", "times": 1}));
    account.without_writes(|| account.run("destroy -f it.yaml --yes").exits(1));
    account.run("destroy -f it.yaml --yes").ok();
    assert!(account.all("AutoScaling::AutoScalingGroup").is_empty());
}
