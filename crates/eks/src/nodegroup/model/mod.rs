//! Fully resolved settings. Plans compare models, never templates.

pub mod fields;
pub mod group;
pub mod launch;
pub mod node_role;
pub mod resize;
