//! Replacing a group's instances one by one, with no drain: an instance refresh, or a stack's
//! rolling update.

use serde_json::{Value, json};

use super::input::{choice, number};
use super::launch;
use super::state::{Group, Member, Refresh, State, Status};
use crate::error::{Result, invalid, refuse};
use crate::fields::Fields;
use crate::world::Cx;

/// It gives up after this many launches in a row have failed.
const MOST_FAILURES: u32 = 4;
const MOST_UNHEALTHY: usize = 3;
const PROTECTED_SECONDS: u32 = 3600;

impl Group {
    fn running_refresh(&self) -> Option<&Refresh> {
        self.refreshes.last().filter(|refresh| refresh.status == Status::InProgress)
    }

    pub(super) fn refresh_warmup(&self) -> Option<i64> {
        self.running_refresh()?.preferences.int("InstanceWarmup")
    }

    pub(super) fn count_unhealthy(&mut self, more: usize) {
        if let Some(refresh) = self.refreshes.last_mut() {
            refresh.unhealthy += more;
        }
    }

    pub fn check_no_refresh(&self) -> Result<()> {
        if self.running_refresh().is_some() {
            refuse!(
                "InstanceRefreshInProgress",
                "An Instance Refresh is already in progress and blocks the execution of this Instance Refresh."
            );
        }
        Ok(())
    }

    fn begin(&mut self, cx: &Cx, left: Vec<String>) -> &mut Refresh {
        self.failures = Default::default();
        self.refreshes.push_mut(Refresh {
            id: None,
            status: Status::InProgress,
            reason: None,
            started: cx.clock.now,
            total: left.len(),
            left,
            launches_first: false,
            waits_until: None,
            preferences: Value::Null,
            unhealthy: 0,
        })
    }

    /// Starts what a stack's `AutoScalingRollingUpdate` policy does.
    pub fn roll(&mut self, cx: &Cx) {
        self.begin(cx, self.active_ids());
    }
}

pub fn start(cx: &mut Cx, group: &mut Group, input: &Value) -> Result<Value> {
    group.check_no_refresh()?;
    choice(input, "Strategy", "Rolling")?;
    let given = &input["Preferences"];
    let least = number(given, "MinHealthyPercentage", 0..=100)?;
    let most = number(given, "MaxHealthyPercentage", 100..=200)?;
    if most.is_some_and(|most| least.is_none_or(|least| most - least > 100)) {
        invalid!("MaxHealthyPercentage needs a MinHealthyPercentage that is at most 100 below it");
    }
    let protected = choice(given, "ScaleInProtectedInstances", "Refresh Ignore Wait")?;
    if input.has("DesiredConfiguration") {
        group.update(cx, &input["DesiredConfiguration"])?;
    }
    let (current, data) = launch::current(cx, group)?;
    let types = launch::types(group, &data)?;
    let matches = |member: &Member| {
        let instance = cx.ec2.instances.get(&member.id);
        member.template == current
            && instance.is_ok_and(|it| types.iter().any(|kind| kind.name() == it.instance_type))
    };
    let is_spared = |member: &Member| {
        (given.is("SkipMatching") && matches(member))
            || (member.is_protected && protected.as_deref() == Some("Ignore"))
    };
    let old = group
        .members
        .iter()
        .filter(|it| !it.is_leaving() && it.state != State::Standby && !is_spared(it));
    let mut old: Vec<&Member> = old.collect();
    // The warm pool goes first, or its old instances would take the places of the others.
    old.sort_by_key(|member| !member.is_warm);
    let left = old.into_iter().map(|member| member.id.clone()).collect();
    let (id, waits_until) = (cx.ids.uuid(), cx.clock.after_exactly(PROTECTED_SECONDS));
    let refresh = group.begin(cx, left);
    refresh.id = Some(id.clone());
    refresh.launches_first = least == Some(100);
    refresh.waits_until = (protected.as_deref() != Some("Refresh")).then_some(waits_until);
    refresh.preferences = given.clone();
    Ok(json!({"InstanceRefreshId": id}))
}

pub fn cancel(group: &mut Group) -> Result<Value> {
    let running =
        group.refreshes.last_mut().filter(|it| it.status == Status::InProgress && it.id.is_some());
    let Some(refresh) = running else {
        refuse!(
            "ActiveInstanceRefreshNotFound",
            "No in progress or pending Instance Refresh found for Auto Scaling group {}",
            group.name
        );
    };
    (refresh.status, refresh.reason) =
        (Status::Cancelled, Some("Cancelled due to user request.".to_owned()));
    Ok(json!({"InstanceRefreshId": refresh.id}))
}

/// How many instances the group is to have beyond its desired capacity.
pub fn surge(group: &Group) -> usize {
    let is_next_active =
        |refresh: &Refresh| group.active().any(|it| Some(&it.id) == refresh.left.first());
    group.running_refresh().is_some_and(|it| it.launches_first && is_next_active(it)).into()
}

/// Takes the running refresh one step on, if it can.
pub fn step(cx: &mut Cx, group: &mut Group) -> bool {
    let Some(mut refresh) = group.running_refresh().cloned() else { return false };
    let next = refresh
        .left
        .first()
        .and_then(|id| group.members.iter().find(|it| it.id == *id && !it.is_leaving()));
    // A stack's rolling update waits for no health check.
    let is_awaited = |member: &Member| {
        refresh.id.is_some() && !refresh.left.contains(&member.id) && !group.has_proved(cx, member)
    };
    let is_steady =
        group.is_steady_at(group.desired_count() + surge(group)) && !group.active().any(is_awaited);
    let failure = group.activities.iter().find_map(|activity| activity.failure.clone());
    match (next.cloned(), refresh.waits_until) {
        _ if group.failures.0 >= MOST_FAILURES => {
            (refresh.status, refresh.reason) = (Status::Failed, failure)
        }
        _ if refresh.unhealthy >= MOST_UNHEALTHY => {
            let reason = "New instances keep failing their ELB health checks.".to_owned();
            (refresh.status, refresh.reason) = (Status::Failed, Some(reason));
        }
        (None, _) if !refresh.left.is_empty() => drop(refresh.left.remove(0)),
        _ if !is_steady || group.suspended.contains("InstanceRefresh") => return false,
        (None, _) => refresh.status = Status::Successful,
        (Some(member), Some(due)) if member.is_protected => {
            if !cx.clock.reached(due) {
                return false;
            }
            let reason = format!(
                "Timed out waiting for scale-in protection to be removed from {}",
                member.id
            );
            (refresh.status, refresh.reason) = (Status::Failed, Some(reason));
        }
        (Some(member), _) => {
            group.terminate(cx, &member.id);
            refresh.left.remove(0);
        }
    }
    group.refreshes.pop();
    group.refreshes.push(refresh);
    true
}

pub fn describe(group: &Group) -> Vec<Value> {
    let listed = group.refreshes.iter().rev().filter(|refresh| refresh.id.is_some());
    let row = |refresh: &Refresh| {
        let left = refresh.left.len();
        json!({
            "InstanceRefreshId": refresh.id, "AutoScalingGroupName": group.name, "Status": refresh.status,
            "StatusReason": refresh.reason, "StartTime": refresh.started.iso(), "InstancesToUpdate": left,
            "PercentageComplete": 100 - 100 * left / refresh.total.max(1), "Preferences": refresh.preferences,
        })
    };
    listed.map(row).collect()
}
