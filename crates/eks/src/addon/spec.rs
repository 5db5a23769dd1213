//! `addons` and `addonsConfig`.

use keelctl_stack::Tags;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Edit;
use crate::iam::{PolicyDocument, RoleKeys, RoleSpec, WellKnownPolicies};
use crate::item::list::filled;
use crate::pod_roles::spec::PodIdentity;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Addon {
    /// Its name in EKS's catalogue.
    #[serde(default)]
    #[schemars(extend("x-edit" = Edit::Replaces))]
    pub name: String,
    /// A version, the start of one, or `latest`. A new add-on otherwise gets EKS's default.
    pub version: Option<String>,
    /// Its settings, as JSON or YAML text.
    #[schemars(extend("x-verbatim" = true, "x-secret" = true))]
    pub configuration_values: Option<String>,
    /// What EKS does about fields that were changed inside the cluster.
    #[schemars(extend("x-edit" = Edit::OnUse))]
    pub resolve_conflicts: Option<Conflicts>,
    /// Where it is installed.
    #[schemars(extend("x-edit" = Edit::Replaces))]
    pub namespace_config: Option<NamespaceConfig>,
    /// Its tags.
    pub tags: Option<Tags>,
    /// A role of yours, which it assumes through the OIDC provider.
    #[serde(rename = "serviceAccountRoleARN")]
    pub service_account_role_arn: Option<String>,
    /// Managed policies for a role that it assumes through the OIDC provider.
    #[serde(rename = "attachPolicyARNs")]
    pub attach_policy_arns: Option<Vec<String>>,
    /// An inline policy for that role.
    pub attach_policy: Option<PolicyDocument>,
    /// Ready-made policies for that role.
    pub well_known_policies: Option<WellKnownPolicies>,
    /// That role's permissions boundary.
    pub permissions_boundary: Option<String>,
    /// The service accounts that may assume that role, each as `NAME` or `NAMESPACE/NAME`, where `*`
    /// stands for any text. A new role otherwise trusts the add-on's own. eksctl lacks this field.
    pub trusted_service_accounts: Option<Vec<String>>,
    /// The roles that its service accounts assume through EKS Pod Identity.
    pub pod_identity_associations: Option<Vec<PodIdentity>>,
    /// Gives it the pod identities and policies that EKS recommends.
    pub use_default_pod_identity_associations: Option<bool>,
    /// The plan is refused unless one of these publishes it.
    #[schemars(extend("x-edit" = Edit::OnUse))]
    pub publishers: Option<Vec<String>>,
    /// The plan is refused unless it is of one of these types.
    #[schemars(extend("x-edit" = Edit::OnUse))]
    pub types: Option<Vec<String>>,
    /// The plan is refused unless one of these owns it.
    #[schemars(extend("x-edit" = Edit::OnUse))]
    pub owners: Option<Vec<String>>,
}

impl Addon {
    /// EKS's names are in lower case, and eksctl takes any.
    pub fn name(&self) -> String {
        self.name.to_lowercase()
    }

    pub fn namespace(&self) -> Option<&str> {
        filled(&self.namespace_config.as_ref()?.namespace)
    }

    /// The role that it assumes through the OIDC provider.
    pub fn role(&self) -> RoleSpec<'_> {
        RoleSpec::new(
            &const { RoleKeys::attaching("serviceAccountRoleARN") },
            (&self.service_account_role_arn, &self.permissions_boundary),
            (&self.attach_policy_arns, &self.attach_policy),
            self.well_known_policies,
        )
    }

    pub fn identities(&self) -> &[PodIdentity] {
        self.pod_identity_associations.as_deref().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Conflicts {
    None,
    Overwrite,
    Preserve,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NamespaceConfig {
    /// A namespace, in place of the add-on's usual one.
    pub namespace: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
pub struct AddonsConfig {
    /// Add-ons that have no role get the pod identities that EKS recommends.
    #[schemars(extend("x-edit" = Edit::InPlace))]
    pub auto_apply_pod_identity_associations: bool,
    /// A new cluster gets only the add-ons that the files list.
    #[schemars(extend("x-edit" = Edit::OnUse))]
    pub disable_default_addons: bool,
}
