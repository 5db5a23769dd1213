//! From the groups in the file and what was observed to changes and steps. `groups` is the start.

pub mod access;
pub mod adopted;
pub mod config;
pub mod create;
pub mod disruption;
pub mod edit;
pub mod evictions;
pub mod groups;
pub mod handover;
pub mod inputs;
pub mod keys;
pub mod lookup;
pub mod placement;
pub mod planned;
pub mod plugins;
pub mod pods;
pub mod removal;
pub mod resolve;
pub mod resolve_launch;
pub mod roll;
pub mod running;
pub mod support;
mod tags;
pub mod turns;
