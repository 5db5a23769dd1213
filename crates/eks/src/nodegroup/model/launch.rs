//! What goes into a group's launch template. An edit here reaches only new nodes.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::nodegroup::spec::{CapacityReservation, CpuCredits, VolumeSpec, VolumeType};
use crate::nodegroup::user_data::boot::Boot;
use crate::values::given;

#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    /// Unset if EKS picks it.
    pub image: Option<String>,
    /// Whether the file names the image. If not, the newest of that day stays.
    pub is_image_chosen: bool,
    /// Unset if the managed group's own resource lists the types.
    pub instance_type: Option<String>,
    /// The `Name` tag.
    pub instance_name: String,
    /// By device.
    pub volumes: BTreeMap<String, Volume>,
    /// The device that the group's own volume fields describe.
    pub main_device: String,
    pub key_name: Option<String>,
    /// Who may connect. Unset keeps the port closed.
    pub ssh: Option<SshSources>,
    /// The security groups that the file attaches.
    pub security_groups: BTreeSet<String>,
    pub efa: Option<Efa>,
    pub placement: Option<PlacementGroup>,
    pub reservation: CapacityReservation,
    pub is_capacity_block: bool,
    pub allows_imds_v1: bool,
    pub blocks_pod_imds: bool,
    pub is_ebs_optimized: Option<bool>,
    pub is_monitored: bool,
    pub has_enclaves: bool,
    pub cpu_credits: Option<CpuCredits>,
    pub boot: Boot,
}

/// Elastic Fabric Adapters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Efa {
    pub cards: u32,
    /// Whether a security group lets the adapters talk. Since 1.33, EKS's own does for managed nodes.
    pub has_security_group: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum PlacementGroup {
    InStack,
    Named(String),
}

/// It is serialised as a launch template's `Ebs` property.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Volume {
    /// Unset keeps the image's.
    #[serde(rename = "VolumeSize")]
    pub size: Option<u32>,
    #[serde(rename = "VolumeType")]
    pub kind: VolumeType,
    pub iops: Option<u32>,
    pub throughput: Option<u32>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub encrypted: bool,
    pub kms_key_id: Option<String>,
    pub snapshot_id: Option<String>,
}

impl Volume {
    /// The volume that a file asks for, with eksctl's defaults.
    pub fn of(spec: &VolumeSpec) -> Self {
        let kind = spec.volume_type.unwrap_or_default();
        let (iops, throughput) = match kind {
            VolumeType::Gp3 => (Some(3000), Some(125)),
            VolumeType::Io1 | VolumeType::Io2 => (Some(100), None),
            _ => (None, None),
        };
        Self {
            size: spec.volume_size.or(Some(80)),
            kind,
            iops: spec.volume_iops.or(iops),
            throughput: spec.volume_throughput.or(throughput),
            encrypted: spec.volume_encrypted.unwrap_or_default(),
            kms_key_id: given(&spec.volume_kms_key_id).cloned(),
            snapshot_id: given(&spec.snapshot_id).cloned(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum SshSources {
    Anywhere,
    Cidr(String),
    Groups(BTreeSet<String>),
}
