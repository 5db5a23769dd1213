//! Why a call failed.

use keelctl_manifest::Problems;
use keelctl_plan::{Failure, FailureKind, PlanError, StepId, Stop, count};

/// Why loading, planning or applying failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The files have faults, or ask for what the cloud does not have. Nothing was written.
    #[error("{0}")]
    Files(Problems),
    /// A call failed, or a safety rule refused: see [`Failure::kind`].
    #[error(transparent)]
    Failed(#[from] Failure),
    /// Steps of a plan failed. The others ran, unless they needed one of these.
    #[error("{}", describe(failed))]
    #[non_exhaustive]
    Steps {
        /// Each, with its cause.
        failed: Vec<(StepId, Failure)>,
        /// Those that did not start.
        skipped: Vec<StepId>,
    },
    /// The operator stopped the run. The cloud carries on, and the same call picks up from there.
    #[error("{}", if *why == Stop::TimedOut { "timed out" } else { "interrupted" })]
    #[non_exhaustive]
    Stopped {
        /// Why.
        why: Stop,
        /// The steps that were running.
        running: Vec<StepId>,
    },
    /// Every step succeeded, but a fresh look still finds these changes to make.
    #[error("every step succeeded, but a fresh look still shows differences")]
    NotConverged(Box<crate::Plan>),
}

fn describe(failed: &[(StepId, Failure)]) -> String {
    let first = failed.first().map(|(_, first)| format!(": {first}")).unwrap_or_default();
    format!("{} failed{first}", count(failed.len(), "step"))
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self::Failed(Failure::new(message))
    }

    /// Whether steps failed only because the cloud moved on after they were planned.
    pub(crate) fn is_outdated(&self) -> bool {
        let is_outdated = |failure: &Failure| failure.kind == FailureKind::Outdated;
        match self {
            Error::Failed(failure) => is_outdated(failure),
            Error::Steps { failed, .. } => failed.iter().all(|(_, failure)| is_outdated(failure)),
            _ => false,
        }
    }

    /// Whether a safety rule, and nothing else, stopped the work.
    pub fn is_refusal(&self) -> bool {
        match self {
            Error::Failed(failure) => failure.kind == FailureKind::Refused || self.is_outdated(),
            Error::Steps { failed, .. } => {
                failed.iter().all(|(_, failure)| failure.kind == FailureKind::Refused)
                    || self.is_outdated()
            }
            _ => false,
        }
    }
}

#[doc(hidden)]
impl From<keelctl_aws::AwsError> for Error {
    fn from(error: keelctl_aws::AwsError) -> Self {
        Self::Failed(error.into())
    }
}

#[doc(hidden)]
impl From<PlanError> for Error {
    fn from(error: PlanError) -> Self {
        match error {
            PlanError::Files(problems) => Self::Files(problems),
            PlanError::Cloud(failure) => Self::Failed(failure),
        }
    }
}

impl From<Stop> for Error {
    fn from(why: Stop) -> Self {
        Self::Stopped { why, running: Vec::new() }
    }
}
