//! Why a pass did not end in Ready, and what follows from it.

use std::time::Duration;

use keelctl_aws::AwsError;
use keelctl_plan::{Failure, Origin};
use keelctl_session::Error;
use keelctl_stack::{LiveStack, Phase};

use crate::api::{PendingPlan, Reason};
use crate::kubernetes::explain;
use crate::triggers::Interrupted;

const LONGEST_PLANNING: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Debug)]
pub(super) struct ReconcileError {
    pub(super) reason: Reason,
    pub(super) retry: Retry,
    pub(super) message: String,
    pub(super) plan: Option<Box<PendingPlan>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Retry {
    /// A call did not get through.
    Soon,
    /// CloudFormation tried, and failed. The same is not tried again before its time.
    Later,
    /// Something that it needs is not there yet.
    WhenReady,
    /// Somebody has to change something.
    Stalled,
}

/// Why a pass ended early.
pub(super) enum EarlyExit {
    Interrupted,
    Error(ReconcileError),
}

impl ReconcileError {
    pub(super) fn new(reason: Reason, retry: Retry, message: impl Into<String>) -> Self {
        Self { reason, retry, message: message.into(), plan: None }
    }

    /// An operation that CloudFormation failed, and that left the stack as `live`.
    pub(super) fn of_operation(live: Option<&LiveStack>, failure: Failure) -> Self {
        let phase = live.map(|live| live.status.phase());
        // Most hints are for someone at the command line. The way out of a stuck stack is for all.
        let is_stuck = matches!(phase, Some(Phase::RollbackFailed | Phase::DeleteFailed));
        let hint = failure.hint.filter(|_| is_stuck).map(|hint| format!("\n{hint}"));
        let message = failure.message + &hint.unwrap_or_default();
        let reason = match phase {
            Some(Phase::RollbackFailed) => Reason::StackRollbackFailed,
            Some(Phase::NeverCreated | Phase::DeleteFailed) => Reason::UnrecoverableStackFailure,
            Some(Phase::Unknown) => Reason::UnexpectedStatus,
            _ => Reason::ChangeSetFailed,
        };
        Self::new(reason, Retry::Later, message)
    }
}

/// A change set that never settles must not keep its worker for good.
pub(super) async fn in_time<T>(planning: impl Future<Output = T>) -> Result<T, ReconcileError> {
    tokio::time::timeout(LONGEST_PLANNING, planning).await.map_err(|_| {
        let limit = humantime::format_duration(LONGEST_PLANNING);
        let message = format!("CloudFormation did not work out the change set in {limit}");
        ReconcileError::new(Reason::ChangeSetFailed, Retry::Later, message)
    })
}

impl From<Failure> for ReconcileError {
    fn from(failure: Failure) -> Self {
        let (reason, retry) = match failure.origin {
            Origin::Upload => (Reason::TemplateUploadFailed, Retry::Soon),
            Origin::Call => (Reason::CloudFormationApiCallFailed, Retry::Soon),
            _ => (Reason::ChangeSetFailed, Retry::Later),
        };
        Self::new(reason, retry, failure.message)
    }
}

impl From<Error> for ReconcileError {
    fn from(error: Error) -> Self {
        match error {
            Error::Failed(failure) => failure.into(),
            Error::Files(problems) => {
                Self::new(Reason::ChangeSetFailed, Retry::Stalled, problems.to_string())
            }
            other => Self::new(Reason::UnexpectedStatus, Retry::Soon, other.to_string()),
        }
    }
}

impl From<AwsError> for ReconcileError {
    fn from(error: AwsError) -> Self {
        Failure::from(error).into()
    }
}

impl From<kube::Error> for ReconcileError {
    fn from(error: kube::Error) -> Self {
        Self::new(Reason::KubernetesApiCallFailed, Retry::Soon, explain(&error))
    }
}

impl<E: Into<ReconcileError>> From<E> for EarlyExit {
    fn from(error: E) -> Self {
        EarlyExit::Error(error.into())
    }
}

impl From<Interrupted> for EarlyExit {
    fn from(_: Interrupted) -> Self {
        EarlyExit::Interrupted
    }
}
