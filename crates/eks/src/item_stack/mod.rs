//! The small CloudFormation stacks that each hold one item, or its role, as eksctl lays them out.
pub mod apply;
pub mod check;
pub mod kind;
pub mod model;
pub mod observe;
pub mod plan;
