//! The lists of items in a `ClusterConfig`, and the stacks that those items may need.

use keelctl_manifest::FieldPath;

use crate::ClusterConfig;
use crate::access::spec::{AccessEntry, IdentityMapping, IdentityProvider};
use crate::addon::spec::{Addon, AddonsConfig};
use crate::capability::spec::Capability;
use crate::fargate::spec::FargateProfile;
use crate::item::list::List;
use crate::item_stack::ItemStack;
use crate::kube_objects::ServiceAccountId;
use crate::pod_roles::model::IDENTITY_AGENT;
use crate::pod_roles::spec::{PodIdentity, ServiceAccount};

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
    /// Whether the files give a service account a pod identity, and no role for the OIDC provider.
    pub fn has_only_pod_identity(&self, account: &ServiceAccountId) -> bool {
        self.pod_identities().iter().any(|it| it.account() == *account)
            && self.service_accounts().iter().all(|it| it.account() != *account)
    }

    /// Whether the files have pod identities, or their agent.
    pub fn uses_pod_identity(&self) -> bool {
        self.pod_identities().iter().next().is_some()
            || self.addons().iter().any(|it| {
                it.name() == IDENTITY_AGENT
                    || !it.identities().is_empty()
                    || it.use_default_pod_identity_associations == Some(true)
            })
    }

    /// The stacks that the files may need, each with the item that asks for it.
    pub fn item_stacks(&self) -> Vec<(FieldPath, ItemStack)> {
        let mut stacks = Vec::new();
        for (path, it) in self.service_accounts().with_paths() {
            stacks.push((path, ItemStack::ServiceAccountRole(it.account())));
        }
        for (path, it) in self.pod_identities().with_paths() {
            stacks.push((path, ItemStack::PodIdentityRole(it.account())));
        }
        for (path, it) in self.access_entries().with_paths() {
            stacks.push((path, ItemStack::access_entry(&it.principal_arn)));
        }
        for (path, it) in self.capabilities().with_paths() {
            stacks.push((path.clone(), ItemStack::Capability(it.name.clone())));
            stacks.push((path, ItemStack::CapabilityRole(it.name.clone())));
        }
        for (path, addon) in self.addons().with_paths() {
            stacks.extend(addon.identities().iter().map(|it| {
                let account = it.service_account_name.clone();
                (path.clone(), ItemStack::AddonIdentityRole { addon: addon.name(), account })
            }));
            stacks.push((path, ItemStack::AddonRole(addon.name())));
        }
        if self.karpenter.is_some() {
            let role = ItemStack::ServiceAccountRole(ServiceAccountId::of_karpenter());
            let by_identity = ItemStack::PodIdentityRole(ServiceAccountId::of_karpenter());
            let by_identity =
                Some(by_identity).filter(|it| stacks.iter().all(|(_, other)| other != it));
            let own = [ItemStack::Karpenter, role].into_iter().chain(by_identity);
            stacks.extend(own.map(|item| (FieldPath::dotted("karpenter"), item)));
        }
        stacks
    }
}
