//! Who may use the cluster: access entries, aws-auth's rows and the identity provider.

use std::collections::BTreeMap;

use super::exporter::Exporter;
use crate::access::aws_auth::AwsAuth;
use crate::access::model::{Entry, Scopes};
use crate::access::spec::{
    AccessEntry, AccessPolicy, AccessScope, EntryType, IdentityMapping, IdentityProvider,
    MappedService, Protocol, ScopeType,
};
use crate::access::template::EntryStack;
use crate::iam::Arn;
use crate::item::object::EksObject;
use crate::item_stack::ItemStack;
use crate::marks::{Marks, users_own};
use crate::values::{filled, texts, unless};

pub(super) fn access_policies(scopes: &Scopes) -> Option<Vec<AccessPolicy>> {
    let policies = scopes.iter().map(|(arn, namespaces)| AccessPolicy {
        policy_arn: arn.clone(),
        access_scope: AccessScope {
            scope_type: ScopeType::of(namespaces),
            namespaces: texts(namespaces),
        },
    });
    filled(policies.collect())
}

impl Exporter<'_> {
    /// Those that a file declared, and in another tool's cluster all that are for people and programs.
    pub(super) fn access_entries(&self) -> Vec<AccessEntry> {
        let entries = self.seen.items.access.entries.iter();
        let declared =
            entries.filter_map(|(arn, live)| Some((arn, self.declared_entry(arn, live)?)));
        declared
            .map(|(arn, entry)| AccessEntry {
                principal_arn: arn.clone(),
                entry_type: unless(entry.entry_type, EntryType::Standard),
                kubernetes_groups: entry.groups.and_then(texts),
                kubernetes_username: entry.username,
                access_policies: access_policies(&entry.policies),
            })
            .collect()
    }

    fn declared_entry(&self, arn: &str, live: &EksObject<Entry>) -> Option<Entry> {
        if let Some((_, template)) = self.stack_of(&ItemStack::access_entry(arn)) {
            return EntryStack::read(template).ok();
        }
        let is_of_capability =
            self.seen.items.capabilities.values().any(|it| it.model.role.as_deref() == Some(arn));
        let is_to_adopt = self.stack.is_none()
            && !Marks::are_on(&live.tags)
            && live.model.entry_type == EntryType::Standard
            && !arn.contains(":role/aws-service-role/");
        let is_named = |name: &String| {
            Marks::read(&live.tags).was_set("username")
                || (is_to_adopt && *name != Entry::default_username(arn))
        };
        let username = live.model.username.clone().filter(is_named);
        ((Marks::are_on(&live.tags) || is_to_adopt) && !is_of_capability)
            .then(|| Entry { username, ..live.model.clone() })
    }

    pub(super) fn identity_mappings(&mut self) -> Vec<IdentityMapping> {
        let (access, none) = (&self.seen.items.access, Ok(AwsAuth::default()));
        let auth = match access.aws_auth.as_ref().unwrap_or(&none) {
            Ok(auth) => auth,
            Err(reason) => {
                self.omit("iamIdentityMappings", reason);
                return Vec::new();
            }
        };
        // Of several rows for one subject, the last counts.
        let rows: BTreeMap<_, _> = auth.rows.iter().map(|row| (&row.subject, row)).collect();
        let rows = rows.into_values().filter(|row| {
            (!row.is_for_nodes() || auth.ours.contains(&row.subject)) && !row.is_for_emr()
        });
        let rows = rows.map(|row| {
            let is_arn = Arn::parse(&row.subject).is_some();
            IdentityMapping {
                arn: is_arn.then(|| row.subject.clone()),
                account: (!is_arn).then(|| row.subject.clone()),
                username: row.username.clone(),
                groups: texts(&row.groups),
                ..IdentityMapping::default()
            }
        });
        let services = access.emr_grants.keys().map(|namespace| IdentityMapping {
            service_name: Some(MappedService::EmrContainers),
            namespace: Some(namespace.clone()),
            ..IdentityMapping::default()
        });
        rows.chain(services).collect()
    }

    pub(super) fn identity_providers(&self) -> Vec<IdentityProvider> {
        let providers =
            self.seen.items.access.providers.iter().filter(|(_, it)| it.status != "DELETING");
        providers
            .map(|(name, live)| {
                let provider = live.model.clone();
                IdentityProvider {
                    protocol: Protocol::Oidc,
                    name: name.clone(),
                    issuer_url: provider.issuer_url,
                    client_id: provider.client_id,
                    username_claim: provider.username_claim,
                    username_prefix: provider.username_prefix,
                    groups_claim: provider.groups_claim,
                    groups_prefix: provider.groups_prefix,
                    required_claims: filled(provider.required_claims),
                    tags: users_own(&live.tags),
                }
            })
            .collect()
    }
}
