//! `addons`: the software that EKS installs in a cluster, with the roles that it assumes.
pub mod apply;
pub mod catalog;
pub mod check;
pub mod defaults;
pub mod model;
pub mod observe;
pub mod plan;
pub mod spec;
