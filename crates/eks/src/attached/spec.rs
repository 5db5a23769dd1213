//! The lists of things that hang on a cluster, and the roles that their items ask for.

use keelctl_manifest::FieldPath;

use super::part::{Account, Part};
use crate::access::spec::{AccessEntry, IdentityMapping, IdentityProvider};
use crate::addon::spec::{Addon, AddonsConfig};
use crate::capability::spec::Capability;
use crate::fargate::spec::FargateProfile;
use crate::iam::policies::{Grants, WellKnownPolicies};
use crate::pod_roles::spec::{PodIdentity, PolicyDocument, ServiceAccount};
use crate::spec::Cluster;
use crate::spec::cluster::ClusterConfig;

/// As in eksctl, an empty text is unset.
pub fn filled(text: &Option<String>) -> Option<&str> {
    crate::network::spec::given(text).map(String::as_str)
}

/// A list that the files may have, with its place in them.
pub struct List<'a, T> {
    path: &'static str,
    items: Option<&'a Vec<T>>,
}

impl<'a, T> List<'a, T> {
    /// Whether the files have it, even empty. `--prune` touches no other.
    pub fn is_given(&self) -> bool {
        self.items.is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.items.into_iter().flatten()
    }

    pub fn with_paths(&self) -> impl Iterator<Item = (FieldPath, &'a T)> + use<'a, T> {
        let path = FieldPath::dotted(self.path);
        self.iter().enumerate().map(move |(index, item)| (path.index(index), item))
    }
}

impl ClusterConfig {
    pub fn with_oidc(&self) -> Option<bool> {
        self.iam.as_ref()?.with_oidc
    }

    pub fn addons_config(&self) -> AddonsConfig {
        self.addons_config.unwrap_or_default()
    }

    pub fn service_accounts(&self) -> List<'_, ServiceAccount> {
        let items = self.iam.as_ref().and_then(|iam| iam.service_accounts.as_ref());
        List { path: "iam.serviceAccounts", items }
    }

    pub fn pod_identities(&self) -> List<'_, PodIdentity> {
        let items = self.iam.as_ref().and_then(|iam| iam.pod_identity_associations.as_ref());
        List { path: "iam.podIdentityAssociations", items }
    }

    pub fn access_entries(&self) -> List<'_, AccessEntry> {
        let items = self.access_config.as_ref().and_then(|it| it.access_entries.as_ref());
        List { path: "accessConfig.accessEntries", items }
    }

    pub fn addons(&self) -> List<'_, Addon> {
        List { path: "addons", items: self.addons.as_ref() }
    }

    pub fn mappings(&self) -> List<'_, IdentityMapping> {
        List { path: "iamIdentityMappings", items: self.iam_identity_mappings.as_ref() }
    }

    pub fn identity_providers(&self) -> List<'_, IdentityProvider> {
        List { path: "identityProviders", items: self.identity_providers.as_ref() }
    }

    pub fn fargate_profiles(&self) -> List<'_, FargateProfile> {
        List { path: "fargateProfiles", items: self.fargate_profiles.as_ref() }
    }

    pub fn capabilities(&self) -> List<'_, Capability> {
        List { path: "capabilities", items: self.capabilities.as_ref() }
    }
}

impl Cluster {
    /// The stacks that the files may need, each with the item that asks for it.
    pub(crate) fn parts(&self) -> Vec<(FieldPath, Part)> {
        let config = &self.config;
        let mut parts = Vec::new();
        for (path, it) in config.service_accounts().with_paths() {
            parts.push((path, Part::ServiceAccountRole(it.account())));
        }
        for (path, it) in config.pod_identities().with_paths() {
            parts.push((path, Part::PodIdentityRole(it.account())));
        }
        for (path, it) in config.access_entries().with_paths() {
            parts.push((path, Part::access_entry(&it.principal_arn)));
        }
        for (path, it) in config.capabilities().with_paths() {
            parts.push((path.clone(), Part::Capability(it.name.clone())));
            parts.push((path, Part::CapabilityRole(it.name.clone())));
        }
        for (path, addon) in config.addons().with_paths() {
            parts.extend(addon.identities().iter().map(|it| {
                let account = it.service_account_name.clone();
                (path.clone(), Part::AddonIdentityRole { addon: addon.name(), account })
            }));
            parts.push((path, Part::AddonRole(addon.name())));
        }
        if config.karpenter.is_some() {
            let own = [Part::Karpenter, Part::ServiceAccountRole(Account::of_karpenter())];
            parts.extend(own.map(|part| (FieldPath::dotted("karpenter"), part)));
        }
        parts
    }
}

/// The keys under which a kind of item describes its role.
#[derive(Debug)]
pub struct RoleKeys {
    pub own: &'static str,
    pub managed: &'static str,
    pub inline: &'static str,
    pub boundary: &'static str,
}

impl RoleKeys {
    const fn attaching(own: &'static str) -> Self {
        let (managed, inline) = ("attachPolicyARNs", "attachPolicy");
        Self { own, managed, inline, boundary: "permissionsBoundary" }
    }
}

/// What an item says of its role.
#[derive(Clone, Debug)]
pub struct RoleSpec<'a> {
    pub keys: &'static RoleKeys,
    /// The ARN of a role of the user's, in place of all the rest.
    pub own: Option<&'a str>,
    pub name: Option<&'a str>,
    pub boundary: Option<&'a str>,
    pub managed: &'a [String],
    pub grants: Grants,
    pub inline: Option<&'a PolicyDocument>,
    pub inline_name: Option<&'a str>,
}

impl<'a> RoleSpec<'a> {
    fn new(
        keys: &'static RoleKeys,
        (own, boundary): (&'a Option<String>, &'a Option<String>),
        (managed, inline): (&'a Option<Vec<String>>, &'a Option<PolicyDocument>),
        well_known: Option<WellKnownPolicies>,
    ) -> Self {
        Self {
            keys,
            own: filled(own),
            name: None,
            boundary: filled(boundary),
            managed: managed.as_deref().unwrap_or_default(),
            grants: well_known.unwrap_or_default().grants(),
            inline: inline.as_ref().filter(|document| !document.is_empty()),
            inline_name: None,
        }
    }

    pub fn has_policies(&self) -> bool {
        !self.managed.is_empty() || self.inline.is_some() || self.grants != Grants::default()
    }
}

impl ServiceAccount {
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

impl Addon {
    /// The role that it assumes through the OIDC provider.
    pub fn role(&self) -> RoleSpec<'_> {
        RoleSpec::new(
            &const { RoleKeys::attaching("serviceAccountRoleARN") },
            (&self.service_account_role_arn, &self.permissions_boundary),
            (&self.attach_policy_arns, &self.attach_policy),
            self.well_known_policies,
        )
    }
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
}
