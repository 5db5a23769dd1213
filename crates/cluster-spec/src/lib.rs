//! The `Cluster` kind: its fields, its checks, and what its engines have in common.
//!
//! Internal to keelctl: its interface may change in any release.

mod check;
mod cluster;
mod described;
mod fields;
pub mod owner;
mod planning;
mod status;
mod version;

pub use cluster::{Cluster, KIND, Options, Provider};
pub use fields::*;
pub use planning::{NO_EXECUTE, step_for_all, undrained_pods};
pub use status::{PoolStatus, Status};
pub use version::Version;
