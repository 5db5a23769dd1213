//! Reading the control plane's settings and its log group.

pub mod logs;
pub mod settings;
