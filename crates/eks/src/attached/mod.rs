//! What access, add-ons, pod roles, Fargate, Karpenter and capabilities share.

pub mod apply;
pub mod apply_inside;
pub mod apply_objects;
pub mod check;
pub mod check_workloads;
pub mod leftovers;
pub mod model;
pub mod observe;
pub mod observe_inside;
pub mod observe_objects;
pub mod part;
pub mod plan;
pub mod priority;
pub mod shells;
pub mod side_stack;
pub mod side_stacks;
pub mod spec;
pub mod template;
