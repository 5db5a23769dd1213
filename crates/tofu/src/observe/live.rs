//! A live cluster, in the same terms for each cloud.

use keelctl_cluster_spec::Labels;
use keelctl_kubeconfig::Entry;

/// The label or tag on a pool that keelctl made.
pub const POOL_MARK: &str = "keelctl-pool";

#[derive(Clone, Default)]
pub struct Live {
    /// What it is imported by.
    pub id: String,
    pub status: String,
    /// Whether it is still being created or deleted.
    pub is_in_transit: bool,
    pub version: String,
    pub labels: Labels,
    pub is_private: bool,
    /// Whether its API takes calls only from listed networks.
    pub limits_networks: bool,
    pub pod_cidr: Option<String>,
    pub service_cidr: Option<String>,
    pub pools: Vec<LivePool>,
    /// What the cloud says is wrong with the cluster itself.
    pub issues: Vec<String>,
    pub access: Access,
}

#[derive(Clone, Default)]
pub struct Access {
    pub entry: Option<Entry>,
    /// A token for the Kubernetes API, where nodes are the only sign of health.
    pub token: Option<String>,
}

#[derive(Clone, Default)]
pub struct LivePool {
    pub name: String,
    pub creator: Creator,
    pub status: Option<String>,
    pub is_in_transit: bool,
    /// Whether the cloud is still updating it, and so cannot say how that will end.
    pub is_changing: bool,
    pub machine_type: String,
    pub version: String,
    pub min_size: Option<u32>,
    pub max_size: Option<u32>,
    pub node_labels: Labels,
    pub subnet: Option<String>,
    pub issues: Vec<String>,
}

/// Who made a pool, by its label.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Creator {
    Keelctl,
    /// GKE made it along with a cluster of ours, and it should have been removed at once.
    Bootstrap,
    #[default]
    Other,
}

impl Creator {
    pub fn of(labels: &Labels) -> Self {
        match labels.get(POOL_MARK).map(String::as_str) {
            Some("v1") => Self::Keelctl,
            Some("bootstrap") => Self::Bootstrap,
            _ => Self::Other,
        }
    }
}

impl Live {
    pub fn pool(&self, name: &str) -> Option<&LivePool> {
        self.pools.iter().find(|pool| pool.name == name)
    }

    /// Whether neither it nor a pool is being created or deleted.
    pub fn is_at_rest(&self) -> bool {
        !self.is_in_transit && !self.pools.iter().any(|pool| pool.is_in_transit)
    }
}
