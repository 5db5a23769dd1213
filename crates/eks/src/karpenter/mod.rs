//! What Karpenter needs in AWS.

pub mod plan;
pub mod spec;
pub mod template;
