//! All that Auto Scaling remembers.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::clock::Time;
use crate::error::{ApiError, Result};
use crate::services::ec2::user_data::Kubelet;

#[derive(Default, Serialize, Deserialize)]
pub struct AutoScaling {
    pub groups: BTreeMap<String, Group>,
}

impl AutoScaling {
    pub fn group(&self, name: &str) -> Result<&Group> {
        self.groups.get(name).ok_or_else(|| missing(name))
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum State {
    Pending,
    #[serde(rename = "Pending:Wait")]
    PendingWait,
    InService,
    Standby,
    Detaching,
    #[serde(rename = "Terminating:Wait")]
    TerminatingWait,
    Terminating,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Member {
    pub id: String,
    pub state: State,
    /// When it leaves a passing state.
    pub due: Time,
    /// Whether it is in the warm pool, where being in service means being ready.
    pub is_warm: bool,
    pub is_protected: bool,
    pub is_healthy: bool,
    pub template: Template,
    #[serde(default)]
    #[serde(rename = "probation")]
    pub warmup: Warmup,
}

impl Member {
    pub fn is_staying(&self) -> bool {
        matches!(self.state, State::Pending | State::PendingWait | State::InService)
    }

    pub fn is_active(&self) -> bool {
        self.is_staying() && !self.is_warm
    }

    pub fn is_leaving(&self) -> bool {
        !self.is_staying() && self.state != State::Standby
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Activity {
    pub id: String,
    pub description: String,
    pub failure: Option<String>,
    pub started: Time,
    pub ends: Time,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Group {
    pub name: String,
    pub arn: String,
    pub created: Time,
    pub min: i64,
    pub max: i64,
    pub desired: i64,
    pub subnets: Vec<String>,
    pub template: Template,
    pub mixed: Option<Mixed>,
    pub tags: BTreeMap<String, Tag>,
    pub capacity_rebalance: bool,
    pub lifetime: Option<i64>,
    pub protects_new: bool,
    pub deletion_protection: Option<String>,
    pub inert: Value,
    pub metrics: BTreeSet<String>,
    pub suspended: BTreeSet<String>,
    pub load_balancers: Vec<String>,
    pub target_groups: Vec<String>,
    pub pool: Option<Pool>,
    /// By name, as the API describes them.
    pub hooks: BTreeMap<String, Value>,
    #[serde(default)]
    pub policies: BTreeMap<String, Value>,
    #[serde(default)]
    pub schedules: BTreeMap<String, Value>,
    /// The kinds of event that each SNS topic is told of.
    #[serde(default)]
    pub notifications: BTreeMap<String, Vec<String>>,
    /// Oldest first.
    pub members: Vec<Member>,
    /// Newest first.
    pub activities: VecDeque<Activity>,
    /// Oldest first.
    pub refreshes: Vec<Refresh>,
    /// How many launches in a row have failed, and when the next may be tried.
    pub failures: (u32, Time),
    /// Once it is being deleted, the earliest end of that.
    pub deleted_at: Option<Time>,
    pub managed: Option<Managed>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Template {
    #[serde(rename = "LaunchTemplateId")]
    pub id: String,
    #[serde(rename = "LaunchTemplateName")]
    pub name: String,
    #[serde(rename = "Version")]
    pub version: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tag {
    pub value: String,
    pub propagates: bool,
}

/// What EKS gives the instances of a managed node group, in place of a launch template.
#[derive(Clone, Serialize, Deserialize)]
pub struct Managed {
    pub data: Value,
    pub kubelet: Option<Kubelet>,
    pub role: String,
    pub kubernetes_version: String,
}

/// An instance's first minutes in service.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Warmup {
    /// It boots, so EC2 finds no fault, but nothing on it serves.
    pub is_broken: bool,
    pub grace_ends: Time,
    pub warmup_ends: Time,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Mixed {
    pub overrides: Vec<Value>,
    pub on_demand_strategy: String,
    pub base: i64,
    pub percentage: i64,
    pub spot_strategy: String,
    pub pools: Option<i64>,
    pub price: Option<String>,
}

pub fn missing(name: &str) -> ApiError {
    ApiError::validation(format!(
        "AutoScalingGroup name not found - AutoScalingGroup {name} not found"
    ))
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Pool {
    pub min: i64,
    pub max: Option<i64>,
    pub state: String,
    pub reuses: bool,
    pub is_deleting: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Status {
    InProgress,
    Successful,
    Failed,
    Cancelled,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Refresh {
    /// A stack's rolling update has none, and is not listed.
    pub id: Option<String>,
    pub status: Status,
    pub reason: Option<String>,
    pub started: Time,
    /// The instances that are still to go.
    pub left: Vec<String>,
    pub total: usize,
    pub launches_first: bool,
    /// Until when it waits for protected instances, unless it replaces them.
    pub waits_until: Option<Time>,
    pub preferences: Value,
    /// How many instances have failed their health checks since it began.
    #[serde(default)]
    pub unhealthy: usize,
}
