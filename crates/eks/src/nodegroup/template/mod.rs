//! A node group's model to its stack's template in eksctl's layout, and back.

pub mod group;
pub mod ids;
pub mod launch;
pub mod managed;
pub mod node_role;
pub mod patching;
pub mod record;
pub mod security;
pub mod self_managed;
