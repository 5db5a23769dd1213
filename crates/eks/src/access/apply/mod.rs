//! The writes that change who may use the cluster.
pub mod entry;
pub mod kubernetes;
pub mod op;
