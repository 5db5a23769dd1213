//! What a task remembers between passes. It only spares calls and paces retries: a restart loses it,
//! and nothing else.

use std::collections::HashMap;

use keelctl_stack::{LiveStack, Secrecy};
use tokio::time::Instant;

use super::error::ReconcileError;
use crate::api::Requested;

#[derive(Default)]
pub(super) struct TaskState {
    /// What the object and its template were when a worker last took it up.
    pub(super) desired: Option<Desired>,
    pub(super) evaluation: Option<Evaluation>,
    /// The inputs of the operation that has just succeeded, and is yet to be verified.
    pub(super) unverified: Option<Inputs>,
    /// Whether this process has seen how the object's last operation ended.
    pub(super) knows_ending: bool,
    /// When it last began to put drift back.
    pub(super) repaired_at: Option<Instant>,
    /// Errors of each kind since the last success or change.
    pub(super) errors: u32,
    pub(super) failures: u32,
    /// Passes in a row that asked for another at once.
    pub(super) rounds: u32,
    /// Which outputs are secret, by stack ID: of its own stack, and of those that it reads.
    pub(super) secrecies: HashMap<String, (StackVersion, Secrecy)>,
}

/// What is known of the wanted stack without a call.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Desired {
    pub(super) requested: Requested,
    pub(super) template_digest: String,
}

/// All that a plan is made from, bar the stack itself.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Inputs {
    pub(super) desired: Desired,
    /// See `Values::version`.
    pub(super) values: Option<String>,
    pub(super) revision: String,
}

/// What came of some inputs.
#[derive(Clone)]
pub(super) struct Evaluation {
    pub(super) inputs: Inputs,
    /// The Ready message, or the error.
    pub(super) outcome: Result<String, ReconcileError>,
    /// Until then, AWS is not asked again.
    pub(super) until: Instant,
    /// Set if it holds for as long as the stack stays the same.
    pub(super) validity: Option<Validity>,
}

#[derive(Clone)]
pub(super) struct Validity {
    pub(super) stack: StackVersion,
    /// Whether the same template may mean something else at a new revision.
    pub(super) is_opaque: bool,
}

/// It changes with whatever a plan can see of a stack.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct StackVersion(Option<String>, Option<bool>);

impl StackVersion {
    pub(super) fn of(live: Option<&LiveStack>) -> Self {
        Self(live.and_then(LiveStack::revision), live.and_then(|live| live.protected))
    }
}

impl Evaluation {
    pub(super) fn is_for(&self, inputs: &Inputs) -> bool {
        let ignores_revision = self.validity.as_ref().is_some_and(|validity| !validity.is_opaque);
        self.inputs.desired == inputs.desired
            && self.inputs.values == inputs.values
            && (ignores_revision || self.inputs.revision == inputs.revision)
    }
}
