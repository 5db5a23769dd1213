//! Moving a cluster to a newer Kubernetes version.

pub mod checks;
pub mod insights;
pub mod observe;
pub mod plan;
pub mod releases;
