//! Planning the cluster's own stack.
//!
//! `create` plans a new one and `edit` a live one. Both start from a baseline, which is the defaults
//! or what is deployed, and have `resolve` lay the files over it. `adopted` edits a cluster that has no
//! stack.

pub mod adopted;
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
