//! Builds one target's plan, so that no step that writes exists without the change that shows it.

use std::ops::{Index, IndexMut};

use crate::{
    Address, Change, NoticeKind, Plan, Premise, PremiseKind, Refusal, Section, Step, StepId, Target,
};

/// Proof that a change is in a [`Draft`]. Index the draft that gave it to edit the change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shown(usize);

/// One target's plan while a planner works on it. Changes can be added and edited, never removed.
#[derive(Clone, Debug)]
pub struct Draft<Op> {
    section: Section,
    steps: Vec<Step<Op>>,
    premises: Vec<Premise>,
}

impl<Op> Draft<Op> {
    /// A draft that changes nothing yet.
    pub fn new(target: Target) -> Self {
        Self { section: Section::new(target), steps: Vec::new(), premises: Vec::new() }
    }

    /// A draft that adds changes and steps to a finished section.
    pub fn reopen(section: Section) -> Self {
        Self { section, steps: Vec::new(), premises: Vec::new() }
    }

    /// The thing that it plans.
    pub fn target(&self) -> &Target {
        &self.section.target
    }

    /// What it shows so far.
    pub fn section(&self) -> &Section {
        &self.section
    }

    /// Shows a change. The plan must come to have a step for it.
    pub fn show(&mut self, change: Change) -> Shown {
        self.section.changes.push(change);
        Shown(self.section.changes.len() - 1)
    }

    /// Shows a change that a later plan of the same run carries out, so that this one is partial.
    pub fn announce(&mut self, change: Change) -> Shown {
        self.section.announced.push(change.address.clone());
        self.show(change)
    }

    /// The changes shown so far, for a pass that adds to what other passes found.
    pub fn shown(&self) -> impl DoubleEndedIterator<Item = (Shown, &Change)> {
        self.section.changes.iter().enumerate().map(|(at, change)| (Shown(at), change))
    }

    /// Adds a step that carries out `change`. Its title must be unique for the target.
    pub fn step(
        &mut self,
        change: Shown,
        title: impl Into<String>,
        after: impl IntoIterator<Item = StepId>,
        op: impl Into<Op>,
    ) -> StepId {
        let step = self.check(title, after, op);
        self.also_serves(&step, change);
        step
    }

    /// Says that `step` carries out `change` too, as when one stack update makes several.
    pub fn also_serves(&mut self, step: &StepId, change: Shown) {
        let address = self[change].address.clone();
        if let Some(step) = self.steps.iter_mut().rfind(|it| it.id == *step) {
            step.serves.push(address);
        }
    }

    /// Adds a step that only reads or waits. The linter rejects a plan in which such a step writes.
    pub fn check(
        &mut self,
        title: impl Into<String>,
        after: impl IntoIterator<Item = StepId>,
        op: impl Into<Op>,
    ) -> StepId {
        let step = Step::new(self.target(), title.into(), after.into_iter().collect(), op.into());
        let id = step.id.clone();
        self.steps.push(step);
        id
    }

    /// The steps so far, in the order in which they were added.
    pub fn steps(&self) -> &[Step<Op>] {
        &self.steps
    }

    /// The same, to add waits or to complete an operation.
    pub fn steps_mut(&mut self) -> &mut [Step<Op>] {
        &mut self.steps
    }

    /// Adds a remark about something that the plan leaves as it is.
    pub fn notice(&mut self, address: &Address, message: impl Into<String>) {
        self.notice_of(NoticeKind::Remark, address, message);
    }

    /// Adds a notice that other code acts on.
    pub fn notice_of(&mut self, kind: NoticeKind, address: &Address, message: impl Into<String>) {
        self.section.notice_of(kind, address, message);
    }

    /// Refuses something, and with it the whole plan.
    pub fn refuse(
        &mut self,
        address: &Address,
        reason: impl Into<String>,
        hint: impl Into<String>,
    ) {
        self.add_refusals([Refusal::new(address, reason, hint)]);
    }

    /// Adds refusals that were made elsewhere.
    pub fn add_refusals(&mut self, refusals: impl IntoIterator<Item = Refusal>) {
        self.section.refusals.extend(refusals);
    }

    /// Whether it has a refusal.
    pub fn is_refused(&self) -> bool {
        !self.section.refusals.is_empty()
    }

    /// Whether something must come to rest before the remainder can be planned.
    pub fn is_partial(&self) -> bool {
        self.section.is_partial()
    }

    /// Binds the plan to a thing as it is now, or with no `revision` to its absence.
    pub fn rely_on(&mut self, kind: PremiseKind, name: &str, revision: Option<String>) {
        let (target, name) = (self.target().clone(), name.to_owned());
        self.premises.push(Premise { kind, target, name, revision });
    }

    /// The plan. Its steps are put in an order in which each follows those that it waits for.
    pub fn finish(self) -> Plan<Op> {
        let mut plan =
            Plan { sections: vec![self.section], steps: self.steps, premises: self.premises };
        plan.sort_steps();
        plan
    }
}

impl<Op> Index<Shown> for Draft<Op> {
    type Output = Change;

    fn index(&self, change: Shown) -> &Change {
        &self.section.changes[change.0]
    }
}

impl<Op> IndexMut<Shown> for Draft<Op> {
    fn index_mut(&mut self, change: Shown) -> &mut Change {
        &mut self.section.changes[change.0]
    }
}
