//! The error that engines give to front ends.

use serde::Serialize;

/// What sort of failure it is, which decides the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum FailureKind {
    /// Something went wrong.
    Error,
    /// A safety rule stopped the work.
    Refused,
    /// The cloud is no longer as the plan saw it. A new plan can finish the job.
    Outdated,
    /// The work was done, but a check of it could not be made.
    Unverified,
}

/// Where a failure arose, which tells whether trying again soon may help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// A call was refused, or got no answer.
    Call,
    /// A file did not get to its bucket.
    Upload,
    /// The cloud took the request and the work failed, or keelctl itself stopped it.
    Work,
}

/// A failure that names its cause and what to do next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    /// What sort of failure it is.
    pub kind: FailureKind,
    /// Where it arose.
    #[serde(skip)]
    pub origin: Origin,
    /// What failed, with the cloud's own reason.
    pub message: String,
    /// What to do next.
    pub hint: Option<String>,
}

impl Failure {
    /// An error.
    pub fn new(message: impl Into<String>) -> Self {
        Self { kind: FailureKind::Error, origin: Origin::Work, message: message.into(), hint: None }
    }

    /// A stop for safety's sake.
    pub fn refused(message: impl Into<String>) -> Self {
        Self { kind: FailureKind::Refused, ..Self::new(message) }
    }

    /// A step that its plan's facts no longer fit.
    pub fn outdated(message: impl Into<String>) -> Self {
        Self { kind: FailureKind::Outdated, ..Self::new(message) }.hint("Plan again.")
    }

    /// A check that could not be made. What waits for the step does not run, unless the user
    /// waives the check; then the step counts as done, with no outputs.
    pub fn unverified(message: impl Into<String>) -> Self {
        Self { kind: FailureKind::Unverified, ..Self::new(message) }
    }

    /// Puts `subject` and a colon before the message.
    pub fn about(self, subject: impl std::fmt::Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }

    /// Says what to do next.
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }
}
