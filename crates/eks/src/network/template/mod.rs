//! Models to CloudFormation templates in eksctl's layout, and back.

pub mod connections;
pub mod layout;
pub mod vpc;
