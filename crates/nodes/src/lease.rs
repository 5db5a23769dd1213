//! A lock that is a Kubernetes Lease. It expires unless it is renewed, so a holder that was killed
//! blocks nobody for long.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{self as coordination, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{Api, PostParams};
use tokio::time::Instant;

/// Clocks differ, so a holder's own timestamp counts only once it is this far in the past.
const MOST_SKEW: Duration = Duration::from_secs(5 * 60);

/// What an attempt on a lease found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    /// It is ours for its duration, counted from before the attempt.
    Held,
    /// Another has it.
    Taken {
        /// Who.
        holder: String,
        /// Whether it was seen to be renewed. If not, the holder may be dead.
        is_alive: bool,
    },
    /// Something wrote it in the same moment.
    Contended,
}

/// One party's view of a Lease object.
#[derive(Debug)]
pub struct Lease {
    namespace: String,
    name: String,
    holder: String,
    duration: Duration,
    /// Another's claim as it was last seen, and since when by our own clock.
    others_claim: Option<(LeaseSpec, Instant)>,
}

impl Lease {
    /// `holder` must be unique to this process.
    pub fn new(namespace: &str, name: &str, holder: String, duration: Duration) -> Self {
        let (namespace, name) = (namespace.to_owned(), name.to_owned());
        Self { namespace, name, holder, duration, others_claim: None }
    }

    /// Takes it if it is free or has expired, and renews it if it is ours.
    pub async fn claim(&mut self, client: kube::Client) -> kube::Result<Claim> {
        let leases = Api::<coordination::Lease>::namespaced(client, &self.namespace);
        let mut lease = leases.get_opt(&self.name).await?.unwrap_or_default();
        let before = lease.spec.take().unwrap_or_default();
        let holder = before.holder_identity.clone().unwrap_or_default();
        let is_ours = holder == self.holder;
        if !is_ours
            && !holder.is_empty()
            && let Some(is_alive) = self.track(&before)
        {
            return Ok(Claim::Taken { holder, is_alive });
        }
        let now = Some(MicroTime(Timestamp::now()));
        let transitions =
            before.lease_transitions.map_or(0, |n| n.saturating_add((!is_ours).into()));
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.holder.clone()),
            lease_duration_seconds: self.duration.as_secs().max(1).try_into().ok(),
            acquire_time: if is_ours { before.acquire_time } else { now.clone() },
            renew_time: now,
            lease_transitions: Some(transitions),
            ..LeaseSpec::default()
        });
        let written = match lease.metadata.name.replace(self.name.clone()) {
            Some(name) => leases.replace(&name, &PostParams::default(), &lease).await,
            None => leases.create(&PostParams::default(), &lease).await,
        };
        match written {
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(Claim::Contended),
            other => other.map(|_| Claim::Held),
        }
    }

    /// Whether another's claim was renewed since the last look. `None` if it has expired.
    fn track(&mut self, claim: &LeaseSpec) -> Option<bool> {
        let is_renewed = self.others_claim.as_ref().is_some_and(|(seen, _)| seen != claim);
        if is_renewed {
            self.others_claim = None;
        }
        let (_, since) = self.others_claim.get_or_insert_with(|| (claim.clone(), Instant::now()));
        let seconds = claim.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok());
        let duration = seconds.map_or(self.duration, Duration::from_secs);
        let age = claim.renew_time.as_ref().map(|time| Timestamp::now().duration_since(time.0));
        let is_long_expired =
            age.and_then(|age| Duration::try_from(age).ok()) > Some(duration + MOST_SKEW);
        (is_renewed || (since.elapsed() <= duration && !is_long_expired)).then_some(is_renewed)
    }

    /// Frees it, if it is still ours, so that the next party need not wait.
    pub async fn release(&self, client: kube::Client) -> kube::Result<()> {
        let leases = Api::<coordination::Lease>::namespaced(client, &self.namespace);
        let Some(mut lease) = leases.get_opt(&self.name).await? else { return Ok(()) };
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.take().is_some_and(|holder| holder == self.holder) {
            leases.replace(&self.name, &PostParams::default(), &lease).await?;
        }
        Ok(())
    }
}
