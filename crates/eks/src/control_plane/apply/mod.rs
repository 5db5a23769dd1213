//! Carrying out the steps of a plan.

pub mod guard;
pub mod update;
