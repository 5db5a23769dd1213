//! A cluster's nodes, as its Kubernetes API sees them: readiness, drain and rolling replacement.
//!
//! It knows no cloud. An engine shows it a group's machines through the trait [`Fleet`], and gives
//! it clients through [`Connect`]. [`roll`] replaces a group's nodes, and one drain serves a roll,
//! a shrink and a deletion alike.
//!
//! Internal to keelctl: its interface may change in any release.

mod api;
mod budget;
mod cordon;
mod drain;
mod fleet;
mod kubelet;
mod lease;
mod limits;
mod node;
mod placement;
mod plugin;
mod pod;
mod prerequisite;
mod readiness;
mod requests;
mod roll;
mod settle;
mod survey;
mod workload;

pub use api::{ApiError, ClusterApi, Connect, found, list_all};
pub use budget::SpentBudget;
pub use cordon::restore;
pub use drain::{drain_group, guard_managed_roll};
pub use fleet::{Fleet, FleetSnapshot, Member, Surge};
pub use kubelet::Kubelet;
pub use lease::{Claim, Lease};
pub use limits::{DrainTerms, Limits, Losses};
pub use placement::{NodeTraits, OtherLabels, Taint, is_system_key};
pub use plugin::DevicePlugin;
pub use prerequisite::NodePrerequisite;
pub use readiness::Readiness;
pub use requests::Requests;
pub use roll::{Goal, roll};
pub use survey::{EvictablePod, Survey, SurveyedNode, ZONE_LABEL};
