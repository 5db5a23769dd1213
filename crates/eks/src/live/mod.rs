//! What exists in AWS of one cluster, as every feature needs it.

pub mod catalog;
pub mod cluster;
pub mod eks;
pub mod others;
