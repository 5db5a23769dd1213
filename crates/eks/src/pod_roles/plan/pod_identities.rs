//! `iam.podIdentityAssociations`: each one's role, and its association in EKS.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::{Action, Address, Change, Input, StepId};
use keelctl_stack::DeployPath;

use super::inherited;
use super::service_accounts::AccountPlanner;
use crate::dropped_karpenter::why_kept;
use crate::item::list::filled;
use crate::item::plan::{ObjectEdit, known, prune, show_new_object, sources};
use crate::item_stack::{ItemStack, StackRequest};
use crate::kube_objects::ServiceAccountId;
use crate::marks::Marks;
use crate::pod_roles::apply::PodRoleOp;
use crate::pod_roles::model::{Association, IDENTITY_AGENT, Meta};
use crate::pod_roles::spec::PodIdentity;
use crate::role_stack::model::Trust;
use crate::role_stack::plan::service_role;
use crate::{Draft, ItemContext};

const KIND: &str = "podidentity";

#[derive(Default)]
pub struct PlannedIdentities {
    /// The steps that make new ones.
    pub created: BTreeMap<ServiceAccountId, StepId>,
    /// The ARNs of the roles of those that stay.
    pub roles: BTreeSet<String>,
    /// Whether there are any once this plan is applied, add-ons' own aside.
    pub any_remain: bool,
}

pub fn plan(accounts: AccountPlanner, draft: &mut Draft) -> PlannedIdentities {
    let (cx, mut identities) = (accounts.cx, PlannedIdentities::default());
    let list = cx.cluster.config.pod_identities();
    for spec in list.iter() {
        identities.any_remain = true;
        declared(accounts, draft, spec, &mut identities);
    }
    for (account, live) in &accounts.live.associations {
        if live.model.is_of_addon || list.iter().any(|spec| spec.account() == *account) {
            continue;
        }
        if *account == ServiceAccountId::of_karpenter()
            && let Some(stack) = cx.stack_of(&ItemStack::Karpenter)
        {
            // It stays and goes with Karpenter.
            identities.any_remain |= cx.cluster.config.karpenter.is_some()
                || !cx.options.prune
                || why_kept(cx.cluster, stack, cx.options.adopt).is_some();
            continue;
        }
        let address = cx.item_address(KIND, &account.to_string());
        if let Some(change) = prune(cx, draft, &address, list.is_given()) {
            let (change, id) = (draft.show(change), live.model.id.clone());
            draft.item_step(change, "delete", [], PodRoleOp::DeleteAssociation(id));
        } else {
            identities.roles.extend(known([&live.model.settings.role]));
            identities.any_remain = true;
        }
    }
    identities
}

/// Refuses a new pod identity at `address` if nothing would hand pods its credentials.
pub fn require_agent(cx: ItemContext, draft: &mut Draft, address: &Address) {
    let is_declared = cx.cluster.config.addons().iter().any(|it| it.name() == IDENTITY_AGENT);
    if !(is_declared || cx.planned.is_auto_mode || cx.live.addons.contains_key(IDENTITY_AGENT)) {
        let reason = "pod identity needs its agent, and the cluster has none";
        draft.refuse(address, reason, format!("Add {IDENTITY_AGENT} to `addons`."));
    }
}

pub fn declared(
    accounts: AccountPlanner,
    draft: &mut Draft,
    spec: &PodIdentity,
    identities: &mut PlannedIdentities,
) {
    let (AccountPlanner { cx, .. }, account) = (accounts, spec.account());
    let (address, tags) = (cx.item_address(KIND, &account.to_string()), spec.tags.as_ref());
    let live = accounts.live.associations.get(&account);
    if live.is_some_and(|live| live.model.is_of_addon) {
        let hint = "Move it to that add-on's podIdentityAssociations.";
        return draft.refuse(&address, "an add-on holds this service account's pod identity", hint);
    }
    let item = ItemStack::PodIdentityRole(account.clone());
    let old_stack = inherited::stack_of(accounts, spec);
    let trusted = old_stack.and_then(|stack| inherited::plan(accounts, draft, spec, stack));
    let role = match old_stack.filter(|_| spec.role().own.is_none()) {
        Some(stack) => StackRequest {
            inherited: Some(stack.id.clone()),
            tags: tags.cloned().unwrap_or_default(),
            after: Vec::from_iter(trusted.clone()),
            ..StackRequest::role(cx, item, &spec.role(), Trust::PODS)
        }
        .plan_role(cx, draft),
        None => service_role(cx, draft, item, &spec.role(), tags),
    };
    let is_busy = |stack| DeployPath::of(Some(stack)) == DeployPath::Stabilize;
    let Some(role) = role.filter(|_| !old_stack.is_some_and(is_busy)) else { return };
    identities.roles.extend(known([&role]));
    let mut declared_accounts = cx.cluster.config.service_accounts().iter();
    let has_object = declared_accounts.any(|it| it.account() == account && it.has_object());
    if spec.create_service_account == Some(true) && !has_object {
        let address = address.join("serviceaccount");
        accounts.plan_object(draft, &address, account.clone(), Meta::default(), None, true);
    }

    let mut marks = live.map(|live| Marks::read(&live.tags)).unwrap_or_default();
    let settings = settings(spec, role, live.map(|live| &live.model.settings), &mut marks);
    let after: Vec<_> =
        cx.planned.ready.iter().cloned().chain(sources([&settings.role])).chain(trusted).collect();
    let Some(live) = live else {
        require_agent(cx, draft, &address);
        let change = Change::new(address, Action::Create).with_fields(settings.fields().added());
        let (change, tags) = show_new_object(draft, change, &mut marks, tags);
        let op = PodRoleOp::CreateAssociation { account: account.clone(), settings, tags };
        identities.created.insert(account, draft.item_step(change, "create", after, op));
        return;
    };
    let (id, was) = (live.model.id.clone(), live.model.settings.clone());
    let fields = was.fields().diff(&settings.fields());
    let op = PodRoleOp::UpdateAssociation { id, was, settings };
    ObjectEdit { address: &address, live, marks, tags }.plan(
        draft,
        fields,
        |draft, change, begun| {
            Some(draft.item_step(change, "update", after.into_iter().chain(begun), op))
        },
    );
}

/// What the association becomes, keeping whatever others gave it.
fn settings(
    spec: &PodIdentity,
    role: Input,
    now: Option<&Association>,
    marks: &mut Marks,
) -> Association {
    let owned = |text| filled(text).map(str::to_owned);
    let target_role = now.and_then(|it| it.target_role.clone());
    let omits = now.and_then(|it| it.omits_session_tags.then_some(true));
    Association {
        role,
        target_role: marks.choose("targetRoleARN", owned(&spec.target_role_arn), target_role),
        omits_session_tags: marks.choose("disableSessionTags", spec.disable_session_tags, omits)
            == Some(true),
        policy: marks.choose("policy", owned(&spec.policy), now.and_then(|it| it.policy.clone())),
    }
}
