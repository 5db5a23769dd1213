//! `fargateProfiles`: which pods run on Fargate, with no node of ours.
pub mod apply;
pub mod check;
pub mod observe;
pub mod plan;
pub mod spec;
