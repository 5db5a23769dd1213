//! Removing groups: those that have a successor, those whose stack has failed, and with `--prune`
//! those that the files leave out.

use keelctl_nodes::DrainTerms;
use keelctl_plan::{Action, Change, Fate, Loss, NoticeKind, Refusal, Shown, StepId, count, listed};
use keelctl_stack::{Effect, LiveResource, LiveStack};
use serde_json::Value;

use super::access::NodeAccess;
use super::evictions::{Evicted, Members};
use super::handover::show_orphans;
use super::inputs::Inputs;
use super::lookup::{is_declared, is_pruned, role_of};
use super::planned::PlannedGroup;
use crate::iam::name_in_arn;
use crate::nodegroup::apply::{GroupOp, NodeOp};
use crate::nodegroup::model::NodeRoleSource;
use crate::nodegroup::observe::{Additions, EksGroup, LiveGroup};
use crate::nodegroup::template::ids::{ACCESS_ENTRY, NODE_ROLE, is_own_group_resource};
use crate::{Context, Draft, Live, Op, names};

/// The refusal to remove a group whose stack could not delete its Auto Scaling group.
pub fn protected_group(cluster: &str, group: &LiveGroup) -> Option<Refusal> {
    let name = &group.scaling_group.as_ref().filter(|it| it.is_deletion_protected)?.name;
    Some(Refusal::new(
        &names::group_address(cluster, &group.declared_name),
        format!("its Auto Scaling group {name} has deletion protection"),
        "If the group is meant to go, turn that off first.",
    ))
}

/// The names in the files of the groups that `draft` deletes.
pub fn departing(live: &Live, draft: &Draft) -> Vec<String> {
    let deletions = || draft.steps().iter().filter_map(|step| step.op.deletion());
    let is_deleted = |group: &&LiveGroup| {
        match &group.stack {
Some(stack) => deletions().any(|it| it.stack.id == stack.id),
None => draft.steps().iter().any(|step| matches!(&step.op, Op::Group(GroupOp::On(it, NodeOp::Delete)) if it.name == group.actual_name)),
}
    };
    let going = live.groups.iter().filter(is_deleted);
    going.map(|group| group.declared_name.clone()).collect()
}

/// What is left in a failed stack beside the group's own resources.
fn foreign_remains(cx: Context, stack: &LiveStack) -> Vec<LiveResource> {
    let remains = cx.remains_of(stack).iter();
    remains.filter(|it| !is_own_group_resource(&it.logical_id)).cloned().collect()
}

/// What deleting a group's stack would lose of the resources that were added to it by hand.
pub fn foreign_losses(cx: Context, group: &LiveGroup) -> Vec<Loss> {
    let Some(stack) = &group.stack else { return Vec::new() };
    let (stack, remains) = (&stack.name, foreign_remains(cx, stack));
    let effects = Effect::between(cx.templates.get(stack).unwrap_or(&Value::Null), &Value::Null);
    let deployed = effects.iter().filter(|effect| !is_own_group_resource(&effect.path));
    let remains = remains.iter().filter_map(|it| it.loss(stack));
    remains.chain(deployed.filter_map(|effect| effect.loss(stack))).collect()
}

/// Lists the groups that the files leave out, and with `--prune` removes them.
pub fn undeclared(
    inputs: Inputs,
    draft: &mut Draft,
    access: &mut dyn NodeAccess,
    declared: &[PlannedGroup],
) {
    let cx = inputs.cx;
    for group in &cx.live.stackless_groups {
        if cx.cluster.groups().all(|(_, spec)| spec.name != group.name) {
            draft.notice(
                &inputs.address(&group.name),
                "made by neither eksctl nor keelctl; left alone",
            );
        }
    }
    // The groups that stay must be able to take their pods.
    let ready = declared.iter().map(|group| group.ready.clone());
    let ready: Vec<StepId> = ready.chain(inputs.cluster.ready.clone()).collect();
    let fall = fall_in_capacity(cx, declared);
    for group in cx.live.groups.iter().filter(|group| !is_declared(cx, group)) {
        let address = inputs.address(&group.declared_name);
        if is_pruned(cx, group) {
            let nodes = count(group.size() as usize, "node");
            let mut change = Change::new(address, Action::Delete)
                .note(format!("not in these files; {nodes} drained and removed"));
            change.capacity_lost = group.size();
            change.notes.extend(fall.clone().filter(|_| group.size() > 0));
            show_orphans(&mut change, group);
            let shown = draft.show(change);
            remove(inputs, draft, access, shown, group, ready.clone());
        } else {
            let has_list = cx.cluster.group_list(group.kind()).is_some();
            let how = if has_list { " (--prune removes it)" } else { "" };
            let message = format!("not in these files; left alone{how}");
            draft.notice_of(NoticeKind::Undeclared, &address, message);
            if group.is_left_draining() || group.has_surge() {
                draft.notice(&address, "an unfinished drain may have left its nodes cordoned");
            }
        }
    }
}

/// Says so if the cluster's groups end with fewer nodes than they have, as when one is renamed.
fn fall_in_capacity(cx: Context, declared: &[PlannedGroup]) -> Option<String> {
    let others: u32 = cx.live.stackless_groups.iter().map(EksGroup::size).sum();
    let staying = cx.live.groups.iter().filter(|it| !is_declared(cx, it) && !is_pruned(cx, it));
    let before = others + cx.live.groups.iter().map(LiveGroup::size).sum::<u32>();
    let after = staying.map(LiveGroup::size).chain(declared.iter().map(|it| it.size));
    let after = others + after.sum::<u32>();
    (after < before)
        .then(|| format!("capacity falls from {} to {after}", count(before as usize, "node")))
}

/// Drains a group and deletes it.
pub fn remove(
    inputs: Inputs,
    draft: &mut Draft,
    access: &mut dyn NodeAccess,
    shown: Shown,
    group: &LiveGroup,
    mut after: Vec<StepId>,
) {
    let (name, address) = (&group.actual_name, draft[shown].address.clone());
    draft.add_refusals(protected_group(inputs.cx.name(), group));
    if group.sizes().is_some() {
        draft.needs_kubernetes(&address, "its nodes would be removed");
        draft.evictions.add(shown, Members::of(group), Evicted::All);
        let op = NodeOp::Evacuate(DrainTerms::from(&inputs.cx.options.limits(None)));
        let title = format!("drain node group {name}");
        after = vec![draft.step(shown, title, after, op.on(&inputs.live_target(group)))];
    }
    if let Some(role) = role_of(&inputs.seen.references, group) {
        let (sharers, hint) =
            (others_with_role(inputs, role, group), "Give that group another role first.");
        let owns_role = group.resources.contains_key(NODE_ROLE);
        if let Some((sharer, _)) = sharers.first().filter(|_| owns_role) {
            let reason = format!("its role would go with it, and group {sharer} uses that too");
            draft.refuse(&address, reason, hint);
        }
        // A user's role may serve nodes that no file knows of, so it stays admitted.
        if !group.is_managed() && owns_role && !group.resources.contains_key(ACCESS_ENTRY) {
            let address = inputs.address(name).join("oldAccess");
            after.extend(access.dismiss(draft, &address, role, after.clone()));
        }
        let ends_entry = group.is_managed() && sharers.iter().all(|(_, is_managed)| !is_managed);
        if let Some((sharer, _)) = sharers.first().filter(|_| ends_entry) {
            let reason = format!(
                "EKS would shut out its role with it, and self-managed group {sharer} uses that too"
            );
            draft.refuse(&address, reason, hint);
        }
        // Other tools often give one role to all their nodes, and EKS keeps it admitted only for its own.
        let others = &inputs.cx.live.others_nodes;
        if ends_entry && !owns_role && group.eks().is_some() && !others.is_empty() {
            let (makers, role) = (listed(others), name_in_arn(role));
            let what = format!("the access of any nodes of {makers} that have the role {role}");
            draft[shown].destroys.push(Loss::new(address.join("access"), what, Fate::Removed));
        }
    }
    let after = unblock_deletion(draft, shown, group, after);
    let title = format!("delete node group {name}");
    match &group.stack {
        Some(stack) => draft.delete_stack(shown, title, after, stack),
        None => draft.step(shown, title, after, NodeOp::Delete.on(&inputs.live_target(group))),
    };
}

/// Deletes a failed stack that has the name of the one that `shown` makes.
pub fn remove_failed(
    cx: Context,
    draft: &mut Draft,
    shown: Shown,
    group: &LiveGroup,
) -> Option<StepId> {
    let (stack, change) = (group.stack.as_ref()?, &mut draft[shown]);
    let state = if stack.status.is_deployed() {
        "has lost its node group".to_owned()
    } else {
        format!("is {}", stack.status)
    };
    change.notes.push(format!("stack {} {state}: it is deleted and made again", stack.name));
    change.destroys.extend(foreign_losses(cx, group));
    if group.sizes().is_some() {
        let what = "node group with no successor";
        change.destroys.push(Loss::new(change.address.clone(), what, Fate::Removed));
    }
    show_orphans(change, group);
    let after = unblock_deletion(draft, shown, group, Vec::new());
    let title = format!("delete the failed stack of {}", group.actual_name);
    Some(draft.delete_failed_stack(shown, title, after, stack, &foreign_remains(cx, stack)))
}

/// Frees a group's stack of what would keep it from being deleted, or refuses where keelctl may
/// not. Gives what the deletion waits for.
fn unblock_deletion(
    draft: &mut Draft,
    shown: Shown,
    group: &LiveGroup,
    after: Vec<StepId>,
) -> Vec<StepId> {
    let Additions { users, rules, .. } = &group.additions;
    if let Some(stack) = group.stack.as_ref().filter(|_| !users.is_empty()) {
        let reason = format!("stack {} would be deleted, but {}", stack.name, listed(users));
        let address = draft[shown].address.clone();
        draft.refuse(&address, reason, "Have those do without it first.");
    }
    let outside = rules.filtered(|rule| rules.is_outside(rule));
    if outside.rules.is_empty() {
        return after;
    }
    draft[shown].notes.push("others' rules that name its security group are revoked last".into());
    let title = format!("revoke others' rules for {}", group.actual_name);
    vec![draft.step(shown, title, after, GroupOp::RevokeRules(outside))]
}

/// The groups that have `role` once `leaving` has gone, each with whether it is managed.
fn others_with_role<'a>(
    inputs: Inputs<'a>,
    role: &str,
    leaving: &LiveGroup,
) -> Vec<(&'a String, bool)> {
    let (cx, references) = (inputs.cx, &inputs.seen.references);
    let is_it = |arn: Option<&String>| arn.is_some_and(|it| name_in_arn(it) == name_in_arn(role));
    let live = cx.live.groups.iter().filter(|it| {
        it.actual_name != leaving.actual_name
            && !is_pruned(cx, it)
            && is_it(role_of(references, it))
    });
    let stackless = cx.live.stackless_groups.iter().filter(|it| is_it(Some(&it.role)));
    let declared = cx.cluster.groups().map(|(_, spec)| spec);
    let declared = declared.filter(|it| is_it(references.role_of(&NodeRoleSource::of(&it.iam()))));
    (live.map(|it| (&it.declared_name, it.is_managed())))
        .chain(stackless.map(|it| (&it.name, true)))
        .chain(declared.map(|it| (&it.name, it.is_managed())))
        .collect()
}
