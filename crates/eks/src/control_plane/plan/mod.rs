//! From the file and what was observed to changes and steps.

pub mod create;
pub mod defaults;
pub mod edit;
pub mod fixed;
pub mod inputs;
pub mod migration;
pub mod resolve;
pub mod risks;
pub mod roles;
pub mod settings;
pub mod stack_editor;
