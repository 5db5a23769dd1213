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
    /// No step failed, but checks could not be made, and the operator does not do without them.
    #[error("{} could not be made", count(checks.len(), "check"))]
    #[non_exhaustive]
    Unverified {
        /// Each, with what stood in its way.
        checks: Vec<String>,
        /// The steps that wait for one of them, and did not start.
        skipped: Vec<StepId>,
        /// Whether all of the work was done.
        is_finished: bool,
        /// Whether there was anything to do.
        changed: bool,
    },
}

fn describe(failed: &[(StepId, Failure)]) -> String {
    let first = failed.first().map(|(_, first)| format!(": {first}")).unwrap_or_default();
    format!("{} failed{first}", count(failed.len(), "step"))
}

impl Error {
    #[doc(hidden)]
    pub fn new(message: impl Into<String>) -> Self {
        Self::Failed(Failure::new(message))
    }

    /// Whether this is a failure of `kind`, or steps that failed in no other way.
    fn is_only(&self, kind: FailureKind) -> bool {
        match self {
            Error::Failed(failure) => failure.kind == kind,
            Error::Steps { failed, .. } => failed
                .iter()
                .all(|(_, failure)| [kind, FailureKind::Unverified].contains(&failure.kind)),
            _ => false,
        }
    }

    /// Whether steps failed only because the cloud moved on after they were planned.
    pub(crate) fn is_outdated(&self) -> bool {
        self.is_only(FailureKind::Outdated)
    }

    /// Whether a safety rule, and nothing else, stopped the work.
    pub fn is_refusal(&self) -> bool {
        self.is_only(FailureKind::Refused) || self.is_outdated()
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
