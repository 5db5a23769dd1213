//! The actions on a group's instances.

use serde_json::{Value, json};

use super::describe;
use super::group::with_group;
use super::input::{batch, choice};
use super::state::{Group, Member, State};
use crate::error::{Result, invalid, refuse};
use crate::fields::Fields;
use crate::world::Cx;

const DETACH_SECONDS: u32 = 10;

impl Group {
    /// The instances that a request names, each of which must be in one of `states`.
    fn named(&mut self, input: &Value, most: usize, states: &[State]) -> Result<Vec<&mut Member>> {
        let ids = batch(input, "InstanceIds", most)?;
        for id in &ids {
            match self.members.iter().find(|member| member.id == *id && !member.is_warm) {
                None => {
                    invalid!("The instance {id} is not part of Auto Scaling group {}.", self.name)
                }
                Some(member) if !states.contains(&member.state) => {
                    invalid!("The instance {id} is not in {}.", json!(states))
                }
                Some(_) => {}
            }
        }
        if ids.is_empty() {
            invalid!("At least one instance ID is required");
        }
        Ok(self.members.iter_mut().filter(|member| ids.contains(&member.id)).collect())
    }

    /// The desired capacity once `count` instances have left.
    fn desired_without(&self, input: &Value, count: usize) -> Result<i64> {
        input.need("ShouldDecrementDesiredCapacity")?;
        let desired = self.desired
            - if input.is("ShouldDecrementDesiredCapacity") { count as i64 } else { 0 };
        if desired < self.min {
            invalid!(
                "Currently, desiredSize equals minSize ({}). Terminating instance without replacement will violate group's min size constraint. Either set shouldDecrementDesiredCapacity flag to false or lower group's min size.",
                self.min
            );
        }
        Ok(desired)
    }
}

/// Takes instances out of service, to be detached or to stand by.
pub fn set_aside(cx: &mut Cx, group: &mut Group, input: &Value, state: State) -> Result<Value> {
    let ids = input.texts("InstanceIds");
    let desired = group.desired_without(input, ids.len())?;
    for member in group.named(input, 20, &[State::InService])? {
        (member.state, member.due) = (state, cx.clock.after(DETACH_SECONDS));
    }
    group.desired = desired;
    let verb = if state == State::Standby {
        "Moving EC2 instance to Standby"
    } else {
        "Detaching EC2 instance"
    };
    let note = |id: &String| {
        let activity = group.note(cx, format!("{verb}: {id}"), None);
        describe::activity(cx, group, &activity)
    };
    Ok(json!({"Activities": ids.iter().map(note).collect::<Value>()}))
}

pub fn protect(group: &mut Group, input: &Value) -> Result<()> {
    input.need("ProtectedFromScaleIn")?;
    for member in group.named(input, 50, &[State::InService, State::Standby])? {
        member.is_protected = input.is("ProtectedFromScaleIn");
    }
    Ok(())
}

/// Runs `work` on the instance that a request names, in whichever group it is.
fn with_member<T>(
    cx: &mut Cx,
    input: &Value,
    work: impl FnOnce(&mut Cx, &mut Group, Member) -> Result<T>,
) -> Result<T> {
    let id = input.need("InstanceId")?;
    let found = cx.autoscaling.groups.values().find_map(|group| {
        Some((group.name.clone(), group.members.iter().find(|member| member.id == id)?.clone()))
    });
    let Some((name, member)) = found else {
        invalid!("Instance Id not found - No managed instance found for instance ID: {id}");
    };
    with_group(cx, &name, |cx, group| work(cx, group, member))
}

pub fn terminate(cx: &mut Cx, input: &Value) -> Result<Value> {
    with_member(cx, input, |cx, group, member| {
        if member.is_warm {
            invalid!("The instance {} is in a warm pool", member.id);
        }
        if member.is_leaving() {
            refuse!(
                "ScalingActivityInProgress",
                "The instance {} is already leaving its group",
                member.id
            );
        }
        group.desired = group.desired_without(input, member.is_active().into())?;
        let activity = group.terminate(cx, &member.id);
        Ok(json!({"Activity": describe::activity(cx, group, &activity)}))
    })
}

pub fn set_health(cx: &mut Cx, input: &Value) -> Result<()> {
    input.need("HealthStatus").and(choice(input, "HealthStatus", "Healthy Unhealthy"))?;
    with_member(cx, input, |_, group, member| {
        let same = group.members.iter_mut().filter(|it| it.id == member.id);
        same.for_each(|it| it.is_healthy = input["HealthStatus"] == "Healthy");
        Ok(())
    })
}

pub fn complete_hook(cx: &mut Cx, input: &Value) -> Result<()> {
    input.need("LifecycleActionResult").and(choice(
        input,
        "LifecycleActionResult",
        "CONTINUE ABANDON",
    ))?;
    with_member(cx, input, |cx, group, member| {
        let is_waiting = matches!(member.state, State::PendingWait | State::TerminatingWait);
        if !is_waiting || !group.hooks.contains_key(&input.need("LifecycleHookName")?) {
            invalid!("No active Lifecycle Action found with instance ID {}", member.id);
        }
        group.resume(cx, &member, input["LifecycleActionResult"] == "ABANDON");
        Ok(())
    })
}
