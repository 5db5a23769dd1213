//! Auto Scaling groups: the one model of a group, and the engine for `AutoScalingGroup`.
//!
//! Internal to keelctl: its interface may change in any release.

mod model;
mod observe;

pub use model::{
    Bounds, Hook, HookResult, Instances, LaunchTemplate, METRICS, MixedPolicy, OnDemandStrategy,
    PROCESSES, PoolState, Price, Requirements, Settings, SpotStrategy, Tag, Transition, WarmPool,
};
pub use observe::{Instance, LiveGroup, failed_launch};
