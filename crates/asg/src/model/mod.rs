//! The settings of a group, in one form for files, templates and AWS's replies.
//!
//! Order and AWS's filled-in defaults leave no trace here, so equal settings mean the same group.

mod health;
mod lifecycle;
mod mixed;

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::Fields;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::health::HEALTH_CHECKS;
pub use self::health::HealthCheck;
pub use self::lifecycle::{Hook, HookResult, PoolState, Transition, WarmPool};
pub use self::mixed::{
    Bounds, Instances, MixedPolicy, OnDemandStrategy, Price, Requirements, SpotStrategy,
};

/// AWS's quota for one group: of tags, of hooks, and of each kind of attachment.
pub(crate) const QUOTA: usize = 50;

/// The metrics that a group can collect.
pub const METRICS: [&str; 20] = [
    "GroupMinSize",
    "GroupMaxSize",
    "GroupDesiredCapacity",
    "GroupInServiceInstances",
    "GroupPendingInstances",
    "GroupStandbyInstances",
    "GroupTerminatingInstances",
    "GroupTotalInstances",
    "GroupInServiceCapacity",
    "GroupPendingCapacity",
    "GroupStandbyCapacity",
    "GroupTerminatingCapacity",
    "GroupTotalCapacity",
    "WarmPoolDesiredCapacity",
    "WarmPoolWarmedCapacity",
    "WarmPoolPendingCapacity",
    "WarmPoolTerminatingCapacity",
    "WarmPoolTotalCapacity",
    "GroupAndWarmPoolDesiredCapacity",
    "GroupAndWarmPoolTotalCapacity",
];

/// The processes that can be suspended.
pub const PROCESSES: [&str; 9] = [
    "Launch",
    "Terminate",
    "AddToLoadBalancer",
    "AlarmNotification",
    "AZRebalance",
    "HealthCheck",
    "InstanceRefresh",
    "ReplaceUnhealthy",
    "ScheduledActions",
];

/// All that keelctl manages of a group. Desired capacity is not here: it is the autoscaler's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    /// The fewest instances.
    pub min_size: u32,
    /// The most instances.
    pub max_size: u32,
    /// Subnet IDs.
    pub subnets: BTreeSet<String>,
    /// What instances launch from, with or without a mixed policy. Unset for a launch configuration.
    pub launch_template: Option<LaunchTemplate>,
    /// Several instance types, or Spot instances.
    pub mixed: Option<MixedPolicy>,
    /// Tags, less AWS's own.
    pub tags: BTreeMap<String, Tag>,
    /// Whether Spot instances at risk are replaced early.
    pub capacity_rebalance: bool,
    /// Seconds after which an instance is replaced. Never zero.
    pub max_instance_lifetime: Option<u32>,
    /// Whether new instances are protected from scale-in.
    pub instance_protection: bool,
    /// The metrics that are collected. Empty is none.
    pub metrics: BTreeSet<String>,
    /// The processes that are suspended.
    pub suspended_processes: BTreeSet<String>,
    /// Names of classic load balancers.
    pub load_balancers: BTreeSet<String>,
    /// ARNs of target groups.
    pub target_groups: BTreeSet<String>,
    /// How a broken instance is found.
    #[serde(skip_serializing_if = "HealthCheck::is_default")]
    pub health_check: HealthCheck,
    /// Instances that are kept ready.
    pub warm_pool: Option<WarmPool>,
    /// Lifecycle hooks, by name.
    pub hooks: BTreeMap<String, Hook>,
}

/// One version of a launch template.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaunchTemplate {
    /// Its ID.
    pub id: String,
    /// Its name.
    pub name: String,
    /// A number, or on a group that someone else made, `$Latest` or `$Default`.
    pub version: String,
}

/// A tag's value, and whether new instances get it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tag {
    /// Its value.
    pub value: String,
    /// Whether new instances get it.
    pub propagates: bool,
}

impl Tag {
    /// A tag that new instances get.
    pub fn new(value: impl Into<String>) -> Self {
        Self { value: value.into(), propagates: true }
    }
}

impl Settings {
    /// The settings under the names that an `AutoScalingGroup` has for them.
    pub fn fields(&self) -> Fields {
        let mut fields = Fields::default();
        fields.set("minSize", self.min_size);
        fields.set("maxSize", self.max_size);
        fields.set("subnets", list(&self.subnets));
        if let Some(template) = &self.launch_template {
            let version = template.version.parse::<u64>().map(Value::from);
            fields.set("launchTemplate.name", template.name.as_str());
            fields.set("launchTemplate.id", template.id.as_str());
            fields.set("launchTemplate.version", version.unwrap_or(json!(template.version)));
        }
        if let Some(policy) = &self.mixed {
            policy.describe(&mut fields);
        }
        fields.set("capacityRebalance", self.capacity_rebalance);
        fields.set("maxInstanceLifetime", self.max_instance_lifetime);
        fields.set("instanceProtection", self.instance_protection);
        fields.set("metrics", list(&self.metrics));
        fields.set("suspendProcesses", list(&self.suspended_processes));
        fields.set("loadBalancers", list(&self.load_balancers));
        fields.set("targetGroupARNs", list(&self.target_groups));
        self.health_check.describe(&mut fields);
        if let Some(pool) = &self.warm_pool {
            fields.set("warmPool.minSize", pool.min_size);
            fields.set("warmPool.maxSize", pool.max_size);
            fields.set("warmPool.state", json!(pool.state));
            fields.set("warmPool.reuseOnScaleIn", pool.reuse_on_scale_in);
        }
        for (name, hook) in &self.hooks {
            hook.describe(name, &mut fields);
        }
        for (key, Tag { value, propagates }) in &self.tags {
            let remark = if *propagates { "" } else { " (not on instances)" };
            fields.set(format!("tags.{key}"), format!("{value}{remark}"));
        }
        fields
    }

    pub(crate) fn has_balancer(&self) -> bool {
        !self.load_balancers.is_empty() || !self.target_groups.is_empty()
    }
}

fn list(items: &BTreeSet<String>) -> Value {
    if items.is_empty() { Value::Null } else { json!(items) }
}
