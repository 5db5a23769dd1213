//! The IAM roles and policies in any of a cluster's stacks.

pub mod apply;
pub mod declared_roles;
pub mod observe;
pub mod policies;
pub mod release;
pub mod restore;
pub mod template;
