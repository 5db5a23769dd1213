//! The stack that holds the IAM role of a service account, an add-on or a capability.
pub mod model;
pub mod plan;
pub mod template;
