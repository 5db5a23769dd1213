//! Keeps a group and its warm pool at size, and moves each instance through its lifecycle.

use super::state::{Activity, Group, Member, State, Warmup};
use super::{launch, refresh};
use crate::error::Result;
use crate::fields::Fields;
use crate::services::ec2::instances::{self, START_SECONDS};
use crate::world::Cx;

const MOST_ACTIVITIES: usize = 100;
const FIRST_RETRY_SECONDS: u32 = 60;
const LAUNCHING: &str = "autoscaling:EC2_INSTANCE_LAUNCHING";
const TERMINATING: &str = "autoscaling:EC2_INSTANCE_TERMINATING";

impl Group {
    pub fn note(&mut self, cx: &mut Cx, description: String, failure: Option<String>) -> Activity {
        let (started, ends) = (cx.clock.now, cx.clock.after(START_SECONDS));
        let activity = Activity { id: cx.ids.uuid(), description, failure, started, ends };
        self.activities.push_front(activity.clone());
        self.activities.truncate(MOST_ACTIVITIES);
        activity
    }

    /// How long the hooks on a transition wait, and whether the instance is then abandoned.
    fn pause(&self, transition: &str) -> Option<(u32, bool)> {
        let hooks = self.hooks.values().filter(|hook| hook["LifecycleTransition"] == transition);
        let seconds = hooks.clone().filter_map(|hook| hook.int("HeartbeatTimeout")).max()?;
        Some((seconds.try_into().ok()?, hooks.clone().any(|it| it["DefaultResult"] == "ABANDON")))
    }

    fn may(&self, process: &str) -> bool {
        !self.suspended.contains(process)
    }

    fn enter(&mut self, cx: &mut Cx, id: &str, state: State, seconds: u32) {
        if let Some(member) = self.members.iter_mut().find(|member| member.id == id) {
            (member.state, member.due) = (state, cx.clock.after_exactly(seconds));
        }
        if state == State::InService {
            self.begin_probation(cx, id);
        }
    }

    /// Starts an instance's termination, by way of the hooks.
    pub fn terminate(&mut self, cx: &mut Cx, id: &str) -> Activity {
        match self.pause(TERMINATING) {
            Some((seconds, _)) => self.enter(cx, id, State::TerminatingWait, seconds),
            None => self.shut_down(cx, id),
        }
        self.note(cx, format!("Terminating EC2 instance: {id}"), None)
    }

    fn shut_down(&mut self, cx: &mut Cx, id: &str) {
        self.enter(cx, id, State::Terminating, 0);
        instances::terminate(cx, id);
    }

    /// Ends the wait of an instance that a hook holds.
    pub fn resume(&mut self, cx: &mut Cx, member: &Member, is_abandoned: bool) {
        match member.state {
            State::TerminatingWait => self.shut_down(cx, &member.id),
            _ if is_abandoned => drop(self.terminate(cx, &member.id)),
            _ => self.enter(cx, &member.id, State::InService, 0),
        }
    }

    fn set_warm(&mut self, cx: &mut Cx, id: &str, is_warm: bool) {
        let is_protected = self.protects_new && !is_warm;
        if let Some(member) = self.members.iter_mut().find(|member| member.id == id) {
            (member.is_warm, member.is_protected) = (is_warm, is_protected);
        }
        if let Ok(instance) = cx.ec2.instances.get_mut(id) {
            instance.is_warm = is_warm;
            instance.is_stopped =
                is_warm && self.pool.as_ref().is_some_and(|it| it.state != "Running");
        }
        self.enter(cx, id, State::Pending, START_SECONDS);
    }
}

/// Launches one instance, and keeps a record of how that went.
pub fn launch(cx: &mut Cx, group: &mut Group) -> Result<String> {
    let (id, template) = launch::instance(cx, group).inspect_err(|error| {
        let reason = format!("{} Launching EC2 instance failed.", error.message);
        let description = format!("Launching a new EC2 instance.  Status Reason: {reason}");
        group.note(cx, description, Some(reason));
        let count = group.failures.0.saturating_add(1);
        group.failures = (count, cx.clock.after_exactly(FIRST_RETRY_SECONDS << (count - 1).min(6)));
    })?;
    group.failures = Default::default();
    let due = group.note(cx, format!("Launching a new EC2 instance: {id}"), None).ends;
    let warmup = Warmup { is_broken: cx.faults.nodes_unready(&group.name), ..Warmup::default() };
    group.members.push(Member {
        warmup,
        id: id.clone(),
        state: State::Pending,
        due,
        is_warm: false,
        is_protected: group.protects_new,
        is_healthy: true,
        template,
    });
    Ok(id)
}

/// Has a new instance booted and in service already, for a caller that has let that time pass.
pub fn hasten(cx: &mut Cx, group: &mut Group, id: &str) {
    group.enter(cx, id, State::InService, 0);
    if let Ok(instance) = cx.ec2.instances.get_mut(id) {
        instance.booted_at = cx.clock.now;
    }
}

pub fn tick(cx: &mut Cx) -> bool {
    let mut groups = std::mem::take(&mut cx.autoscaling.groups);
    let mut progress = false;
    groups.retain(|_, group| {
        while age(cx, group)
            || refresh::step(cx, group)
            || resize(cx, group)
            || fill_pool(cx, group)
        {
            progress = true;
        }
        let is_gone =
            group.members.is_empty() && group.deleted_at.is_some_and(|due| cx.clock.reached(due));
        progress |= is_gone;
        !is_gone
    });
    cx.autoscaling.groups = groups;
    progress
}

/// Moves on the members whose time has come.
fn age(cx: &mut Cx, group: &mut Group) -> bool {
    group.check_health(cx);
    let count = group.members.len();
    group.members.retain(|member| {
        let is_detached = member.state == State::Detaching && cx.clock.reached(member.due);
        if is_detached && let Ok(tags) = cx.ec2.tags_mut(&member.id) {
            tags.remove("aws:autoscaling:groupName");
        }
        !is_detached && cx.ec2.instances.get(&member.id).is_ok()
    });
    let is_due = |member: &&Member| {
        let is_ending = cx.ec2.instances.get(&member.id).is_ok_and(|it| it.ends_at.is_some());
        match member.state {
            State::Terminating => false,
            _ if group.deleted_at.is_some() => true,
            State::Pending | State::PendingWait | State::TerminatingWait => {
                cx.clock.reached(member.due)
            }
            State::InService => (is_ending || !member.is_healthy) && group.may("ReplaceUnhealthy"),
            State::Standby | State::Detaching => false,
        }
    };
    let due: Vec<Member> = group.members.iter().filter(is_due).cloned().collect();
    for member in &due {
        let pause = group.pause(LAUNCHING);
        match (member.state, pause) {
            _ if group.deleted_at.is_some() => group.shut_down(cx, &member.id),
            (State::InService, _) => drop(group.terminate(cx, &member.id)),
            (State::Pending, Some((seconds, _))) => {
                group.enter(cx, &member.id, State::PendingWait, seconds)
            }
            _ => group.resume(cx, member, pause.is_some_and(|(_, is_abandoned)| is_abandoned)),
        }
    }
    !due.is_empty() || group.members.len() != count
}

fn may_launch(cx: &Cx, group: &Group) -> bool {
    group.may("Launch") && group.deleted_at.is_none() && cx.clock.reached(group.failures.1)
}

/// Adds or removes one instance, if the group is not at its size.
fn resize(cx: &mut Cx, group: &mut Group) -> bool {
    let (size, wanted) = (group.active().count(), group.desired_count() + refresh::surge(group));
    if size < wanted && may_launch(cx, group) {
        let mut warm = group.members.iter().filter(|it| it.is_warm && it.state == State::InService);
        match warm.next().map(|member| member.id.clone()) {
            Some(id) => group.set_warm(cx, &id, false),
            None => drop(launch(cx, group)),
        }
        return true;
    }
    if size <= wanted || !group.may("Terminate") {
        return false;
    }
    // The default policy: the fullest zone first, and in it an instance of an older template.
    let zone =
        |member: &Member| cx.ec2.instances.get(&member.id).ok().map(|it| &it.availability_zone);
    let current = launch::current(cx, group).ok().map(|(template, _)| template);
    let mut crowds = std::collections::BTreeMap::new();
    group.active().for_each(|member| *crowds.entry(zone(member)).or_insert(0) += 1);
    let victim = (group.active().filter(|member| !member.is_protected)).max_by_key(|member| {
        (crowds.get(&zone(member)), Some(&member.template) != current.as_ref())
    });
    let Some(id) = victim.map(|member| member.id.clone()) else { return false };
    match group.pool.as_ref().is_some_and(|pool| pool.reuses) {
        true => group.set_warm(cx, &id, true),
        false => drop(group.terminate(cx, &id)),
    }
    true
}

fn fill_pool(cx: &mut Cx, group: &mut Group) -> bool {
    let Some(pool) = &group.pool else { return false };
    let prepared = (pool.max.unwrap_or(group.max) - group.desired).max(pool.min);
    let wanted = if pool.is_deleting { 0 } else { prepared.try_into().unwrap_or(0) };
    let warm: Vec<&Member> =
        group.members.iter().filter(|it| it.is_warm && it.is_staying()).collect();
    match warm.get(wanted).map(|member| member.id.clone()) {
        Some(id) => group.shut_down(cx, &id),
        None if warm.len() < wanted && may_launch(cx, group) => {
            launch(cx, group).iter().for_each(|id| group.set_warm(cx, id, true));
        }
        None if pool.is_deleting && !group.members.iter().any(|it| it.is_warm) => group.pool = None,
        None => return false,
    }
    true
}
