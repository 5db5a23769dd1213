//! Why a pass did not end in Ready, and what follows from it.

use std::time::Duration;

use keelctl_aws::AwsError;
use keelctl_plan::Failure;
use keelctl_stack::{Fault, LiveStack, Phase};

use crate::api::{PendingPlan, Reason};
use crate::kubernetes::explain;
use crate::wakes::Interrupted;

const LONGEST_PLANNING: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Debug)]
pub(super) struct Setback {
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
pub(super) enum Halt {
    Interrupted,
    Setback(Setback),
}

impl Setback {
    pub(super) fn new(reason: Reason, retry: Retry, message: impl Into<String>) -> Self {
        Self { reason, retry, message: message.into(), plan: None }
    }

    /// An operation that CloudFormation failed, and that left the stack as `live`.
    pub(super) fn of_operation(live: Option<&LiveStack>, message: String) -> Self {
        let reason = match live.map(|live| live.status.phase()) {
            Some(Phase::RollbackFailed) => Reason::StackRollbackFailed,
            Some(Phase::NeverCreated | Phase::DeleteFailed) => Reason::UnrecoverableStackFailure,
            Some(Phase::Unknown) => Reason::UnexpectedStatus,
            _ => Reason::ChangeSetFailed,
        };
        Self::new(reason, Retry::Later, message)
    }
}

/// A change set that never settles must not keep its worker for good.
pub(super) async fn in_time<T>(planning: impl Future<Output = T>) -> Result<T, Setback> {
    tokio::time::timeout(LONGEST_PLANNING, planning).await.map_err(|_| {
        let limit = humantime::format_duration(LONGEST_PLANNING);
        let message = format!("CloudFormation did not work out the change set in {limit}");
        Setback::new(Reason::ChangeSetFailed, Retry::Later, message)
    })
}

/// Most hints are for someone at the command line. Those that name a way out of a stuck stack hold
/// for the controller's users too.
pub(super) fn with_hint(failure: &Failure) -> String {
    match failure.hint.as_ref().filter(|hint| hint.contains("keelctl stack")) {
        Some(hint) => format!("{}\n{hint}", failure.message),
        None => failure.message.clone(),
    }
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        let (reason, retry) = match Fault::of(&failure) {
            Fault::Upload => (Reason::TemplateUploadFailed, Retry::Soon),
            Fault::Call => (Reason::CloudFormationApiCallFailed, Retry::Soon),
            Fault::Work => (Reason::ChangeSetFailed, Retry::Later),
        };
        Self::new(reason, retry, failure.message)
    }
}

impl From<AwsError> for Setback {
    fn from(error: AwsError) -> Self {
        Failure::from(error).into()
    }
}

impl From<kube::Error> for Setback {
    fn from(error: kube::Error) -> Self {
        Self::new(Reason::KubernetesApiCallFailed, Retry::Soon, explain(&error))
    }
}

impl<E: Into<Setback>> From<E> for Halt {
    fn from(error: E) -> Self {
        Halt::Setback(error.into())
    }
}

impl From<Interrupted> for Halt {
    fn from(_: Interrupted) -> Self {
        Halt::Interrupted
    }
}
