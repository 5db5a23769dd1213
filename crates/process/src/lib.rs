//! Running outside programs, so that each is interrupted at most once and none outlives keelctl.
//!
//! Internal to keelctl: its interface may change in any release.

#![warn(missing_docs)]

mod program;
mod supervisor;

pub use program::Program;
pub use supervisor::{Ended, Invocation, Processes};
