//! A node group as it is now: its stack, and what EKS and Auto Scaling have for it.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_asg::{LaunchTemplate, Triggers};
use keelctl_aws::{Aws, AwsError};
use keelctl_stack::LiveStack;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::eks::EksGroup;
use super::rules::AddedRules;
use super::scaling;
use crate::names::tag;
use crate::nodegroup::spec::{GroupKind, Sizes};
use crate::nodegroup::template::ids::{GROUP, SCALING_GROUP};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LiveGroup {
    /// Its name in the file.
    pub declared_name: String,
    /// Its name in EKS and in the stack's name.
    pub actual_name: String,
    /// The name that it had in the file, if a `previousName` gives it `declared_name`.
    #[serde(default, skip_serializing_if = "crate::values::is_default")]
    pub previous_name: Option<String>,
    /// Unset for a managed group that another tool or a person made.
    pub stack: Option<LiveStack>,
    pub by_kind: LiveKind,
    /// Always read for a self-managed group, and for a managed one that keelctl edits or may shrink.
    pub scaling_group: Option<keelctl_asg::LiveGroup>,
    /// Physical IDs by logical ID. A managed group's are read only when it is about to go.
    pub resources: BTreeMap<String, String>,
    /// Read only for a group that is about to go.
    pub additions: Additions,
}

/// What only one kind of group has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum LiveKind {
    /// With no group if its stack has not made one yet, or has lost it.
    Managed(Option<Box<EksGroup>>),
    SelfManaged {
        /// The version of its stack's launch template, if its Auto Scaling group was given another.
        declared_launch: Option<LaunchTemplate>,
    },
}

/// What others added to a group outside its stack, or made depend on it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Additions {
    /// The stack's template, which tells the group's own things from others'.
    pub template: Value,
    pub policies: Option<AddedPolicies>,
    pub triggers: Triggers,
    /// The ARNs of the SNS topics that its Auto Scaling group notifies.
    pub topics: BTreeSet<String>,
    pub rules: AddedRules,
    /// What would keep the stack from being deleted, each as a clause.
    pub users: Vec<String>,
}

/// The policies of a stack's node role that its template does not have.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AddedPolicies {
    /// The role's name.
    pub role: String,
    /// The ARNs of managed policies.
    pub attached: BTreeSet<String>,
    /// The names of inline policies.
    pub inline: BTreeSet<String>,
}

impl LiveGroup {
    /// A managed group of which only the stack is known so far.
    pub fn new(declared_name: &str, actual_name: &str, stack: &LiveStack) -> Self {
        Self { stack: Some(stack.clone()), ..Self::named(declared_name, actual_name) }
    }

    /// A managed group that no stack of the cluster holds.
    pub fn stackless(eks: EksGroup) -> Self {
        let named = Self::named(&eks.name, &eks.name);
        Self { by_kind: LiveKind::Managed(Some(Box::new(eks))), ..named }
    }

    fn named(declared_name: &str, actual_name: &str) -> Self {
        Self {
            declared_name: declared_name.to_owned(),
            actual_name: actual_name.to_owned(),
            previous_name: None,
            stack: None,
            by_kind: LiveKind::Managed(None),
            scaling_group: None,
            resources: BTreeMap::new(),
            additions: Additions::default(),
        }
    }

    pub fn is_tagged_managed(&self) -> bool {
        self.stack.as_ref().and_then(|it| it.tag(tag::GROUP_TYPE))
            == Some(GroupKind::Managed.in_tag())
    }

    /// Whether it has neither a stack nor our mark.
    pub fn is_foreign(&self) -> bool {
        self.stack.is_none() && self.mark(tag::ADOPTED).is_none()
    }

    pub fn is_in(&self, stack: &LiveStack) -> bool {
        self.stack.as_ref().is_some_and(|it| it.id == stack.id)
    }

    /// An output of its stack.
    pub fn output(&self, name: &str) -> Option<&String> {
        self.stack.as_ref()?.outputs.get(name)
    }

    /// Its stack's template, if that is among these.
    pub fn template<'t>(&self, templates: &'t BTreeMap<String, Value>) -> Option<&'t Value> {
        templates.get(&self.stack.as_ref()?.name)
    }

    /// Whether `keelctl drain` has cordoned it.
    pub fn is_drained(&self) -> bool {
        self.mark(tag::DRAINED).is_some()
    }

    /// Reads its stack's resources, which settle its kind, and its Auto Scaling group if that is one.
    pub async fn read_resources(&mut self, aws: &Aws) -> Result<(), AwsError> {
        let Some(stack) = &self.stack else { return Ok(()) };
        self.resources = scaling::physical_ids(aws, &stack.id).await?;
        if self.resources.contains_key(GROUP) {
            self.by_kind = LiveKind::Managed(None);
        } else if self.resources.contains_key(SCALING_GROUP) {
            self.by_kind = LiveKind::SelfManaged { declared_launch: None };
        }
        self.read_scaling_group(aws).await
    }

    pub fn scaling_group_name(&self) -> Option<&String> {
        self.eks().and_then(|eks| eks.scaling_groups.first()).or(self.resources.get(SCALING_GROUP))
    }

    pub async fn read_scaling_group(&mut self, aws: &Aws) -> Result<(), AwsError> {
        if let Some(name) = self.scaling_group_name() {
            self.scaling_group = keelctl_asg::LiveGroup::read(aws, name).await?;
        }
        Ok(())
    }

    pub fn kind(&self) -> GroupKind {
        match self.by_kind {
            LiveKind::Managed(_) => GroupKind::Managed,
            LiveKind::SelfManaged { .. } => GroupKind::SelfManaged,
        }
    }

    pub fn is_managed(&self) -> bool {
        self.kind() == GroupKind::Managed
    }

    /// What EKS has for a managed group.
    pub fn eks(&self) -> Option<&EksGroup> {
        match &self.by_kind {
            LiveKind::Managed(eks) => eks.as_deref(),
            LiveKind::SelfManaged { .. } => None,
        }
    }

    /// The launch template that a self-managed group has drifted from.
    pub fn declared_launch(&self) -> Option<&LaunchTemplate> {
        match &self.by_kind {
            LiveKind::Managed(_) => None,
            LiveKind::SelfManaged { declared_launch } => declared_launch.as_ref(),
        }
    }

    /// `None` if neither EKS nor Auto Scaling has the group.
    pub fn sizes(&self) -> Option<Sizes> {
        let Some(eks) = self.eks() else {
            return self.scaling_group.as_ref().map(scaling::own_sizes);
        };
        // EKS hears late of what an autoscaler does.
        let sizes = eks.config.scaling;
        let only = self.scaling_group.as_ref().filter(|_| eks.scaling_groups.len() == 1);
        let size = only.map(|group| group.desired_capacity.max(sizes.min).min(sizes.max));
        Some(Sizes { desired: size.or(sizes.desired), ..sizes })
    }

    pub fn size(&self) -> u32 {
        self.sizes().map_or(0, Sizes::size)
    }

    /// Whether a roll or drain of a self-managed group was cut short.
    pub fn has_surge(&self) -> bool {
        !self.is_managed() && self.scaling_group.as_ref().and_then(scaling::surge).is_some()
    }

    /// The tag that a resize left when it was cut short.
    pub fn resize_mark(&self) -> Option<&String> {
        self.mark(tag::RESIZE)
    }

    /// The keys of the tags that a killed run was editing.
    pub fn retag_mark(&self) -> Option<&String> {
        self.mark(tag::RETAG)
    }

    fn mark(&self, key: &str) -> Option<&String> {
        match self.eks() {
            Some(eks) => eks.tags.get(key),
            None => Some(&self.scaling_group.as_ref()?.settings.tags.get(key)?.value),
        }
    }

    pub fn is_left_resizing(&self) -> bool {
        self.resize_mark().is_some()
    }

    /// Whether the drain of a managed group was cut short.
    pub fn is_left_draining(&self) -> bool {
        self.eks().is_some_and(|eks| eks.tags.contains_key(tag::DRAIN))
    }

    /// A stack that was never deployed holds nothing, and neither does one that was rolled back.
    pub fn may_hold_nodes(&self) -> bool {
        self.stack.as_ref().is_none_or(|it| {
            !matches!(it.status.as_str(), "REVIEW_IN_PROGRESS" | "ROLLBACK_COMPLETE")
        })
    }
}
