//! `iam.withOIDC`: the IAM OIDC provider, through which IAM trusts the cluster's tokens.

use keelctl_plan::{Action, Address, Change, Fate, Input, Loss, listed};

use crate::item::plan::{distinct, is_deleted};
use crate::item_stack::ItemStack;
use crate::names::tag;
use crate::pod_roles::apply::{ISSUER_OUTPUT, PodRoleOp};
use crate::pod_roles::observe::Oidc;
use crate::{Draft, ItemContext, Op, names};

pub struct PlannedOidc {
    /// The cluster's issuer, if IAM trusts it once this plan is applied.
    pub issuer: Option<Input>,
    /// Whether the files ask for the provider, and it is new or keelctl made it.
    pub is_from_files: bool,
}

impl PlannedOidc {
    /// The issuer, for the item at `address`. Without a provider the plan is refused.
    pub fn require(&self, draft: &mut Draft, address: &Address) -> Option<&Input> {
        if self.issuer.is_none() {
            let reason = "it assumes its role through the IAM OIDC provider, and the cluster would have none";
            draft.refuse(address, reason, "Set iam.withOIDC: true.");
        }
        self.issuer.as_ref()
    }
}

/// Whether this plan is asked to remove the provider. Roles that keelctl cannot see may trust it,
/// so `withOIDC: false` alone removes nothing.
pub fn drops_oidc(cx: ItemContext) -> bool {
    cx.cluster.config.with_oidc() == Some(false) && cx.options.prune
}

pub fn plan(cx: ItemContext, draft: &mut Draft, live: Option<&Oidc>) -> PlannedOidc {
    let is_wanted = cx.cluster.config.with_oidc() == Some(true);
    let issuer = match live {
        Some(live) if !drops_oidc(cx) => Some(Input::Known(live.issuer.clone())),
        None if is_wanted => {
            let change = Change::new(cx.address().join("oidc"), Action::Create);
            let change = draft.show(change.note("IAM trusts the cluster's tokens"));
            let op =
                Op::item(cx.name(), PodRoleOp::CreateOidc(names::ownership_tags(cx.name(), [])));
            let step = draft.step(change, "create OIDC provider", cx.planned.ready.clone(), op);
            Some(Input::Output { step, name: ISSUER_OUTPUT.to_owned() })
        }
        _ => None,
    };
    let is_ours = live.is_none_or(|it| it.tags.contains_key(tag::FORMAT));
    PlannedOidc { issuer, is_from_files: is_wanted && is_ours }
}

/// Removes a provider that the files turn off. It comes after the roles that trust it are pruned.
pub fn prune(cx: ItemContext, draft: &mut Draft, live: Option<&Oidc>) {
    let (config, cluster, address) = (&cx.cluster.config, cx.name(), cx.address().join("oidc"));
    let Some(live) = live.filter(|_| config.with_oidc() == Some(false)) else { return };
    if cx.live.stackless().is_some() && !live.tags.contains_key(tag::CLUSTER) {
        let message =
            "exists although iam.withOIDC is false; left alone, since another tool made it";
        return draft.notice(&address, message);
    }
    if !drops_oidc(cx) {
        let message = "exists although iam.withOIDC is false; left alone (--prune removes it)";
        return draft.notice(&address, message);
    }
    let trusting = cx.item_stacks().filter(|(item, stack)| match item {
        // A role that eksctl moved to pod identity keeps its stack, and is assumed the new way.
        ItemStack::ServiceAccountRole(account) => {
            let was_moved = ItemStack::PodIdentityRole(account.clone()).is_in(stack, cluster);
            !(was_moved && config.has_only_pod_identity(account))
        }
        _ => matches!(item, ItemStack::AddonRole(_)),
    });
    let staying = trusting.map(|(item, _)| item.address(cluster));
    let staying = listed(staying.filter(|it| !is_deleted(draft, it)));
    if !staying.is_empty() {
        let reason = format!("it is still needed by {staying}");
        return draft.refuse(&address, reason, "Remove those first, or leave iam.withOIDC on.");
    }
    let mut change = Change::new(address.clone(), Action::Delete);
    change.destroys.push(Loss::new(address, "IAM OIDC provider", Fate::Removed));
    let change = draft.show(change.note("no role that trusts it can be assumed any more"));
    let (after, op) = (distinct(draft.all_steps()), PodRoleOp::DeleteOidc(live.arn.clone()));
    draft.step(change, "delete OIDC provider", after, Op::item(cluster, op));
}
