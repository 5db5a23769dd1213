//! Carrying out the steps of a plan.

pub mod group;
pub mod key;
pub mod node_op;
pub mod nodes;
pub mod policies;
pub mod pool;
pub mod resize;
pub mod rules;
pub mod tuning;
