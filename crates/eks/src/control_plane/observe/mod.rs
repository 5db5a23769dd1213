//! Reading what exists. Nothing here writes.

pub mod logs;
pub mod settings;
