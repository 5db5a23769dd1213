//! A cluster's nodes, as its Kubernetes API sees them: readiness, drain and rolling replacement.
//!
//! It knows no cloud. An engine shows it a group's machines through the trait [`Fleet`], and gives
//! it clients through [`Connect`]. [`roll`] replaces a group's nodes, and one drain serves a roll,
//! a shrink and a deletion alike.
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
mod placement;
mod pod;
mod readiness;
mod roll;
mod settle;
mod support;
mod survey;
mod workload;

pub use api::{ApiError, ClusterApi, Connect, found, list_all};
pub use cordon::restore;
pub use drain::{clear_for_taints, evacuate, oversee};
pub use fleet::{Census, Fleet, Member, Surge};
pub use kubelet::Kubelet;
pub use lease::{Claim, Lease};
pub use limits::{Amount, Limits, Losses, Terms};
pub use placement::{OtherLabels, Place, Taint, is_system_key};
pub use readiness::Readiness;
pub use roll::{Goal, roll};
pub use support::Support;
pub use survey::{Host, Survey, Tenant, ZONE_LABEL};
