//! The nested settings of a node group.

use keelctl_asg::SpotStrategy;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Edit;
use crate::iam::AddonPolicies;

const DEFAULT_PUBLIC_KEY_PATH: &str = "~/.ssh/id_rsa.pub";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct UpdateConfig {
    /// As a number of nodes.
    pub max_unavailable: Option<u32>,
    /// As a share of the group.
    pub max_unavailable_percentage: Option<u32>,
    /// `MINIMAL` has EKS take old nodes away before it starts new ones. For managed groups only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub update_strategy: Option<UpdateStrategy>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum UpdateStrategy {
    #[default]
    Default,
    Minimal,
}

impl UpdateConfig {
    /// What a self-managed group has unless its file says otherwise.
    pub const UNSET: Self =
        Self { max_unavailable: None, max_unavailable_percentage: None, update_strategy: None };

    /// One spelling for each meaning.
    pub fn tidied(self) -> Self {
        let limits = Self { update_strategy: None, ..self };
        let limits = if limits == Self::UNSET { Self::default() } else { limits };
        Self {
            update_strategy: self.update_strategy.filter(|it| *it == UpdateStrategy::Minimal),
            ..limits
        }
    }
}

impl Default for UpdateConfig {
    /// EKS's own default.
    fn default() -> Self {
        Self { max_unavailable: Some(1), ..Self::UNSET }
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
    Standard,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct VolumeSpec {
    /// Its device, such as /dev/sdf.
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
    /// The snapshot that it starts from.
    #[serde(rename = "snapshotID")]
    pub snapshot_id: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Ssh {
    /// Whether port 22 is open. Giving a key implies it.
    pub allow: Option<bool>,
    /// A public key to import.
    pub public_key: Option<String>,
    /// A key pair that EC2 has.
    pub public_key_name: Option<String>,
    /// The file of a public key to import, by default ~/.ssh/id_rsa.pub; or a key pair's name.
    pub public_key_path: Option<String>,
    /// The security groups that may connect, in place of any address.
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub source_security_group_ids: Option<Vec<String>>,
    /// Deprecated, and only true is taken: EKS's images all have the SSM agent.
    #[schemars(extend("x-edit" = Edit::Refused))]
    pub enable_ssm: Option<bool>,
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

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct GroupIam {
    /// Managed policies, which take the place of the default ones.
    #[serde(rename = "attachPolicyARNs")]
    pub attach_policy_arns: Option<Vec<String>>,
    /// A policy document.
    pub attach_policy: Option<Map<String, Value>>,
    /// Ready-made policies.
    pub with_addon_policies: Option<AddonPolicies>,
    /// The role's permissions boundary.
    pub instance_role_permissions_boundary: Option<String>,
    /// The name of the role that is made.
    #[schemars(extend("x-edit" = Edit::ReplacesGroup))]
    pub instance_role_name: Option<String>,
    /// A role of your own.
    #[serde(rename = "instanceRoleARN")]
    #[schemars(extend("x-edit" = Edit::ReplacesGroup))]
    pub instance_role_arn: Option<String>,
    /// An instance profile of your own. For self-managed groups only.
    #[serde(rename = "instanceProfileARN")]
    #[schemars(extend("x-edit" = Edit::ReplacesGroup))]
    pub instance_profile_arn: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Bottlerocket {
    /// Whether the admin container runs. SSH implies it.
    pub enable_admin_container: Option<bool>,
    /// Bottlerocket's own `settings` table.
    #[schemars(extend("x-verbatim" = true))]
    pub settings: Option<Map<String, Value>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct GroupSecurityGroups {
    /// Security groups of your own.
    #[serde(rename = "attachIDs")]
    pub attach_ids: Option<Vec<String>>,
    /// Whether a self-managed group gets one that lets the control plane in. The default is true.
    #[schemars(extend("x-edit" = Edit::ReplacesGroup))]
    pub with_local: Option<bool>,
    /// Whether a self-managed group gets the one that all nodes share. The default is true.
    pub with_shared: Option<bool>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Distribution {
    /// The instance types, in order of priority. Nodes of a type that is dropped are replaced.
    #[schemars(extend("x-edit" = Edit::RollsNodes))]
    pub instance_types: Option<Vec<String>>,
    /// The most to pay for a Spot instance, in dollars an hour.
    pub max_price: Option<f64>,
    /// How many nodes are always on demand.
    #[schemars(extend("x-edit" = Edit::ReplacesGroup))]
    pub on_demand_base_capacity: Option<u32>,
    /// The on-demand share of the rest. The default is 100.
    #[schemars(range(max = 100), extend("x-edit" = Edit::ReplacesGroup))]
    pub on_demand_percentage_above_base_capacity: Option<u32>,
    /// How Spot pools are chosen.
    pub spot_allocation_strategy: Option<SpotStrategy>,
    /// How many of the cheapest pools are used.
    #[schemars(range(min = 1, max = 20))]
    pub spot_instance_pools: Option<u32>,
    /// Whether Spot instances at risk are replaced early.
    pub capacity_rebalance: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MetricsCollection {
    /// Only 1Minute exists.
    #[schemars(extend("x-edit" = Edit::Refused))]
    pub granularity: Option<String>,
    /// The metrics. With none, all are collected.
    pub metrics: Option<Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LaunchTemplateChoice {
    /// Its ID.
    #[schemars(extend("x-edit" = Edit::ReplacesGroup))]
    pub id: String,
    /// A version's number. A new group takes the default one.
    pub version: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Placement {
    /// The placement group's name.
    pub group_name: Option<String>,
    /// For control planes on Outposts only.
    #[schemars(extend("x-edit" = Edit::Refused))]
    pub spread_level: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct CapacityReservation {
    /// Whether any open reservation is used.
    pub capacity_reservation_preference: Option<ReservationPreference>,
    /// The reservation to use.
    pub capacity_reservation_target: Option<ReservationTarget>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ReservationPreference {
    Open,
    None,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReservationTarget {
    /// One reservation.
    #[serde(rename = "capacityReservationID")]
    pub id: Option<String>,
    /// A resource group of reservations.
    #[serde(rename = "capacityReservationResourceGroupARN")]
    pub group_arn: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct MarketOptions {
    /// Only capacity-block exists.
    pub market_type: Option<MarketType>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum MarketType {
    CapacityBlock,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct NodeRepair {
    /// Whether EKS repairs nodes.
    pub enabled: Option<bool>,
    /// Repairs stop when more nodes than this are unhealthy.
    #[schemars(range(min = 1))]
    pub max_unhealthy_node_threshold_count: Option<u32>,
    /// The same, as a share of the group.
    #[schemars(range(min = 1, max = 100))]
    pub max_unhealthy_node_threshold_percentage: Option<u32>,
    /// The most nodes that are repaired at once.
    #[schemars(range(min = 1))]
    pub max_parallel_nodes_repaired_count: Option<u32>,
    /// The same, as a share of the unhealthy nodes.
    #[schemars(range(min = 1, max = 100))]
    pub max_parallel_nodes_repaired_percentage: Option<u32>,
    /// What to do about particular faults.
    pub node_repair_config_overrides: Option<Vec<RepairOverride>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct RepairOverride {
    /// The node's condition.
    pub node_monitoring_condition: String,
    /// The reason that the monitoring agent gives.
    pub node_unhealthy_reason: String,
    /// Minutes to wait before the repair.
    #[schemars(range(min = 1))]
    pub min_repair_wait_time_mins: u32,
    /// What to do.
    pub repair_action: RepairAction,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum RepairAction {
    Replace,
    Reboot,
    NoAction,
}

impl NodeRepair {
    /// One spelling for each meaning. `None` is no repair.
    pub fn tidied(mut self) -> Option<Self> {
        self.enabled = self.enabled.filter(|is_enabled| *is_enabled);
        let overrides = &mut self.node_repair_config_overrides;
        overrides.take_if(|overrides| overrides.is_empty());
        overrides.iter_mut().for_each(|overrides| overrides.sort());
        (self != Self::default()).then_some(self)
    }
}

impl LaunchTemplateChoice {
    pub fn version_number(&self) -> Option<u64> {
        self.version.as_deref()?.parse().ok().filter(|number| *number > 0)
    }
}
