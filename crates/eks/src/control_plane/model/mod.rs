//! Fully resolved settings. Plans compare models, never templates.

pub mod adopted;
pub mod cluster;
pub mod settings;
