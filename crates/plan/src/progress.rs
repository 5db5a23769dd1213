//! What a run reports while it works.

use serde::Serialize;

use crate::{Failure, StepId, Target};

/// A step as a progress display needs it.
#[derive(Clone, Debug, Serialize)]
pub struct StepInfo {
    /// Its identity in later events.
    pub id: StepId,
    /// The top-level thing that it belongs to.
    #[serde(flatten)]
    pub target: Target,
    /// A few words on what it does.
    pub title: String,
}

/// Something that happened. Text in an event may come from the cloud.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "event", rename_all = "camelCase")]
#[non_exhaustive]
pub enum Event {
    /// A run begins.
    Began {
        /// All its steps.
        steps: Vec<StepInfo>,
    },
    /// A step starts.
    Started {
        /// The step.
        step: StepId,
    },
    /// What a step is doing now.
    Status {
        /// The step.
        step: StepId,
        /// A few words.
        text: String,
    },
    /// Something to know even if the step succeeds.
    Warning {
        /// The step.
        step: StepId,
        /// The warning.
        text: String,
    },
    /// Why a step that is still running is going to fail.
    Cause {
        /// The step.
        step: StepId,
        /// The cause.
        failure: Failure,
    },
    /// A step succeeded.
    Done {
        /// The step.
        step: StepId,
    },
    /// A step failed.
    Failed {
        /// The step.
        step: StepId,
        /// Why.
        failure: Failure,
    },
    /// The run is over. Steps that never started were skipped.
    Ended,
}

/// Receives the events of a run.
pub trait Progress: Send + Sync {
    /// Called for each event, in order. Must not block.
    fn report(&self, event: Event);
}

/// Discards all events.
#[derive(Clone, Copy, Debug)]
pub struct Silent;

impl Progress for Silent {
    fn report(&self, _: Event) {}
}
