//! A cluster's nodes, as its Kubernetes API sees them.
//!
//! Internal to keelctl: its interface may change in any release.

mod api;
mod readiness;

pub use api::{ApiError, ClusterApi};
pub use readiness::Readiness;
