//! The fields about the control plane's own features.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Edit;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct CloudWatch {
    /// Which logs go to CloudWatch, and for how long.
    pub cluster_logging: Option<ClusterLogging>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ClusterLogging {
    /// The kinds of log, or `all`.
    pub enable_types: Option<Vec<LogChoice>>,
    /// How many days they are kept. By default, for ever.
    pub log_retention_in_days: Option<u16>,
}

impl CloudWatch {
    pub fn retention(&self) -> Option<u16> {
        self.cluster_logging.as_ref()?.log_retention_in_days.filter(|days| *days > 0)
    }
}

/// An entry of `enableTypes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum LogChoice {
    Api,
    Audit,
    Authenticator,
    ControllerManager,
    Scheduler,
    All,
    #[serde(rename = "*")]
    Star,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct UpgradePolicy {
    /// `EXTENDED`, the default, pays to stay on the version. `STANDARD` lets EKS upgrade it.
    pub support_type: Option<SupportType>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum SupportType {
    Standard,
    #[default]
    Extended,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SecretsEncryption {
    /// A symmetric KMS key in the cluster's region.
    #[serde(rename = "keyARN")]
    pub key_arn: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct AutoModeConfig {
    /// Whether Auto Mode is on. Turning it off deletes its nodes and load balancers.
    pub enabled: Option<bool>,
    /// The built-in node pools, by default both.
    pub node_pools: Option<Vec<NodePool>>,
    /// A role of yours for their nodes. It is fixed while there are pools.
    #[serde(rename = "nodeRoleARN")]
    #[schemars(extend("x-edit" = Edit::Refused))]
    pub node_role_arn: Option<String>,
    /// The permissions boundary of the node role in the cluster's stack.
    #[serde(rename = "permissionsBoundaryARN")]
    pub permissions_boundary_arn: Option<String>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum NodePool {
    #[default]
    GeneralPurpose,
    System,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ZonalShift {
    /// Whether Application Recovery Controller may shift the cluster.
    pub enabled: Option<bool>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ControlPlaneScaling {
    /// The size that is paid for.
    pub tier: Option<Tier>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Tier {
    #[default]
    #[serde(rename = "standard")]
    Standard,
    #[serde(rename = "tier-xl")]
    Xl,
    #[serde(rename = "tier-2xl")]
    Xl2,
    #[serde(rename = "tier-4xl")]
    Xl4,
    #[serde(rename = "tier-8xl")]
    Xl8,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct KubeApiServer {
    /// How long Events are kept, such as `30m`.
    #[serde(rename = "eventTTL")]
    pub event_ttl: Option<String>,
    /// The ports that NodePort Services may use.
    pub service_node_port_range: Option<PortRange>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PortRange {
    /// The lowest, by default 30000.
    pub min_port: Option<u16>,
    /// The highest, by default 32767.
    pub max_port: Option<u16>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct KubeScheduler {
    /// The plugin that ranks nodes by their free resources.
    pub node_resources_fit: Option<NodeResourcesFit>,
}

impl KubeScheduler {
    pub fn strategy(&self) -> Option<&ScoringStrategy> {
        self.node_resources_fit.as_ref()?.scoring_strategy.as_ref()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct NodeResourcesFit {
    /// How it ranks them.
    pub scoring_strategy: Option<ScoringStrategy>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ScoringStrategy {
    /// `LeastAllocated`, the default, spreads pods. `MostAllocated` packs them.
    #[serde(rename = "type")]
    pub kind: Option<ScoringType>,
    /// The resources that count, by default `cpu` and `memory` alike.
    pub resources: Option<Vec<ResourceWeight>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ScoringType {
    #[default]
    LeastAllocated,
    MostAllocated,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ResourceWeight {
    /// A resource, such as `cpu`.
    #[serde(default)]
    pub name: String,
    /// How much it counts, from 1, the default, to 100.
    pub weight: Option<u8>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct KubeControllerManager {
    /// The controller of HorizontalPodAutoscalers.
    pub horizontal_pod_autoscaler_controller_config: Option<AutoscalerController>,
}

impl KubeControllerManager {
    pub fn sync_period(&self) -> Option<&String> {
        self.horizontal_pod_autoscaler_controller_config
            .as_ref()?
            .horizontal_pod_autoscaler_sync_period
            .as_ref()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct AutoscalerController {
    /// How often it looks at each, by default `15s`.
    pub horizontal_pod_autoscaler_sync_period: Option<String>,
}

/// In the one order in which EKS lets a cluster move between them.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum AuthenticationMode {
    ConfigMap,
    #[default]
    ApiAndConfigMap,
    Api,
}

impl AuthenticationMode {
    pub fn has_access_entries(self) -> bool {
        self != Self::ConfigMap
    }

    pub fn has_aws_auth(self) -> bool {
        self != Self::Api
    }
}
