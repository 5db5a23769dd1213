//! What all features need of IAM: ARNs, the description of a role in the files, and policies.
pub mod arn;
pub mod check;
pub mod observe;
pub mod policies;
pub mod spec;
pub mod template;
