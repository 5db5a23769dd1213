//! The stacks of items that the files do not declare. With `--prune` they are deleted last, when
//! whatever used their roles has gone or has another.

use std::collections::BTreeSet;

use keelctl_plan::{NoticeKind, StepId};
use keelctl_stack::LiveStack;

use crate::access::plan::planned::PlannedAccess;
use crate::addon::defaults::CNI;
use crate::item::plan::prune;
use crate::item_stack::ItemStack;
use crate::kube_objects::ServiceAccountId;
use crate::pod_roles::plan::oidc::drops_oidc;
use crate::role_stack::template::ROLE_OUTPUT;
use crate::{Draft, ItemContext};

pub fn plan(draft: &mut Draft, access: &mut PlannedAccess, roles_in_use: &BTreeSet<String>) {
    let cx = access.cx;
    let undeclared = cx.item_stacks().filter(|(_, it)| !draft.declared_stacks.contains(&it.name));
    let (roles, others): (Vec<_>, Vec<_>) = undeclared.partition(|(item, _)| item.is_role());
    for wave in [others, roles] {
        let after = draft.all_steps();
        for (item, stack) in wave {
            let is_used =
                stack.outputs.get(ROLE_OUTPUT).is_some_and(|it| roles_in_use.contains(it));
            let entry = access.live.entries.keys().find(|it| ItemStack::access_entry(it) == item);
            let is_pruned = match (entry, has_list(cx, &item)) {
                (Some(principal), Some(has_list)) => {
                    access.prune_entry_stack(draft, principal, stack, has_list, &after)
                }
                (None, Some(has_list)) if !is_used && !serves_undeclared(cx, draft, &item) => {
                    prune_stack(access, draft, &item, stack, has_list, &after)
                }
                _ => false,
            };
            if is_pruned {
                draft.rely_on(&stack.name, Some(stack));
            } else if let Some(deployed) = cx.templates.get(&stack.name) {
                draft.templates.insert(stack.name.clone(), deployed.clone());
            }
        }
    }
}

/// Whether the files have the list that would declare the item. `None` if no list does, so that
/// it stays without a word.
fn has_list(cx: ItemContext, item: &ItemStack) -> Option<bool> {
    let config = &cx.cluster.config;
    Some(match item {
        ItemStack::ServiceAccountRole(account) if config.has_only_pod_identity(account) => true,
        // Older eksctl gave the CNI its role this way, unasked.
        ItemStack::ServiceAccountRole(account) if *account == ServiceAccountId::of_cni() => {
            return None;
        }
        ItemStack::ServiceAccountRole(account) => {
            let is_karpenters = *account == ServiceAccountId::of_karpenter();
            if is_karpenters && cx.stack_of(&ItemStack::Karpenter).is_some() {
                return None;
            }
            config.service_accounts().is_given()
        }
        ItemStack::FargateRole | ItemStack::AutoModeRole => return None,
        ItemStack::PodIdentityRole(account)
            if *account == ServiceAccountId::of_karpenter()
                && cx.stack_of(&ItemStack::Karpenter).is_some() =>
        {
            return None;
        }
        ItemStack::PodIdentityRole(_) => config.pod_identities().is_given(),
        ItemStack::AddonRole(addon) if addon == CNI && drops_oidc(cx) => true,
        ItemStack::AddonRole(_) | ItemStack::AddonIdentityRole { .. } => config.addons().is_given(),
        ItemStack::AccessEntry(_) => config.access_entries().is_given(),
        ItemStack::Capability(_) | ItemStack::CapabilityRole(_) => config.capabilities().is_given(),
        // Its own planner prunes it.
        ItemStack::Karpenter => return None,
    })
}

/// Whether it is the role of an item that the plan already lists as left alone.
fn serves_undeclared(cx: ItemContext, draft: &Draft, item: &ItemStack) -> bool {
    let owner = item.owner_address(cx.name());
    item.is_role()
        && draft.section().notices_of(NoticeKind::Undeclared).any(|it| it.address == owner)
}

/// Says whether the stack is deleted.
fn prune_stack(
    access: &PlannedAccess,
    draft: &mut Draft,
    item: &ItemStack,
    stack: &LiveStack,
    has_list: bool,
    after: &[StepId],
) -> bool {
    let address = item.address(access.cx.name());
    let Some(change) = prune(access.cx, draft, &address, has_list) else { return false };
    if matches!(item, ItemStack::ServiceAccountRole(_)) && access.live.kubernetes_error.is_some() {
        draft.needs_kubernetes(&address, "its service account would be deleted");
    }
    let (change, title) = (draft.show(change), draft.title("delete", &address));
    draft.delete_stack(change, title, after.to_vec(), stack);
    true
}
