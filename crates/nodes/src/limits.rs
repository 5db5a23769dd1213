//! How fast nodes may be replaced, how long each part may take, and what may be lost.

use std::collections::BTreeSet;
use std::time::Duration;

use keelctl_plan::Amount;
use serde::{Deserialize, Serialize};

/// The bounds on one group's replacement or drain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// How far the group may grow.
    pub surge: Amount,
    /// How far its Ready nodes may fall below its size.
    pub unavailable: Amount,
    /// How long one node's pods may take to leave.
    pub drain_timeout: Duration,
    /// How long a new node may take to become healthy.
    pub join_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        let patience = Duration::from_secs(15 * 60);
        Self {
            surge: Amount::Nodes(1),
            unavailable: Amount::Nodes(0),
            drain_timeout: patience,
            join_timeout: patience,
        }
    }
}

impl Limits {
    /// The surge for a group of `size`. A share rounds up.
    pub fn surge_of(&self, size: u32) -> u32 {
        self.surge.at_least(size)
    }

    /// How many may be unavailable. A share rounds down; with no surge, it takes one to get anywhere.
    pub fn unavailable_of(&self, size: u32) -> u32 {
        self.unavailable.at_most(size).max(u32::from(self.surge_of(size) == 0))
    }

    /// How many nodes are drained at once.
    pub fn at_once(&self, size: u32) -> usize {
        self.surge_of(size).saturating_add(self.unavailable_of(size)) as usize
    }
}

/// What the user agreed to lose, each as `NAMESPACE/NAME`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Losses {
    /// Pods that have no controller. A drain that meets another such pod stops.
    pub pods: BTreeSet<String>,
    /// Workloads that are left with no place to run. A drain does not wait for these.
    pub workloads: BTreeSet<String>,
    /// Whether the cluster is left with no node at all, and so without its own workloads.
    pub system_pods: bool,
}

impl Losses {
    /// Whether a namespace's workloads simply end with their nodes. The budget that EKS gives
    /// coredns would otherwise keep the last node for ever.
    pub fn abandons(&self, namespace: &str) -> bool {
        self.system_pods && namespace == "kube-system"
    }
}

/// What a plan allows a drain: how fast it may go, and what it may lose.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DrainTerms {
    /// Its pace.
    pub limits: Limits,
    /// What it may cost.
    pub losses: Losses,
}

impl From<&Limits> for DrainTerms {
    /// Terms under which nothing may be lost.
    fn from(limits: &Limits) -> Self {
        Self { limits: *limits, losses: Losses::default() }
    }
}
