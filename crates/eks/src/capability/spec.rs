//! `capabilities`: controllers that EKS runs for the cluster.

use keelctl_stack::Tags;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Edit;
use crate::access::spec::AccessPolicy;
use crate::iam::{PolicyDocument, RoleKeys, RoleSpec};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Capability {
    /// Its name.
    #[schemars(extend("x-edit" = Edit::Replaces))]
    pub name: String,
    /// Which controller it is. A cluster has at most one of each.
    #[serde(rename = "type")]
    #[schemars(extend("x-edit" = Edit::Replaces))]
    pub kind: CapabilityType,
    /// A role of yours. No role is made.
    pub role_arn: Option<String>,
    /// Managed policies for its role.
    #[serde(rename = "attachPolicyARNs")]
    pub attach_policy_arns: Option<Vec<String>>,
    /// An inline policy for its role.
    pub attach_policy: Option<PolicyDocument>,
    /// Its role's permissions boundary.
    pub permissions_boundary: Option<String>,
    /// More access policies for the entry that EKS makes for its role.
    pub access_policies: Option<Vec<AccessPolicy>>,
    /// What becomes of the objects that it manages when it is deleted.
    #[schemars(extend("x-edit" = Edit::OnUse))]
    pub delete_propagation_policy: Option<Propagation>,
    /// Its settings.
    pub configuration: Option<CapabilityConfiguration>,
    /// Tags for it and its role.
    pub tags: Option<Tags>,
}

impl Capability {
    pub fn role(&self) -> RoleSpec<'_> {
        RoleSpec::new(
            &const { RoleKeys::attaching("roleArn") },
            (&self.role_arn, &self.permissions_boundary),
            (&self.attach_policy_arns, &self.attach_policy),
            None,
        )
    }

    pub fn argo(&self) -> Option<&ArgoCd> {
        self.configuration.as_ref()?.argocd.as_ref()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum CapabilityType {
    Ack,
    Kro,
    ArgoCd,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Propagation {
    #[default]
    Retain,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CapabilityConfiguration {
    /// For Argo CD.
    pub argocd: Option<ArgoCd>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ArgoCd {
    /// The namespace of its Applications.
    #[schemars(extend("x-edit" = Edit::Replaces))]
    pub namespace: Option<String>,
    /// The IAM Identity Center instance that people sign in through.
    #[schemars(extend("x-edit" = Edit::Replaces))]
    pub aws_idc: IdentityCenter,
    /// Who can reach its server.
    pub network_access: Option<NetworkAccess>,
    /// Who has which of its roles.
    pub rbac_role_mappings: Option<Vec<ArgoMapping>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct IdentityCenter {
    /// The instance's ARN.
    pub idc_instance_arn: String,
    /// The instance's region.
    pub idc_region: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct NetworkAccess {
    /// The VPC endpoints through which alone it is reached.
    pub vpce_ids: Option<Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ArgoMapping {
    /// The role in Argo CD.
    pub role: ArgoRole,
    /// The users and groups that have it.
    pub identities: Vec<SsoIdentity>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "UPPERCASE")]
pub enum ArgoRole {
    Admin,
    Editor,
    Viewer,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SsoIdentity {
    /// Its ID in Identity Center.
    pub id: String,
    /// A user or a group.
    #[serde(rename = "type")]
    pub kind: SsoType,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum SsoType {
    SsoUser,
    SsoGroup,
}
