//! The IAM roles that pods assume, through service accounts or pod identities.

pub mod apply;
pub mod check;
pub mod plan;
pub mod spec;
pub mod template;
