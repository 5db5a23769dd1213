//! What the node groups' planner tells the other features, and the passes that ask the cluster.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::StepId;

use super::evictions::Members;
use super::support::Need;
use crate::fargate::spec::Selector;
use crate::nodegroup::model::{GroupConfig, GroupModel};
use crate::nodegroup::spec::GroupKind;

/// The declared groups as the plan leaves them.
#[derive(Debug, Default)]
pub struct PlannedGroups {
    /// Those that could be planned.
    pub declared: Vec<PlannedGroup>,
    /// The pods for which Fargate or Auto Mode may make a node that is in no group.
    pub provisioned: Vec<Selector>,
    /// Whether the VPC CNI has a role of its own.
    pub cni_has_role: bool,
}

#[derive(Debug)]
pub struct PlannedGroup {
    pub model: GroupModel,
    /// The step after which its nodes are Ready.
    pub ready: StepId,
    pub is_changed: bool,
    pub size: u32,
    /// The live groups of its name. A replacement that was cut short leaves two.
    pub before: Vec<LiveForm>,
    /// The zones of its subnets, if all are known.
    pub zones: Option<BTreeSet<String>>,
    /// The IDs of its subnets, if all are known.
    pub subnet_ids: Option<BTreeSet<String>>,
    /// If EKS rolls it, the labels that EKS gives its nodes.
    pub eks_labels: Option<BTreeMap<String, String>>,
    /// What it needed in the cluster before this plan, and still does.
    pub needs: Vec<Need>,
}

/// A live group, with the labels and taints that the file last gave it.
#[derive(Debug)]
pub struct LiveForm {
    pub kind: GroupKind,
    pub members: Members,
    pub size: u32,
    pub config: GroupConfig,
}

impl PlannedGroups {
    pub fn needs(&self) -> impl Iterator<Item = &Need> {
        self.declared.iter().flat_map(|group| &group.needs)
    }
}
