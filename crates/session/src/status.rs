//! The health and versions of what the files describe.

use keelctl_eks::ClusterStatus;
use keelctl_stack::StackStatus;
use keelctl_workloads::WorkloadStatus;
use serde::Serialize;

/// What [`Session::status`](crate::Session::status) finds.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Status {
    /// EKS clusters.
    pub clusters: Vec<ClusterStatus>,
    /// CloudFormation stacks.
    pub stacks: Vec<StackStatus>,
    /// GKE, AKS and Gardener clusters, and those of modules.
    pub other_clusters: Vec<keelctl_cluster::Status>,
    /// Auto Scaling groups.
    pub auto_scaling_groups: Vec<keelctl_asg::Status>,
    /// Helm releases.
    pub releases: Vec<WorkloadStatus>,
    /// Sets of Kubernetes objects.
    pub objects: Vec<WorkloadStatus>,
}

impl Status {
    /// Whether all of it is there and healthy.
    pub fn is_healthy(&self) -> bool {
        self.clusters.iter().all(|it| it.healthy)
            && self.stacks.iter().all(|it| it.healthy)
            && self.other_clusters.iter().all(|it| it.healthy)
            && self.auto_scaling_groups.iter().all(|it| it.healthy)
            && self.releases.iter().chain(&self.objects).all(|it| it.healthy)
    }
}
