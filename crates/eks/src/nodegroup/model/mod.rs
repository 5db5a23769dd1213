//! A node group's settings with every default filled in. Plans compare models, never templates.

pub mod fields;
pub mod group;
pub mod launch;
pub mod node_role;
pub mod resize;
