//! From a group's file and what was observed to a plan. Nothing here calls AWS.

mod calls;
mod effects;
mod wanted;

use keelctl_plan::{
    Action, Change, FieldChange, Plan, PlanError, Premise, Refusal, Section, StepId, Target, count,
    listed,
};

use self::wanted::Wanted;
pub use self::wanted::wanted;
use crate::apply::{Op, Work};
use crate::model::QUOTA;
use crate::observe::Observed;
use crate::owner::{self, Record};
use crate::spec::{Refresh, field};
use crate::{Group, Instance, Instances, LiveGroup, MixedPolicy, Settings};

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
        self.plan.premises.push(Premise { target, name: self.name.to_owned(), revision });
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
        change.notes.extend(effects::notes(live, after).into_iter().chain(protects));
        if !owner::is_ours(live) {
            change.notes.push("it is adopted, and gets our tags".to_owned());
        } else if change.fields.is_empty() && Record::of(&live.settings.tags) != wanted.record {
            change.notes.push("only our record of what the file sets changes".to_owned());
        }
        self.section.changes.push(change);
        let calls = calls::between(live, after, protection);
        self.step(
            "update group",
            Work::Change { revision: self.revision(), calls, result: Box::new(after.clone()) },
        );
    }

    /// Reports the instances that a new one would differ from, or has them replaced.
    fn refresh(&mut self, old: Vec<&Instance>, refresh: Option<&Refresh>, wanted: &Wanted) {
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
            self.section.changes.push(Change::new(address, Action::Replace).note(note));
            self.step("refresh instances", Work::Refresh(refresh.clone()));
        }
    }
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
            draft.refresh(old, group.spec().instance_refresh.as_ref(), &wanted);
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
    draft.step("check instances", Work::Check { cured });
    Ok(draft.finish())
}

pub fn destroy(target: Target, name: &str, live: Option<&LiveGroup>) -> Plan<Op> {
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
    draft.section.changes.push(draft.change(Action::Delete).note(note));
    draft.step("delete group", Work::Delete { arn: live.arn.clone() });
    draft.finish()
}
