//! Auto Scaling groups, lifecycle hooks and warm pools.

use serde_json::{Value, json};

use super::handler::{BASE, Job, Kind, not_stabilized};
use crate::clock::Time;
use crate::error::{Result, invalid};
use crate::faults::Verb;
use crate::fields::{Fields, keys_of_both};
use crate::services::autoscaling::group::{self, with_group};
use crate::services::autoscaling::state::{Group, Status, Tag};
use crate::world::Cx;

/// The stack gives up after this many launches in a row have failed.
const MOST_FAILURES: u32 = 3;
/// A change to one of these sets off the rolling update.
const ROLLING: [&str; 4] =
    ["LaunchTemplate", "MixedInstancesPolicy", "VPCZoneIdentifier", "PlacementGroup"];

const TEMPLATE: &str = "LaunchTemplateId LaunchTemplateName Version!";
const HOOK: &str = "LifecycleHookName! LifecycleTransition! DefaultResult HeartbeatTimeout NotificationMetadata NotificationTargetARN RoleARN";

pub static KINDS: &[Kind] = &[
    Kind {
        name: "AWS::AutoScaling::AutoScalingGroup",
        properties: "MinSize! MaxSize! AutoScalingGroupName* DesiredCapacity VPCZoneIdentifier[ LaunchTemplate{ MixedInstancesPolicy{ \
            CapacityRebalance MaxInstanceLifetime NewInstancesProtectedFromScaleIn MetricsCollection[ LoadBalancerNames[ \
            TargetGroupARNs[ LifecycleHookSpecificationList[ Tags[ DeletionProtection DefaultInstanceWarmup \
            HealthCheckGracePeriod HealthCheckType PlacementGroup TerminationPolicies[",
        members: &[
            ("LaunchTemplate", TEMPLATE),
            ("MixedInstancesPolicy", "LaunchTemplate!{ InstancesDistribution{"),
            ("MixedInstancesPolicy.LaunchTemplate", "LaunchTemplateSpecification!{ Overrides["),
            ("MixedInstancesPolicy.LaunchTemplate.LaunchTemplateSpecification", TEMPLATE),
            (
                "MixedInstancesPolicy.LaunchTemplate.Overrides",
                "InstanceType InstanceRequirements{ WeightedCapacity",
            ),
            (
                "MixedInstancesPolicy.InstancesDistribution",
                "OnDemandAllocationStrategy OnDemandBaseCapacity OnDemandPercentageAboveBaseCapacity SpotAllocationStrategy SpotInstancePools SpotMaxPrice",
            ),
            ("MetricsCollection", "Granularity! Metrics["),
            ("LifecycleHookSpecificationList", HOOK),
            ("Tags", "Key! Value! PropagateAtLaunch!"),
        ],
        attributes: "AutoScalingGroupARN",
        named_by: "AutoScalingGroupName",
        drift: Some("MinSize MaxSize DesiredCapacity"),
        seconds: (5, 5, 5),
        create,
        update: |cx, job| with_group(cx, job.id, |cx, group| update(cx, group, job)),
        delete: |cx, job| if_there(cx, job.id, |cx, group| group::delete(cx, group, true)),
        poll,
        read: |cx, id, _| Ok(json!({"AutoScalingGroupARN": cx.autoscaling.group(id)?.arn})),
        ..BASE
    },
    Kind {
        name: "AWS::AutoScaling::LifecycleHook",
        properties: "AutoScalingGroupName!* LifecycleHookName* LifecycleTransition! DefaultResult HeartbeatTimeout NotificationMetadata NotificationTargetARN RoleARN",
        named_by: "AutoScalingGroupName LifecycleHookName",
        drift: None,
        create: |cx, job| {
            let name = job.name(cx, "LifecycleHookName", 255);
            put_hook(cx, job, &name).map(|()| name)
        },
        update: |cx, job| put_hook(cx, job, job.id),
        delete: |cx, job| {
            if_there(cx, &job.old.need("AutoScalingGroupName")?, |_, group| {
                group.delete_hook(job.id).or(Ok(()))
            })
        },
        ..BASE
    },
    Kind {
        name: "AWS::AutoScaling::WarmPool",
        properties: "AutoScalingGroupName!* MinSize MaxGroupPreparedCapacity PoolState InstanceReusePolicy{",
        named_by: "AutoScalingGroupName",
        drift: None,
        create: |cx, job| put_pool(cx, job).and(job.new.need("AutoScalingGroupName")),
        update: put_pool,
        delete: |cx, job| if_there(cx, job.id, |_, group| group.delete_pool().or(Ok(()))),
        poll: |cx, id, verb, _| {
            Ok(verb != Verb::Delete
                || cx.autoscaling.groups.get(id).is_none_or(|it| it.pool.is_none()))
        },
        ..BASE
    },
];

fn if_there(
    cx: &mut Cx,
    name: &str,
    work: impl FnOnce(&mut Cx, &mut Group) -> Result<()>,
) -> Result<()> {
    if cx.autoscaling.groups.contains_key(name) { with_group(cx, name, work) } else { Ok(()) }
}

/// `given` on top of `usual`, since the API keeps whatever a request leaves out.
fn over(mut usual: Value, given: &Value) -> Value {
    given.entries().for_each(|(key, value)| usual.set(key, value.clone()));
    usual
}

fn put_hook(cx: &mut Cx, job: &Job, name: &str) -> Result<()> {
    with_group(cx, &job.new.need("AutoScalingGroupName")?, |_, group| {
        group.hooks.remove(name);
        group.put_hook(&over(json!({"LifecycleHookName": name}), job.new))
    })
}

fn put_pool(cx: &mut Cx, job: &Job) -> Result<()> {
    let usual = json!({
        "MinSize": 0, "MaxGroupPreparedCapacity": -1, "PoolState": "Stopped",
        "InstanceReusePolicy": {"ReuseOnScaleIn": false},
    });
    let name = job.new.need("AutoScalingGroupName")?;
    with_group(cx, &name, |_, group| group.put_pool(&over(usual, job.new)))
}

/// A property as the API takes it. One that was dropped gets the value that clears it.
fn for_api(properties: &Value, key: &str) -> Value {
    match (key, &properties[key]) {
        ("VPCZoneIdentifier", _) => json!(properties.texts(key).join(",")),
        ("MaxInstanceLifetime", Value::Null) => json!(0),
        ("CapacityRebalance" | "NewInstancesProtectedFromScaleIn", Value::Null) => json!(false),
        ("DeletionProtection", Value::Null) => json!("none"),
        ("MixedInstancesPolicy", Value::Object(_)) => {
            let mut policy = properties[key].clone();
            let usual = json!({"OnDemandBaseCapacity": 0, "OnDemandPercentageAboveBaseCapacity": 100, "SpotMaxPrice": "", "SpotAllocationStrategy": "lowest-price"});
            policy["InstancesDistribution"] = over(usual, &policy["InstancesDistribution"]);
            policy
        }
        (_, value) => value.clone(),
    }
}

fn create(cx: &mut Cx, job: &Job) -> Result<String> {
    let name = job.name(cx, "AutoScalingGroupName", 255);
    let mut input: Value = job.new.entries().map(|(key, _)| (key, for_api(job.new, key))).collect();
    input.set("AutoScalingGroupName", name.as_str());
    if input.int("MaxInstanceLifetime") == Some(0) {
        input.set("MaxInstanceLifetime", Value::Null);
    }
    group::create(cx, &input)?;
    let metrics = with_group(cx, &name, |_, group| {
        let own = job.stamped().tags("Tags").into_iter().filter(|(key, _)| key.starts_with("aws:"));
        group.tags.extend(own.map(|(key, value)| (key, Tag { value, propagates: true })));
        job.new.list("MetricsCollection").iter().try_for_each(|it| group.set_metrics(it, true))
    });
    metrics.inspect_err(|_| drop(cx.autoscaling.groups.remove(&name))).map(|()| name)
}

fn update(cx: &mut Cx, group: &mut Group, job: &Job) -> Result<()> {
    let changed = keys_of_both(job.old, job.new).into_iter().filter(|key| job.changed(key));
    group.update(cx, &changed.map(|key| (key, for_api(job.new, key))).collect())?;
    let only_in = |one: &'_ Value, other: &Value, key: &str| -> Vec<Value> {
        one.list(key).iter().filter(|item| !other.list(key).contains(item)).cloned().collect()
    };
    let (added, dropped) =
        (|key| only_in(job.new, job.old, key), |key| only_in(job.old, job.new, key));
    let texts = |items: Vec<Value>| json!({"all": items}).texts("all");

    group.tags.retain(|key, _| !dropped("Tags").iter().any(|tag| tag["Key"] == *key));
    group.put_tags(&added("Tags"))?;
    group.attach_balancers(cx, &texts(added("LoadBalancerNames")))?;
    group.attach_targets(cx, &texts(added("TargetGroupARNs")))?;
    group.load_balancers.retain(|name| !dropped("LoadBalancerNames").contains(&json!(name)));
    group.target_groups.retain(|arn| !dropped("TargetGroupARNs").contains(&json!(arn)));
    if job.changed("MetricsCollection") {
        job.old.list("MetricsCollection").iter().try_for_each(|it| group.set_metrics(it, false))?;
        job.new.list("MetricsCollection").iter().try_for_each(|it| group.set_metrics(it, true))?;
    }
    let hooks = "LifecycleHookSpecificationList";
    group
        .hooks
        .retain(|name, _| !dropped(hooks).iter().any(|hook| hook["LifecycleHookName"] == *name));
    added(hooks).iter().try_for_each(|hook| group.put_hook(hook))?;

    let policy = &job.stack.definition.resource(job.logical_id)["UpdatePolicy"];
    if policy.has("AutoScalingRollingUpdate") && ROLLING.iter().any(|key| job.changed(key)) {
        if policy["AutoScalingRollingUpdate"].int("MinInstancesInService") >= Some(group.max.max(1))
        {
            invalid!("MinInstancesInService must be less than the autoscaling group's MaxSize");
        }
        group.roll(cx);
    }
    Ok(())
}

fn poll(cx: &mut Cx, id: &str, verb: Verb, since: Time) -> Result<bool> {
    if verb == Verb::Delete {
        return Ok(!cx.autoscaling.groups.contains_key(id));
    }
    let group = cx.autoscaling.group(id)?;
    let roll = group.refreshes.last().filter(|it| it.id.is_none() && it.started >= since);
    if group.failures.0 >= MOST_FAILURES || roll.is_some_and(|it| it.status == Status::Failed) {
        let reason = group.activities.iter().find_map(|it| it.failure.as_deref()).unwrap_or("");
        return Err(not_stabilized(format!(
            "Group did not stabilize. Last scaling activity: {reason}"
        )));
    }
    let is_rolling = roll.is_some_and(|it| it.status == Status::InProgress);
    Ok(!is_rolling
        && (group.is_steady_at(group.desired_count()) || group.suspended.contains("Launch")))
}
