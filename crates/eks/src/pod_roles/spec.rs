//! `iam`: the cluster's own roles, and the roles that its pods assume.

use std::collections::BTreeMap;

use keelctl_stack::LiveStack;
use keelctl_stack::Tags;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Edit;
use crate::iam::name_in_arn;
use crate::iam::{PolicyDocument, RoleKeys, RoleSpec, WellKnownPolicies};
use crate::item::list::filled;
use crate::item_stack::ItemStack;
use crate::kube_objects::ServiceAccountId;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ClusterIam {
    /// A role of yours for the control plane, in place of the one in the cluster's stack.
    #[serde(rename = "serviceRoleARN")]
    #[schemars(extend("x-edit" = Edit::Refused))]
    pub service_role_arn: Option<String>,
    /// The permissions boundary of the control plane's role.
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub service_role_permissions_boundary: Option<String>,
    /// Whether the control plane's role may run the VPC resource controller. On by default.
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub vpc_resource_controller_policy: Option<bool>,
    /// A role of yours for Fargate profiles that name none.
    #[serde(rename = "fargatePodExecutionRoleARN")]
    #[schemars(extend("x-edit" = Edit::Replaces))]
    pub fargate_pod_execution_role_arn: Option<String>,
    /// The permissions boundary of the Fargate role in the cluster's stack.
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub fargate_pod_execution_role_permissions_boundary: Option<String>,
    /// Whether IAM trusts the cluster's tokens, which roles for service accounts need.
    #[serde(rename = "withOIDC")]
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub with_oidc: Option<bool>,
    /// Service accounts that assume a role through the OIDC provider.
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub service_accounts: Option<Vec<ServiceAccount>>,
    /// Service accounts that assume a role through EKS Pod Identity.
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub pod_identity_associations: Option<Vec<PodIdentity>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ServiceAccount {
    /// The Kubernetes object.
    #[serde(default)]
    pub metadata: ServiceAccountMetadata,
    /// Managed policies for the role.
    #[serde(rename = "attachPolicyARNs")]
    pub attach_policy_arns: Option<Vec<String>>,
    /// An inline policy for the role.
    pub attach_policy: Option<PolicyDocument>,
    /// Ready-made policies for the role.
    pub well_known_policies: Option<WellKnownPolicies>,
    /// A role of yours. No role is made.
    #[serde(rename = "attachRoleARN")]
    pub attach_role_arn: Option<String>,
    /// The role's permissions boundary.
    pub permissions_boundary: Option<String>,
    /// The role's name, in place of a generated one.
    #[schemars(extend("x-edit" = Edit::Replaces))]
    pub role_name: Option<String>,
    /// Makes the role, and leaves the Kubernetes object to you.
    pub role_only: Option<bool>,
    /// The role trusts the namespace's service accounts that match this, with `*` and `?`.
    pub subject_pattern: Option<String>,
    /// Tags for the role.
    pub tags: Option<Tags>,
    /// What eksctl prints about a live service account. It has no effect.
    #[schemars(extend("x-edit" = Edit::NotManaged))]
    pub status: Option<Value>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServiceAccountMetadata {
    /// Its name.
    #[serde(default)]
    #[schemars(extend("x-edit" = Edit::Replaces))]
    pub name: String,
    /// Its namespace, which is made if it is missing. The default is `default`.
    #[schemars(extend("x-edit" = Edit::Replaces))]
    pub namespace: Option<String>,
    /// Its labels.
    pub labels: Option<BTreeMap<String, String>>,
    /// Its annotations, beside the one that names the role.
    pub annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PodIdentity {
    /// The service account's namespace.
    #[serde(default)]
    #[schemars(extend("x-edit" = Edit::Replaces))]
    pub namespace: String,
    /// The service account's name.
    #[serde(default)]
    #[schemars(extend("x-edit" = Edit::Replaces))]
    pub service_account_name: String,
    /// Makes the Kubernetes object too.
    pub create_service_account: Option<bool>,
    /// A role of yours. No role is made.
    #[serde(rename = "roleARN")]
    pub role_arn: Option<String>,
    /// The role's name, in place of a generated one.
    #[schemars(extend("x-edit" = Edit::Replaces))]
    pub role_name: Option<String>,
    /// The role's permissions boundary.
    #[serde(rename = "permissionsBoundaryARN")]
    pub permissions_boundary_arn: Option<String>,
    /// Managed policies for the role.
    #[serde(rename = "permissionPolicyARNs")]
    pub permission_policy_arns: Option<Vec<String>>,
    /// An inline policy for the role.
    pub permission_policy: Option<PolicyDocument>,
    /// What the inline policy's name ends in.
    pub permission_policy_name: Option<String>,
    /// Ready-made policies for the role.
    pub well_known_policies: Option<WellKnownPolicies>,
    /// A second role, often in another account, that the first assumes for the pod.
    #[serde(rename = "targetRoleARN")]
    pub target_role_arn: Option<String>,
    /// Leaves out the session tags that EKS adds.
    pub disable_session_tags: Option<bool>,
    /// A session policy, as JSON text, that narrows what the role allows.
    #[schemars(extend("x-verbatim" = true))]
    pub policy: Option<String>,
    /// Tags for the association.
    pub tags: Option<Tags>,
}

impl ServiceAccount {
    pub fn account(&self) -> ServiceAccountId {
        let namespace = filled(&self.metadata.namespace).unwrap_or("default");
        ServiceAccountId::new(namespace, &self.metadata.name)
    }

    /// Whether keelctl writes its Kubernetes object, and not only its role.
    pub fn has_object(&self) -> bool {
        self.role_only != Some(true)
    }

    pub fn role(&self) -> RoleSpec<'_> {
        let role = RoleSpec::new(
            &const { RoleKeys::attaching("attachRoleARN") },
            (&self.attach_role_arn, &self.permissions_boundary),
            (&self.attach_policy_arns, &self.attach_policy),
            self.well_known_policies,
        );
        RoleSpec { name: filled(&self.role_name), ..role }
    }
}

impl PodIdentity {
    pub fn account(&self) -> ServiceAccountId {
        ServiceAccountId::new(&self.namespace, &self.service_account_name)
    }

    pub fn role(&self) -> RoleSpec<'_> {
        let role = RoleSpec::new(
            &RoleKeys {
                own: "roleARN",
                managed: "permissionPolicyARNs",
                inline: "permissionPolicy",
                boundary: "permissionsBoundaryARN",
            },
            (&self.role_arn, &self.permissions_boundary_arn),
            (&self.permission_policy_arns, &self.permission_policy),
            self.well_known_policies,
        );
        let inline_name = filled(&self.permission_policy_name);
        RoleSpec { name: filled(&self.role_name), inline_name, ..role }
    }
}

impl PodIdentity {
    /// Whether it asks, by ARN or by name, for the role that `stack` holds for its service account.
    pub fn inherits(&self, stack: &LiveStack, cluster: &str) -> bool {
        let role = self.role();
        let is_it =
            |arn: &String| role.own.map_or(role.name == Some(name_in_arn(arn)), |own| own == arn);
        ItemStack::ServiceAccountRole(self.account()).is_in(stack, cluster)
            && stack.outputs.values().any(is_it)
    }
}
