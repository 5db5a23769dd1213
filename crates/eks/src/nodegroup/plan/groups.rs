//! Plans the declared groups. For each it decides which stack carries the group, whether that is
//! edited or made, and what becomes of the other stacks of that name.

use std::collections::BTreeMap;

use keelctl_plan::{Action, Address, Change, Fate, Loss, count};
use keelctl_stack::DeployPath;

use super::access::NodeAccess;
use super::evictions::Members;
use super::handover::{Handover, Successor};
use super::inputs::{Declared, Inputs};
use super::lookup::is_declared;
use super::planned::{LiveForm, PlannedGroup, PlannedGroups};
use super::resolve::resolve;
use super::running::{PlannedStack, RunningGroup};
use super::{adopted, create, edit, removal, support};
use crate::adoption::not_ours;
use crate::fargate::spec::Selector;
use crate::nodegroup::apply::{NodeOp, NodeWait};
use crate::nodegroup::model::GroupModel;
use crate::nodegroup::observe::{EksGroup, LiveGroup};
use crate::nodegroup::spec::{NodeGroup, Sizes};
use crate::stacks::may_use;
use crate::{Context, Draft, Op};

/// Plans every group in the files. One that cannot be planned yet is left out of the result, and
/// the draft says why.
pub fn plan(inputs: Inputs, draft: &mut Draft, access: &mut dyn NodeAccess) -> PlannedGroups {
    let profiles = inputs.cx.cluster.config.fargate_profiles().iter();
    let selectors = profiles.flat_map(|it| it.selectors.iter().flatten()).cloned();
    let all = || Selector { namespace: "*".to_owned(), labels: BTreeMap::new() };
    let declared = (inputs.cx.cluster.groups()).filter_map(|(path, spec)| {
        plan_group(inputs, draft, access, Declared { path: &path, spec })
    });
    PlannedGroups {
        declared: declared.collect(),
        cni_has_role: inputs.cni_has_role,
        provisioned: selectors.chain(inputs.cluster.is_auto_mode.then(all)).collect(),
    }
}

fn plan_group(
    inputs: Inputs,
    draft: &mut Draft,
    access: &mut dyn NodeAccess,
    group: Declared,
) -> Option<PlannedGroup> {
    let (spec, address) = (group.spec, inputs.address(&group.spec.name));
    // After an interrupted replacement, there are two.
    let members: Vec<&LiveGroup> =
        inputs.cx.live.groups.iter().filter(|live| live.declared_name == spec.name).collect();
    if !are_plannable(inputs.cx, draft, &address, &members) {
        return None;
    }
    let running = read_running(inputs, draft, group, &members)?;
    let kept = running.iter().rfind(|it| it.is_editable());
    let predecessor = running.iter().max_by_key(|it| it.sizes.size()).filter(|_| kept.is_none());
    let PlannedStack { model, shown, mut last, admitted } = match kept {
        Some(kept) => match &kept.live.stack {
            Some(stack) => edit::plan(inputs, draft, access, kept, stack),
            None => adopted::plan(inputs, draft, kept),
        },
        None => create::plan(inputs, draft, access, group, predecessor, &members)?,
    };
    if kept.is_some_and(|it| it.live.is_drained()) {
        let undo = format!("keelctl drain {}/{} --undo", inputs.cx.name(), spec.name);
        draft
            .notice(&address, format!("was drained, and its nodes may be cordoned until `{undo}`"));
    }
    let target = inputs.target(&model.actual_name, spec.kind);
    let retired: Vec<_> = members.into_iter().filter(|it| it.actual_name != target.name).collect();
    let is_changed =
        last.is_some() || admitted.is_some() || retired.iter().any(|it| it.may_hold_nodes());
    last = last.or(inputs.cluster.ready.clone());

    // The groups that go hand over what others gave them, and their size.
    let successor = Successor { target: &target, model: &model, live: kept.map(|it| it.live) };
    let (mut removals, mut relieved) = (Vec::new(), Vec::new());
    for old in retired {
        let is_it = |it: &&RunningGroup| it.live.actual_name == old.actual_name;
        let replacement = shown.filter(|_| predecessor.as_ref().is_some_and(is_it));
        let shown =
            replacement.unwrap_or_else(|| draft.show(leftover(&address, old, &target.name)));
        // One that someone made beside ours looks like one whose replacement was cut short.
        if replacement.is_none() && old.is_foreign() {
            let what = "node group that neither eksctl nor keelctl made";
            let loss = Loss::new(inputs.address(&old.actual_name), what, Fate::Removed);
            draft[shown].destroys.push(loss);
        }
        let running = running.iter().find(is_it);
        draft[shown].destroys.extend(removal::foreign_losses(inputs.cx, old));
        let handover = Handover::to(&successor, draft, old, running);
        last = handover.plan(draft, shown, old, &target, last);
        if old.sizes().is_some() && !running.is_some_and(|it| it.is_resized()) {
            relieved.push((shown, old));
        }
        removals.push((shown, old));
    }
    let (size, most) = (model.config.scaling.size(), model.config.scaling.max);
    let grown = relieved.iter().map(|(_, old)| old.size()).max().unwrap_or(0).min(most);
    if grown > size {
        let nodes = count(grown as usize, "node");
        draft.notice(&address, format!("{} first grows to {nodes}", target.name));
    }
    let wait = NodeOp::Await(NodeWait {
        needs_all: is_changed,
        must_see_nodes: false,
        relieves: relieved.iter().map(|(_, old)| inputs.live_target(old)).collect(),
        limits: inputs.limits(&model),
    });
    let after = [last, admitted, inputs.cni_step.cloned()].into_iter().flatten();
    let (title, after) =
        (format!("check nodes of {}", target.name), after.chain(access.caller_ready()));
    let ready = match relieved.first() {
        Some((shown, _)) => draft.step(*shown, title, after, wait.on(&target)),
        None => draft.check(title, after, wait.on(&target)),
    };
    for (shown, old) in removals {
        removal::remove(inputs, draft, access, shown, old, vec![ready.clone()]);
    }

    let zones = model.subnets.iter().map(|it| inputs.cluster.layout.zone_of(it).map(str::to_owned));
    let before = running.iter().map(|it| LiveForm {
        kind: it.live.kind(),
        members: Members::of(it.live),
        size: it.sizes.size(),
        config: it.applied.config.clone(),
    });
    Some(PlannedGroup {
        size: size.max(grown),
        before: before.collect(),
        zones: zones.collect(),
        subnet_ids: model
            .subnets
            .iter()
            .map(|it| inputs.cluster.layout.id_of(it).cloned())
            .collect(),
        eks_labels: kept.and_then(|it| Some(it.live.eks()?.config.labels.clone())),
        needs: kept.map(|kept| support::lasting_needs(inputs, kept)).unwrap_or_default(),
        model,
        ready,
        is_changed,
    })
}

/// The removal of a stack that an earlier run left beside the one that carries the group.
fn leftover(address: &Address, old: &LiveGroup, successor: &str) -> Change {
    let state = if let Some(stack) = old.stack.as_ref().filter(|it| it.status.is_failed()) {
        format!("whose stack is {}", stack.status)
    } else {
        "left from an unfinished replacement".to_owned()
    };
    let nodes = count(old.size() as usize, "node");
    let note =
        format!("{}, {state}; {nodes} drained and removed; {successor} stays", old.actual_name);
    Change { capacity_lost: old.size(), ..Change::new(address.clone(), Action::Delete).note(note) }
}

/// Whether a group's stacks are ours and at rest. If not, the plan waits or is refused.
fn are_plannable(
    cx: Context,
    draft: &mut Draft,
    address: &Address,
    members: &[&LiveGroup],
) -> bool {
    let is_stack_busy = |it: &LiveGroup| DeployPath::of(it.stack.as_ref()) == DeployPath::Stabilize;
    let mut are_all_ours = true;
    for member in members {
        if member.is_foreign() && !cx.options.adopt {
            let reason = format!(
                "EKS has a group named {}, but no stack of eksctl or keelctl holds it",
                member.actual_name
            );
            draft.add_refusals([not_ours(cx, address, reason)]);
            are_all_ours = false;
        } else if member.stack.iter().any(|stack| !may_use(cx, draft, address, stack)) {
            are_all_ours = false;
        } else if let Some(stack) = member.stack.as_ref().filter(|_| is_stack_busy(member)) {
            draft.stabilize(address, stack);
        } else if let Some(EksGroup { name, status, .. }) = member.eks().filter(|it| it.is_busy()) {
            let note = format!("{name} is {status}: wait for that to end, then plan the rest");
            let shown = draft.show(Change::new(address.clone(), Action::Wait).note(note));
            let op = Op::AwaitRest { cluster: cx.name().to_owned(), group: Some(name.clone()) };
            draft.step(shown, format!("wait for node group {name}"), [], op);
        }
    }
    let is_busy = |it: &LiveGroup| is_stack_busy(it) || it.eks().is_some_and(EksGroup::is_busy);
    // Another group that is not at rest may be rolling, or be the new place for this one's pods.
    let waits_for_other = members.iter().any(|it| it.sizes().is_some())
        && cx.live.groups.iter().any(|it| is_declared(cx, it) && is_busy(it));
    are_all_ours && !members.iter().any(|it| is_busy(it)) && !waits_for_other
}

/// Those of `members` that have machines and can be edited. `None` if one cannot be planned.
fn read_running<'a>(
    inputs: Inputs,
    draft: &mut Draft,
    group: Declared<'a>,
    members: &[&'a LiveGroup],
) -> Option<Vec<RunningGroup<'a>>> {
    let (address, cluster) = (inputs.address(&group.spec.name), inputs.cluster_info());
    let editable = members.iter().filter(|live| {
        live.stack.is_none() || DeployPath::of(live.stack.as_ref()) == DeployPath::Update
    });
    let read = |(live, sizes): (&'a LiveGroup, Sizes)| {
        let name = live.previous_name.as_ref().unwrap_or(&group.spec.name).clone();
        let spec = &NodeGroup { name, ..group.spec.clone() };
        let applied = match &live.stack {
            Some(stack) => {
                GroupModel::read(&draft.template_of(stack), &cluster, spec, &live.actual_name)
                    .map_err(|reason| draft.unreadable(&address, stack, &reason))
                    .ok()?
            }
            None => adopted::applied(inputs, draft, Declared { spec, ..group }, live)?,
        };
        let wanted = resolve(inputs, draft, group, Some(&applied))?;
        Some(RunningGroup::new(group, live, sizes, applied, wanted))
    };
    editable.filter_map(|live| Some((*live, live.sizes()?))).map(read).collect()
}
