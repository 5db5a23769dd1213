//! The way forward from each state that a stack can be in.

use crate::{LiveStack, Phase};

/// How a stack gets to a desired template.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Course {
    /// There is none, or only an empty shell.
    Create,
    /// What is there can only be deleted, so it is deleted and made again.
    Recreate,
    /// It takes an update.
    Update,
    /// It must come to rest first: see [`plan_stabilization`](crate::plan_stabilization).
    Rest,
}

impl Course {
    /// The course for a stack, or for none.
    pub fn of(stack: Option<&LiveStack>) -> Self {
        let unfinished = stack.and_then(|stack| stack.unfinished.as_ref());
        match stack.map(|stack| stack.status.phase()) {
            _ if stack.is_some_and(|stack| stack.is_retried) => Course::Update,
            Some(Phase::UpdateFailed) if unfinished.is_some_and(|it| !it.was_ever_stable) => {
                Course::Recreate
            }
            None | Some(Phase::Shell | Phase::Deleted) => Course::Create,
            Some(Phase::NeverCreated | Phase::DeleteFailed) => Course::Recreate,
            Some(Phase::Stable) => Course::Update,
            Some(Phase::Busy | Phase::UpdateFailed | Phase::RollbackFailed | Phase::Unknown) => {
                Course::Rest
            }
        }
    }
}
