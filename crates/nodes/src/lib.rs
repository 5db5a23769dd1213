//! A cluster's nodes, as its Kubernetes API sees them: readiness, drain and rolling replacement.
//!
//! Internal to keelctl: its interface may change in any release.

mod api;
mod cordon;
mod drain;
mod fleet;
mod kubelet;
mod lease;
mod limits;
mod node;
mod readiness;
mod roll;
mod settle;
mod support;

pub use api::{ApiError, ClusterApi, Connect, found, list_all};
pub use cordon::restore;
pub use drain::evacuate;
pub use fleet::{Census, Fleet, Member, Surge};
pub use kubelet::Kubelet;
pub use lease::{Claim, Lease};
pub use limits::{Amount, Limits};
pub use readiness::Readiness;
pub use roll::{Goal, roll};
pub use support::Support;
