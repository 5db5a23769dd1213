//! Reading what exists. Nothing here writes.

pub mod departure;
pub mod groups;
pub mod keys;
pub mod launch;
pub mod machines;
pub mod references;
pub mod rules;
pub mod scaling;
pub mod ties;
