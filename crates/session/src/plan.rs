//! A plan, as programs see it.

use keelctl_plan::{Change, Consent, Failure, Loss, NoticeKind, Refusal, Section};
use keelctl_stack::{StackOp, stack_address};

use crate::op::Graph;

/// What would change, and what keelctl will not do.
#[derive(Clone, Debug, Default)]
pub struct Plan(pub(crate) Graph);

impl Plan {
    /// The plan by top-level thing.
    pub fn sections(&self) -> &[Section] {
        &self.0.sections
    }

    /// All changes.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.0.changes()
    }

    /// Whether applying it would change anything.
    pub fn has_changes(&self) -> bool {
        self.0.has_changes()
    }

    /// All refusals. A plan that has any is never applied, even in part.
    pub fn refusals(&self) -> impl Iterator<Item = &Refusal> {
        self.0.refusals()
    }

    pub(crate) fn is_refused(&self) -> bool {
        self.refusals().next().is_some()
    }

    /// The losses that `consent` does not cover.
    pub fn unasked_losses(&self, consent: &Consent) -> Vec<&Loss> {
        self.0.unasked_losses(consent)
    }

    /// Whether something must come to rest before the remainder can be planned.
    pub fn is_partial(&self) -> bool {
        self.0.is_partial()
    }

    /// Whether `PlanOptions::drift` found any.
    pub fn has_drift(&self) -> bool {
        self.sections().iter().any(|section| section.notices_of(NoticeKind::Drift).count() > 0)
    }
}

/// For keelctl's own front ends.
#[doc(hidden)]
impl Plan {
    /// A plan that is only to be shown.
    pub fn of_sections(sections: impl IntoIterator<Item = Section>) -> Self {
        Self(Graph { sections: sections.into_iter().collect(), ..Graph::default() })
    }

    pub fn check_refusals(&self) -> Result<(), Failure> {
        self.0.check_refusals()
    }

    pub fn check_losses(&self, consent: &Consent) -> Result<(), Failure> {
        self.0.check_losses(consent)
    }

    /// Whether a stack as a whole could not be checked, as after a drift detection that failed.
    pub fn has_unchecked_stack(&self) -> bool {
        let mut unchecked =
            self.sections().iter().flat_map(|it| it.notices_of(NoticeKind::Unchecked));
        unchecked.any(|it| self.0.premises.iter().any(|of| it.address == stack_address(&of.name)))
    }

    /// What it was made against.
    pub fn premises(&self) -> &[keelctl_plan::Premise] {
        &self.0.premises
    }

    /// The steps on users' own stacks, in their order.
    pub fn stack_ops(&self) -> Vec<&StackOp> {
        self.0.steps.iter().filter_map(|step| step.op.get()).collect()
    }
}
