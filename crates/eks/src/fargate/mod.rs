//! Fargate profiles.

pub mod plan;
pub mod spec;
