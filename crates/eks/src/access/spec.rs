//! Who may use the cluster: `accessConfig`, `iamIdentityMappings` and `identityProviders`.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_stack::Tags;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Edit;
use crate::control_plane::spec::AuthenticationMode;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct AccessConfig {
    /// Whether access entries, the aws-auth ConfigMap or both admit IAM principals.
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub authentication_mode: Option<AuthenticationMode>,
    /// Whether whoever creates the cluster becomes its administrator. On by default.
    #[schemars(extend("x-edit" = Edit::Refused))]
    pub bootstrap_cluster_creator_admin_permissions: Option<bool>,
    /// IAM principals, and what each may do in the cluster.
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub access_entries: Option<Vec<AccessEntry>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct AccessEntry {
    /// The IAM user or role.
    #[serde(default, rename = "principalARN")]
    #[schemars(extend("x-edit" = Edit::Replaces))]
    pub principal_arn: String,
    /// `STANDARD` for people and programs, or the kind of node that uses the role.
    #[serde(rename = "type")]
    #[schemars(extend("x-edit" = Edit::Replaces))]
    pub entry_type: Option<EntryType>,
    /// The groups that RBAC sees.
    pub kubernetes_groups: Option<Vec<String>>,
    /// The user name that RBAC sees. It may hold `{{SessionName}}`.
    #[schemars(extend("x-verbatim" = true))]
    pub kubernetes_username: Option<String>,
    /// EKS access policies, each with its scope.
    pub access_policies: Option<Vec<AccessPolicy>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum EntryType {
    #[default]
    Standard,
    Ec2,
    Ec2Linux,
    Ec2Windows,
    FargateLinux,
    HybridLinux,
    HyperpodLinux,
}

impl EntryType {
    pub fn takes_policies(self) -> bool {
        matches!(self, Self::Standard | Self::Ec2)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct AccessPolicy {
    /// The policy, such as `arn:aws:eks::aws:cluster-access-policy/AmazonEKSViewPolicy`.
    #[serde(rename = "policyARN")]
    pub policy_arn: String,
    /// Where it holds.
    pub access_scope: AccessScope,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AccessScope {
    /// The whole cluster, or some namespaces.
    #[serde(rename = "type")]
    pub scope_type: ScopeType,
    /// The namespaces, which may end in `*`.
    pub namespaces: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ScopeType {
    Cluster,
    Namespace,
}

impl ScopeType {
    /// With no namespaces, a policy holds in the whole cluster.
    pub fn of(namespaces: &BTreeSet<String>) -> Self {
        if namespaces.is_empty() { Self::Cluster } else { Self::Namespace }
    }
}

/// A row of the aws-auth ConfigMap.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct IdentityMapping {
    /// An IAM user or role.
    #[schemars(extend("x-edit" = Edit::Replaces))]
    pub arn: Option<String>,
    /// The user name that RBAC sees. It may hold aws-auth's own names, such as `{{SessionName}}`.
    #[schemars(extend("x-verbatim" = true))]
    pub username: Option<String>,
    /// The groups that RBAC sees.
    #[schemars(extend("x-verbatim" = true))]
    pub groups: Option<Vec<String>>,
    /// Keeps this the only row for the ARN.
    #[serde(rename = "noDuplicateARNs")]
    pub no_duplicate_arns: Option<bool>,
    /// An AWS account, all of whose principals are admitted under their ARNs.
    #[schemars(extend("x-edit" = Edit::Replaces))]
    pub account: Option<String>,
    /// An AWS service to admit.
    #[schemars(extend("x-edit" = Edit::Replaces))]
    pub service_name: Option<MappedService>,
    /// The namespace that the service may use.
    pub namespace: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum MappedService {
    EmrContainers,
}

/// An OpenID Connect provider whose tokens the Kubernetes API accepts.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct IdentityProvider {
    /// The protocol.
    #[serde(rename = "type")]
    pub protocol: Protocol,
    /// Its name.
    pub name: String,
    /// Where its discovery document is.
    #[serde(rename = "issuerURL")]
    pub issuer_url: String,
    /// The audience of its tokens.
    #[serde(rename = "clientID")]
    pub client_id: String,
    /// The claim that holds the user name.
    pub username_claim: Option<String>,
    /// Put before each user name.
    pub username_prefix: Option<String>,
    /// The claim that holds the groups.
    pub groups_claim: Option<String>,
    /// Put before each group.
    pub groups_prefix: Option<String>,
    /// Claims that a token must have, with their values.
    pub required_claims: Option<BTreeMap<String, String>>,
    /// Its tags.
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub tags: Option<Tags>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Oidc,
}
