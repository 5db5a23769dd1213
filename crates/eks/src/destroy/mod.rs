//! Deleting a cluster, with all that depends on it.

pub mod dependents;
pub mod leftovers;
pub mod observe;
pub mod plan;
pub mod plan_leftovers;
