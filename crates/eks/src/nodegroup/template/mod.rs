//! Models to CloudFormation templates in eksctl's layout, and back.

pub mod group;
pub mod launch;
pub mod managed;
pub mod node_role;
pub mod security;
pub mod self_managed;
