//! Models to CloudFormation templates in eksctl's layout, and back.

pub mod cluster;
pub mod migration;
pub mod properties;
pub mod roles;
pub mod settings;
