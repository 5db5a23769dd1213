//! From the file and what was observed to changes and steps.

pub mod addons;
pub mod cni;
pub mod health;
pub mod roles;
