//! From a group's file and what was observed to a plan. Nothing here calls AWS.

mod calls;
mod effects;
pub mod foreseen;
#[cfg(test)]
mod tests;
mod users;
mod wanted;

use keelctl_plan::{
    Action, Change, Draft, Fate, FieldChange, Fields, Plan, PlanError, PremiseKind, Refusal,
    StepId, Target, count, listed,
};

pub use self::calls::within_limits;
use self::wanted::Wanted;
use crate::model::QUOTA;
use crate::observe::Observed;
use crate::op::{Launch, Op, Task};
use crate::owner::{self, Record};
use crate::spec::{Refresh, field};
use crate::{Group, HealthCheck, Instance, Instances, LiveGroup, MixedPolicy, Settings, Triggers};

pub use self::wanted::wanted;

/// An instance refresh cannot run while one of these is suspended.
const REFRESH_PROCESSES: [&str; 3] = ["InstanceRefresh", "Launch", "Terminate"];

/// One group's plan, while it is being made. Its steps run one after another.
struct GroupPlan<'a> {
    name: &'a str,
    draft: Draft<Op>,
    last: Option<StepId>,
}

impl<'a> GroupPlan<'a> {
    fn new(target: Target, name: &'a str, live: Option<&LiveGroup>) -> Self {
        let mut draft = Draft::new(target);
        draft.rely_on(PremiseKind::AutoScalingGroup, name, live.map(LiveGroup::revision));
        Self { name, draft, last: None }
    }

    fn change(&self, action: Action) -> Change {
        Change::new(self.draft.target().address.clone(), action)
    }

    fn notice(&mut self, message: String) {
        self.draft.notice(&self.draft.target().address.clone(), message);
    }

    fn op(&self, task: Task) -> Op {
        Op { group: self.name.to_owned(), task }
    }

    /// Shows `change`, and adds the step that carries it out.
    fn add(&mut self, change: Change, title: &str, task: Task) {
        let (shown, op) = (self.draft.show(change), self.op(task));
        self.last = Some(self.draft.step(shown, title, self.last.take(), op));
    }

    /// Ends the plan with a wait, after which the group is planned again.
    fn wait(mut self, why: &str, title: &str, task: Task) -> Plan<Op> {
        self.add(self.change(Action::Wait).note(why), title, task);
        self.draft.finish()
    }

    fn create(&mut self, after: &Settings) {
        let mixed = after.mixed.as_ref().map(|_| MixedPolicy::new(Instances::Types(Vec::new())));
        let fields = shown(after).added_beyond(&Settings { mixed, ..Settings::default() }.fields());
        let (calls, result) = (calls::creation(after), Box::new(after.clone()));
        let task = Task::Change { revision: None, capacity_lost: 0, calls, result };
        self.add(self.change(Action::Create).with_fields(fields), "create group", task);
    }

    fn update(&mut self, seen: &Observed, live: &LiveGroup, wanted: &Wanted, after: &Settings) {
        let refusals = effects::refusals(&self.draft.target().address, seen, live, after);
        self.draft.add_refusals(refusals);
        let protects = wanted.protection.and_then(|is_on| effects::protection(live, is_on));
        let is_flag_changed = live.settings.instance_protection != after.instance_protection;
        let protection = wanted.protection.filter(|_| protects.is_some() || is_flag_changed);
        if live.settings == *after && protection.is_none() {
            return;
        }
        let mut change =
            self.change(Action::Update).with_fields(shown(&live.settings).diff(&shown(after)));
        let replaced = live.launch_configuration.as_deref();
        change
            .fields
            .extend(replaced.map(|name| FieldChange::new("launchConfiguration", name, ())));
        if let Some(is_on) = protection.filter(|_| !is_flag_changed) {
            change.fields.push(FieldChange::new("instances.protected", !is_on, is_on));
        }
        let capacity_lost = live.capacity_lost(after, protection == Some(false));
        change.capacity_lost = capacity_lost;
        let may_replace = effects::replacements(live, after).next().is_some();
        if capacity_lost > 0 || may_replace {
            let fate = if capacity_lost > 0 { Fate::Removed } else { Fate::MaybeReplaced };
            change.destroys.extend(users::undrained(&change.address, (live, after), fate));
        }
        change.notes.extend(effects::notes(live, after).into_iter().chain(protects));
        if !owner::is_ours(live) {
            change.notes.push("it is adopted, and gets our tags".to_owned());
        } else if change.fields.is_empty() && Record::of(&live.settings.tags) != wanted.record {
            change.notes.push("only our record of what the file sets changes".to_owned());
        }
        let calls = calls::between(live, after, protection);
        let (revision, result) = (Some(live.revision()), Box::new(after.clone()));
        self.add(change, "update group", Task::Change { revision, capacity_lost, calls, result });
    }

    /// Reports the instances that a new one would differ from, or has them replaced.
    fn refresh(
        &mut self,
        live: &LiveGroup,
        old: Vec<&Instance>,
        refresh: Option<&Refresh>,
        wanted: &Wanted,
    ) {
        let are_old = |number| {
            let verb = if number == 1 { "is" } else { "are" };
            format!(
                "{} {verb} of an older launch template version or type",
                count(number, "instance")
            )
        };
        let Some(refresh) = refresh else {
            if !old.is_empty() {
                self.notice(format!(
                    "{}; `instanceRefresh: {{}}` has them replaced",
                    are_old(old.len())
                ));
            }
            return;
        };
        let is_spared = |instance: &&Instance| {
            let is_protected = wanted.protection.unwrap_or(instance.is_protected);
            instance.is_set_aside() || (is_protected && !refresh.replace_protected)
        };
        let (spared, going): (Vec<_>, Vec<_>) = old.into_iter().partition(is_spared);
        if !spared.is_empty() {
            let why = "protected or on standby; `instanceRefresh.replaceProtected` replaces the protected";
            self.notice(format!("{}, but {why}", are_old(spared.len())));
        }
        let suspended = &wanted.settings.suspended_processes;
        let held: Vec<_> =
            REFRESH_PROCESSES.into_iter().filter(|it| suspended.contains(*it)).collect();
        let address = self.draft.target().address.join("instances");
        if !going.is_empty() && !held.is_empty() {
            let reason = format!("they cannot be replaced with {} suspended", listed(held));
            self.draft.refuse(&address, reason, "Resume it, or drop `instanceRefresh`.");
        } else if !going.is_empty() {
            let note = format!(
                "an instance refresh replaces {}, with no drain",
                count(going.len(), "instance")
            );
            let after = &wanted.settings;
            let preferences = with_warmup(refresh, live, after);
            let mut change = Change::new(address, Action::Replace)
                .with_fields(refresh_fields(&preferences, after).added())
                .note(note);
            if after.has_balancer() && !after.health_check.asks_balancers() {
                change = change.note("only `healthCheckType: ELB` stops it if they do not serve");
            }
            let group = &self.draft.target().address;
            change.destroys.extend(users::undrained(group, (live, after), Fate::Replaced));
            let task = Task::Refresh { preferences, launch: Launch::of(after) };
            self.add(change, "refresh instances", task);
        }
    }
}

/// Left to itself, AWS may go on to the next instance before the last has had time to fail.
fn with_warmup(refresh: &Refresh, live: &LiveGroup, after: &Settings) -> Refresh {
    let own = live.default_warmup.unwrap_or_default().max(after.health_check.grace_period);
    let instance_warmup = refresh.instance_warmup.or(Some(own.max(HealthCheck::STARTUP)));
    Refresh { instance_warmup, ..refresh.clone() }
}

fn refresh_fields(refresh: &Refresh, after: &Settings) -> Fields {
    let mut fields = Fields::default();
    let version = after.launch_template.as_ref().map(|template| template.version.as_str());
    fields.set("launchTemplate.version", version);
    fields.set("instanceRefresh.minHealthyPercentage", refresh.min_healthy_percentage);
    fields.set("instanceRefresh.maxHealthyPercentage", refresh.max_healthy_percentage);
    fields.set("instanceRefresh.instanceWarmup", refresh.instance_warmup);
    fields.set("instanceRefresh.replaceProtected", refresh.replace_protected.then_some(true));
    fields
}

/// The fields of `settings`, without keelctl's own tags, which are not the user's concern.
fn shown(settings: &Settings) -> Fields {
    let mut settings = settings.clone();
    settings.tags.retain(|key, _| !owner::is_reserved(key));
    settings.fields()
}

/// Plans making the group what its file says. The last step checks that it has its instances.
pub fn converge(
    group: &Group,
    region: &str,
    seen: &Observed,
    adopt: bool,
) -> Result<Plan<Op>, PlanError> {
    let mut plan = GroupPlan::new(group.target(region), group.name(), seen.live.as_ref());
    let wanted = wanted(group, seen)?;
    let after = Settings {
        tags: wanted.record.onto(wanted.settings.tags.clone()),
        ..wanted.settings.clone()
    };
    let refusal = seen.live.as_ref().and_then(|live| owner::refusal(&group.address(), live, adopt));
    match (&seen.live, refusal, &seen.refresh) {
        (None, ..) if after.tags.len() > QUOTA => {
            let message = format!(
                "with keelctl's own there are {} tags, and AWS allows {QUOTA}",
                after.tags.len()
            );
            return Err(PlanError::Files(group.problem(&field("tags"), message).into()));
        }
        (None, ..) => plan.create(&after),
        (Some(live), ..) if live.is_deleting => {
            let why = "is being deleted, and is made again after that";
            return Ok(plan.wait(why, "wait for deletion", Task::AwaitDeletion));
        }
        (_, Some(refusal), _) => {
            plan.draft.add_refusals([refusal]);
            return Ok(plan.draft.finish());
        }
        (_, _, Some(refresh)) => {
            let why =
                format!("an instance refresh is {}% done, and must end first", refresh.percentage);
            let task = Task::AwaitRefresh(refresh.id.clone());
            return Ok(plan.wait(&why, "wait for instance refresh", task));
        }
        (Some(live), None, None) => {
            plan.update(seen, live, &wanted, &after);
            let own_type = seen.template.as_ref().and_then(|found| found.instance_type.as_deref());
            let old = live.members().filter(|it| !it.fits(&after, own_type)).collect();
            plan.refresh(live, old, group.spec().instance_refresh.as_ref(), &wanted);
            if !wanted.left.is_empty() {
                let fields = listed(&wanted.left);
                plan.notice(format!("set by others and not in the file, so left alone: {fields}"));
            }
            if let Some(failure) = &seen.failure {
                plan.notice(format!("it cannot launch instances: {}", failure.reason));
            }
        }
    }
    // An edit may put a failed launch right, so a failure from before the edit does not count.
    let earlier_failure = plan.last.as_ref().and(seen.failure.as_ref()).map(|it| it.id.clone());
    let is_launch_suspended =
        group.spec().suspend_processes.iter().flatten().any(|it| it == "Launch");
    let check = plan.op(Task::Check { earlier_failure, is_launch_suspended });
    plan.draft.check("check instances", plan.last, check);
    Ok(plan.draft.finish())
}

/// Plans deleting the group, with its instances.
pub fn destroy(
    target: Target,
    name: &str,
    live: Option<&LiveGroup>,
    triggers: &Triggers,
) -> Plan<Op> {
    let address = target.address.clone();
    let mut plan = GroupPlan::new(target, name, live);
    let Some(live) = live else { return plan.draft.finish() };
    let protection = live.is_deletion_protected.then(|| {
        Refusal::new(&address, "it has deletion protection", "Turn that off in AWS first.")
    });
    plan.draft.add_refusals(owner::refusal(&address, live, false).or(protection));
    if !plan.draft.is_refused() {
        let pool = if live.settings.warm_pool.is_some() { " and its warm pool" } else { "" };
        let note = format!("with {}{pool}, and no drain", count(live.instances.len(), "instance"));
        let mut change = plan.change(Action::Delete).note(note);
        change.capacity_lost = live.desired_capacity;
        change.notes.extend(users::attachments(live, triggers));
        change.destroys.extend(users::abandoned(&address, live));
        plan.add(change, "delete group", Task::Delete { arn: live.arn.clone() });
    }
    plan.draft.finish()
}
