//! Reads the node groups that exist, and what their machines are made from. Nothing here writes.

pub mod additions;
pub mod eks;
pub mod group;
pub mod groups;
pub mod keys;
pub mod launch;
pub mod machines;
pub mod references;
pub mod rules;
pub mod scaling;
