//! The control plane, and the cluster's own stack, which holds it with its VPC and roles.

pub mod apply;
pub mod check;
pub mod model;
pub mod observe;
pub mod plan;
pub mod planned;
pub mod spec;
pub mod template;
