//! Plans each capability's role, its stack, and more policies for the entry that EKS makes for it.

use std::collections::BTreeSet;

use keelctl_plan::{Action, Address, Change, Input, StepId, listed};

use super::apply::RestoreCapability;
use super::model::{CapabilitySettings, CapabilityStack};
use super::spec::{ArgoCd, Capability};
use crate::access::apply::entry::PutEntry;
use crate::access::apply::op::AccessOp;
use crate::access::model::{Entry, scopes};
use crate::access::observe::LiveAccess;
use crate::item::object::{EksObject, EksObjects};
use crate::item::plan::{edit_of, known, sources};
use crate::item_stack::{ItemStack, Pending, PlannedStack, StackRequest};
use crate::marks::Marks;
use crate::role_stack::plan::service_role;
use crate::{Draft, ItemContext};

const KIND: &str = "capability";
/// Stands in a template for the ARN of a role that does not exist yet.
const PENDING_ROLE: &str = "arn:aws:iam::000000000000:role/known-after-apply";

/// Gives the ARNs of the roles that capabilities assume once this plan is applied. The stack of an
/// undeclared one is pruned with the other undeclared stacks.
pub fn plan(
    cx: ItemContext,
    draft: &mut Draft,
    live: &EksObjects<CapabilitySettings>,
    access: &LiveAccess,
) -> BTreeSet<String> {
    let (list, mut roles) = (cx.cluster.config.capabilities(), BTreeSet::new());
    for spec in list.iter() {
        let live = live.get(&spec.name);
        check_live(cx, draft, &spec.name, live);
        let (item, tags) = (ItemStack::CapabilityRole(spec.name.clone()), spec.tags.as_ref());
        if let Some(role) = service_role(cx, draft, item, &spec.role(), tags) {
            roles.extend(known([&role]));
            declared(cx, draft, spec, role, live, access);
        }
    }
    for (name, live) in live.iter().filter(|(name, _)| list.iter().all(|it| it.name != **name)) {
        let has_stack = cx.stack_of(&ItemStack::Capability(name.clone())).is_some();
        if !has_stack {
            let message = "made by neither eksctl nor keelctl; left alone";
            draft.notice(&cx.item_address(KIND, name), message);
        }
        if !(has_stack && list.is_given() && cx.options.prune) {
            roles.extend(live.model.role.clone());
        }
    }
    roles
}

fn check_live(
    cx: ItemContext,
    draft: &mut Draft,
    name: &str,
    live: Option<&EksObject<CapabilitySettings>>,
) {
    let address = cx.item_address(KIND, name);
    if !cx.planned.authentication.has_access_entries() {
        let reason = "a capability needs an access entry, and the mode CONFIG_MAP has none";
        let hint = "Set accessConfig.authenticationMode to API_AND_CONFIG_MAP.";
        draft.refuse(&address, reason, hint);
    }
    if live.is_some() && cx.stack_of(&ItemStack::Capability(name.to_owned())).is_none() {
        let reason = "a capability of this name exists, but no stack of eksctl or keelctl holds it";
        let hint = "keelctl leaves it alone. Delete it, or take it out of the files.";
        draft.refuse(&address, reason, hint);
    }
    if let Some(live) = live.filter(|live| !live.issues.is_empty()) {
        draft.notice(&address, format!("is {}: {}", live.status, listed(&live.issues)));
    }
}

fn declared(
    cx: ItemContext,
    draft: &mut Draft,
    spec: &Capability,
    role: Input,
    live: Option<&EksObject<CapabilitySettings>>,
    access: &LiveAccess,
) {
    let (name, address, mut pending) =
        (&spec.name, cx.item_address(KIND, &spec.name), Pending::default());
    let model = CapabilityStack {
        cluster: cx.name().to_owned(),
        name: name.clone(),
        kind: spec.kind,
        role: pending.text(&role, cx.cluster.stand_in(PENDING_ROLE)),
        propagation: spec.delete_propagation_policy.unwrap_or_default(),
        argo: spec.argo().cloned().map(ArgoCd::normalised),
    };
    let wanted = model.settings();
    let request = StackRequest {
        tags: spec.tags.clone().unwrap_or_default(),
        after: cx.planned.ready.iter().cloned().collect(),
        pending,
        was_emptied: live.is_none(),
        ..StackRequest::new(cx, ItemStack::Capability(name.clone()), model)
    };
    let Some(PlannedStack { mut step, applied, .. }) = request.plan(cx, draft) else {
        return;
    };
    if let Some((applied, live)) = applied.as_ref().zip(live) {
        // The stack's own update sends what is new in the files.
        let lost = wanted.without(&live.model).without(&wanted.without(&applied.settings()));
        let fields = live.model.fields().diff(&live.model.with(&lost).fields());
        if !fields.is_empty() {
            let change =
                draft.amend(edit_of(&address, fields).note("changed in EKS; it is put back"));
            let op = RestoreCapability { name: name.clone(), lost };
            step = Some(draft.item_step(change, "restore", step, op));
        }
    }
    // A capability that is made afresh gets a new entry.
    let entry = applied.and(known([&role]).next()).and_then(|arn| access.entries.get(&arn));
    grant_policies(draft, &address.join("access"), spec, role, entry, step);
}

fn grant_policies(
    draft: &mut Draft,
    address: &Address,
    spec: &Capability,
    role: Input,
    live: Option<&EksObject<Entry>>,
    after: Option<StepId>,
) {
    let only = |policies| Entry { policies, ..Entry::default() };
    let mut now = live.cloned().unwrap_or_default();
    now.model = only(now.model.policies);
    let mut marks = Marks::read(&now.tags);
    let target = only(scopes(spec.access_policies.as_ref())).over(&now.model, &mut marks);
    let fields = now.model.fields().diff(&target.fields());
    if fields.is_empty() && !Marks::are_unfinished(&now.tags) {
        return;
    }
    let action = if live.is_some() { Action::Update } else { Action::Create };
    let change = draft.show(Change { action, ..edit_of(address, fields) });
    let after: Vec<_> = after.into_iter().chain(sources([&role])).collect();
    let put =
        PutEntry { is_made_by_eks: true, ..PutEntry::between(role, &now, &target, &mut marks) };
    draft.item_step(change, "grant", after, AccessOp::PutEntry(put));
}
