//! The way forward from each state that a stack can be in.

use crate::{LiveStack, Phase};

/// How a stack gets to a desired template.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeployPath {
    /// There is none, or only an empty one.
    Create,
    /// What is there can only be deleted, so it is deleted and made again.
    Recreate,
    /// It takes an update.
    Update,
    /// It must come to rest first: see [`plan_stabilization`](crate::plan_stabilization).
    Stabilize,
}

impl DeployPath {
    /// The path for a stack, or for none.
    pub fn of(stack: Option<&LiveStack>) -> Self {
        let unfinished = stack.and_then(|stack| stack.unfinished.as_ref());
        match stack.map(|stack| stack.status.phase()) {
            _ if stack.is_some_and(|stack| stack.is_retried) => DeployPath::Update,
            Some(Phase::UpdateFailed) if unfinished.is_some_and(|it| !it.was_ever_stable) => {
                DeployPath::Recreate
            }
            None | Some(Phase::Empty | Phase::Deleted) => DeployPath::Create,
            Some(Phase::NeverCreated | Phase::DeleteFailed) => DeployPath::Recreate,
            Some(Phase::Stable) => DeployPath::Update,
            Some(Phase::Busy | Phase::UpdateFailed | Phase::RollbackFailed | Phase::Unknown) => {
                DeployPath::Stabilize
            }
        }
    }
}
