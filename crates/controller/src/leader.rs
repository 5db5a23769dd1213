//! Leader election.

use keelctl_nodes::{Claim, Lease};
use keelctl_plan::Failure;
use kube::Client;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::kubernetes::explain;
use crate::{Election, NAME};

/// It calls with no bound on concurrency, so that a renewal never queues behind other work.
pub(crate) struct Leadership {
    client: Client,
    lease: Lease,
    election: Election,
    /// When the last successful attempt began.
    renewed: Instant,
}

/// The archived controller's Lease, so that the two never act at once while an image is swapped.
fn lease_name(selector: Option<&str>) -> String {
    let shard =
        selector.map(|selector| format!("-{}", hex::encode(&Sha256::digest(selector)[..4])));
    format!("{NAME}-leader-election{}", shard.unwrap_or_default())
}

impl Leadership {
    pub(crate) fn new(
        client: Client,
        (namespace, selector): (&str, Option<&str>),
        instance: &str,
        election: Election,
    ) -> Self {
        let holder = format!("{instance}_{}", uuid::Uuid::new_v4());
        let lease = Lease::new(namespace, &lease_name(selector), holder, election.lease_duration);
        Self { client, lease, election, renewed: Instant::now() }
    }

    async fn claim(&mut self) -> Option<Claim> {
        let began = Instant::now();
        let claim = self.lease.claim(self.client.clone()).await;
        if matches!(claim, Ok(Claim::Held)) {
            self.renewed = began;
        }
        claim.inspect_err(|error| tracing::warn!("cannot claim the Lease: {}", explain(error))).ok()
    }

    /// Waits until this replica leads.
    pub(crate) async fn acquire(&mut self) {
        let mut leader = None;
        loop {
            match timeout(self.election.renew_deadline, self.claim()).await {
                Ok(Some(Claim::Held)) => return,
                Ok(Some(Claim::Taken { holder, .. })) if leader.as_ref() != Some(&holder) => {
                    tracing::info!(leader = holder, "standing by");
                    leader = Some(holder);
                }
                _ => {}
            }
            sleep(self.election.retry_period).await;
        }
    }

    /// Renews the Lease until that fails, which is before another replica may take it.
    pub(crate) async fn keep(&mut self) -> Failure {
        loop {
            let deadline = self.renewed + self.election.renew_deadline;
            let renewal = async {
                sleep(self.election.retry_period).await;
                self.claim().await
            };
            let why = match timeout_at(deadline, renewal).await {
                Ok(Some(Claim::Taken { holder, .. })) => format!("{holder} has the Lease"),
                Err(_) => "the Lease could not be renewed in time".to_owned(),
                Ok(_) => continue,
            };
            return Failure::new(format!("this replica no longer leads: {why}"));
        }
    }

    pub(crate) async fn release(&self) {
        if self.election.releases {
            // Failing that, it expires.
            let release = self.lease.release(self.client.clone());
            let _ = timeout(self.election.renew_deadline, release).await;
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_shard_has_the_lease_that_flux_would_name() {
        assert_eq!(super::lease_name(None), "cfn-flux-controller-leader-election");
        assert_eq!(super::lease_name(Some("abc")), "cfn-flux-controller-leader-election-ba7816bf");
    }
}
