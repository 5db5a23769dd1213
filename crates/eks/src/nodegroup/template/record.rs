//! What a group's template needs beside the model: facts about the cluster, and the metadata in
//! which keelctl records what the resources themselves cannot tell.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_asg::Settings;
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ids::{SCALING_GROUP, group_id, kind_of};
use crate::network::{Layout, Subnet};
use crate::nodegroup::image::AmiFamily;
use crate::nodegroup::model::{ByKind, GroupConfig, GroupMemo, GroupModel, NodeRoleSource};
use crate::nodegroup::spec::{InstanceSelector, NodeGroup, UpdateConfig};
use crate::nodegroup::user_data::boot::Join;
use crate::template::read::{self, Unreadable};
use crate::template::recall;

/// The cluster, as a group's template refers to it.
pub struct ClusterInfo<'a> {
    pub layout: &'a Layout,
    pub join: Join,
}

/// All that keelctl records on the group's resource. It is a stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    #[serde(flatten)]
    pub memo: GroupMemo,
    pub family: Option<AmiFamily>,
    pub main_device: Option<String>,
    pub chose_image: bool,
    pub selector: Option<InstanceSelector>,
    pub suspended: BTreeSet<String>,
    /// The tags that were put on a managed group's Auto Scaling group.
    pub propagated: BTreeMap<String, String>,
    /// A self-managed group's `updateConfig`, which no resource holds.
    pub update: Option<UpdateConfig>,
}

/// The part of a model that each kind of group keeps in resources of its own.
pub struct ReadBack {
    pub by_kind: ByKind,
    pub subnets: BTreeSet<Subnet>,
    pub role_source: NodeRoleSource,
    pub config: GroupConfig,
    pub tags: Tags,
    pub asg: Settings,
}

impl Record {
    pub fn of(group: &GroupModel) -> Self {
        let tags = group.asg.tags.iter().filter(|_| group.is_managed());
        Self {
            memo: group.memo.clone(),
            family: group.family(),
            main_device: group.launch().map(|launch| launch.main_device.clone()),
            chose_image: group.launch().is_some_and(|launch| launch.is_image_chosen),
            selector: group.selector.clone(),
            suspended: group.asg.suspended_processes.clone(),
            propagated: tags.map(|(key, tag)| (key.clone(), tag.value.clone())).collect(),
            update: (!group.is_managed()).then_some(group.config.update),
        }
    }

    /// `None` for a template that only eksctl has written.
    pub fn read(template: &Value) -> Result<Option<Self>, Unreadable> {
        recall(template, group_id(kind_of(template)))
    }

    /// The record that eksctl's template would have. Where that cannot tell, the file is believed.
    pub fn inferred(template: &Value, spec: &NodeGroup) -> Result<Self, Unreadable> {
        // eksctl repeats in its update policy the processes that it suspended.
        let policy = &template["Resources"][SCALING_GROUP]["UpdatePolicy"];
        let suspended: Option<_> =
            read::value(&policy["AutoScalingRollingUpdate"]["SuspendProcesses"], SCALING_GROUP)?;
        Ok(Self {
            family: described_family(template).or(spec.ami_family()),
            chose_image: spec.image().is_some(),
            selector: spec.selector().cloned(),
            suspended: suspended.unwrap_or_default(),
            update: spec.update_config,
            ..Self::default()
        })
    }

    /// Whether keelctl has set anything on a managed group's Auto Scaling group.
    pub fn sets_asg(&self) -> bool {
        !self.suspended.is_empty() || !self.propagated.is_empty()
    }
}

/// eksctl describes a self-managed group's stack as "EKS nodes (AMI family: Bottlerocket, …".
fn described_family(template: &Value) -> Option<AmiFamily> {
    let (_, rest) = template["Description"].as_str()?.split_once("AMI family: ")?;
    AmiFamily::parse(rest.split([',', ')']).next()?)
}
