//! Who may use the cluster: access entries, aws-auth's rows and identity providers.

pub mod apply;
pub mod aws_auth;
pub mod check;
pub mod model;
pub mod observe;
pub mod plan;
pub mod spec;
pub mod template;
