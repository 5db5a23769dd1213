//! A node group with every default filled in. A file and a deployed template both become one of
//! these, so that comparing the two finds edits and not differences in spelling.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_asg::{Instances, Settings};
use keelctl_plan::digest;
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};

use super::launch::Launch;
use super::node_role::{NodeRole, NodeRoleSource};
use crate::Version;
use crate::names::{self, tag};
use crate::network::{Subnet, Topology};
use crate::nodegroup::image::{AmiFamily, Flavor};
use crate::nodegroup::spec::{GroupKind, InstanceSelector, NodeRepair, Sizes, Taint, UpdateConfig};
use crate::nodegroup::user_data::boot::Identity;

#[derive(Clone, Debug, PartialEq)]
pub struct GroupModel {
    /// Its name in the file.
    pub name: String,
    /// Its name in EKS and in its stack's name. A successor's differs from `name`.
    pub actual_name: String,
    pub by_kind: ByKind,
    pub subnets: BTreeSet<Subnet>,
    pub role_source: NodeRoleSource,
    pub role: NodeRole,
    pub config: GroupConfig,
    pub tags: Tags,
    /// Its Auto Scaling group, without the sizes, subnets and launch template. Of a managed
    /// group's, keelctl sets only some tags and the suspended processes.
    pub asg: Settings,
    pub selector: Option<InstanceSelector>,
    pub memo: GroupMemo,
}

/// The settings that only one kind of group has.
#[derive(Clone, Debug, PartialEq)]
pub enum ByKind {
    Managed(Managed),
    SelfManaged(SelfManaged),
}

/// A group whose machines EKS runs.
#[derive(Clone, Debug, PartialEq)]
pub struct Managed {
    /// Empty if the user's launch template names the type.
    pub instance_types: Vec<String>,
    pub capacity: Capacity,
    /// Unset if the launch template names an image.
    pub ami_type: Option<String>,
    pub launch: LaunchSource,
    pub pins: Pins,
    pub repair: Option<NodeRepair>,
}

/// A group whose Auto Scaling group is in its stack.
#[derive(Clone, Debug, PartialEq)]
pub struct SelfManaged {
    pub launch: Box<Launch>,
    /// Whether it has a security group of its own.
    pub has_security_group: bool,
    /// Whether it has the security group that all self-managed groups share.
    pub has_shared_group: bool,
    /// Whether it adds egress rules to the control plane's security group.
    pub has_egress_rules: bool,
    /// Whether the stack has an access entry for its role.
    pub has_access_entry: bool,
}

/// Where a managed group's launch template comes from.
#[derive(Clone, Debug, PartialEq)]
pub enum LaunchSource {
    InStack(Box<Launch>),
    /// The user's own, by ID.
    Users(String),
}

/// How a managed group's machines are bought. It is serialised as EKS spells it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Capacity {
    #[default]
    OnDemand,
    Spot,
    /// An EC2 Capacity Block.
    #[serde(rename = "CAPACITY_BLOCK")]
    Block,
}

/// The settings that EKS changes in place, and that others can change outside the stack.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupConfig {
    /// With no `desired`, an update leaves the size to the autoscaler.
    pub scaling: Sizes,
    pub labels: BTreeMap<String, String>,
    pub taints: BTreeSet<Taint>,
    pub update: UpdateConfig,
}

/// The versions that a managed group starts on. Later moves go through the EKS API, and so leave
/// these stale in the template.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pins {
    /// The version of the user's launch template.
    pub launch_version: Option<u64>,
    /// The release of EKS's image.
    pub release: Option<String>,
}

/// What the file said when it was last applied, where the template's resources cannot tell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupMemo {
    pub sizes: Sizes,
    /// Whether the file chose the subnets. If not, the default of that day stays.
    pub chose_subnets: bool,
    /// Whether the file chose the policies. If not, the default of that day stays.
    pub chose_policies: bool,
    /// The Kubernetes version of the image in the launch template, which may be withdrawn one day.
    #[serde(default)]
    pub image_version: Option<Version>,
    /// Set while the launch template has other tags than the group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lagging_tags: Option<LaggingTags>,
}

/// The tags of a group whose launch template catches up when its nodes are next replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LaggingTags {
    pub in_launch: Tags,
    pub of_group: Tags,
}

impl Managed {
    /// The ID of the user's launch template.
    pub fn users_template(&self) -> Option<&String> {
        match &self.launch {
            LaunchSource::InStack(_) => None,
            LaunchSource::Users(id) => Some(id),
        }
    }

    /// The line of EKS's images that it is on.
    pub fn flavor(&self) -> Option<Flavor> {
        Flavor::of_ami_type(self.ami_type.as_deref()?)
    }
}

impl GroupModel {
    /// The settings that cannot change under running nodes, or not without the cloud replacing them
    /// undrained. A successor is named by their hash, so the order is fixed, and a setting that is
    /// added must count only when it is not the default.
    fn fixed_settings(&self) -> Vec<String> {
        let flag = |word: &str, is_on: bool| is_on.then(|| word.to_owned());
        let efa = flag("efa", self.has_efa());
        let (always, optional) = match &self.by_kind {
            ByKind::Managed(managed) => {
                let Managed { instance_types, capacity, ami_type, launch: _, pins: _, repair: _ } =
                    managed;
                let is_spot = (*capacity == Capacity::Spot).to_string();
                let block = flag("block", *capacity == Capacity::Block);
                (
                    [instance_types.join(","), is_spot, ami_type.clone().unwrap_or_default()],
                    vec![block, efa, managed.users_template().cloned()],
                )
            }
            ByKind::SelfManaged(SelfManaged {
                launch,
                has_security_group,
                has_shared_group: _,
                has_egress_rules: _,
                has_access_entry: _,
            }) => {
                let with_spot = self.asg.mixed.as_ref().filter(|it| it.on_demand_percentage < 100);
                let optional = vec![
                    flag("self-managed", true),
                    // Windows nodes are admitted to the cluster in another way.
                    flag("windows", launch.boot.family.is_windows()),
                    efa,
                    flag("security group", *has_security_group),
                    with_spot
                        .map(|it| format!("{}+{}%", it.on_demand_base, it.on_demand_percentage)),
                ];
                (["", "false", ""].map(str::to_owned), optional)
            }
        };
        let subnets = self.subnets.iter().map(|subnet| match subnet {
            Subnet::Exported(topology, index) => format!("{}{index}", topology.word()),
            Subnet::Local(topology, index) => format!("Local{}{index}", topology.word()),
            Subnet::Id(id) => id.clone(),
        });
        let role = self.role_source.text().map(str::to_owned);
        always
            .into_iter()
            .chain(subnets)
            .chain(optional.into_iter().flatten())
            .chain(role)
            .collect()
    }

    /// Whether a group that is `applied` can be edited into this one. If not, it needs a successor.
    pub fn is_edit_of(&self, applied: &Self) -> bool {
        self.role_source == applied.role_source && self.fixed_settings() == applied.fixed_settings()
    }

    /// Its name as the successor of a group that cannot be edited into it.
    pub fn successor_name(&self) -> String {
        names::successor(&self.name, &digest(self.fixed_settings(), 6))
    }

    pub fn kind(&self) -> GroupKind {
        match self.by_kind {
            ByKind::Managed(_) => GroupKind::Managed,
            ByKind::SelfManaged(_) => GroupKind::SelfManaged,
        }
    }

    pub fn is_managed(&self) -> bool {
        self.kind() == GroupKind::Managed
    }

    pub fn managed(&self) -> Option<&Managed> {
        match &self.by_kind {
            ByKind::Managed(managed) => Some(managed),
            ByKind::SelfManaged(_) => None,
        }
    }

    pub fn self_managed(&self) -> Option<&SelfManaged> {
        match &self.by_kind {
            ByKind::Managed(_) => None,
            ByKind::SelfManaged(own) => Some(own),
        }
    }

    /// The launch template in its stack. A group that uses the user's has none.
    pub fn launch(&self) -> Option<&Launch> {
        match &self.by_kind {
            ByKind::Managed(Managed { launch: LaunchSource::Users(_), .. }) => None,
            ByKind::Managed(Managed { launch: LaunchSource::InStack(launch), .. })
            | ByKind::SelfManaged(SelfManaged { launch, .. }) => Some(launch),
        }
    }

    /// The user's tags as its launch template has them.
    pub fn launch_tags(&self) -> &Tags {
        self.memo.lagging_tags.as_ref().map_or(&self.tags, |it| &it.in_launch)
    }

    /// Empty if the user's launch template names the type.
    pub fn instance_types(&self) -> Vec<String> {
        match (&self.by_kind, self.asg.mixed.as_ref().map(|mix| &mix.instances)) {
            (ByKind::Managed(managed), _) => managed.instance_types.clone(),
            (ByKind::SelfManaged(_), Some(Instances::Types(types))) => types.clone(),
            (ByKind::SelfManaged(own), _) => Vec::from_iter(own.launch.instance_type.clone()),
        }
    }

    /// Unknown for an image in the user's launch template.
    pub fn family(&self) -> Option<AmiFamily> {
        let of_eks = || Some(self.managed()?.flavor()?.family);
        self.launch().map(|launch| launch.boot.family).or_else(of_eks)
    }

    pub fn is_windows(&self) -> bool {
        self.family().is_some_and(AmiFamily::is_windows)
    }

    pub fn is_private(&self) -> bool {
        self.subnets.iter().any(|subnet| subnet.topology() == Some(Topology::Private))
    }

    pub fn has_efa(&self) -> bool {
        self.launch().is_some_and(|launch| launch.efa.is_some())
    }

    pub fn image(&self) -> Option<&str> {
        self.launch()?.image.as_deref()
    }

    pub fn key_name(&self) -> Option<&String> {
        self.launch()?.key_name.as_ref()
    }

    /// The labels and taints of its nodes.
    pub fn identity(&self, cluster: &str) -> Identity {
        let mut labels = self.config.labels.clone();
        labels.insert(tag::CLUSTER.into(), cluster.to_owned());
        labels.insert(tag::GROUP.into(), self.name.clone());
        Identity { labels, taints: self.config.taints.clone() }
    }

    /// The tags that make its stack ours.
    pub fn ownership_tags(&self, cluster: &str) -> Tags {
        let actual = self.actual_name.as_str();
        let marks = [
            Some((tag::GROUP, actual)),
            Some((tag::GROUP_TYPE, self.kind().in_tag())),
            (!self.is_managed()).then_some((tag::OLD_GROUP, actual)),
            (self.name != actual).then_some((tag::DECLARED_GROUP, &self.name)),
        ];
        names::ownership_tags(cluster, marks.into_iter().flatten())
    }
}
