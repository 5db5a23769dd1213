//! EC2 Auto Scaling groups: the engine for `AutoScalingGroup` documents, and the model of a group
//! that the EKS engine uses too.
//!
//! `spec` reads a document, `observe` reads the live group and what the document names, `plan`
//! compares the two without calling AWS, and `apply` carries out the steps. There is no stack
//! behind such a group: its own tags record which settings the file set (see `owner`).
//!
//! Internal to keelctl: its interface may change in any release.

mod apply;
mod kind;
mod model;
mod observe;
mod op;
mod owner;
mod plan;
mod spec;
mod status;

use keelctl_aws::Aws;
use keelctl_plan::Failure;

pub use self::kind::AsgKind;
pub use self::model::{
    Bounds, HealthCheck, Hook, HookResult, Instances, LaunchTemplate, METRICS, MixedPolicy,
    OnDemandStrategy, PROCESSES, PoolState, Price, Requirements, Settings, SpotStrategy, Tag,
    Transition, WarmPool,
};
pub use self::observe::{Instance, LiveGroup, Triggers, failed_launch};
pub use self::op::{Call, Launch, Op, Update};
pub use self::plan::within_limits;
use self::spec::Group;
pub use self::spec::is_group;
pub use self::status::Status;

/// What a saved plan's premise about the group must still be.
pub async fn revision(aws: &Aws, name: &str) -> Result<Option<String>, Failure> {
    Ok(LiveGroup::read_with_hooks(aws, name).await?.as_ref().map(LiveGroup::revision))
}
