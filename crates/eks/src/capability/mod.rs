//! Capabilities: controllers that EKS runs for the cluster.

pub mod apply;
pub mod plan;
pub mod spec;
pub mod template;
