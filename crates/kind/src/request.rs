//! What a kind is asked to plan, and what it answers.

use keelctl_plan::{Action, Change, Draft, Plan, PlanError, StepId, Target};

use crate::{PlanOptions, Source};

/// What planning may do to learn an update's effects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Previews {
    /// Make no change set.
    None,
    /// Make change sets and delete them again.
    Discard,
    /// Make change sets and leave them for the apply that follows.
    Keep,
    /// As `Discard`, but trust the operation just finished where the text can show no difference.
    Verify,
}

impl Previews {
    /// For a plan that is not applied at once.
    pub fn for_review(options: &PlanOptions) -> Self {
        if options.read_only { Self::None } else { Self::Discard }
    }
}

/// All that a plan depends on, beside the documents and the cloud.
pub struct Request<'a> {
    /// The flags.
    pub options: PlanOptions,
    /// What planning may do.
    pub previews: Previews,
    /// The steps that other kinds have planned so far, and whose outputs can be taken.
    pub upstream: &'a [Upstream<'a>],
    /// The names by which `dependsOn` can mean a document of the run that this call does not plan.
    pub others: &'a [Source],
}

/// A step of another kind. A step that waits for it can take its outputs as `Input::Output`.
pub struct Upstream<'a> {
    /// The step.
    pub step: &'a StepId,
    /// What it belongs to.
    pub target: &'a Target,
    /// What it deploys.
    pub product: Product<'a>,
}

/// What a step deploys.
pub struct Product<'a> {
    /// The name under which documents read the step's outputs.
    pub source: Source,
    /// Whether it is made, rather than updated.
    pub is_new: bool,
    /// The template that describes it.
    pub template: &'a str,
    /// The IDs of the launch templates that it gives a new version.
    pub edited_launch_templates: &'a [String],
}

/// A kind's plan of its documents, which may have failed for some of them.
pub struct Planned<Op> {
    /// The plan of the others.
    pub plan: Plan<Op>,
    /// The documents that have no plan. If all that one lacks is named by `Problem::missing`, and
    /// other documents make that, the session has it wait. Otherwise the run fails.
    pub errors: Vec<(Target, PlanError)>,
}

impl<Op> From<Plan<Op>> for Planned<Op> {
    fn from(plan: Plan<Op>) -> Self {
        Self { plan, errors: Vec::new() }
    }
}

impl<Op> Default for Planned<Op> {
    fn default() -> Self {
        Plan::default().into()
    }
}

impl<Op> Planned<Op> {
    /// Adds what came of one document.
    pub fn add(&mut self, target: Target, result: Result<Plan<Op>, PlanError>) {
        match result {
            Ok(plan) => self.plan.absorb(plan),
            Err(error) => self.errors.push((target, error)),
        }
    }

    /// Leaves a document to the next plan, which the run makes after it has applied this one.
    pub fn wait(&mut self, target: Target, why: impl Into<String>) {
        let change = Change::new(target.address.clone(), Action::Wait).note(why);
        let mut draft = Draft::<Op>::new(target);
        draft.show(change);
        self.plan.absorb(draft.finish());
    }
}
