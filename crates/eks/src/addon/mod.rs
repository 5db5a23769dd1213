//! EKS add-ons.

pub mod apply;
pub mod observe;
pub mod plan;
pub mod spec;
