//! Removing Karpenter. Its nodes go first, while its controller still runs.

use keelctl_plan::{Action, Address, Change, Fate, Loss, NoticeKind, Shown, StepId, count, listed};

use super::nodes::KarpenterNodes;
use super::observe::LiveKarpenter;
use super::template::KarpenterStack;
use crate::access::plan::planned::PlannedAccess;
use crate::dropped_karpenter::why_kept;
use crate::item_stack::ItemStack;
use crate::kube_objects::ServiceAccountId;
use crate::pod_roles::apply::PodRoleOp;
use crate::pod_roles::observe::LivePodRoles;
use crate::{Draft, Options};

/// Refuses if it has instances that no controller would end.
pub fn refuse_strays(draft: &mut Draft, address: &Address, live: &LiveKarpenter, outlived: &str) {
    if let (instances @ [_, ..], false) = (&live.instances[..], live.is_running) {
        let reason = format!(
            "{} that it launched would outlive {outlived}: {}",
            count(instances.len(), "instance"),
            listed(instances.iter().take(5))
        );
        let hint = "Its controller does not run, or cannot be reached from here. Run `kubectl delete nodepools --all` while it does, or terminate them, then run this again.";
        draft.refuse(address, reason, hint);
    }
}

/// Shows the end of its nodes, if its controller runs, and gives that step.
pub fn end_nodes(
    draft: &mut Draft,
    address: &Address,
    live: &LiveKarpenter,
    options: &Options,
    with_cluster: bool,
) -> Option<(Shown, StepId)> {
    live.is_running.then(|| {
        let instances = count(live.instances.len(), "instance");
        let change = Change::new(address.join("nodepools"), Action::Delete).note(format!(
            "its NodePools and node classes are deleted, and Karpenter ends their {instances}"
        ));
        let (change, limits) = (draft.show(change), options.limits(None));
        let patience = limits.drain_timeout + limits.join_timeout;
        (
            change,
            draft.item_step(
                change,
                "delete",
                [],
                KarpenterNodes::Remove { ends_pods: with_cluster, patience },
            ),
        )
    })
}

/// With `--prune`, removes all that the section made in a cluster whose files no longer have it.
pub fn prune(
    draft: &mut Draft,
    access: &mut PlannedAccess,
    pod_roles: &LivePodRoles,
    live: &LiveKarpenter,
) {
    let (cx, account) = (access.cx, ServiceAccountId::of_karpenter());
    let config = &cx.cluster.config;
    let stack = cx.stack_of(&ItemStack::Karpenter).filter(|_| config.karpenter.is_none());
    let (Some(stack), address) = (stack, ItemStack::Karpenter.address(cx.name())) else { return };
    let how = why_kept(cx.cluster, stack, cx.options.adopt);
    if how.is_some() || !cx.options.prune || draft.is_partial() {
        let message =
            format!("not in these files; left alone ({})", how.unwrap_or("--prune removes it"));
        return draft.notice_of(NoticeKind::Undeclared, &address, message);
    }
    draft.declared_stacks.insert(stack.name.clone());
    if let Some(controller) = &live.managed_by {
        return draft.notice(
            &address,
            format!("not in these files; left alone, since {controller} manages Karpenter"),
        );
    }
    if let Some(error) = &live.kubernetes_error {
        let hint = "Run this from where the cluster's endpoint can be reached, as a caller that administers it.";
        return draft.refuse(&address, format!("its chart would be removed, but {error}"), hint);
    }
    refuse_strays(draft, &address, live, "it");
    let mut after = Vec::new();
    if let Some((change, step)) = end_nodes(draft, &address, live, cx.options, false) {
        if !live.instances.is_empty() {
            let loss = Loss::new(
                address.join("nodepools"),
                "Karpenter's nodes, with their pods",
                Fate::Removed,
            );
            draft[change].destroys.push(Loss { part_of: Some(address.clone()), ..loss });
            draft[change].capacity_lost = live.instances.len().try_into().unwrap_or(u32::MAX);
        }
        after.push(step);
    }
    let delete = |draft: &mut Draft, address| {
        draft.show(Change::new(address, Action::Delete).note("not in these files"))
    };

    let is_declared = config.has_only_pod_identity(&account)
        || config.service_accounts().iter().any(|it| it.account() == account);
    if !is_declared {
        if pod_roles.accounts.get(&account).is_some_and(|it| it.is_made_by_tool()) {
            let change = delete(draft, cx.item_address("serviceaccount", &account.to_string()));
            after.push(draft.item_step(
                change,
                "delete",
                after.clone(),
                PodRoleOp::DeleteAccount(account.clone()),
            ));
        }
        let of_identity = ItemStack::PodIdentityRole(account.clone());
        if let Some(live) =
            pod_roles.associations.get(&account).filter(|_| cx.stack_of(&of_identity).is_some())
        {
            let change = delete(draft, of_identity.owner_address(cx.name()));
            after.push(draft.item_step(
                change,
                "delete",
                after.clone(),
                PodRoleOp::DeleteAssociation(live.model.id.clone()),
            ));
        }
        for item in [ItemStack::ServiceAccountRole(account), of_identity] {
            if let Some(stack) =
                cx.stack_of(&item).filter(|it| draft.declared_stacks.insert(it.name.clone()))
            {
                let address = item.address(cx.name());
                let (title, change) = (draft.title("delete", &address), delete(draft, address));
                draft.rely_on(&stack.name, Some(stack));
                after.push(draft.delete_stack(change, title, after.clone(), stack));
            }
        }
    }
    // A stack's ARN has the partition and the account of its roles.
    if let [_, partition, _, _, owner, ..] = stack.id.split(':').collect::<Vec<_>>()[..] {
        let role =
            format!("arn:{partition}:iam::{owner}:role/{}", KarpenterStack::node_role(cx.name()));
        after.extend(access.dismiss_nodes(draft, &address.join("access"), &role, after.clone()));
    }
    let (title, change) = (draft.title("delete", &address), delete(draft, address));
    draft.rely_on(&stack.name, Some(stack));
    draft.delete_stack(change, title, after, stack);
}
