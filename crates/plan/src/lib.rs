//! Plan data, safety rules and the executor. This crate knows no cloud.
//!
//! Internal to keelctl: its interface may change in any release.

mod address;
mod amount;
mod applied;
mod change;
mod draft;
mod error;
mod execute;
mod failure;
mod lint;
mod outline;
mod plan;
mod poll;
mod progress;
mod safety;
mod secret;
mod secrets;
mod selection;
mod step;
mod step_context;
mod words;

pub use address::{Address, Target};
pub use amount::Amount;
pub use applied::AppliedSet;
pub use change::{Action, Change, FieldChange, Fields};
pub use draft::{Draft, Shown};
pub use error::PlanError;
pub use execute::{Outcome, Stop, execute};
pub use failure::{Failure, FailureKind, Origin};
pub use lint::{Violation, lint};
pub use plan::{Deferral, Notice, NoticeKind, Plan, Premise, PremiseKind, Section};
pub use poll::Pace;
pub use progress::{Event, Progress, Silent, StepInfo};
pub use safety::{Consent, Fate, Loss, Refusal};
pub use secret::Secret;
pub use secrets::Secrets;
pub use selection::Selection;
pub use step::{Impact, Input, Operation, Outputs, Step, StepId};
pub use step_context::StepContext;
pub use words::{count, digest, from_word, listed, root_cause, shell_word, with_causes, word};
