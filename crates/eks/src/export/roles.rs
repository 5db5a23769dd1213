//! The roles that pods assume: service accounts and pod identities.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_stack::Tags;
use serde_json::{Map, Value, json};

use super::exporter::Exporter;
use crate::iam::{PolicyDocument, WellKnownPolicies, policies};
use crate::item::object::shown;
use crate::item_stack::{ItemStack, StackModel};
use crate::kube_objects::{APPLIED, ServiceAccountId};
use crate::marks::users_tags;
use crate::pod_roles::model::{MADE_BY_TOOL, Meta, ROLE_ANNOTATION};
use crate::pod_roles::observe::LiveAccount;
use crate::pod_roles::spec::{PodIdentity, ServiceAccount, ServiceAccountMetadata};
use crate::role_stack::model::{RoleStack, Subjects, Trust};
use crate::role_stack::template::{OLD_EBS_POLICY, ROLE_OUTPUT};
use crate::values::{filled, if_on, texts};

/// What the name of the user's inline policy ends in, unless a pod identity names it.
const USUAL_POLICY: &str = "Policy1";
const KUBECTLS_RECORD: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// A role in a stack of its own, in the terms that every kind of item has for it.
#[derive(Default)]
pub(super) struct StackRole {
    pub arn: String,
    pub name: Option<String>,
    pub boundary: Option<String>,
    /// All its managed policies, and those that no switch stands for.
    pub all_managed: Option<Vec<String>>,
    pub managed: Option<Vec<String>>,
    pub switches: Option<WellKnownPolicies>,
    pub inline: Option<PolicyDocument>,
    pub inline_name: Option<String>,
    pub subject_pattern: Option<String>,
    /// The service accounts that a file named for an add-on's role.
    pub trusted: Option<Vec<String>>,
    pub tags: Option<Tags>,
}

/// The switches that a role has all the policies of, and the managed policies that they leave.
fn switches(role: &RoleStack) -> (Option<WellKnownPolicies>, BTreeSet<String>) {
    let read = |keys: Value| serde_json::from_value::<WellKnownPolicies>(keys).ok();
    let (mut on, mut rest) = (Map::new(), role.managed.keys().cloned().collect::<BTreeSet<_>>());
    for key in json!(WellKnownPolicies::default()).as_object().into_iter().flat_map(Map::keys) {
        let only = read(json!({key: true})).unwrap_or_default();
        let (grants, arn) = (only.grants(), policies::managed_arn);
        let managed =
            grants.managed.iter().map(|it| arn(it).replace("${AWS::Partition}", role.partition));
        let managed: BTreeSet<String> = managed.collect();
        let has_all = managed.is_subset(&rest)
            && grants.inline.keys().all(|id| role.ready_made.contains(*id));
        if has_all || (only.ebs_csi_controller && role.ready_made.contains(OLD_EBS_POLICY)) {
            on.insert(key.clone(), true.into());
            rest = &rest - &managed;
        }
    }
    (filled(on).and_then(|on| read(on.into())), rest)
}

pub(super) fn oidc_trust() -> Trust {
    Trust::Oidc { issuer: String::new(), subjects: BTreeSet::new(), is_pattern: false }
}

/// The labels and annotations that a file gave the object, or could have.
fn metadata(account: &ServiceAccountId, object: Option<&LiveAccount>) -> ServiceAccountMetadata {
    let own = |prefix: &str, of: fn(&Meta) -> &BTreeMap<String, String>| {
        let object = object?;
        let mut entries = of(&object.meta).clone();
        entries.retain(|key, _| {
            ![MADE_BY_TOOL.0, ROLE_ANNOTATION, APPLIED, KUBECTLS_RECORD].contains(&key.as_str())
                && (object.is_made_by_tool() || object.ours.contains(&format!("{prefix}.{key}")))
        });
        filled(entries)
    };
    ServiceAccountMetadata {
        name: account.name.clone(),
        namespace: Some(account.namespace.clone()),
        labels: own(Meta::LABELS, |meta| &meta.labels),
        annotations: own(Meta::ANNOTATIONS, |meta| &meta.annotations),
    }
}

impl Exporter<'_> {
    /// `None` if no stack holds `item` with a trust of this kind.
    pub(super) fn stack_role(&self, item: &ItemStack, trust: Trust) -> Option<StackRole> {
        let (stack, template) = self.stack_of(item)?;
        let mut blank =
            RoleStack::new(&PodIdentity::default().role(), trust, self.layout.partition);
        let role = blank.align_with(template).ok()?;
        let (switches, rest) = switches(&role);
        let may_be_named = role.trust == Trust::PODS;
        let inline = role.inline.filter(|(name, _)| may_be_named || name == USUAL_POLICY);
        Some(StackRole {
            arn: stack.outputs.get(ROLE_OUTPUT)?.clone(),
            name: role.name,
            boundary: role.boundary,
            all_managed: texts(role.managed.keys()),
            managed: texts(rest),
            switches,
            inline_name: inline
                .as_ref()
                .map(|(name, _)| name.clone())
                .filter(|it| it != USUAL_POLICY),
            inline: inline.and_then(|(_, document)| document.as_object().cloned()),
            subject_pattern: match &role.trust {
                Trust::Oidc { subjects, is_pattern: true, .. } => {
                    subjects.first().and_then(|it| Some(it.split_once(':')?.1.to_owned()))
                }
                _ => None,
            },
            trusted: match &role.trust {
                Trust::Oidc { subjects, .. } if role.subjects == Subjects::Chosen => {
                    filled(subjects.iter().map(|it| it.replace(':', "/")).collect())
                }
                _ => None,
            },
            tags: self.own_tags(&stack.tags),
        })
    }

    pub(super) fn service_accounts(&mut self) -> Vec<ServiceAccount> {
        let stacks = self.seen.live.other_stacks.iter();
        let in_stacks = stacks.filter_map(|stack| match ItemStack::of(stack, &self.live.name)? {
            ItemStack::ServiceAccountRole(account) => Some(account),
            _ => None,
        });
        let objects = self.seen.items.pod_roles.accounts.iter();
        let objects: BTreeMap<&ServiceAccountId, &LiveAccount> = objects
            .filter(|(_, it)| it.is_ours())
            .filter(|(_, it)| it.meta.annotations.contains_key(ROLE_ANNOTATION))
            .collect();
        let mut accounts: BTreeSet<ServiceAccountId> =
            in_stacks.chain(objects.keys().copied().cloned()).collect();
        if self.stack_of(&ItemStack::Karpenter).is_some() {
            accounts.remove(&ServiceAccountId::of_karpenter());
        }
        // Its role is a pod identity's now, whatever else it still trusts.
        accounts.retain(|account| {
            let [old, new] = [ItemStack::ServiceAccountRole, ItemStack::PodIdentityRole]
                .map(|item| self.stack_of(&item(account.clone())).map(|(stack, _)| &stack.id));
            old.is_none()
                || old != new
                || !self.seen.items.pod_roles.associations.contains_key(account)
        });
        let mut specs = Vec::new();
        for account in accounts {
            match self.service_account(&account, objects.get(&account).copied()) {
                Some(spec) => specs.push(spec),
                None if self.seen.items.pod_roles.associations.contains_key(&account) => {}
                None => self.omit(
                    format!("serviceaccount/{account}"),
                    "its role cannot be read, or IAM no longer trusts the cluster",
                ),
            }
        }
        specs
    }

    fn service_account(
        &self,
        account: &ServiceAccountId,
        object: Option<&LiveAccount>,
    ) -> Option<ServiceAccount> {
        self.seen.items.pod_roles.oidc.as_ref()?;
        let metadata = metadata(account, object);
        let assumed = object.and_then(|it| it.meta.annotations.get(ROLE_ANNOTATION));
        let role = self.stack_role(&ItemStack::ServiceAccountRole(account.clone()), oidc_trust());
        let Some(role) = role.filter(|role| assumed.is_none_or(|arn| *arn == role.arn)) else {
            return Some(ServiceAccount {
                metadata,
                attach_role_arn: Some(assumed?.clone()),
                ..Default::default()
            });
        };
        Some(ServiceAccount {
            metadata,
            attach_policy_arns: role.managed,
            attach_policy: role.inline,
            well_known_policies: role.switches,
            permissions_boundary: role.boundary,
            role_name: role.name,
            role_only: if_on(object.is_none() && self.seen.items.access.kubernetes_error.is_none()),
            subject_pattern: role.subject_pattern,
            tags: role.tags,
            ..ServiceAccount::default()
        })
    }

    /// An association's account and role, which is `item` if the cluster has that.
    pub(super) fn pod_identity(
        &self,
        account: &ServiceAccountId,
        item: &ItemStack,
        arn: &str,
    ) -> PodIdentity {
        let role = self.stack_role(item, Trust::PODS).filter(|role| role.arn == arn);
        let role_arn = role.is_none().then(|| arn.to_owned());
        let role = role.unwrap_or_default();
        PodIdentity {
            namespace: account.namespace.clone(),
            service_account_name: account.name.clone(),
            role_arn,
            role_name: role.name,
            permissions_boundary_arn: role.boundary,
            permission_policy_arns: role.managed,
            permission_policy: role.inline,
            permission_policy_name: role.inline_name,
            well_known_policies: role.switches,
            tags: role.tags,
            ..PodIdentity::default()
        }
    }

    pub(super) fn pod_identities(&self) -> Vec<PodIdentity> {
        let own =
            self.seen.items.pod_roles.associations.iter().filter(|(_, it)| !it.model.is_of_addon);
        own.map(|(account, live)| {
            let (settings, item) =
                (&live.model.settings, ItemStack::PodIdentityRole(account.clone()));
            let spec = self.pod_identity(account, &item, shown(&settings.role));
            // A file gives its tags to the role and the association alike.
            let of_role = self.stack_of(&item).filter(|_| spec.role_arn.is_none());
            let tags = users_tags(&live.tags).filter(|(key, value)| {
                of_role.is_none_or(|(stack, _)| stack.tags.get(*key) == Some(value))
            });
            let object = self.seen.items.pod_roles.accounts.get(account);
            PodIdentity {
                create_service_account: if_on(object.is_some_and(|it| {
                    it.is_made_by_tool() && !it.meta.annotations.contains_key(ROLE_ANNOTATION)
                })),
                target_role_arn: settings.target_role.clone(),
                disable_session_tags: if_on(settings.omits_session_tags),
                policy: settings.policy.clone(),
                tags: filled(tags.map(|(key, value)| (key.clone(), value.clone())).collect()),
                ..spec
            }
        })
        .collect()
    }
}
