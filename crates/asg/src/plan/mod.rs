//! From a group's file and what was observed to a plan. Nothing here calls AWS.

mod calls;
mod effects;
mod users;
mod wanted;

use keelctl_plan::{
    Action, Change, Fate, FieldChange, Fields, Plan, PlanError, Premise, Refusal, Section, StepId,
    Target, count, listed,
};

use self::wanted::Wanted;
pub use self::wanted::wanted;
use crate::apply::{Launch, Op, Work};
use crate::model::QUOTA;
use crate::observe::Observed;
use crate::owner::{self, Record};
use crate::spec::{Refresh, field};
use crate::{Group, HealthCheck, Instance, Instances, LiveGroup, MixedPolicy, Settings, Triggers};

/// An instance refresh cannot run while one of these is suspended.
const REFRESH_PROCESSES: [&str; 3] = ["InstanceRefresh", "Launch", "Terminate"];

/// One group's plan, while it is being made. Its steps run one after another.
struct Draft<'a> {
    name: &'a str,
    live: Option<&'a LiveGroup>,
    section: Section,
    plan: Plan<Op>,
    last: Option<StepId>,
}

impl<'a> Draft<'a> {
    fn new(target: Target, name: &'a str, live: Option<&'a LiveGroup>) -> Self {
        Self { name, live, section: Section::new(target), plan: Plan::default(), last: None }
    }

    fn change(&self, action: Action) -> Change {
        Change::new(self.section.target.address.clone(), action)
    }

    fn notice(&mut self, message: String) {
        let address = self.section.target.address.clone();
        self.section.notice(&address, message);
    }

    fn step(&mut self, title: &str, work: Work) {
        let op = Op { group: self.name.to_owned(), work };
        self.last = Some(self.plan.add_step(&self.section.target, title, self.last.take(), op));
    }

    fn revision(&self) -> Option<String> {
        self.live.map(LiveGroup::revision)
    }

    fn wait(&mut self, why: &str, title: &str, work: Work) {
        self.section.changes.push(self.change(Action::Wait).note(why));
        self.step(title, work);
    }

    fn finish(mut self) -> Plan<Op> {
        let (target, revision) = (self.section.target.clone(), self.revision());
        self.plan.premises.push(Premise {
            kind: keelctl_plan::PremiseKind::AutoScalingGroup,
            target,
            name: self.name.to_owned(),
            revision,
        });
        if !self.section.refusals.is_empty() {
            self.plan.steps.clear();
        }
        self.plan.sections.push(self.section);
        self.plan
    }

    fn create(&mut self, after: &Settings) {
        let mixed = after.mixed.as_ref().map(|_| MixedPolicy::new(Instances::Types(Vec::new())));
        let fields =
            shown(after).fields().added_beyond(&Settings { mixed, ..Settings::default() }.fields());
        self.section.changes.push(self.change(Action::Create).with_fields(fields));
        self.step(
            "create group",
            Work::Change {
                revision: None,
                capacity_lost: 0,
                calls: calls::creation(after),
                result: Box::new(after.clone()),
            },
        );
    }

    fn update(&mut self, seen: &Observed, live: &LiveGroup, wanted: &Wanted, after: &Settings) {
        let address = &self.section.target.address;
        self.section.refusals.extend(effects::refusals(address, seen, live, after));
        let protects = wanted.protection.and_then(|is_on| effects::protection(live, is_on));
        let is_flag_changed = live.settings.instance_protection != after.instance_protection;
        let protection = wanted.protection.filter(|_| protects.is_some() || is_flag_changed);
        if live.settings == *after && protection.is_none() {
            return;
        }
        let mut change = self
            .change(Action::Update)
            .with_fields(shown(&live.settings).changes_to(&shown(after)));
        let replaced = live.launch_configuration.as_deref();
        change
            .fields
            .extend(replaced.map(|name| FieldChange::new("launchConfiguration", name, ())));
        if let Some(is_on) = protection.filter(|_| !is_flag_changed) {
            change.fields.push(FieldChange::new("instances.protected", !is_on, is_on));
        }
        let capacity_lost = live.capacity_lost(after, protection == Some(false));
        if capacity_lost > 0 {
            change.capacity_lost = capacity_lost;
            change.destroys.extend(users::undrained(&change.address, (live, after), Fate::Removed));
        } else if effects::replacements(live, after).next().is_some() {
            change.destroys.extend(users::undrained(
                &change.address,
                (live, after),
                Fate::MaybeReplaced,
            ));
        }
        change.notes.extend(effects::notes(live, after).into_iter().chain(protects));
        if !owner::is_ours(live) {
            change.notes.push("it is adopted, and gets our tags".to_owned());
        } else if change.fields.is_empty() && Record::of(&live.settings.tags) != wanted.record {
            change.notes.push("only our record of what the file sets changes".to_owned());
        }
        self.section.changes.push(change);
        let calls = calls::between(live, after, protection);
        let (revision, result) = (self.revision(), Box::new(after.clone()));
        self.step("update group", Work::Change { revision, capacity_lost, calls, result });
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
            instance.state.contains("Standby") || (is_protected && !refresh.replace_protected)
        };
        let (spared, going): (Vec<_>, Vec<_>) = old.into_iter().partition(is_spared);
        if !spared.is_empty() {
            let why = "protected or on standby; `instanceRefresh.replaceProtected` replaces the protected";
            self.notice(format!("{}, but {why}", are_old(spared.len())));
        }
        let suspended = &wanted.settings.suspended_processes;
        let held: Vec<_> =
            REFRESH_PROCESSES.into_iter().filter(|it| suspended.contains(*it)).collect();
        let address = self.section.target.address.join("instances");
        if !going.is_empty() && !held.is_empty() {
            let reason = format!("they cannot be replaced with {} suspended", listed(held));
            self.section.refusals.push(Refusal::new(
                &address,
                reason,
                "Resume it, or drop `instanceRefresh`.",
            ));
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
            let group = &self.section.target.address;
            change.destroys.extend(users::undrained(group, (live, after), Fate::Replaced));
            self.section.changes.push(change);
            self.step(
                "refresh instances",
                Work::Refresh { preferences, launch: Launch::of(after) },
            );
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

/// The settings without keelctl's own tags, which are not the user's concern.
fn shown(settings: &Settings) -> Settings {
    let mut settings = settings.clone();
    settings.tags.retain(|key, _| !owner::is_reserved(key));
    settings
}

pub fn converge(
    group: &Group,
    region: &str,
    seen: &Observed,
    adopt: bool,
) -> Result<Plan<Op>, PlanError> {
    let mut draft = Draft::new(group.target(region), group.name(), seen.live.as_ref());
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
        (None, ..) => draft.create(&after),
        (Some(live), ..) if live.is_deleting => {
            draft.wait(
                "is being deleted, and is made again after that",
                "wait for deletion",
                Work::AwaitDeletion,
            );
            return Ok(draft.finish());
        }
        (_, Some(refusal), _) => draft.section.refusals.push(refusal),
        (_, _, Some(refresh)) => {
            let why =
                format!("an instance refresh is {}% done, and must end first", refresh.percentage);
            draft.wait(&why, "wait for instance refresh", Work::AwaitRefresh(refresh.id.clone()));
            return Ok(draft.finish());
        }
        (Some(live), None, None) => {
            draft.update(seen, live, &wanted, &after);
            let own_type = seen.template.as_ref().and_then(|found| found.instance_type.as_deref());
            let old = live.members().filter(|it| !it.fits(&after, own_type)).collect();
            draft.refresh(live, old, group.spec().instance_refresh.as_ref(), &wanted);
            if !wanted.left.is_empty() {
                draft.notice(format!(
                    "set by others and not in the file, so left alone: {}",
                    listed(&wanted.left)
                ));
            }
            seen.failure
                .iter()
                .for_each(|it| draft.notice(format!("it cannot launch instances: {}", it.reason)));
        }
    }
    // An edit may be the cure, so a failure from before it does not count.
    let cured =
        seen.failure.as_ref().filter(|_| draft.last.is_some()).map(|failure| failure.id.clone());
    let is_held = group.spec().suspend_processes.iter().flatten().any(|it| it == "Launch");
    draft.step("check instances", Work::Check { cured, is_held });
    Ok(draft.finish())
}

pub fn destroy(
    target: Target,
    name: &str,
    live: Option<&LiveGroup>,
    triggers: &Triggers,
) -> Plan<Op> {
    let mut draft = Draft::new(target, name, live);
    let Some(live) = live else { return draft.finish() };
    let address = draft.section.target.address.clone();
    let protection = live.is_deletion_protected.then(|| {
        Refusal::new(&address, "it has deletion protection", "Turn that off in AWS first.")
    });
    if let Some(refusal) = owner::refusal(&address, live, false).or(protection) {
        draft.section.refusals.push(refusal);
        return draft.finish();
    }
    let pool = if live.settings.warm_pool.is_some() { " and its warm pool" } else { "" };
    let note = format!("with {}{pool}, and no drain", count(live.instances.len(), "instance"));
    let mut change = draft.change(Action::Delete).note(note);
    change.capacity_lost = live.desired_capacity;
    change.notes.extend(users::attachments(live, triggers));
    change.destroys.extend(users::abandoned(&address, live));
    draft.section.changes.push(change);
    draft.step("delete group", Work::Delete { arn: live.arn.clone() });
    draft.finish()
}
