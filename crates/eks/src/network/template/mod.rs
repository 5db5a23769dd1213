//! The network's part of the cluster's stack in eksctl's layout, written and read back.

pub mod connections;
pub mod layout;
pub mod vpc;
