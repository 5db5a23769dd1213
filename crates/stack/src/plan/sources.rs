//! What other stacks offer to the one that is being planned.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::{Outputs, StepId};

use crate::external_value::{ExternalValue, Location};

/// A stack that others take outputs from.
#[derive(Clone, Debug)]
pub(crate) enum Source {
    /// It stays as it is in this run.
    Settled(Outputs),
    /// This step deploys it. It will have these outputs, if its template tells.
    Changing(StepId, Option<Vec<String>>),
}

/// The steps that make buckets, by the names of those.
pub(crate) type BucketSteps = BTreeMap<String, StepId>;

/// An export that an update may change or drop.
pub(crate) struct ExportRisk {
    pub(crate) name: String,
    pub(crate) is_certain: bool,
}

/// What the stacks that are planned so far, and those outside the files, offer to the others.
#[derive(Default)]
pub(crate) struct Sources {
    /// By region and stack name.
    pub(crate) stacks: BTreeMap<(String, String), Source>,
    /// The exports and the parameters in Parameter Store of the stacks that change.
    pub(crate) changing: BTreeSet<ExternalValue>,
    /// The outputs and the parameters in Parameter Store that their stacks' updates leave as they are.
    pub(crate) staying: BTreeSet<ExternalValue>,
    /// The outputs of stacks that change, where the values that they will have are known.
    pub(crate) foreseen: BTreeMap<ExternalValue, String>,
    /// The exports that the stack which was planned last may change.
    pub(crate) risks: Vec<ExportRisk>,
    /// The outputs that are built from a secret.
    pub(crate) secret: BTreeSet<ExternalValue>,
    pub(crate) buckets: BucketSteps,
}

impl Sources {
    /// Whether a step of this run may change the value.
    pub(super) fn is_changing(&self, reading: &ExternalValue) -> bool {
        if self.staying.contains(reading) {
            return false;
        }
        let Location::Output { stack, .. } = &reading.place else {
            return self.changing.contains(reading);
        };
        let source = self.stacks.get(&(reading.region.clone(), stack.clone()));
        matches!(source, Some(Source::Changing(..)))
    }
}
