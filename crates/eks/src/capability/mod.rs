//! `capabilities`: controllers, such as Argo CD, that EKS runs for the cluster.
pub mod apply;
pub mod check;
pub mod model;
pub mod observe;
pub mod plan;
pub mod spec;
pub mod template;
