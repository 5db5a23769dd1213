//! The settings of a node group's stack, of either kind.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_asg::{Instances, Settings};
use keelctl_plan::digest;
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};

use super::launch::Launch;
use super::node_role::{NodeRoleSource, Role};
use crate::network::layout::Subnet;
use crate::network::topology::Topology;
use crate::nodegroup::image::{AmiFamily, Flavor};
use crate::nodegroup::spec::group::Sizes;
use crate::nodegroup::spec::kind::GroupKind;
use crate::nodegroup::spec::nested::{NodeRepair, UpdateConfig};
use crate::nodegroup::spec::selector::InstanceSelector;
use crate::nodegroup::spec::taint::Taint;
use crate::version::Version;

#[derive(Clone, Debug, PartialEq)]
pub struct GroupModel {
    /// Its name in the file.
    pub name: String,
    /// Its name in EKS and in its stack's, which for a successor is another.
    pub actual_name: String,
    pub fixed: Fixed,
    pub config: Config,
    pub tags: Tags,
    /// Unset if the launch template is the user's.
    pub launch: Option<Launch>,
    pub role: Role,
    /// Its Auto Scaling group, less the sizes, subnets and launch template, which are above. Of a
    /// managed group's, only some tags and the suspended processes are ours.
    pub fleet: Settings,
    pub selector: Option<InstanceSelector>,
    pub repair: Option<NodeRepair>,
    pub pins: Pins,
    /// Whether the stack has an access entry for its role.
    pub has_access_entry: bool,
    pub memo: GroupMemo,
}

/// What cannot change under running nodes, or not without the cloud replacing them undrained. An
/// edit here takes a new group.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fixed {
    pub kind: GroupKind,
    /// A managed group's. A self-managed one can roll to others.
    pub instance_types: Vec<String>,
    pub capacity: Capacity,
    /// A managed group's, unless it brings its own image.
    pub ami_type: Option<String>,
    /// Windows nodes are admitted in another way.
    pub is_windows: bool,
    pub subnets: BTreeSet<Subnet>,
    /// The ID of the user's launch template.
    pub launch_template: Option<String>,
    pub role: NodeRoleSource,
    pub has_efa: bool,
    /// Whether a self-managed group has a security group of its own.
    pub has_security_group: bool,
}

/// How the machines are bought.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Capacity {
    #[default]
    OnDemand,
    Spot,
    Block,
    /// Some on demand, and of the rest a share that is less than all.
    Split {
        base: u32,
        percentage: u32,
    },
}

impl Capacity {
    pub fn of(fleet: &Settings) -> Self {
        match &fleet.mixed {
            Some(mix) if mix.on_demand_percentage < 100 => {
                Self::Split { base: mix.on_demand_base, percentage: mix.on_demand_percentage }
            }
            _ => Self::OnDemand,
        }
    }
}

impl Fixed {
    /// The six hex digits that name a successor. A setting counts only when it is not the default,
    /// so that a new one renames no successor.
    pub fn digest(&self) -> String {
        let subnets = self.subnets.iter().map(|subnet| match subnet {
            Subnet::Exported(topology, index) => format!("{}{index}", topology.word()),
            Subnet::Local(topology, index) => format!("Local{}{index}", topology.word()),
            Subnet::Id(id) => id.clone(),
        });
        let always = [
            self.instance_types.join(","),
            (self.capacity == Capacity::Spot).to_string(),
            self.ami_type.clone().unwrap_or_default(),
        ];
        let flags = [
            ("self-managed", self.kind == GroupKind::SelfManaged),
            ("block", self.capacity == Capacity::Block),
            ("windows", self.is_windows),
            ("efa", self.has_efa),
            ("security group", self.has_security_group),
        ];
        let flags = flags.into_iter().filter(|(_, is_on)| *is_on).map(|(word, _)| word.to_owned());
        let split = match self.capacity {
            Capacity::Split { base, percentage } => Some(format!("{base}+{percentage}%")),
            _ => None,
        };
        let named = [split, self.launch_template.clone(), self.role.text().map(str::to_owned)];
        digest(always.into_iter().chain(subnets).chain(flags).chain(named.into_iter().flatten()), 6)
    }

    pub fn is_managed(&self) -> bool {
        self.kind == GroupKind::Managed
    }

    /// The line of EKS's images that a managed group is on.
    pub fn flavor(&self) -> Option<Flavor> {
        Flavor::of_ami_type(self.ami_type.as_deref()?)
    }

    pub fn is_private(&self) -> bool {
        self.subnets.iter().any(|subnet| subnet.topology() == Some(Topology::Private))
    }
}

/// What EKS changes in place, and others can change outside the stack.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Config {
    /// With no `desired`, an update leaves the size to the autoscaler.
    pub scaling: Sizes,
    pub labels: BTreeMap<String, String>,
    pub taints: BTreeSet<Taint>,
    pub update: UpdateConfig,
}

/// What a managed group starts on. Later moves go through the EKS API, and leave the template stale.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pins {
    /// Of the user's launch template.
    pub launch_version: Option<u64>,
    /// Of EKS's image.
    pub release: Option<String>,
}

/// What was so when the file was last applied, where the template alone cannot tell.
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
}

impl GroupModel {
    /// Empty if the user's launch template names the type.
    pub fn instance_types(&self) -> Vec<String> {
        match (&self.fleet.mixed, self.launch.as_ref().and_then(|it| it.instance_type.clone())) {
            _ if self.fixed.is_managed() => self.fixed.instance_types.clone(),
            (Some(keelctl_asg::MixedPolicy { instances: Instances::Types(types), .. }), _) => {
                types.clone()
            }
            (_, single) => single.into_iter().collect(),
        }
    }

    /// Unknown for an image in the user's launch template.
    pub fn family(&self) -> Option<AmiFamily> {
        let booted = self.launch.as_ref().map(|launch| launch.boot.family);
        booted.or(self.fixed.flavor().map(|flavor| flavor.family))
    }

    pub fn image(&self) -> Option<&str> {
        self.launch.as_ref()?.image.as_deref()
    }

    pub fn key_name(&self) -> Option<&String> {
        self.launch.as_ref()?.key_name.as_ref()
    }
}
