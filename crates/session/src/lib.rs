//! One loop for every kind: load, plan, link, lint, review, execute, verify.
//!
//! The command line and the controller are its two front ends. [`Run`] is the loop, and `kinds` has
//! the line that registers each kind. What the `keelctl` crate re-exports from here is the
//! library's promised interface; the rest may change in any release.

mod accounts;
mod dependencies;
mod drift;
mod engines;
mod environment;
mod error;
mod execution;
mod inputs;
mod kinds;
mod limits;
mod locks;
mod losses;
mod manifests;
mod op;
mod operator;
mod plan;
mod planning;
mod project;
mod references;
mod render;
mod review;
mod run;
mod saved;
mod secrets;
mod session;
mod status;
#[cfg(test)]
mod tests;
mod verbs;
mod workloads;

pub use engines::Goal;
pub use error::Error;
pub use inputs::Inputs;
pub use losses::LossPlaces;
pub use manifests::Manifests;
pub use operator::{Operator, Unattended};
pub use plan::Plan;
pub use project::{Environment, Project, is_account};
pub use run::{Applied, Run};
pub use saved::{SavedPlan, SavedRun, save};
pub use session::Session;
pub use status::Status;
