//! The cluster's stack in eksctl's layout, written and read back.

pub mod cluster;
pub mod migration;
pub mod properties;
pub mod roles;
pub mod settings;
