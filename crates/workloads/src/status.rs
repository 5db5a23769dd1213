//! The health of a release or a set of objects.

use keelctl_plan::{Address, Target};
use serde::Serialize;

/// The health of a `HelmRelease` or of `KubernetesObjects`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WorkloadStatus {
    /// Its address.
    pub address: Address,
    /// Its cluster's region.
    pub region: String,
    /// Helm's word for a release, or `applied`. It is `absent` or `unknown` if there is none to give.
    pub status: String,
    /// The version of a release's chart.
    pub version: Option<String>,
    /// Whether it is all there, and its workloads serve.
    pub healthy: bool,
    /// What is wrong.
    pub issues: Vec<String>,
}

impl WorkloadStatus {
    pub(crate) fn new(target: Target, status: &str, issues: Vec<String>) -> Self {
        let Target { address, region } = target;
        let healthy = matches!(status, "deployed" | "applied") && issues.is_empty();
        Self { address, region, status: status.to_owned(), version: None, healthy, issues }
    }
}
