//! The work of a group's steps, as data: the planner fills it in, and `apply` carries it out.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::{Impact, Operation};
use serde::{Deserialize, Serialize};

use crate::spec::Refresh;
use crate::{Hook, LaunchTemplate, MixedPolicy, Settings, Tag, WarmPool};

/// One step's work on one group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Op {
    pub(crate) group: String,
    pub(crate) task: Task,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Task {
    /// Makes the calls in order, if the group is still at `revision`. They lead to `result`.
    Change {
        revision: Option<String>,
        /// The most instances that the calls may take away.
        capacity_lost: u32,
        calls: Vec<Call>,
        result: Box<Settings>,
    },
    /// Replaces old instances, if the group still launches what the plan showed.
    Refresh {
        preferences: Refresh,
        launch: Option<Launch>,
    },
    /// Waits until the group has its instances.
    Check {
        /// A failed launch from before this run's edit, which may have put it right.
        earlier_failure: Option<String>,
        /// Whether the file itself suspends launches, and so asks for no instances.
        is_launch_suspended: bool,
    },
    Delete {
        arn: String,
    },
    AwaitDeletion,
    AwaitRefresh(String),
}

impl Operation for Op {
    fn impact(&self) -> Impact {
        match self.task {
            // A hook or a warm pool that goes is a setting of the group, and is shown as its fields.
            Task::Change { .. } => Impact::Writes,
            Task::Refresh { .. } => Impact::Deletes("AWS::EC2::Instance"),
            Task::Delete { .. } => Impact::Deletes("AWS::AutoScaling::AutoScalingGroup"),
            Task::Check { .. } | Task::AwaitDeletion | Task::AwaitRefresh(_) => Impact::Reads,
        }
    }
}

/// One call, within AWS's limits for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Call {
    Create(Box<Settings>),
    Update(Box<Update>),
    Tag(BTreeMap<String, Tag>),
    Untag(Vec<String>),
    Suspend(Vec<String>),
    Resume(Vec<String>),
    EnableMetrics(Vec<String>),
    DisableMetrics(Vec<String>),
    AttachBalancers(Vec<String>),
    DetachBalancers(Vec<String>),
    AttachTargets(Vec<String>),
    DetachTargets(Vec<String>),
    PutHook(String, Hook),
    DeleteHook(String),
    PutPool(WarmPool),
    DeletePool,
    /// Sets the protection of every running instance, in as many calls as that takes.
    Protect(bool),
}

/// The settings that an update changes. It never has the desired capacity.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Update {
    /// The fewest instances.
    pub min_size: Option<u32>,
    /// The most instances.
    pub max_size: Option<u32>,
    /// Subnet IDs.
    pub subnets: Option<BTreeSet<String>>,
    /// What instances launch from.
    pub launch: Option<Launch>,
    /// Whether Spot instances at risk are replaced early.
    pub capacity_rebalance: Option<bool>,
    /// Zero clears it.
    pub max_instance_lifetime: Option<u32>,
    /// Whether new instances are protected from scale-in.
    pub instance_protection: Option<bool>,
    /// The checks, with commas between.
    pub health_check_type: Option<String>,
    /// In seconds.
    pub health_check_grace_period: Option<u32>,
}

/// The launch template and the policy around it, which AWS takes only together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// One version of a launch template.
    pub template: LaunchTemplate,
    /// Unset takes the policy away.
    pub mixed: Option<MixedPolicy>,
}

impl Launch {
    /// `None` for a group that has a launch configuration.
    pub fn of(settings: &Settings) -> Option<Self> {
        Some(Self { template: settings.launch_template.clone()?, mixed: settings.mixed.clone() })
    }
}
