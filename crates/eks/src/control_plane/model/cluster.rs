//! The settings of a cluster's own stack.

use std::collections::BTreeSet;

use ipnet::Ipv4Net;
use keelctl_plan::{FieldChange, Fields, digest};
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::settings::{Setting, Settings};
use crate::Version;
use crate::network::{IpFamily, Links, VpcModel};
use crate::values::unless_default;

#[derive(Clone, Debug, PartialEq)]
pub struct ClusterModel {
    pub name: String,
    pub partition: &'static str,
    /// Upgrades bypass the template, which catches up at its next edit.
    pub version: Version,
    pub vpc: VpcModel,
    pub roles: ClusterRoles,
    /// Set if and only if `vpc.remote` is.
    pub remote_identity: Option<HybridIdentity>,
    pub create_only: CreateOnly,
    pub settings: Settings,
    pub tags: Tags,
    /// The add-ons that keelctl owes a cluster that it made.
    pub default_addons: Vec<String>,
    /// Where the file overrode a default that the template alone does not tell.
    pub choices: BTreeSet<Choice>,
    /// The fields of `settings` that only repeat what someone else set in EKS.
    pub mirrored: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Choice {
    ControlPlaneSubnets,
    ControlPlaneSecurityGroups,
    NoVpcResourceController,
    /// The Fargate role came with a profile, and so goes with the last.
    FargateRole,
}

/// The control plane's create-only properties. Each is unset if the template leaves it out, since
/// spelling out even its default would replace the control plane.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CreateOnly {
    pub ip_family: Option<IpFamily>,
    pub service_cidr: Option<Ipv4Net>,
    pub creator_is_admin: Option<bool>,
    pub key_arn: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClusterRoles {
    pub service: RoleSource,
    /// The managed policies of our service role, as the template spells them.
    pub service_policies: Vec<String>,
    /// Whether EKS may tag its sessions in that role, which Auto Mode needs.
    pub tags_sessions: bool,
    /// Only ever our own.
    pub auto_mode_nodes: Option<RoleSource>,
    pub fargate: Option<RoleSource>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RoleSource {
    Given(String),
    Own { boundary: Option<String> },
}

impl RoleSource {
    pub fn add_fields(&self, fields: &mut Fields, [arn, boundary]: [&str; 2]) {
        match self {
            RoleSource::Given(it) => fields.set(arn, it.as_str()),
            RoleSource::Own { boundary: it } => fields.set(boundary, it.clone()),
        }
    }
}

impl ClusterRoles {
    pub const CLUSTER_POLICY: &str = "AmazonEKSClusterPolicy";
    pub const VPC_CONTROLLER_POLICY: &str = "AmazonEKSVPCResourceController";
    pub const AUTO_MODE_POLICIES: [&str; 4] = [
        "AmazonEKSComputePolicy",
        "AmazonEKSBlockStoragePolicy",
        "AmazonEKSLoadBalancingPolicy",
        "AmazonEKSNetworkingPolicy",
    ];

    pub fn has_policy(&self, name: &str) -> bool {
        self.service_policies.iter().any(|arn| arn.ends_with(&format!(":aws:policy/{name}")))
    }

    /// Attaches or detaches one of AWS's policies, if the service role is ours.
    pub fn set_policy(&mut self, name: &str, is_attached: bool) {
        if !is_attached {
            self.service_policies.retain(|arn| !arn.ends_with(&format!(":aws:policy/{name}")));
        } else if !self.has_policy(name) && matches!(self.service, RoleSource::Own { .. }) {
            self.service_policies.push(format!("arn:${{AWS::Partition}}:iam::aws:policy/{name}"));
        }
    }

    fn add_fields(&self, fields: &mut Fields) {
        self.service
            .add_fields(fields, ["iam.serviceRoleARN", "iam.serviceRolePermissionsBoundary"]);
        if matches!(self.service, RoleSource::Own { .. }) {
            fields.set(
                "iam.vpcResourceControllerPolicy",
                self.has_policy(Self::VPC_CONTROLLER_POLICY),
            );
        }
        let has_policies = Self::AUTO_MODE_POLICIES.iter().all(|name| self.has_policy(name));
        fields.set("autoModeConfig.serviceRolePolicies", has_policies.then_some("attached"));
        if let Some(role) = &self.auto_mode_nodes {
            fields.set("autoModeConfig.nodeRole", "in the stack");
            role.add_fields(fields, ["", "autoModeConfig.permissionsBoundaryARN"]);
        }
    }
}

impl ClusterModel {
    /// The same with another setting. Only what differs from `live` is the file's doing.
    pub fn with_setting(&self, setting: Setting, live: &Settings) -> Self {
        let (mut next, mut unasked) = (self.clone(), self.settings.clone());
        live.like(&setting).into_iter().for_each(|it| unasked.set(it));
        next.settings.set(setting);
        let usual = Settings::default();
        let new = &usual.differing(&next.settings) - &usual.differing(&self.settings);
        next.mirrored = &(&self.mirrored | &new) - &unasked.differing(&next.settings);
        next
    }

    /// The control plane's fields.
    pub fn fields(&self, links: &Links) -> Fields {
        let mut fields = Fields::default();
        fields.set("version", self.version.to_string());
        self.settings.add_fields(&mut fields, links);
        self.roles.add_fields(&mut fields);
        match &self.remote_identity {
            None => {}
            Some(HybridIdentity::Given(arn)) => {
                fields.set("remoteNetworkConfig.iam.roleARN", arn.as_str())
            }
            Some(HybridIdentity::SystemsManager) => {
                fields.set("remoteNetworkConfig.iam.provider", "SSM")
            }
            Some(HybridIdentity::RolesAnywhere { certificate }) => {
                fields.set("remoteNetworkConfig.iam.provider", "IRA");
                fields.set(
                    "remoteNetworkConfig.iam.caBundleCert",
                    format!("digest {}", digest([certificate], 8)),
                );
            }
        }
        fields.set_each("tags", &self.tags);
        fields
    }

    /// The fields of a new control plane, less those that are as in `usual`, which nobody needs to review.
    pub fn new_fields(&self, usual: &Settings) -> Vec<FieldChange> {
        let (mut fields, mut defaults) = (self.fields(&Links::default()), Fields::default());
        usual.add_fields(&mut defaults, &Links::default());
        defaults.set("iam.vpcResourceControllerPolicy", true);
        fields.set("ipFamily", json!(self.create_only.ip_family.and_then(unless_default)));
        fields.set(
            "bootstrapClusterCreatorAdminPermissions",
            self.create_only.creator_is_admin.filter(|it| !it),
        );
        fields.set("secretsEncryption.keyARN", self.create_only.key_arn.clone());
        fields.added_beyond(&defaults)
    }
}

/// How nodes outside AWS get their role.
#[derive(Clone, Debug, PartialEq)]
pub enum HybridIdentity {
    SystemsManager,
    RolesAnywhere { certificate: String },
    Given(String),
}
