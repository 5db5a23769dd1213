//! A cluster's health and versions.

use serde::Serialize;

use crate::Cluster;

/// What `status` reports of a cluster.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// Its name.
    pub name: String,
    /// Its region or zone.
    pub location: String,
    /// `gke`, `aks`, `gardener` or `module`.
    pub provider: String,
    /// Whether it exists, is at rest and has no issue.
    pub healthy: bool,
    /// Its cloud's word for its state, or `ABSENT`.
    pub status: String,
    /// Its Kubernetes version.
    pub version: Option<String>,
    /// Its API's URL.
    pub endpoint: Option<String>,
    /// Its node pools.
    pub node_pools: Vec<PoolStatus>,
    /// What is wrong.
    pub issues: Vec<String>,
    /// Why nodes were not checked, where health depends on them.
    pub nodes_not_checked: Option<String>,
}

/// What `status` reports of a node pool.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolStatus {
    /// Its name.
    pub name: String,
    /// Its cloud's word for its state, if it has one.
    pub status: Option<String>,
    /// Its machine type.
    pub machine_type: String,
    /// Its Kubernetes version.
    pub version: Option<String>,
    /// Its lower bound.
    pub min_size: Option<u32>,
    /// Its upper bound.
    pub max_size: Option<u32>,
}

impl Status {
    /// The status of a cluster that does not exist.
    pub fn absent(cluster: &Cluster) -> Self {
        Self {
            name: cluster.name().to_owned(),
            location: cluster.target().region,
            provider: cluster.provider().name().to_owned(),
            status: "ABSENT".to_owned(),
            ..Self::default()
        }
    }
}
