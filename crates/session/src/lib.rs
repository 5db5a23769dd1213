//! One loop for every kind: load, plan, link, lint, review, execute, verify.
//!
//! The command line and the controller are its two front ends. [`Run`] is the loop, and `kinds` has
//! the line that registers each kind. What the `keelctl` crate re-exports from here is the
//! library's promised interface; the rest may change in any release.

mod dependencies;
mod drift;
mod engines;
mod error;
mod execution;
mod kinds;
mod locks;
mod losses;
mod manifests;
mod op;
mod operator;
mod plan;
mod planning;
mod review;
mod run;
mod saved;
mod secrets;
mod session;
mod status;
#[cfg(test)]
mod tests;
mod verbs;

pub use engines::Goal;
pub use error::Error;
pub use manifests::Manifests;
pub use operator::{Operator, Unattended};
pub use plan::Plan;
pub use run::{Applied, Run};
pub use saved::SavedPlan;
pub use session::Session;
pub use status::Status;
