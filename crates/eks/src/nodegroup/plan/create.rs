//! Plans a new stack for a group: its first, or the successor of one that cannot be edited.

use std::collections::BTreeSet;

use keelctl_plan::{Action, Change, FieldChange, Input, count, listed};
use keelctl_stack::{Base, DeployPath, StackOp, Tags};

use super::access::{NodeAccess, admit_group};
use super::config::{wanted_sizes, with_sizes};
use super::inputs::{Declared, Inputs};
use super::resolve::resolve;
use super::roll::version_change;
use super::running::{PlannedStack, RunningGroup};
use super::{keys, removal, support};
use crate::names::{self, tag};
use crate::nodegroup::apply::{AsgUpdate, GroupOp, JoiningGroup, NodeOp};
use crate::nodegroup::model::{GroupModel, NodeRoleSource};
use crate::nodegroup::observe::LiveGroup;
use crate::nodegroup::spec::Sizes;
use crate::nodegroup::template::ids::NODE_ROLE_OUTPUT;
use crate::nodegroup::template::launch::LaunchData;
use crate::nodegroup::template::patching::unpin_for_successor;
use crate::stacks::retagged;
use crate::values::unless;
use crate::{Context, Draft, Op, PlannedCluster};

/// `old` is the group that it succeeds, and `members` are all live groups of its name.
pub fn plan(
    inputs: Inputs,
    draft: &mut Draft,
    access: &mut dyn NodeAccess,
    group: Declared,
    old: Option<&RunningGroup>,
    members: &[&LiveGroup],
) -> Option<PlannedStack> {
    let (spec, cluster, address) = (group.spec, inputs.cx.name(), inputs.address(&group.spec.name));
    let lists_types = spec.instance_types.is_some() || spec.selector().is_some();
    let mut model = match old {
        Some(old) => old.wanted.clone(),
        None => resolve(inputs, draft, group, None)?,
    };
    // A half-deleted group may still run pods, so it too gets a successor before it goes.
    let is_name_taken = old.is_some_and(|it| it.live.previous_name.is_none())
        || members.iter().any(|it| it.actual_name == spec.name && it.sizes().is_some());
    model.actual_name = if is_name_taken { model.successor_name() } else { spec.name.clone() };
    let stack_name = names::group_stack(cluster, &model.actual_name);
    if let Some(reason) = name_clash(inputs.cx, &model, &stack_name) {
        draft.refuse(&address, reason, "keelctl leaves that one alone. Choose another name.");
        return None;
    }

    let mut tags = retagged(model.ownership_tags(cluster), &Tags::new(), &model.tags);
    let mut template;
    let change = if let Some(old) = old {
        let sizes = old.settled_sizes();
        let scaling = wanted_sizes(spec, old.applied.memo.sizes, sizes);
        model.config.scaling = Sizes { desired: scaling.desired.or(Some(sizes.size())), ..scaling };
        let mut others = old.live.stack.as_ref().map(|it| it.tags.clone()).unwrap_or_default();
        others.retain(|key, _| !tag::is_reserved(key) && !old.applied.tags.contains_key(key));
        tags = others.into_iter().chain(tags).collect();
        // The old template is patched, so that what was added to it by hand carries over.
        let [before, after] = [&old.applied, &model].map(|it| it.render(&inputs.cluster_info()));
        template = match &old.live.stack {
            Some(stack) => draft.patched(&address, stack, &before, &after),
            None => after.clone(),
        };
        unpin_for_successor(&mut template, &after);
        let source = &model.role_source;
        if matches!(source, NodeRoleSource::Named(_)) && *source == old.applied.role_source {
            let reason =
                "its successor needs a role of its own, and cannot have the same name for it";
            let hint = "Change iam.instanceRoleName with this edit, or remove it.";
            draft.refuse(&address, reason, hint);
        }
        replacement(inputs, old, &model, lists_types)
    } else {
        template = model.render(&inputs.cluster_info());
        let fields = model.new_fields(&inputs.cluster.layout, lists_types);
        Change::new(address.clone(), Action::Create).with_fields(fields)
    };

    let mut after = inputs.cluster.after();
    after.extend(keys::import(inputs, draft, group, &model));
    let shown = draft.show(change);
    draft[shown].notes.extend(other_nodes_out_of_reach(inputs, &model));
    let is_in_the_way = |it: &&&LiveGroup| {
        it.stack.as_ref().is_some_and(|stack| {
            stack.name == stack_name && DeployPath::of(Some(stack)) != DeployPath::Create
        })
    };
    let failed = members.iter().find(is_in_the_way);
    after.extend(failed.and_then(|it| removal::remove_failed(inputs.cx, draft, shown, it)));
    after.extend(support::install(inputs, draft, access, shown, &model, old.map(|it| &it.applied)));

    let PlannedCluster { endpoint, authority, service_cidr, .. } = inputs.cluster;
    let has_blanks = !matches!(endpoint, Input::Known(_))
        && matches!(LaunchData::read(&template), Ok(Some(LaunchData { user_data: Some(_), .. })));
    let deployment = draft.deployment(&stack_name, Base::Absent, template, tags);
    let op: Op = if has_blanks {
        let [endpoint, authority, service_cidr] =
            [endpoint, authority, service_cidr].map(Input::clone);
        let group = JoiningGroup {
            deployment,
            cluster: cluster.to_owned(),
            endpoint,
            authority,
            service_cidr,
        };
        GroupOp::CreateJoining(Box::new(group)).into()
    } else {
        StackOp::from(deployment).into()
    };
    let mut last = draft.step(shown, format!("create node group {}", model.actual_name), after, op);
    let role = Input::Output { step: last.clone(), name: NODE_ROLE_OUTPUT.to_owned() };
    if let Some(update) = beyond_stack(&model) {
        let title = format!("tune the Auto Scaling group of {}", model.actual_name);
        let target = inputs.target(&model.actual_name, model.kind());
        last = draft.step(shown, title, [last], NodeOp::UpdateAsg(update).on(&target));
    }
    let admits_itself = model.self_managed().is_some_and(|own| own.has_access_entry);
    let admitted = admit_group(inputs, draft, access, &model, (!admits_itself).then_some(role));
    Some(PlannedStack { model, shown: Some(shown), last: Some(last), admitted })
}

/// Other tools often give nodes a security group of their own in place of the cluster's, and that
/// admits no node which lacks it.
fn other_nodes_out_of_reach(inputs: Inputs, model: &GroupModel) -> Option<String> {
    let (ids, launch) = (inputs.cluster.layout.given.as_ref()?, model.launch()?);
    let implied =
        inputs.cluster.layout.implied_group(model.is_managed()).unwrap_or(&ids.cluster_group);
    let is_shared = |id: &String| id == implied || launch.security_groups.contains(id);
    let templates = inputs.seen.machines.launch_templates.values();
    let apart = templates.map(|it| &it.security_groups).filter(|ids| !ids.iter().any(is_shared));
    let groups = listed(apart.flatten().collect::<BTreeSet<_>>());
    (!groups.is_empty()).then(|| format!("its pods may not reach those of the nodes with {groups}, unless securityGroups.attachIDs has that too"))
}

/// What a new group's stack cannot give its Auto Scaling group.
fn beyond_stack(group: &GroupModel) -> Option<AsgUpdate> {
    let tags = group.asg.tags.iter().filter(|_| group.is_managed());
    let update = AsgUpdate {
        tags: tags.map(|(key, tag)| (key.clone(), Some(tag.clone()))).collect(),
        suspend: group.asg.suspended_processes.clone(),
        ..AsgUpdate::default()
    };
    unless(update, AsgUpdate::default())
}

fn replacement(
    inputs: Inputs,
    old: &RunningGroup,
    model: &GroupModel,
    lists_types: bool,
) -> Change {
    let (layout, version) = (&inputs.cluster.layout, inputs.cluster.version);
    let mut now = old.applied.clone();
    now.config.scaling = old.sizes;
    let on_eks_image = model.managed().filter(|it| it.ami_type.is_some());
    let is_newest = on_eks_image.is_some_and(|it| it.pins.release.is_none());
    let image = if is_newest { ", on the newest AMI" } else { "" };
    let (name, old_name) = (&model.actual_name, &old.live.actual_name);
    let nodes = count(old.sizes.size() as usize, "node");
    let mut change = Change::new(inputs.address(&model.name), Action::Replace)
        .with_fields(now.fields(layout, lists_types).diff(&model.fields(layout, lists_types)))
        .note(format!("{name} first{image}; then {old_name} and its {nodes} drained and removed"));
    let renamed = match (old.applied.role_source.is_in_stack(), old.live.is_managed()) {
        (true, true) => {
            Some("the node role's ARN and the eks.amazonaws.com/nodegroup label change")
        }
        (true, false) => Some("the node role's ARN changes"),
        (false, true) => Some("the eks.amazonaws.com/nodegroup label changes"),
        (false, false) => None,
    };
    change.notes.extend(renamed.map(str::to_owned));
    if let Some(was) = &old.live.previous_name {
        change.fields.insert(0, FieldChange::new("name", was.as_str(), model.name.as_str()));
    }
    let runs = old.live.eks().and_then(|eks| eks.version).filter(|_| on_eks_image.is_some());
    change.fields.extend(runs.and_then(|runs| version_change(Some(runs), Some(version))));
    with_sizes(change, old.sizes, model.config.scaling)
}

/// Why the group cannot have its name, if something else has it.
fn name_clash(cx: Context, model: &GroupModel, stack_name: &str) -> Option<String> {
    let (live, name, actual) = (cx.live, &model.name, &model.actual_name);
    let mut groups = live.groups.iter();
    if let Some(other) = groups.find(|it| {
        names::group_stack(cx.name(), &it.actual_name) == stack_name && it.declared_name != *name
    }) {
        Some(format!("{actual} is the name that group {} has in EKS", other.declared_name))
    } else if live.lookalikes.iter().chain(&live.other_stacks).any(|it| it.name == stack_name) {
        Some(format!("stack {stack_name} exists, and is not this group's"))
    } else if live.stackless_groups.iter().any(|group| [name, actual].contains(&&group.name)) {
        Some("EKS has a group of this name, but no stack of eksctl or keelctl holds it".to_owned())
    } else if actual != name && cx.cluster.groups().any(|(_, other)| other.name == *actual) {
        Some(format!("its successor would be {actual}, which is another group in the files"))
    } else {
        None
    }
}
