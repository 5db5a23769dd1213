//! Asking CloudFormation what a planned request would do.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::future::join_all;
use keelctl_aws::{ErrorClass, StackReason};
use keelctl_plan::{Failure, Origin};

use crate::plan::PendingPlan;
use crate::trial::{Trial, throwaway_name};
use crate::{Preview, Previews, Regions, Stacks};

/// A cloud that is silent must not hold up the exit.
const LONGEST_CLEARING: Duration = Duration::from_secs(10);

/// The stacks, by region and name, whose throwaways may exist. They outlast a plan that is cut off.
#[derive(Default)]
pub(crate) struct Throwaways(Mutex<BTreeSet<(String, String)>>);

impl Throwaways {
    fn open(&self) -> MutexGuard<'_, BTreeSet<(String, String)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Removes those that an interrupted plan left.
    pub(crate) async fn clear(&self, regions: &Regions) {
        let open = std::mem::take(&mut *self.open());
        let removals = open.into_iter().map(|(region, stack)| async move {
            if let Err(error) = regions.get(&region).await.remove_throwaway(&stack).await {
                tracing::warn!(%error, stack = throwaway_name(&stack), "an empty stack is left");
            }
        });
        let _ = tokio::time::timeout(LONGEST_CLEARING, join_all(removals)).await;
    }

    /// Has a new stack checked. If it `is_alone` in an apply, its own change set does that before
    /// anything is made.
    pub(super) async fn check_new(
        &self,
        api: &Stacks,
        pending: &mut PendingPlan<'_>,
        (previews, is_alone): (Previews, bool),
    ) -> Result<(), Failure> {
        let asks = matches!(previews, Previews::Discard | Previews::Keep);
        let Some(deployment) = pending.deployment_to_try().filter(|_| asks) else { return Ok(()) };
        if pending.lacks_bucket() {
            pending.notice(
                "CloudFormation has not checked it: its files are not in S3 yet".to_owned(),
            );
            return Ok(());
        }
        if previews == Previews::Keep && is_alone && pending.is_plain_creation() {
            let _ = api.remove_throwaway(&deployment.name).await;
            return Ok(());
        }
        let key = (pending.region().to_owned(), deployment.name.clone());
        self.open().insert(key.clone());
        let trial = api.trial(&deployment).await;
        match api.remove_throwaway(&deployment.name).await {
            Err(error) if error.class != ErrorClass::Denied => return Err(error.into()),
            Err(error) if !matches!(trial, Ok(Trial::Unchecked(_))) => {
                let name = throwaway_name(&deployment.name);
                pending.notice(format!("the empty stack {name} is left: {error}"));
            }
            _ => {}
        }
        self.open().remove(&key);
        match trial? {
            Trial::Passed(effects) => pending.will_make(effects),
            Trial::Rejected(failure) if is_premature(&failure, pending) => {}
            Trial::Rejected(failure) => return Err(failure),
            Trial::Unchecked(why) => {
                pending.notice(format!("CloudFormation has not checked it: {why}"))
            }
        }
        Ok(())
    }
}

/// Whether a rejection may be due to what the earlier steps of the run have yet to make.
fn is_premature(failure: &Failure, pending: &PendingPlan<'_>) -> bool {
    let reason = StackReason(&failure.message);
    match pending.has_stand_ins() {
        true => reason.unknown_types().next().is_none() && !reason.lacks_capability(),
        false => {
            pending.follows_changes()
                && (reason.lacks_value()
                    || reason.is_name_taken()
                    || failure.origin == Origin::Upload)
        }
    }
}

/// What a change set says of an update whose text does not tell.
pub(super) async fn preview(
    api: &Stacks,
    pending: &mut PendingPlan<'_>,
    previews: Previews,
) -> Result<Option<Preview>, Failure> {
    // A change set that is made before its inputs are must not be the one that runs.
    let is_early = pending.follows_changes() || pending.has_stand_ins();
    let lacks_bucket = pending.lacks_bucket();
    let Some(deployment) = pending.deployment_to_preview(previews == Previews::Verify) else {
        return Ok(None);
    };
    if lacks_bucket {
        return Ok(None);
    }
    let previews =
        if is_early && previews == Previews::Keep { Previews::Discard } else { previews };
    match api.preview(deployment, previews).await {
        Err(failure) if is_premature(&failure, pending) => Ok(None),
        answer => answer,
    }
}
