//! Planning the deletion of a cluster, from the outside in: load balancers, node groups, items,
//! what came loose in the VPC, and last the cluster's own stack.

use std::collections::BTreeMap;

use keelctl_plan::{Action, Change, Fate, Loss, Refusal, count, listed};
use keelctl_stack::{Deletion, LiveStack, StackOp};

use super::leftovers::SweepTask;
use super::observe::ObservedForDestroy;
use super::{dependents, plan_leftovers};
use crate::control_plane::apply::update::ControlPlaneOp;
use crate::item_stack::ItemStack;
use crate::karpenter::removal::end_nodes;
use crate::live::others::held_by;
use crate::nodegroup::apply::{GroupRef, NodeOp};
use crate::nodegroup::observe::group::LiveGroup;
use crate::nodegroup::plan::keys;
use crate::nodegroup::plan::removal::protected_group;
use crate::stacks::is_ours;
use crate::{Cluster, Draft, Options, names};

/// Plans deleting the cluster, or refuses before anything goes.
pub fn destroy(cluster: &Cluster, seen: &ObservedForDestroy, options: &Options) -> Draft {
    let ObservedForDestroy { live, key_pairs, dependents: items, leftovers, .. } = seen;
    let (name, leftovers) = (cluster.name(), leftovers.as_ref());
    let mut draft = Draft::new(cluster, options, BTreeMap::new());
    draft.add_refusals(refusals(name, seen));
    dependents::refuse(&mut draft, name, live, items);
    leftovers.inspect(|found| plan_leftovers::refuse(&mut draft, found));
    if draft.is_refused() {
        return draft;
    }
    // A stack that leftovers may hold is deleted by a sweep.
    let delete = |stack| {
        let deletion = Deletion::of(stack, options.role.clone());
        match leftovers {
            Some(found) => plan_leftovers::sweep(found, SweepTask::Stack(deletion)),
            None => StackOp::Delete(deletion).into(),
        }
    };
    let karpenter = ItemStack::Karpenter.address(name);
    let nodes_ended = end_nodes(&mut draft, &karpenter, &items.karpenter, options, true);
    let (shown_leftovers, first) =
        leftovers.map(|found| plan_leftovers::begin(&mut draft, found)).unwrap_or_default();

    let mut done = Vec::new();
    for group in &live.groups {
        let shown = draft.show(group_deletion(cluster, group));
        let title = format!("delete node group {}", group.actual_name);
        let target = GroupRef {
            cluster: name.to_owned(),
            name: group.actual_name.clone(),
            kind: group.kind(),
        };
        let op = group.stack.as_ref().map_or_else(|| NodeOp::Delete.on(&target).into(), delete);
        done.push(draft.step(shown, title, first.clone(), op));
    }
    key_pairs.iter().for_each(|pair| keys::delete(&mut draft, name, pair, done.clone()));
    done.extend(first);
    done = dependents::delete(&mut draft, name, live, items, done);

    let own =
        live.stack.as_ref().map(|stack| (stack, draft.show(cluster_deletion(name, seen, stack))));
    let adopted = live.adopted().map(|_| draft.show(adopted_deletion(name, seen)));
    let mut swept = shown_leftovers.into_iter().chain(own.map(|(_, shown)| shown)).chain(adopted);
    if let Some((found, shown)) = leftovers.zip(swept.next()) {
        let op = plan_leftovers::sweep(found, SweepTask::Everything);
        let step = draft.step(shown, "delete the remaining leftovers", done, op);
        swept.for_each(|change| draft.also_serves(&step, change));
        done = vec![step];
    }
    if let Some((stack, shown)) = own {
        let title = match leftovers.is_some_and(|found| found.scope.owns_vpc) {
            true => "delete control plane and VPC",
            false => "delete control plane",
        };
        done = vec![draft.step(shown, title, done, delete(stack))];
    }
    if let Some(shown) = adopted {
        done =
            vec![draft.step(shown, "delete control plane", done, ControlPlaneOp::Delete.on(name))];
        // EKS leaves its security group behind if anything still uses it.
        if let Some(found) = leftovers {
            done = vec![draft.step(
                shown,
                "delete what EKS left",
                done,
                plan_leftovers::sweep(found, SweepTask::Everything),
            )];
        }
    }
    // Auto Mode's nodes go with the control plane, so their role goes after it.
    dependents::delete_stacks(&mut draft, name, (live, items), &done, |it| {
        *it == ItemStack::AutoModeRole
    });
    if let Some((_, ended)) = nodes_ended {
        let first = draft.steps_mut().iter_mut().filter(|it| it.after.is_empty() && it.id != ended);
        first.for_each(|it| it.after.push(ended.clone()));
    }
    leftovers.inspect(|found| plan_leftovers::report_kept(&mut draft, found));
    draft
}

fn group_deletion(cluster: &Cluster, group: &LiveGroup) -> Change {
    let address = names::group_address(cluster.name(), &group.declared_name);
    let mut change = Change::new(address.clone(), Action::Delete);
    change.notes.extend(group.sizes().map(|sizes| count(sizes.size() as usize, "node")));
    let is_declared = cluster.groups().any(|(_, spec)| spec.name == group.declared_name);
    if !is_declared && group.may_hold_nodes() {
        let loss = Loss::new(address, "node group that is not in these files", Fate::Removed);
        change.destroys.push(Loss { part_of: Some(cluster.target().address), ..loss });
    }
    change
}

fn cluster_deletion(name: &str, seen: &ObservedForDestroy, stack: &LiveStack) -> Change {
    let addons = count(seen.live.addons.len(), "add-on");
    let note = match seen.live.control_plane {
        Some(_) => format!("with {addons}, and all else in stack {}", stack.name),
        None => format!("what is left in stack {}", stack.name),
    };
    let change = Change::new(names::cluster_address(name), Action::Delete).note(note);
    match seen.leftovers {
        Some(_) => change
            .note("and its load balancers, security groups and interfaces that turn up meanwhile"),
        None => change,
    }
}

/// keelctl did not make it, so a destroy alone is not taken to mean it.
fn adopted_deletion(name: &str, seen: &ObservedForDestroy) -> Change {
    let (address, addons) = (names::cluster_address(name), count(seen.live.addons.len(), "add-on"));
    let mut change = Change::new(address.clone(), Action::Delete)
        .note(format!("with {addons}; its VPC, roles, keys and launch templates stay"));
    change.notes.extend(seen.holding_stack.as_deref().map(held_by));
    change.destroys.push(Loss::new(address, "adopted cluster", Fate::Removed));
    change
}

/// Whatever would stop the deletion halfway is found before it starts.
fn refusals(name: &str, seen: &ObservedForDestroy) -> Vec<Refusal> {
    let ObservedForDestroy { live, importers, others_groups, .. } = seen;
    let address = names::cluster_address(name);
    let mut refusals = Vec::new();
    for stack in live.stacks().filter(|stack| !is_ours(stack, name)) {
        let reason = format!("stack {} does not carry this cluster's tags", stack.name);
        refusals.push(Refusal::new(
            &address,
            reason,
            "keelctl deletes only what is its own. `apply --adopt` takes a stack over.",
        ));
    }
    let holds_nothing = live.stack.as_ref().is_none_or(|stack| {
        matches!(stack.status.as_str(), "REVIEW_IN_PROGRESS" | "ROLLBACK_COMPLETE")
    });
    if live.control_plane.is_some() && holds_nothing && live.adopted().is_none() {
        let reason = format!(
            "an EKS cluster named {name} exists, but no stack of eksctl or keelctl holds it"
        );
        refusals.push(Refusal::new(&address, reason, "keelctl deletes only what is its own. `keelctl export` and `apply --adopt` take a cluster over."));
        return refusals;
    }
    if !importers.is_empty() {
        let reason = format!("its exports are imported by {}", listed(importers));
        refusals.push(Refusal::new(&address, reason, "Delete or change those stacks first."));
    }
    if live.control_plane.as_ref().is_some_and(|it| it.settings.is_protected) {
        refusals.push(Refusal::new(
            &address,
            "EKS deletion protection is on",
            "If the cluster is meant to go, apply `deletionProtection: false` first.",
        ));
    }
    refusals.extend(live.groups.iter().filter_map(|group| protected_group(name, group)));
    if !others_groups.is_empty() {
        let reason = format!(
            "the nodes that another tool runs in {} would outlive it",
            listed(others_groups)
        );
        refusals.push(Refusal::new(&address, reason, "Delete those Auto Scaling groups first."));
    }
    let foreign = live.groups.iter().filter(|it| it.is_foreign()).filter_map(LiveGroup::eks);
    for group in live.stackless_groups.iter().chain(foreign) {
        let reason = "it was made by neither eksctl nor keelctl, and EKS deletes no cluster that has a group";
        refusals.push(Refusal::new(
            &names::group_address(name, &group.name),
            reason,
            "Adopt it, or delete it with the tool that made it. Then run this again.",
        ));
    }
    for stack in live.other_stacks.iter().filter(|stack| ItemStack::of(stack, name).is_none()) {
        let reason = format!(
            "stack {} has the cluster's tags, but keelctl does not know what it holds",
            stack.name
        );
        refusals.push(Refusal::new(&address, reason, "Delete it first."));
    }
    refusals
}
