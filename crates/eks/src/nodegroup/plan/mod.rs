//! From the file and what was observed to changes and steps.

pub mod edit;
pub mod estate;
pub mod fleet;
pub mod group;
pub mod joining;
pub mod keys;
pub mod launch;
pub mod placing;
pub mod pods;
pub mod removal;
pub mod renewal;
pub mod resolve;
pub mod succession;
pub mod support;
pub mod turns;
