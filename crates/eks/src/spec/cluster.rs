//! The cluster-wide fields. Each `x-not-yet` lists eksctl's other fields, which are refused by name.

use ipnet::Ipv4Net;
use keelctl_stack::Tags;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ManagedNodeGroup;
use crate::version::Version;

/// An EKS cluster, in eksctl's format.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("x-not-yet" = [
    "addons", "addonsConfig", "autoModeConfig", "capabilities",
    "controlPlaneScalingConfig", "gitops", "iamIdentityMappings",
    "identityProviders", "karpenter", "kubeAPIServerConfig", "kubeControllerManagerConfig",
    "kubeSchedulerConfig", "kubernetesNetworkConfig", "localZones", "outpost", "privateCluster",
    "remoteNetworkConfig", "secretsEncryption", "zonalShiftConfig"
]))]
pub struct ClusterConfig {
    pub metadata: Metadata,
    pub availability_zones: Option<Vec<String>>,
    pub vpc: Option<Vpc>,
    pub cloud_watch: Option<CloudWatch>,
    pub upgrade_policy: Option<UpgradePolicy>,
    /// The cluster's own roles, and the roles that its pods assume.
    pub iam: Option<super::ClusterIam>,
    /// How IAM principals are admitted, and which.
    pub access_config: Option<super::AccessConfig>,
    /// Which pods run on Fargate.
    #[schemars(extend("x-edit" = super::Edit::Replaces))]
    pub fargate_profiles: Option<Vec<super::FargateProfile>>,
    pub managed_node_groups: Option<Vec<ManagedNodeGroup>>,
    /// Self-managed groups. Only an empty list is supported.
    pub node_groups: Option<Vec<serde_json::Value>>,
}

impl ClusterConfig {
    /// The zones, if the file names any.
    pub fn zones(&self) -> Option<&[String]> {
        self.availability_zones.as_deref().filter(|zones| !zones.is_empty())
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("x-not-yet" = ["annotations", "forceUpdateVersion", "rollbackConfig"]))]
pub struct Metadata {
    // Optional to serde only, so that their absence does not hide the file's other faults.
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub region: String,
    pub version: Option<String>,
    pub tags: Option<Tags>,
}

/// What `metadata.version` asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VersionChoice {
    Default,
    Latest,
    Exactly(Version),
}

impl Metadata {
    /// `None` if the text is no version.
    pub fn version(&self) -> Option<VersionChoice> {
        match self.version.as_deref().map(str::to_lowercase).as_deref() {
            None | Some("" | "auto" | "default") => Some(VersionChoice::Default),
            Some("latest") => Some(VersionChoice::Latest),
            Some(text) => Version::parse(text).map(VersionChoice::Exactly),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("x-not-yet" = [
    "controlPlaneEgressMode", "controlPlaneOnPrivateSubnets", "controlPlaneSecurityGroupIDs",
    "controlPlaneSubnetIDs", "extraCIDRs", "extraIPv6CIDRs", "id", "ipv6Cidr", "ipv6Pool",
    "manageSharedNodeSecurityGroupRules", "publicAccessCIDRs", "securityGroup",
    "sharedNodeSecurityGroup", "subnets"
]))]
pub struct Vpc {
    pub cidr: Option<String>,
    #[serde(rename = "autoAllocateIPv6")]
    pub auto_allocate_ipv6: Option<bool>,
    pub hostname_type: Option<HostnameType>,
    pub nat: Option<Nat>,
    pub cluster_endpoints: Option<ClusterEndpoints>,
}

impl Vpc {
    /// Like eksctl, this reads 10.1.2.3/16 as the network 10.1.0.0/16.
    pub fn cidr(&self) -> Option<Ipv4Net> {
        Some(self.cidr.as_ref()?.parse::<Ipv4Net>().ok()?.trunc())
    }

    pub fn nat_mode(&self) -> Option<NatMode> {
        self.nat.as_ref()?.gateway
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum HostnameType {
    #[default]
    IpName,
    ResourceName,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Nat {
    pub gateway: Option<NatMode>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NatMode {
    #[default]
    Single,
    HighlyAvailable,
    Disable,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ClusterEndpoints {
    pub public_access: Option<bool>,
    pub private_access: Option<bool>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct CloudWatch {
    pub cluster_logging: Option<ClusterLogging>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("x-not-yet" = ["logRetentionInDays"]))]
pub struct ClusterLogging {
    pub enable_types: Option<Vec<LogChoice>>,
}

/// An entry of `enableTypes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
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

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct UpgradePolicy {
    pub support_type: Option<SupportType>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum SupportType {
    Standard,
    #[default]
    Extended,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum IpFamily {
    #[default]
    #[serde(rename = "IPv4")]
    V4,
    #[serde(rename = "IPv6")]
    V6,
}
