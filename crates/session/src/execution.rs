//! Running one plan's steps while its locks are held.

use std::sync::{Arc, Mutex, PoisonError};

use futures::FutureExt;
use keelctl_plan::{FailureKind, Outputs, Progress, StepId, Stop};

use crate::accounts::Accounts;
use crate::locks::Locks;
use crate::{Error, Operator, Plan};

/// What is left open by a plan none of whose steps failed.
#[derive(Default)]
pub(super) struct Executed {
    /// The checks that could not be made.
    pub(super) unverified: Vec<String>,
    /// The steps that wait for those.
    pub(super) skipped: Vec<StepId>,
    /// The checks that could not be made, and that the operator does without.
    pub(super) waived: Vec<String>,
}

pub(super) async fn execute(
    accounts: &Accounts,
    plan: &Plan,
    mut locks: Locks,
    progress: Arc<dyn Progress>,
    operator: &mut impl Operator,
) -> Result<Executed, Error> {
    let (may_waive, waived) = (operator.allows_unverified(), Mutex::new(Vec::new()));
    let mut lost = None;
    let stop = async {
        tokio::select! {
            why = operator.stopped() => why,
            failure = locks.hold() => {
                lost = Some(failure);
                Stop::Interrupted
            }
        }
    };
    let outcome = keelctl_plan::execute(
        &plan.0.steps,
        |step, context| {
            let waived = &waived;
            async move {
                match accounts.run(step, &context).await {
                    Err(failure) if may_waive && failure.kind == FailureKind::Unverified => {
                        context.warn(format!("not verified: {failure}"));
                        let check = format!("{}: {failure}", step.id);
                        waived.lock().unwrap_or_else(PoisonError::into_inner).push(check);
                        Ok(Outputs::new())
                    }
                    result => result,
                }
            }
            .boxed()
        },
        progress,
        stop,
    )
    .await;
    tokio::join!(accounts.wind_down(), locks.release());
    if let Some(failure) = lost {
        return Err(failure.into());
    }
    if let Some(why) = outcome.stopped {
        return Err(Error::Stopped { why, running: outcome.running });
    }
    if outcome.failed.iter().any(|(_, failure)| failure.kind != FailureKind::Unverified) {
        return Err(Error::Steps { failed: outcome.failed, skipped: outcome.skipped });
    }
    Ok(Executed {
        unverified: outcome.failed.iter().map(|(step, why)| format!("{step}: {why}")).collect(),
        skipped: outcome.skipped,
        waived: waived.into_inner().unwrap_or_else(PoisonError::into_inner),
    })
}
