//! Auto Scaling's actions.

use serde_json::{Value, json};

use super::group::{self, with_group};
use super::input::{batch, number};
use super::state::{Group, State};
use super::{describe, members, options, refresh};
use crate::error::{ApiError, Result, invalid};
use crate::fields::{Fields, page};
use crate::world::Cx;

const MOST_ATTACHMENTS: usize = 10;
const MOST_TAGS: usize = 25;

type Change = fn(&mut Cx, &mut Group, &Value) -> Result<()>;

type Exchange = fn(&mut Cx, &mut Group, &Value) -> Result<Value>;

pub fn handle(cx: &mut Cx, action: &str, input: &Value) -> Result<Value> {
    let name = || input.need("AutoScalingGroupName");
    if let Some(exchange) = exchange(action) {
        return with_group(cx, &name()?, |cx, group| exchange(cx, group, input));
    }
    match action {
        "DescribeAutoScalingGroups" => return groups(cx, input),
        "DescribeTags" => return tags(cx, input),
        "DescribeNotificationConfigurations" => {
            let rows = cx.autoscaling.groups.values().flat_map(Group::notification_rows).collect();
            let rows = only(rows, "AutoScalingGroupName", &input.texts("AutoScalingGroupNames"));
            return paged(input, "NotificationConfigurations", rows);
        }
        "TerminateInstanceInAutoScalingGroup" => return members::terminate(cx, input),
        "CreateAutoScalingGroup" => group::create(cx, input)?,
        "CreateOrUpdateTags" | "DeleteTags" => change_tags(cx, input, action == "DeleteTags")?,
        "SetInstanceHealth" => members::set_health(cx, input)?,
        "CompleteLifecycleAction" => members::complete_hook(cx, input)?,
        _ => {
            let change = change(action).ok_or_else(|| ApiError::unknown_action(action))?;
            with_group(cx, &name()?, |cx, group| match group.deleted_at {
                Some(_) if action != "DeleteAutoScalingGroup" => {
                    invalid!("AutoScalingGroup {} is pending delete.", group.name)
                }
                _ => change(cx, group, input),
            })?;
        }
    }
    Ok(json!({}))
}

/// The actions on one group that have no reply.
fn change(action: &str) -> Option<Change> {
    fn attachments(input: &Value, key: &str) -> Result<Vec<String>> {
        match batch(input, key, MOST_ATTACHMENTS)? {
            names if names.is_empty() => invalid!("{key} must not be empty"),
            names => Ok(names),
        }
    }
    Some(match action {
        "UpdateAutoScalingGroup" => |cx, group, input| group.update(cx, input),
        "SetDesiredCapacity" => |cx, group, input| {
            group.update(cx, &json!({"DesiredCapacity": input.need("DesiredCapacity")?}))
        },
        "DeleteAutoScalingGroup" => {
            |cx, group, input| group::delete(cx, group, input.is("ForceDelete"))
        }
        "EnableMetricsCollection" => |_, group, input| group.set_metrics(input, true),
        "DisableMetricsCollection" => |_, group, input| group.set_metrics(input, false),
        "SuspendProcesses" => |_, group, input| group.set_suspended(input, true),
        "ResumeProcesses" => |_, group, input| group.set_suspended(input, false),
        "AttachLoadBalancers" => {
            |cx, group, input| group.attach_balancers(cx, &attachments(input, "LoadBalancerNames")?)
        }
        "DetachLoadBalancers" => |_, group, input| {
            options::detach(&mut group.load_balancers, &attachments(input, "LoadBalancerNames")?)
        },
        "AttachLoadBalancerTargetGroups" => {
            |cx, group, input| group.attach_targets(cx, &attachments(input, "TargetGroupARNs")?)
        }
        "DetachLoadBalancerTargetGroups" => |_, group, input| {
            options::detach(&mut group.target_groups, &attachments(input, "TargetGroupARNs")?)
        },
        "PutLifecycleHook" => |_, group, input| group.put_hook(input),
        "DeleteLifecycleHook" => {
            |_, group, input| group.delete_hook(&input.need("LifecycleHookName")?)
        }
        "PutScheduledUpdateGroupAction" => |_, group, input| group.put_schedule(input),
        "PutNotificationConfiguration" => |_, group, input| group.put_notification(input),
        "PutWarmPool" => |_, group, input| group.put_pool(input),
        "DeleteWarmPool" => |_, group, _| group.delete_pool(),
        "SetInstanceProtection" => |_, group, input| members::protect(group, input),
        _ => return None,
    })
}

/// The actions on one group that have a reply.
fn exchange(action: &str) -> Option<Exchange> {
    Some(match action {
        "DetachInstances" => {
            |cx, group, input| members::set_aside(cx, group, input, State::Detaching)
        }
        "EnterStandby" => |cx, group, input| members::set_aside(cx, group, input, State::Standby),
        "StartInstanceRefresh" => refresh::start,
        "CancelInstanceRefresh" => |_, group, _| refresh::cancel(group),
        "DescribeInstanceRefreshes" => |_, group, input| {
            let rows = only(
                refresh::describe(group),
                "InstanceRefreshId",
                &input.texts("InstanceRefreshIds"),
            );
            paged(input, "InstanceRefreshes", rows)
        },
        "DescribeLifecycleHooks" => |_, group, input| {
            let names = input.texts("LifecycleHookNames");
            Ok(json!({"LifecycleHooks": only(describe::hooks(group), "LifecycleHookName", &names)}))
        },
        "PutScalingPolicy" => |_, group, input| group.put_policy(input),
        "DescribePolicies" => |_, group, input| {
            let rows = group.policies.values().cloned().collect();
            paged(input, "ScalingPolicies", only(rows, "PolicyName", &input.texts("PolicyNames")))
        },
        "DescribeScheduledActions" => |_, group, input| {
            let rows = group.schedules.values().cloned().collect();
            let rows = only(rows, "ScheduledActionName", &input.texts("ScheduledActionNames"));
            paged(input, "ScheduledUpdateGroupActions", rows)
        },
        "DescribeScalingActivities" => |cx, group, input| {
            let rows =
                group.activities.iter().map(|it| describe::activity(cx, group, it)).collect();
            paged(input, "Activities", only(rows, "ActivityId", &input.texts("ActivityIds")))
        },
        "DescribeWarmPool" => |cx, group, input| {
            let mut reply = paged(input, "Instances", describe::instances(cx, group, true))?;
            reply.set("WarmPoolConfiguration", describe::pool(group));
            Ok(reply)
        },
        _ => return None,
    })
}

/// The rows whose `key` is one of `wanted`, or all if none is.
fn only(mut rows: Vec<Value>, key: &str, wanted: &[String]) -> Vec<Value> {
    rows.retain(|row| wanted.is_empty() || wanted.contains(&row.text_or(key, "")));
    rows
}

fn page_size(input: &Value) -> Result<usize> {
    Ok(number(input, "MaxRecords", 1..=100)?.and_then(|size| size.try_into().ok()).unwrap_or(50))
}

fn paged(input: &Value, key: &str, rows: Vec<Value>) -> Result<Value> {
    let (rows, next) = page(rows, input.text("NextToken"), page_size(input)?)?;
    Ok(json!({key: rows, "NextToken": next}))
}

fn groups(cx: &Cx, input: &Value) -> Result<Value> {
    let names = batch(input, "AutoScalingGroupNames", page_size(input)?.max(50))?;
    let mut groups: Vec<&Group> = cx.autoscaling.groups.values().collect();
    groups.retain(|group| names.is_empty() || names.contains(&group.name));
    for filter in input.list("Filters") {
        let (name, values) = (filter.need("Name")?, filter.texts("Values"));
        let key = name.strip_prefix("tag:");
        if key.is_none() && name != "tag-key" && name != "tag-value" {
            invalid!(
                "Filter type {name} is not correct. Allowed Filter types are: tag-key, tag-value and tag:<key>"
            );
        }
        groups.retain(|group| {
            group.tags.iter().any(|(own, tag)| {
                key.is_none_or(|key| key == own)
                    && values.contains(if name == "tag-key" { own } else { &tag.value })
            })
        });
    }
    paged(
        input,
        "AutoScalingGroups",
        groups.into_iter().map(|it| describe::group(cx, it)).collect(),
    )
}

fn tags(cx: &Cx, input: &Value) -> Result<Value> {
    let mut rows: Vec<Value> = cx.autoscaling.groups.values().flat_map(describe::tags).collect();
    for filter in input.list("Filters") {
        let key = match filter.need("Name")?.as_str() {
            "auto-scaling-group" => "ResourceId",
            "key" => "Key",
            "value" => "Value",
            "propagate-at-launch" => "PropagateAtLaunch",
            other => invalid!("Filter type {other} is not correct"),
        };
        rows = only(rows, key, &filter.texts("Values"));
    }
    paged(input, "Tags", rows)
}

fn change_tags(cx: &mut Cx, input: &Value, is_removal: bool) -> Result<()> {
    let tags = input.list("Tags");
    if !(1..=MOST_TAGS).contains(&tags.len()) {
        invalid!("A request takes 1 to {MOST_TAGS} tags, not {}", tags.len());
    }
    for tag in tags {
        if tag["ResourceType"] != "auto-scaling-group"
            || !(is_removal || tag.has("PropagateAtLaunch"))
        {
            invalid!("Incomplete tags information for these tags: {}", tag.text_or("Key", ""));
        }
        with_group(cx, &tag.need("ResourceId")?, |_, group| match tag.need("Key")? {
            key if is_removal && !key.starts_with("aws:") => {
                group.tags.remove(&key);
                Ok(())
            }
            _ => group.put_tags(std::slice::from_ref(tag)),
        })?;
    }
    Ok(())
}
