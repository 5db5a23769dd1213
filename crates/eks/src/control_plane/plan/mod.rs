//! From the file and what was observed to changes and steps.

pub mod catch_up;
pub mod create;
pub mod defaults;
pub mod edit;
pub mod fixed;
pub mod migration;
pub mod risks;
pub mod roles;
pub mod settings;
