//! Keeping two runs off one release or one set of objects. It is also how a run knows that a
//! pending release was left by a dead one.

use std::time::Duration;

use keelctl_nodes::{ApiError, Claim, ClusterApi, Connect, Lease};
use keelctl_plan::{Address, Failure, Pace, StepContext, digest};
use tokio::sync::Mutex;

use crate::host::Host;

const NAMESPACE: &str = "kube-system";
/// How long a killed run keeps the next one waiting.
const DURATION: Duration = Duration::from_secs(15);
const RENEWAL: Duration = Duration::from_secs(2);

/// Does `work` while it holds the Lease of `address`.
pub async fn exclusively<T>(
    host: &Host,
    address: &Address,
    step: &StepContext,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let name = format!("keelctl-{}", digest([address.as_str()], 16));
    let holder = format!("keelctl (run {:08x})", uuid::Uuid::new_v4().as_fields().0);
    let lease = &Mutex::new(Lease::new(NAMESPACE, &name, holder, DURATION));
    let claim = || {
        host.with_retries(|api: ClusterApi| async move {
            Ok(lease.lock().await.claim(api.client()).await?)
        })
    };
    let taken = || {
        Failure::refused(format!("another run is changing {address}"))
            .hint("Run this again when it has ended.")
    };
    let take = |_| async move {
        match claim().await {
            Ok(Claim::Held) => Ok(Some(true)),
            Ok(Claim::Taken { is_alive: true, .. }) => Err(taken()),
            Ok(_) => {
                step.status("waiting for an earlier run's Lease to expire");
                Ok(None)
            }
            Err(error @ ApiError::Denied(_)) => {
                step.warn(format!("not locked against other runs: {error}"));
                Ok(Some(false))
            }
            Err(error) => Err(error.into()),
        }
    };
    if !Pace::brisk().poll(take).await? {
        return work.await;
    }
    let hold = async {
        while !matches!(claim().await, Ok(Claim::Taken { .. })) {
            tokio::time::sleep(RENEWAL).await;
        }
    };
    let result = tokio::select! {
        result = work => result,
        () = hold => return Err(taken()),
    };
    // If this fails, it expires.
    let release =
        |api: ClusterApi| async move { Ok(lease.lock().await.release(api.client()).await?) };
    let _ = host.with_brief_retries(release).await;
    result
}
