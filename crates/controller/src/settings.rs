//! What the operator decides.

use std::path::PathBuf;
use std::time::Duration;

use keelctl_plan::Failure;
use keelctl_stack::{Tags, is_reserved_tag};

use crate::{Listen, Policy};

const LONGEST_LEASE: Duration = Duration::from_secs(24 * 60 * 60);

/// The controller's flags and environment.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Unset uses `$KUBECONFIG`, `~/.kube/config` or the pod's service account.
    pub kubeconfig: Option<PathBuf>,
    /// The namespace that the controller runs in. Unset takes that of its credentials.
    pub namespace: Option<String>,
    /// Whether objects of other namespaces are its business too.
    pub watches_all_namespaces: bool,
    /// The labels of the objects in its shard.
    pub selector: Option<String>,
    /// Unset if it acts without being elected.
    pub election: Option<Election>,
    /// What objects may ask for.
    pub policy: Policy,
    /// The role that CloudFormation uses, for objects that name none.
    pub cloudformation_role: Option<String>,
    /// Where large templates go. `{region}` stands for the stack's region.
    pub template_bucket: Option<String>,
    /// Tags for all stacks.
    pub stack_tags: Tags,
    /// How many changed objects are planned at once. As many unchanged ones are checked beside them.
    pub concurrency: u16,
    /// How often a dependency that no watch covers is looked at.
    pub dependency_interval: Duration,
    /// How long plans under way may take after a signal.
    pub shutdown_timeout: Duration,
    /// How often a download is repeated.
    pub download_retries: usize,
    /// The most bytes of an artifact, packed or unpacked.
    pub largest_artifact: u64,
    /// A host and port that stand in for those of every artifact's URL.
    pub source_host: Option<String>,
    /// Flux's notification endpoint.
    pub events_url: Option<String>,
    /// Where `/metrics` is served.
    pub metrics: Listen,
    /// Where `/healthz` and `/readyz` are served.
    pub health: Listen,
}

/// How a leader is chosen among replicas.
#[derive(Clone, Copy, Debug)]
pub struct Election {
    /// How long the others wait for a silent leader.
    pub lease_duration: Duration,
    /// How long a leader that cannot renew carries on.
    pub renew_deadline: Duration,
    /// The pause between attempts.
    pub retry_period: Duration,
    /// Whether a leader that is told to stop hands over at once.
    pub releases: bool,
}

impl Settings {
    pub(crate) fn check(&self) -> Result<(), Failure> {
        let is_unfit = |(key, value): &(&String, &String)| {
            is_reserved_tag(key) || key.is_empty() || value.is_empty()
        };
        if let Some((key, _)) = self.stack_tags.iter().find(is_unfit) {
            return Err(Failure::new(format!(
                "--stack-tags: the tag `{key}` is reserved or empty"
            )));
        }
        let Some(Election { lease_duration, renew_deadline, retry_period, .. }) = self.election
        else {
            return Ok(());
        };
        // A Lease holds whole seconds.
        let lease_duration = Duration::from_secs(lease_duration.as_secs());
        if ![Duration::ZERO, retry_period, renew_deadline, lease_duration, LONGEST_LEASE]
            .is_sorted_by(|a, b| a < b)
        {
            return Err(Failure::new("with these leader election times, two replicas could lead")
                .hint("Keep 0 < retry period < renew deadline < lease duration < 1 day."));
        }
        Ok(())
    }
}
