//! Node groups, managed and self-managed. Each is one CloudFormation stack.
//!
//! A group in the file (`spec`) and its deployed template (`template`) are both turned into a `model`.
//! `plan` compares the two with what is live (`observe`). It edits the group in place, rolls its
//! nodes, or makes a successor beside it and then drains it. `apply` runs those steps.

pub mod apply;
pub mod export;
pub mod image;
pub mod instance;
pub mod model;
pub mod observe;
pub mod plan;
pub mod spec;
pub mod template;
pub mod user_data;
