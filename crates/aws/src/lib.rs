//! AWS clients, the call budget and error classes.
//!
//! Internal to keelctl: its interface may change in any release.

mod budget;
mod classic;
mod connection;
mod error;
mod names;
mod parameters;
mod region;
mod shared_reads;
mod stack_reason;
mod token;
mod wording;

pub use classic::ClassicBalancer;
pub use connection::{Connection, Settings};
pub use error::{AwsError, ErrorClass, Found, NO_REASON, Service};
pub use names::{domain, is_iam_arn, is_region, is_role, partition};
pub use parameters::Parameter;
pub use region::{Aws, Identity};
pub use stack_reason::StackReason;
pub use token::ClusterToken;
pub use wording::{
    InterfaceMaker, is_addon_conflict, is_controllers_rule, is_group_deleting,
    is_kube_proxy_insight, is_launch_activity,
};
