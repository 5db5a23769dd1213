//! `iam.serviceAccounts`: each one's role, and its object in the cluster.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::{Action, Address, Change, Input, StepId};

use super::oidc::PlannedOidc;
use crate::access::plan::planned::PlannedAccess;
use crate::item::list::filled;
use crate::item::object::shown;
use crate::item::plan::{edit_of, known, prune, sources};
use crate::item_stack::{ItemStack, StackRequest};
use crate::kube_objects::ServiceAccountId;
use crate::pod_roles::apply::PodRoleOp;
use crate::pod_roles::model::{Meta, ROLE_ANNOTATION};
use crate::pod_roles::observe::{LiveAccount, LivePodRoles};
use crate::pod_roles::spec::ServiceAccount;
use crate::{Draft, ItemContext};

const KIND: &str = "serviceaccount";

/// What planning a service account needs.
#[derive(Clone, Copy)]
pub struct AccountPlanner<'a> {
    pub cx: ItemContext<'a>,
    pub live: &'a LivePodRoles,
    pub access: &'a PlannedAccess<'a>,
    pub oidc: &'a PlannedOidc,
}

impl AccountPlanner<'_> {
    /// Plans those in the files, and gives the ARNs of their roles.
    pub fn plan_declared(self, draft: &mut Draft) -> BTreeSet<String> {
        let specs = self.cx.cluster.config.service_accounts().iter();
        specs.filter_map(|spec| self.plan_one(draft, spec, Vec::new())).collect()
    }

    /// Plans one, and gives its role's ARN if that is known. `after` is what its role waits for.
    pub fn plan_one(
        self,
        draft: &mut Draft,
        spec: &ServiceAccount,
        after: Vec<StepId>,
    ) -> Option<String> {
        let (cx, account, role_spec) = (self.cx, spec.account(), spec.role());
        let address = cx.item_address(KIND, &account.to_string());
        let item = ItemStack::ServiceAccountRole(account.clone());
        let (had_role, issuer) =
            (cx.stack_of(&item).is_some(), self.oidc.require(draft, &address)?);
        let tags = spec.tags.clone().unwrap_or_default();
        let has_idle_tags = role_spec.own.is_some() && !tags.is_empty();
        let role = match role_spec.own {
            Some(arn) => Input::Known(arn.to_owned()),
            None => {
                let pattern = filled(&spec.subject_pattern);
                let subject = format!("{}:{}", account.namespace, pattern.unwrap_or(&account.name));
                let (subjects, is_pattern) = ([subject].into(), pattern.is_some());
                let role =
                    StackRequest::oidc_role(cx, item, &role_spec, issuer, subjects, is_pattern);
                StackRequest { tags, after, ..role }.plan_role(cx, draft)?
            }
        };
        let meta = Meta {
            labels: spec.metadata.labels.clone().unwrap_or_default(),
            annotations: spec.metadata.annotations.clone().unwrap_or_default(),
        };
        if spec.has_object() {
            self.plan_object(draft, &address, account, meta, Some(role.clone()), had_role);
        } else if meta != Meta::default() {
            draft.notice(&address, "has roleOnly, so its labels and annotations are not applied");
        }
        if has_idle_tags {
            draft.notice(&address, "uses a role of yours, so its tags are not applied");
        }
        known([&role]).next()
    }

    /// Makes or edits the object. With `is_claimed`, one that someone else made needs no `--adopt`.
    pub fn plan_object(
        self,
        draft: &mut Draft,
        address: &Address,
        account: ServiceAccountId,
        meta: Meta,
        role: Option<Input>,
        is_claimed: bool,
    ) {
        let mut wanted = meta.clone();
        let annotation = role.as_ref().map(|it| (ROLE_ANNOTATION.to_owned(), shown(it).to_owned()));
        wanted.annotations.extend(annotation);
        let mut after: Vec<_> = sources(&role).collect();
        // An object whose role is new must be written, whether or not it can be read.
        let is_new =
            |it: &Change| it.action != Action::Update && it.address.relative_to(address).is_some();
        if after.is_empty()
            && draft.first(is_new).is_none()
            && self.access.skips_kubernetes(draft, address)
        {
            return;
        }
        let live = self.live.accounts.get(&account);
        let change = match live {
            None => {
                Change::new(address.clone(), Action::Create).with_fields(wanted.fields().added())
            }
            Some(LiveAccount { meta: now, ours }) => {
                let mut fields = now.fields().diff(&wanted.fields());
                fields.retain(|it| {
                    !it.after.is_null() || (role.is_some() && ours.contains(&it.path))
                });
                if fields.is_empty() {
                    return;
                }
                let note = "pods get a new role only when they are made again";
                let is_new_role = fields.iter().any(|field| field.path.ends_with(ROLE_ANNOTATION));
                let change = edit_of(address, fields);
                if is_new_role { change.note(note) } else { change }
            }
        };
        if live.is_some_and(|live| !live.is_ours()) && !is_claimed && !self.cx.options.adopt {
            let reason = "the service account exists, and neither keelctl nor eksctl made it";
            let hint = "Set roleOnly: true to leave the object alone, or let keelctl annotate it with --adopt.";
            return draft.refuse(address, reason, hint);
        }
        let change = draft.show(change);
        after.extend(self.access.use_kubernetes(draft, address));
        draft.item_step(change, "write", after, PodRoleOp::PutAccount { account, meta, role });
    }

    /// Decides about the objects that name a role and that the files do not describe, and gives the
    /// roles of those that stay. One that moves to a pod identity waits for its step in `identities`.
    pub fn plan_undeclared(
        self,
        draft: &mut Draft,
        identities: &BTreeMap<ServiceAccountId, StepId>,
    ) -> BTreeSet<String> {
        let (cx, config, mut roles) = (self.cx, &self.cx.cluster.config, BTreeSet::new());
        let list = config.service_accounts();
        let mut declared: BTreeSet<_> = list.iter().map(ServiceAccount::account).collect();
        declared.insert(ServiceAccountId::of_cni());
        if config.karpenter.is_some() || cx.stack_of(&ItemStack::Karpenter).is_some() {
            declared.insert(ServiceAccountId::of_karpenter());
        }
        for (account, live) in &self.live.accounts {
            let Some(role) = live.meta.annotations.get(ROLE_ANNOTATION) else { continue };
            if list.iter().any(|it| it.account() == *account && it.has_object()) {
                continue;
            }
            let is_karpenters =
                config.karpenter.is_some() && *account == ServiceAccountId::of_karpenter();
            let has_moved = config.has_only_pod_identity(account) && !is_karpenters;
            let is_declared = declared.contains(account) && !has_moved;
            let address = cx.item_address(KIND, &account.to_string());
            if live.is_ours()
                && !is_declared
                && let Some(change) = prune(cx, draft, &address, has_moved || list.is_given())
            {
                let (change, op) = removal(change, account.clone(), live, has_moved);
                let change = draft.show(change);
                let mut after = self.access.use_kubernetes(draft, &address);
                after.extend(identities.get(account).cloned());
                draft.item_step(change, "delete", after, op);
                continue;
            }
            let has_own_role =
                cx.stack_of(&ItemStack::ServiceAccountRole(account.clone())).is_some();
            if has_own_role && !live.is_ours() && !is_declared {
                let message = "not in these files; left alone with its role, since something else made the object";
                draft.notice(&address, message);
            }
            roles.insert(role.clone());
        }
        roles
    }
}

/// A pruned object is deleted only if keelctl or eksctl made it, and no pod identity needs it.
fn removal(
    change: Change,
    account: ServiceAccountId,
    live: &LiveAccount,
    has_moved: bool,
) -> (Change, PodRoleOp) {
    let note = match (has_moved, live.is_made_by_tool()) {
        (true, _) => {
            "the object stays for its pod identity, which pods get when they are made again"
        }
        (false, false) => "the object stays, without what keelctl set",
        (false, true) => return (change, PodRoleOp::DeleteAccount(account)),
    };
    (change.note(note), PodRoleOp::ReleaseAccount(account))
}
