//! How a command can end.

use keelctl_manifest::Problems;
use keelctl_plan::{Failure, FailureKind, PlanError, StepId, Stop};

/// The exit codes. Scripts rely on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Error = 1,
    ChangesPending = 2,
    Refused = 3,
    TimedOut = 4,
    Interrupted = 130,
}

#[derive(Debug)]
pub enum Error {
    /// The files have faults.
    Files(Problems),
    /// Something failed, or was refused.
    Failed(Failure),
    /// Steps failed. The progress display has shown why.
    Steps { failed: Vec<(StepId, Failure)>, skipped: usize },
    /// The run was cut short while these steps were running.
    Stopped { why: Stop, running: Vec<StepId> },
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self::Failed(Failure::new(message))
    }

    pub fn exit(&self) -> Exit {
        let is_refusal = |failure: &Failure| failure.kind == FailureKind::Refused;
        match self {
            Error::Failed(failure) if is_refusal(failure) => Exit::Refused,
            Error::Steps { failed, .. }
                if failed.iter().all(|(_, failure)| is_refusal(failure)) =>
            {
                Exit::Refused
            }
            Error::Files(_) | Error::Failed(_) | Error::Steps { .. } => Exit::Error,
            Error::Stopped { why: Stop::TimedOut, .. } => Exit::TimedOut,
            Error::Stopped { why: Stop::Interrupted, .. } => Exit::Interrupted,
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<keelctl_aws::AwsError> for Error {
    fn from(error: keelctl_aws::AwsError) -> Self {
        Self::Failed(error.into())
    }
}

impl From<Stop> for Error {
    fn from(why: Stop) -> Self {
        Self::Stopped { why, running: Vec::new() }
    }
}

impl From<PlanError> for Error {
    fn from(error: PlanError) -> Self {
        match error {
            PlanError::Files(problems) => Self::Files(problems),
            PlanError::Cloud(failure) => Self::Failed(failure),
        }
    }
}
