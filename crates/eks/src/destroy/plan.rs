//! Planning the deletion of a cluster.

use keelctl_plan::{Action, Change, Fate, Loss, Refusal, count, listed};
use keelctl_stack::Deletion;

use super::leftovers::Leftovers;
use super::observe::Dependents;
use super::plan_leftovers::delete_stack;
use crate::draft::Draft;
use crate::item_stack::kind::ItemStack;
use crate::live::cluster::Live;
use crate::names;
use crate::nodegroup::observe::group::LiveGroup;
use crate::nodegroup::observe::keys::KeyPair;
use crate::nodegroup::plan::keys;
use crate::nodegroup::plan::removal::protected_group;
use crate::options::Options;
use crate::spec::Cluster;
use crate::stacks::is_ours;

/// `importers` are the stacks that stay and use the cluster's exports.
pub fn destroy(
    cluster: &Cluster,
    live: &Live,
    (key_pairs, importers): (&[KeyPair], &[String]),
    (dependents, leftovers): (&Dependents, Option<&Leftovers>),
    options: &Options,
) -> Draft {
    let mut draft = Draft::new(cluster, options, Default::default());
    draft.add_refusals(refusals(cluster.name(), live, importers));
    draft.refuse_for_dependents(cluster.name(), live, dependents);
    leftovers.iter().for_each(|found| draft.refuse_for_leftovers(found));
    if draft.is_refused() {
        return draft;
    }
    let address = names::cluster_address(cluster.name());
    let delete = |stack| delete_stack(leftovers, Deletion::of(stack, options.role.clone()));
    let first = leftovers.map(|found| draft.delete_leftovers(found)).unwrap_or_default();

    let mut groups = Vec::new();
    for group in &live.groups {
        let mut change =
            Change::new(names::group_address(cluster.name(), &group.declared_name), Action::Delete);
        change.notes.extend(group.sizes().map(|sizes| count(sizes.size() as usize, "node")));
        if !is_declared(cluster, group) && group.may_hold_nodes() {
            let loss = Loss::new(
                change.address.clone(),
                "node group that is not in these files",
                Fate::Removed,
            );
            change.destroys.push(Loss { part_of: Some(address.clone()), ..loss });
        }
        draft.show(change);
        groups.push(draft.check(
            format!("delete node group {}", group.actual_name),
            first.clone(),
            delete(&group.stack),
        ));
    }
    key_pairs
        .iter()
        .for_each(|pair| keys::delete(&mut draft, cluster.name(), pair, groups.clone()));
    groups.extend(first);
    let mut groups = draft.delete_dependents(cluster.name(), (live, dependents), options, groups);
    if let Some(found) = leftovers {
        groups = vec![draft.clear_vpc(found, groups)];
    }
    if let Some(stack) = &live.stack {
        let addons = count(live.addons.len(), "add-on");
        let note = match live.control_plane {
            Some(_) => format!("with {addons}, and all else in stack {}", stack.name),
            None => format!("what is left in stack {}", stack.name),
        };
        let mut change = Change::new(address, Action::Delete).note(note);
        if leftovers.is_some() {
            change = change.note(
                "and its load balancers, security groups and interfaces that turn up meanwhile",
            );
        }
        draft.show(change);
        groups = vec![draft.check("delete control plane and VPC", groups, delete(stack))];
    }
    draft.delete_last_roles(cluster.name(), live, options, &groups);
    leftovers.iter().for_each(|found| draft.tell_kept(found));
    draft
}

fn is_declared(cluster: &Cluster, group: &LiveGroup) -> bool {
    cluster.groups().any(|(_, declared)| declared.name == group.declared_name)
}

/// Whatever would stop the deletion halfway is found before it starts.
fn refusals(name: &str, live: &Live, importers: &[String]) -> Vec<Refusal> {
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
    if live.control_plane.is_some() && holds_nothing {
        let reason = format!(
            "an EKS cluster named {name} exists, but no stack of eksctl or keelctl holds it"
        );
        refusals.push(Refusal::new(&address, reason, "keelctl deletes only what is its own."));
        return refusals;
    }
    if !importers.is_empty() {
        let reason = format!("its exports are imported by {}", listed(importers));
        refusals.push(Refusal::new(&address, reason, "Delete or change those stacks first."));
    }
    if live.control_plane.as_ref().is_some_and(|control_plane| control_plane.is_protected) {
        refusals.push(Refusal::new(
            &address,
            "EKS deletion protection is on",
            "If the cluster is meant to go, turn that off in EKS first.",
        ));
    }
    refusals.extend(live.groups.iter().filter_map(|group| protected_group(name, group)));
    for group in &live.stackless_groups {
        let reason = "it was made by neither eksctl nor keelctl, and EKS deletes no cluster that has a group";
        refusals.push(Refusal::new(
            &names::group_address(name, &group.name),
            reason,
            "Delete it with the tool that made it, then run this again.",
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
