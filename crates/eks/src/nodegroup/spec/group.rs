//! The fields of a node group. Which kind has which is in `group_kind`.

use std::collections::BTreeMap;

use keelctl_stack::Tags;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::kind::GroupKind;
use super::nested::{
    Bottlerocket, CapacityReservation, Distribution, GroupIam, GroupSecurityGroups,
    LaunchTemplateChoice, MarketOptions, MetricsCollection, NodeRepair, Placement, Ssh,
    UpdateConfig, VolumeSpec, VolumeType,
};
use super::selector::InstanceSelector;
use super::taint::{Taint, Taints};
use crate::nodegroup::image::AmiFamily;
use crate::values::given;

const DEFAULT_INSTANCE_TYPE: &str = "m5.large";
const DEFAULT_SIZE: u32 = 2;

/// A group of nodes.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("x-refused" = ["outpostARN"]))]
pub struct NodeGroup {
    #[serde(skip)]
    pub kind: GroupKind,
    /// Its name. Another name is another group.
    #[serde(default)]
    pub name: String,

    /// The name that it had. That group is replaced by this one, at its live size.
    pub previous_name: Option<String>,
    /// The instance type. The default is m5.large.
    pub instance_type: Option<String>,
    /// Several instance types, in order of priority.
    pub instance_types: Option<Vec<String>>,
    /// Picks the instance types by their size. A live group keeps its types until this is edited.
    pub instance_selector: Option<InstanceSelector>,
    /// Several instance types, and the share of Spot instances.
    pub instances_distribution: Option<Distribution>,
    /// Whether the nodes are Spot instances.
    pub spot: Option<bool>,
    /// Which capacity reservations the nodes use.
    pub capacity_reservation: Option<CapacityReservation>,
    /// For a Capacity Block.
    pub instance_market_options: Option<MarketOptions>,
    /// How burstable types pay for their bursts.
    pub cpu_credits: Option<CpuCredits>,
    /// Whether the instances get Elastic Fabric Adapters, and the cluster their device plugin.
    pub efa_enabled: Option<bool>,
    /// Whether the instances can run Nitro Enclaves.
    pub enclave_enabled: Option<bool>,
    /// Whether the instances have bandwidth set aside for EBS.
    pub ebs_optimized: Option<bool>,
    /// Whether CloudWatch samples the instances every minute.
    pub enable_detailed_monitoring: Option<bool>,
    /// The instances' `Name` tag.
    pub instance_name: Option<String>,
    /// What goes before the instances' `Name` tag.
    pub instance_prefix: Option<String>,
    /// A launch template of your own, in place of the one that keelctl makes.
    pub launch_template: Option<LaunchTemplateChoice>,

    /// The operating system. The default is AmazonLinux2023.
    pub ami_family: Option<String>,
    /// An image's ID. By default it is the family's newest when the group is made. A managed group
    /// that goes from one ID to another only rolls.
    pub ami: Option<String>,
    /// The release of EKS's image that the nodes run.
    pub release_version: Option<String>,
    /// Commands that run before a node joins.
    #[schemars(extend("x-verbatim" = true))]
    pub pre_bootstrap_commands: Option<Vec<String>>,
    /// The script that joins a node. For AmazonLinux2023, a NodeConfig that is merged in.
    #[schemars(extend("x-verbatim" = true))]
    pub override_bootstrap_command: Option<String>,
    /// Settings that are merged into the kubelet's configuration.
    pub kubelet_extra_config: Option<Map<String, Value>>,
    /// The most pods on a node.
    pub max_pods_per_node: Option<u32>,
    /// The address of the DNS server that pods get.
    #[serde(rename = "clusterDNS")]
    pub cluster_dns: Option<String>,
    /// Only containerd is left.
    pub container_runtime: Option<String>,
    /// Settings for the Bottlerocket families.
    pub bottlerocket: Option<Bottlerocket>,

    /// The fewest nodes.
    pub min_size: Option<u32>,
    /// The most nodes.
    pub max_size: Option<u32>,
    /// The number of nodes. It is sent when it is edited; otherwise the live size stands.
    pub desired_capacity: Option<u32>,
    /// How many nodes may be unavailable while they are replaced.
    pub update_config: Option<UpdateConfig>,
    /// Whether and how EKS repairs nodes.
    pub node_repair_config: Option<NodeRepair>,
    /// Seconds after which Auto Scaling replaces an instance, with no drain.
    pub max_instance_lifetime: Option<u32>,
    /// The Auto Scaling processes to suspend.
    pub asg_suspend_processes: Option<Vec<String>>,
    /// The Auto Scaling metrics to collect.
    pub asg_metrics_collection: Option<Vec<MetricsCollection>>,
    /// Whether the Auto Scaling group is tagged with the labels and taints, for scaling from zero.
    #[serde(rename = "propagateASGTags")]
    pub propagate_asg_tags: Option<bool>,
    /// The classic load balancers that the nodes are behind.
    pub classic_load_balancer_names: Option<Vec<String>>,
    /// The target groups that the nodes are in.
    #[serde(rename = "targetGroupARNs")]
    pub target_group_arns: Option<Vec<String>>,

    /// Whether the nodes are in the private subnets.
    pub private_networking: Option<bool>,
    /// The zones that the nodes are in.
    pub availability_zones: Option<Vec<String>>,
    /// The local zones that the nodes are in.
    pub local_zones: Option<Vec<String>>,
    /// Subnets by ID, by their key in `vpc.subnets`, or by zone.
    pub subnets: Option<Vec<String>>,
    /// The placement group that the nodes are in.
    pub placement: Option<Placement>,
    /// The nodes' security groups.
    pub security_groups: Option<GroupSecurityGroups>,

    /// The main volume's device.
    pub volume_name: Option<String>,
    /// Its size in GiB. The default is 80.
    pub volume_size: Option<u32>,
    /// Its type. The default is gp3.
    pub volume_type: Option<VolumeType>,
    /// Its operations a second.
    #[serde(rename = "volumeIOPS")]
    pub volume_iops: Option<u32>,
    /// Its MiB a second.
    pub volume_throughput: Option<u32>,
    /// Whether it is encrypted.
    pub volume_encrypted: Option<bool>,
    /// The key that encrypts it.
    #[serde(rename = "volumeKmsKeyID")]
    pub volume_kms_key_id: Option<String>,
    /// More volumes.
    pub additional_volumes: Option<Vec<VolumeSpec>>,

    /// The nodes' labels.
    pub labels: Option<BTreeMap<String, String>>,
    /// The nodes' taints, as a list or as a map from key to `value:Effect`.
    pub taints: Option<Taints>,
    /// Tags for the group and its instances, on top of the cluster's.
    pub tags: Option<Tags>,
    /// SSH access.
    pub ssh: Option<Ssh>,
    /// The nodes' role.
    pub iam: Option<GroupIam>,
    /// Whether the metadata service needs a token. The default is true.
    #[serde(rename = "disableIMDSv1")]
    pub disable_imds_v1: Option<bool>,
    /// Whether pods are kept from the metadata service.
    #[serde(rename = "disablePodIMDS")]
    pub disable_pod_imds: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CpuCredits {
    Standard,
    Unlimited,
}

/// The bounds and size that a file asks for, with eksctl's defaults for omitted bounds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sizes {
    pub min: u32,
    pub max: u32,
    pub desired: Option<u32>,
}

impl Sizes {
    /// How many nodes that makes.
    pub fn size(self) -> u32 {
        self.desired.unwrap_or(self.min)
    }
}

impl NodeGroup {
    pub fn is_managed(&self) -> bool {
        self.kind == GroupKind::Managed
    }

    /// `instanceType`, unless it only says that there are several.
    pub fn single_type(&self) -> Option<&str> {
        given(&self.instance_type).map(String::as_str).filter(|name| *name != "mixed")
    }

    /// The instance types that the file lists.
    pub fn listed_types(&self) -> &[String] {
        let distributed =
            self.instances_distribution.as_ref().and_then(|it| it.instance_types.as_deref());
        self.instance_types.as_deref().or(distributed).unwrap_or_default()
    }

    pub fn selector(&self) -> Option<&InstanceSelector> {
        self.instance_selector.as_ref().filter(|it| **it != InstanceSelector::default())
    }

    /// Empty if a selector or a launch template decides them.
    pub fn instance_types(&self) -> Vec<String> {
        match self.listed_types() {
            [] if self.selector().is_some() || self.launch_template.is_some() => Vec::new(),
            [] => vec![self.single_type().unwrap_or(DEFAULT_INSTANCE_TYPE).to_owned()],
            listed => listed.to_vec(),
        }
    }

    /// `None` if it is omitted, or one that the checks refuse.
    pub fn ami_family(&self) -> Option<AmiFamily> {
        AmiFamily::parse(self.ami_family.as_deref()?)
    }

    /// The image that the file names. eksctl's words for "look it up" name none.
    pub fn image(&self) -> Option<&str> {
        given(&self.ami).map(String::as_str).filter(|ami| !["auto", "auto-ssm"].contains(ami))
    }

    /// Whether the nodes' image is in a launch template of ours, and not left to EKS.
    pub fn brings_image(&self) -> bool {
        let is_ubuntu = matches!(self.ami_family(), Some(AmiFamily::Ubuntu { .. }));
        self.launch_template.is_none()
            && (!self.is_managed() || self.image().is_some() || is_ubuntu)
    }

    pub fn iam(&self) -> GroupIam {
        self.iam.clone().unwrap_or_default()
    }

    pub fn attached_security_groups(&self) -> &[String] {
        self.security_groups.as_ref().and_then(|it| it.attach_ids.as_deref()).unwrap_or_default()
    }

    /// Whether it is a self-managed group that gets a security group of its own.
    pub fn has_own_security_group(&self) -> bool {
        !self.is_managed()
            && self.security_groups.as_ref().and_then(|it| it.with_local) != Some(false)
    }

    pub fn is_capacity_block(&self) -> bool {
        self.instance_market_options.is_some_and(|options| options.market_type.is_some())
    }

    /// The main volume's fields, in the shape of an additional one.
    pub fn main_volume(&self) -> VolumeSpec {
        VolumeSpec {
            volume_name: self.volume_name.clone(),
            volume_size: self.volume_size,
            volume_type: self.volume_type,
            volume_iops: self.volume_iops,
            volume_throughput: self.volume_throughput,
            volume_encrypted: self.volume_encrypted,
            volume_kms_key_id: self.volume_kms_key_id.clone(),
            snapshot_id: None,
        }
    }

    pub fn sizes(&self) -> Sizes {
        let desired = self.desired_capacity;
        let min = self
            .min_size
            .or(desired)
            .unwrap_or(DEFAULT_SIZE.min(self.max_size.unwrap_or(DEFAULT_SIZE)));
        // EKS takes no maximum of zero.
        let max = self.max_size.unwrap_or(desired.unwrap_or(min).max(self.is_managed().into()));
        Sizes { min, max, desired }
    }

    pub fn is_private(&self) -> bool {
        self.private_networking == Some(true)
    }

    /// The field that pins the group to zones or subnets, with its entries.
    pub fn places(&self) -> Option<(&'static str, &[String])> {
        [
            ("subnets", &self.subnets),
            ("availabilityZones", &self.availability_zones),
            ("localZones", &self.local_zones),
        ]
        .into_iter()
        .find_map(|(field, list)| Some((field, list.as_deref().filter(|list| !list.is_empty())?)))
    }

    /// The taints that parse. The checks report the others.
    pub fn taints(&self) -> Vec<Taint> {
        match &self.taints {
            None => Vec::new(),
            Some(Taints::List(list)) => list.clone(),
            Some(Taints::Map(map)) => {
                map.iter().filter_map(|(key, text)| Taint::parse(key, text)).collect()
            }
        }
    }

    /// Bottlerocket's `settings` table. SSH goes through the admin container, so it turns that on.
    pub fn bottlerocket_settings(&self) -> Map<String, Value> {
        let bottlerocket = self.bottlerocket.clone().unwrap_or_default();
        let mut settings = bottlerocket.settings.unwrap_or_default();
        let for_ssh = self.ssh.as_ref().is_some_and(Ssh::is_allowed).then_some(true);
        if let Some(enabled) = bottlerocket.enable_admin_container.or(for_ssh) {
            let admin =
                ["host-containers", "admin"].into_iter().try_fold(&mut settings, |table, key| {
                    table.entry(key).or_insert_with(|| Map::new().into()).as_object_mut()
                });
            admin.map(|admin| admin.entry("enabled").or_insert(enabled.into()));
        }
        drop_empty_tables(&mut settings);
        settings
    }
}

/// An empty table sets nothing, and eksctl always writes one.
pub fn drop_empty_tables(table: &mut Map<String, Value>) {
    table.retain(|_, value| {
        value.as_object_mut().is_none_or(|inner| {
            drop_empty_tables(inner);
            !inner.is_empty()
        })
    });
}
