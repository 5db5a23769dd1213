//! The Kubernetes controller for `CloudFormationStack`.
//!
//! It decides when to plan and what to report. Planning, the safety rules and execution are
//! those of `keelctl_session`, as on the command line.
//!
//! Internal to keelctl: its interface may change in any release.

mod api;
mod artifact;
mod cache;
mod creations;
mod dispatch;
mod events;
mod kubernetes;
mod leader;
mod listen;
mod metrics;
mod policy;
mod reconcile;
mod run;
mod server;
mod settings;
mod shared;
mod source;
mod triggers;

pub use api::crd_yaml;
pub use listen::Listen;
pub use policy::{Policy, RoleRule};
pub use run::run;
pub use settings::{Election, Settings};

/// The archived controller's name, which its Lease, events and dashboards know it by.
const NAME: &str = "cfn-flux-controller";
