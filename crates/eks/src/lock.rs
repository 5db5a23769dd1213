//! Keeping two applies off one cluster, through a Lease in it.

use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use keelctl_aws::Aws;
use keelctl_nodes::{ApiError, Claim, ClusterApi, Connect, Lease};
use keelctl_plan::{Failure, Pace};
use tokio::sync::Mutex;

use crate::kube_access::Connection;
use crate::{Access, ControlPlane};

const NAMESPACE: &str = "kube-system";
const NAME: &str = "keelctl";
/// How long a killed run keeps the next one waiting.
const DURATION: Duration = Duration::from_secs(15);
const RENEWAL: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(500);

/// The right to change one cluster.
pub struct Lock {
    cluster: String,
    connection: Connection,
    lease: Mutex<Lease>,
}

impl Lock {
    /// `None` if there is no Kubernetes API to hold it in. CloudFormation still takes one operation
    /// on a stack at a time, and a plan that needs the API has been refused by now.
    pub async fn take(aws: &Aws, cluster: &str) -> Result<Option<Self>, Failure> {
        let control_plane = ControlPlane::read(aws, cluster).await?;
        let Some(access) = control_plane.and_then(|it| Access::of(&it).ok()) else {
            return Ok(None);
        };
        let caller = &aws.identity().await?.arn;
        let holder = format!("{caller} (run {:08x})", uuid::Uuid::new_v4().as_fields().0);
        let lease = Mutex::new(Lease::new(NAMESPACE, NAME, holder, DURATION));
        let (lock, mut has_waited) =
            (Self { cluster: cluster.to_owned(), connection: access.connect(aws), lease }, false);
        let pace = Pace::slowing_to(RETRY);
        loop {
            match lock.claim().await {
                // Whoever had it may have changed the cluster since it was planned against.
                Ok(Claim::Held) if has_waited => {
                    lock.give_up().await;
                    return Err(Failure::outdated(format!(
                        "another run held cluster {cluster} after the plan"
                    )));
                }
                Ok(Claim::Held) => return Ok(Some(lock)),
                Ok(Claim::Taken { holder, is_alive: true }) => return Err(lock.held_by(&holder)),
                Ok(Claim::Taken { .. }) => has_waited = true,
                Ok(Claim::Contended) => {}
                Err(error) if has_waited => return Err(error.into()),
                Err(ApiError::Unreachable(_)) => return Ok(None),
                // This very run may be what repairs the cluster, or lets the caller in.
                Err(error) => {
                    tracing::warn!("cluster {cluster} is not locked against other runs: {error}");
                    return Ok(None);
                }
            }
            pace.wait().await;
        }
    }

    async fn claim(&self) -> Result<Claim, ApiError> {
        let claim =
            |api: ClusterApi| async move { Ok(self.lease.lock().await.claim(api.client()).await?) };
        self.connection.with_brief_retries(claim).await
    }

    fn held_by(&self, holder: &str) -> Failure {
        Failure::refused(format!("another run is changing cluster {}: {holder}", self.cluster)).hint(format!(
            "Run this again when it has ended. The Lease {NAMESPACE}/{NAME} expires {} seconds after that.",
            DURATION.as_secs()
        ))
    }

    /// If this fails, it expires.
    async fn give_up(&self) {
        let lease = &*self.lease.lock().await;
        let release = |api: ClusterApi| async move { Ok(lease.release(api.client()).await?) };
        let _ = tokio::time::timeout(RENEWAL, self.connection.with_brief_retries(release)).await;
    }
}

impl keelctl_kind::Lock for Lock {
    /// The API may be away for a while, as in an upgrade, and then nobody else can take it either.
    fn hold(&mut self) -> BoxFuture<'_, Failure> {
        Box::pin(async move {
            loop {
                tokio::time::sleep(RENEWAL).await;
                if let Ok(Claim::Taken { holder, .. }) = self.claim().await {
                    return self.held_by(&holder);
                }
            }
        })
    }

    fn release(self: Box<Self>) -> BoxFuture<'static, ()> {
        async move { self.give_up().await }.boxed()
    }
}
