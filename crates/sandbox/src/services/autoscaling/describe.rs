//! Groups and their parts, in the shapes of the `Describe` actions.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::state::{Activity, Group, Member, State};
use crate::fields::{Fields, display};
use crate::world::Cx;

pub fn group(cx: &Cx, group: &Group) -> Value {
    let subnets = group.subnets.iter().filter_map(|id| cx.ec2.subnets.get(id).ok());
    let zones: BTreeSet<_> = subnets.map(|subnet| &subnet.availability_zone).collect();
    let metrics =
        group.metrics.iter().map(|name| json!({"Metric": name, "Granularity": "1Minute"}));
    let suspended = group
        .suspended
        .iter()
        .map(|name| json!({"ProcessName": name, "SuspensionReason": "User suspended"}));
    // AWS keeps no order in these lists, so they come back in another than they were sent in.
    let reversed = |list: &[String]| list.iter().rev().cloned().collect::<Vec<_>>();
    let mut row = json!({
        "AutoScalingGroupName": group.name, "AutoScalingGroupARN": group.arn, "CreatedTime": group.created.iso(),
        "MinSize": group.min, "MaxSize": group.max, "DesiredCapacity": group.desired,
        "LaunchTemplate": group.mixed.is_none().then_some(&group.template),
        "MixedInstancesPolicy": group.mixed.as_ref().map(|mixed| mixed.describe(&group.template)),
        "AvailabilityZones": zones, "VPCZoneIdentifier": reversed(&group.subnets).join(","),
        "LoadBalancerNames": reversed(&group.load_balancers), "TargetGroupARNs": reversed(&group.target_groups),
        "Instances": instances(cx, group, false), "Tags": tags(group),
        "EnabledMetrics": metrics.collect::<Value>(), "SuspendedProcesses": suspended.collect::<Value>(),
        "NewInstancesProtectedFromScaleIn": group.protects_new, "MaxInstanceLifetime": group.lifetime,
        "CapacityRebalance": group.capacity_rebalance.then_some(true),
        "DeletionProtection": group.deletion_protection,
        "Status": group.deleted_at.map(|_| "Delete in progress"), "WarmPoolConfiguration": pool(group),
        "WarmPoolSize": group.pool.as_ref().map(|_| group.members.iter().filter(|it| it.is_warm).count()),
    });
    group.inert.entries().for_each(|(key, value)| row.set(key, value.clone()));
    row
}

pub fn instances(cx: &Cx, group: &Group, is_warm: bool) -> Vec<Value> {
    let row = |member: &Member| {
        let instance = cx.ec2.instances.get(&member.id).ok()?;
        let state = match (&group.pool, member.state) {
            (Some(pool), State::InService) if is_warm => pool.state.clone(),
            (_, state) => display(&json!(state)),
        };
        Some(json!({
            "InstanceId": member.id, "InstanceType": instance.instance_type,
            "AvailabilityZone": instance.availability_zone, "LaunchTemplate": member.template,
            "LifecycleState": format!("{}{state}", if is_warm { "Warmed:" } else { "" }),
            "HealthStatus": if member.is_healthy { "Healthy" } else { "Unhealthy" },
            "ProtectedFromScaleIn": member.is_protected,
        }))
    };
    group.members.iter().filter(|member| member.is_warm == is_warm).filter_map(row).collect()
}

pub fn tags(group: &Group) -> Vec<Value> {
    let rows = group.tags.iter().map(|(key, tag)| {
        json!({
            "ResourceId": group.name, "ResourceType": "auto-scaling-group", "Key": key, "Value": tag.value,
            "PropagateAtLaunch": tag.propagates,
        })
    });
    rows.collect()
}

pub fn hooks(group: &Group) -> Vec<Value> {
    let row = |hook: &Value| {
        let mut row = hook.clone();
        row.set("AutoScalingGroupName", group.name.as_str());
        row.set("GlobalTimeout", hook.int("HeartbeatTimeout").map(|it| (it * 100).min(172_800)));
        row
    };
    group.hooks.values().map(row).collect()
}

pub fn pool(group: &Group) -> Option<Value> {
    let pool = group.pool.as_ref()?;
    Some(json!({
        "MinSize": pool.min, "MaxGroupPreparedCapacity": pool.max, "PoolState": pool.state,
        "InstanceReusePolicy": pool.reuses.then(|| json!({"ReuseOnScaleIn": true})),
        "Status": pool.is_deleting.then_some("PendingDelete"),
    }))
}

pub fn activity(cx: &Cx, group: &Group, activity: &Activity) -> Value {
    let (status, end) = match activity.failure {
        Some(_) => ("Failed", Some(activity.started)),
        None if cx.clock.reached(activity.ends) => ("Successful", Some(activity.ends)),
        None => ("InProgress", None),
    };
    json!({
        "ActivityId": activity.id, "AutoScalingGroupName": group.name, "AutoScalingGroupARN": group.arn,
        "Description": activity.description, "Cause": "A difference between desired and actual capacity",
        "StartTime": activity.started.iso(), "EndTime": end.map(|time| time.iso()), "StatusCode": status,
        "StatusMessage": activity.failure, "Progress": if end.is_some() { 100 } else { 30 },
    })
}
