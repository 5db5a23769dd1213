//! The `Cluster` kind: GKE, AKS and modules through OpenTofu, and Gardener.
//!
//! Internal to keelctl: its interface may change in any release.

mod kind;

pub use keelctl_cluster_spec::{PoolStatus, Status};
pub use kind::ClusterKind;
