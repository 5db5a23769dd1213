//! Deleting a cluster's items along with it. Nothing here needs the Kubernetes API.

use keelctl_plan::{Action, Address, Change, StepId};
use keelctl_stack::LiveStack;

use super::observe::Dependents;
use crate::access::plan::planned::principal_name;
use crate::fargate::apply::FargateOp;
use crate::item_stack::ItemStack;
use crate::karpenter::removal::refuse_strays;
use crate::pod_roles::apply::PodRoleOp;
use crate::{Draft, Live, names};

/// Refuses the destroy for what EKS would not delete, or what would outlive the cluster.
pub fn refuse(draft: &mut Draft, cluster: &str, live: &Live, dependents: &Dependents) {
    for item in dependents.capabilities.iter().cloned().map(ItemStack::Capability) {
        if !live.other_stacks.iter().any(|stack| item.is_in(stack, cluster)) {
            let reason = "it was made by neither eksctl nor keelctl, and EKS deletes no cluster that has a capability";
            let hint = "Delete it with the tool that made it, then run this again.";
            draft.refuse(&item.address(cluster), reason, hint);
        }
    }
    let address = ItemStack::Karpenter.address(cluster);
    refuse_strays(draft, &address, &dependents.karpenter, "the cluster");
}

/// Gives the steps that the cluster's stack waits for, those `done` with the node groups among
/// them. Pods keep their roles for as long as they have somewhere to run.
pub fn delete(
    draft: &mut Draft,
    cluster: &str,
    live: &Live,
    dependents: &Dependents,
    mut done: Vec<StepId>,
) -> Vec<StepId> {
    let address = names::cluster_address(cluster);
    // EKS deletes one profile at a time.
    let mut profile = None;
    for name in &dependents.profiles {
        let shown =
            draft.show(Change::new(address.join("fargateprofile").join(name), Action::Delete));
        profile = Some(draft.item_step(shown, "delete", profile, FargateOp::Delete(name.clone())));
    }
    done.extend(profile);
    // Each wave holds what the ones before it use.
    let waves: [fn(&ItemStack) -> bool; 3] = [
        |it| matches!(it, ItemStack::Capability(_)),
        |it| {
            !matches!(it, ItemStack::Capability(_) | ItemStack::Karpenter | ItemStack::AutoModeRole)
        },
        |it| *it == ItemStack::Karpenter,
    ];
    for is_in_wave in waves {
        done.extend(delete_stacks(draft, cluster, (live, dependents), &done, is_in_wave));
    }
    for stack in &dependents.empty_stacks {
        done.push(delete_stack(draft, address.join(&stack.name), stack, &[]));
    }
    // Once the cluster is gone, nothing tells which provider was its own.
    let (oidc, after) = (address.join("oidc"), done.clone());
    for arn in &dependents.oidc {
        let id = arn.rsplit('/').next().unwrap_or(arn);
        let address = if dependents.oidc.len() == 1 { oidc.clone() } else { oidc.join(id) };
        let shown = draft.show(Change::new(address, Action::Delete));
        done.push(draft.item_step(
            shown,
            "delete",
            after.clone(),
            PodRoleOp::DeleteOidc(arn.clone()),
        ));
    }
    for kind in &dependents.unread {
        draft.notice(&address, format!("AWS would not say whether it has {kind}; none is deleted"));
    }
    done
}

/// Deletes the stacks of the items that `is_due` picks.
pub fn delete_stacks(
    draft: &mut Draft,
    cluster: &str,
    (live, dependents): (&Live, &Dependents),
    after: &[StepId],
    is_due: fn(&ItemStack) -> bool,
) -> Vec<StepId> {
    let due = ItemStack::among(&live.other_stacks, cluster).filter(|(item, _)| is_due(item));
    // An entry's stack tells only the hash of its principal.
    let address = |item: &ItemStack| {
        let principal =
            dependents.principals.iter().find(|it| ItemStack::access_entry(it) == *item);
        let entries = names::cluster_address(cluster).join("accessentry");
        principal.map_or_else(|| item.address(cluster), |arn| entries.join(&principal_name(arn)))
    };
    due.map(|(item, stack)| delete_stack(draft, address(&item), stack, after)).collect()
}

fn delete_stack(
    draft: &mut Draft,
    address: Address,
    stack: &LiveStack,
    after: &[StepId],
) -> StepId {
    let title = draft.title("delete", &address);
    let shown = draft.show(Change::new(address, Action::Delete));
    draft.delete_stack(shown, title, after.to_vec(), stack)
}
