//! The fields of a managed node group.

use std::collections::BTreeMap;

use keelctl_stack::Tags;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const DEFAULT_INSTANCE_TYPE: &str = "m5.large";
const DEFAULT_SIZE: u32 = 2;
const DEFAULT_PUBLIC_KEY_PATH: &str = "~/.ssh/id_rsa.pub";

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("x-not-yet" = [
    "additionalVolumes", "ami", "asgSuspendProcesses", "capacityReservation", "ebsOptimized",
    "efaEnabled", "enableDetailedMonitoring", "instanceMarketOptions", "instanceName",
    "instancePrefix", "instanceSelector", "launchTemplate", "maxPodsPerNode", "nodeRepairConfig",
    "outpostARN", "overrideBootstrapCommand", "placement", "preBootstrapCommands",
    "propagateASGTags", "releaseVersion", "securityGroups", "volumeName"
]))]
pub struct ManagedNodeGroup {
    #[serde(default)]
    pub name: String,
    pub instance_type: Option<String>,
    pub instance_types: Option<Vec<String>>,
    pub spot: Option<bool>,
    pub ami_family: Option<String>,
    pub min_size: Option<u32>,
    pub max_size: Option<u32>,
    pub desired_capacity: Option<u32>,
    pub update_config: Option<UpdateConfig>,
    pub private_networking: Option<bool>,
    pub availability_zones: Option<Vec<String>>,
    /// Subnet IDs, or zones, which is what eksctl names its own subnets by.
    pub subnets: Option<Vec<String>>,
    pub volume_size: Option<u32>,
    pub volume_type: Option<VolumeType>,
    #[serde(rename = "volumeIOPS")]
    pub volume_iops: Option<u32>,
    pub volume_throughput: Option<u32>,
    pub volume_encrypted: Option<bool>,
    #[serde(rename = "volumeKmsKeyID")]
    pub volume_kms_key_id: Option<String>,
    pub labels: Option<BTreeMap<String, String>>,
    pub taints: Option<Taints>,
    pub tags: Option<Tags>,
    pub ssh: Option<Ssh>,
    pub iam: Option<GroupIam>,
    pub bottlerocket: Option<Bottlerocket>,
    #[serde(rename = "disableIMDSv1")]
    pub disable_imds_v1: Option<bool>,
    #[serde(rename = "disablePodIMDS")]
    pub disable_pod_imds: Option<bool>,
}

/// The bounds and size that a file asks for, with eksctl's defaults for omitted bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sizes {
    pub min: u32,
    pub max: u32,
    pub desired: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AmiFamily {
    AmazonLinux2023,
    Bottlerocket,
}

impl ManagedNodeGroup {
    pub fn instance_types(&self) -> Vec<String> {
        let listed = self.instance_types.clone().filter(|types| !types.is_empty());
        listed.unwrap_or_else(|| {
            vec![self.instance_type.as_deref().unwrap_or(DEFAULT_INSTANCE_TYPE).to_owned()]
        })
    }

    /// `None` if it is omitted, or one that the checks refuse.
    pub fn ami_family(&self) -> Option<AmiFamily> {
        match self.ami_family.as_deref()?.to_lowercase().as_str() {
            "amazonlinux2023" => Some(AmiFamily::AmazonLinux2023),
            "bottlerocket" => Some(AmiFamily::Bottlerocket),
            _ => None,
        }
    }

    pub fn sizes(&self) -> Sizes {
        let desired = self.desired_capacity;
        let min = self
            .min_size
            .or(desired)
            .unwrap_or(DEFAULT_SIZE.min(self.max_size.unwrap_or(DEFAULT_SIZE)));
        Sizes { min, max: self.max_size.unwrap_or(desired.unwrap_or(min).max(1)), desired }
    }

    pub fn is_private(&self) -> bool {
        self.private_networking == Some(true)
    }

    /// The field that pins the group to zones or subnets, with its entries.
    pub fn placement(&self) -> Option<(&'static str, &[String])> {
        [("subnets", &self.subnets), ("availabilityZones", &self.availability_zones)]
            .into_iter()
            .find_map(|(field, list)| {
                Some((field, list.as_deref().filter(|list| !list.is_empty())?))
            })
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct UpdateConfig {
    pub max_unavailable: Option<u32>,
    pub max_unavailable_percentage: Option<u32>,
}

impl Default for UpdateConfig {
    /// EKS's own default.
    fn default() -> Self {
        Self { max_unavailable: Some(1), max_unavailable_percentage: None }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum VolumeType {
    Gp2,
    #[default]
    Gp3,
    Io1,
    Io2,
    Sc1,
    St1,
}

/// eksctl takes a list, or a map from key to `value:Effect`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Taints {
    List(Vec<Taint>),
    Map(BTreeMap<String, String>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Taint {
    pub key: String,
    #[serde(default)]
    pub value: String,
    pub effect: TaintEffect,
}

impl Taint {
    /// Reads `value:Effect`, `:Effect` or `Effect`.
    pub fn parse(key: &str, text: &str) -> Option<Self> {
        let (value, effect) = text.rsplit_once(':').unwrap_or(("", text));
        let effect = TaintEffect::ALL
            .into_iter()
            .find(|known| format!("{known:?}").eq_ignore_ascii_case(effect.trim()))?;
        Some(Self { key: key.to_owned(), value: value.to_owned(), effect })
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl TaintEffect {
    const ALL: [Self; 3] = [Self::NoSchedule, Self::PreferNoSchedule, Self::NoExecute];

    /// As EKS spells it.
    pub fn in_eks(self) -> &'static str {
        match self {
            Self::NoSchedule => "NO_SCHEDULE",
            Self::PreferNoSchedule => "PREFER_NO_SCHEDULE",
            Self::NoExecute => "NO_EXECUTE",
        }
    }

    pub fn from_eks(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|effect| effect.in_eks() == text)
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("x-not-yet" = ["enableSsm"]))]
pub struct Ssh {
    pub allow: Option<bool>,
    pub public_key: Option<String>,
    pub public_key_name: Option<String>,
    pub public_key_path: Option<String>,
    pub source_security_group_ids: Option<Vec<String>>,
}

impl Ssh {
    /// Giving a key allows SSH unless the file says otherwise.
    pub fn is_allowed(&self) -> bool {
        self.allow.unwrap_or(
            self.public_key.is_some()
                || self.public_key_name.is_some()
                || self.public_key_path.is_some(),
        )
    }

    /// The file to read the key from, if it comes from one.
    pub fn key_file(&self) -> Option<&str> {
        let from_file =
            self.is_allowed() && self.public_key.is_none() && self.public_key_name.is_none();
        from_file.then(|| self.public_key_path.as_deref().unwrap_or(DEFAULT_PUBLIC_KEY_PATH))
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("x-not-yet" = [
    "instanceProfileARN", "instanceRoleARN", "instanceRoleName", "instanceRolePermissionsBoundary",
    "withAddonPolicies"
]))]
pub struct GroupIam {
    /// These take the place of the default policies.
    #[serde(rename = "attachPolicyARNs")]
    pub attach_policy_arns: Option<Vec<String>>,
    pub attach_policy: Option<Map<String, Value>>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Bottlerocket {
    pub enable_admin_container: Option<bool>,
    pub settings: Option<Map<String, Value>>,
}
