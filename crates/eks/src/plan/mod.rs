//! The planner: a pure function from the files and what was observed to a plan.
//!
//! Each feature plans its own part, and gives a small result to those after it. This module only
//! calls them in order, which is also the order of the changes in a plan.

mod items;
mod node_access;
#[cfg(test)]
mod tests;
mod undeclared_stacks;

use keelctl_manifest::Problems;
use keelctl_stack::DeployPath;

use self::items::PlannedItems;
use crate::access::plan::api_only::{lost_rows, suggest_entries};
use crate::access::plan::node_roles::NodeRoles;
use crate::addon::defaults::{CNI, default_addons};
use crate::addon::plan::{cni, health};
use crate::control_plane::plan::adopted::AdoptedCluster;
use crate::control_plane::plan::create::create_cluster;
use crate::control_plane::plan::edit::ClusterEdit;
use crate::control_plane::plan::inputs::Inputs;
use crate::control_plane::plan::roles::prune_fargate_role;
use crate::control_plane::plan::stack_editor::close_cluster;
use crate::fargate::plan::PlannedProfiles;
use crate::live::others::held_by;
use crate::nodegroup::observe::groups::ObservedGroups;
use crate::nodegroup::observe::references::Referent;
use crate::nodegroup::plan::evictions::{Evicted, Members};
use crate::nodegroup::plan::inputs::Inputs as GroupInputs;
use crate::nodegroup::plan::planned::{PlannedGroup, PlannedGroups};
use crate::nodegroup::plan::{groups, keys, pods, removal};
use crate::observe::Observed;
use crate::role_drift::restore;
use crate::stacks::may_use;
use crate::upgrade::checks::UpgradePlanner;
use crate::{Cluster, Context, Draft, ItemContext, Options, PlannedCluster, empty_stacks, names};

/// Plans making the cluster what its files say.
pub fn converge(
    cluster: &Cluster,
    seen: &Observed,
    options: &Options,
) -> Result<(Draft, PlannedGroups), Problems> {
    let cx = seen.context(cluster, options);
    let mut draft = Draft::new(cluster, options, seen.templates.clone());
    draft.rely_on(&names::cluster_stack(cx.name()), cx.live.stack.as_ref());
    for stack in cx.live.groups.iter().flat_map(|it| &it.stack) {
        draft.rely_on(&stack.name, Some(stack));
    }
    if let Some(stack) = &seen.holding_stack {
        draft.notice(&cx.address(), held_by(stack));
    }
    let upgrade = UpgradePlanner { cx, readiness: &seen.upgrade, machines: &seen.groups.machines };
    let node_roles = node_access::node_roles(cx, &seen.groups.references);
    let inputs = control_plane_inputs(cx, seen, &node_roles);
    let (mut groups, mut roles_in_use) = Default::default();
    if let Some(planned) = control_plane(cx, &mut draft, &inputs, &upgrade) {
        crate::karpenter::plan::await_nodes(cx, &mut draft, &seen.upgrade.kubelets);
        suggest_entries(cx, &mut draft, &seen.items.access, &node_roles);
        let on_cluster = ItemContext { shared: cx, planned: &planned };
        let mut items = items::plan(on_cluster, &mut draft, &seen.items, node_roles);
        if !cni::is_pending(cx, &draft) {
            groups = node_groups_and_rest(cx, &mut draft, &mut items, &seen.groups, &upgrade);
        }
        roles_in_use = items.roles_in_use;
    }
    empty_stacks::delete_unused(cx, &mut draft, &seen.empty_stacks);
    restore::plan(cx, &mut draft, &seen.roles, &roles_in_use);
    if draft.problems.has_errors() { Err(draft.problems) } else { Ok((draft, groups)) }
}

/// Plans the cluster's own stack. `None` if nothing can be planned on top of it yet.
fn control_plane(
    cx: Context,
    draft: &mut Draft,
    inputs: &Inputs,
    upgrade: &UpgradePlanner,
) -> Option<PlannedCluster> {
    let (stack, address) = (cx.live.stack.as_ref(), cx.address());
    if stack.is_some_and(|stack| !may_use(cx, draft, &address, stack)) {
        return None;
    }
    let planned = match (DeployPath::of(stack), stack) {
        (DeployPath::Update, Some(stack)) => {
            let edit = ClusterEdit::resolve(cx, draft, inputs, stack)?;
            let (live, support) = edit.upgrade_terms();
            let (version, goal) = upgrade.wanted_version(draft, live, support);
            let mut planned = edit.plan(draft, inputs, version, goal);
            upgrade.mend_insights(draft, &mut planned);
            planned
        }
        (_, None) if cx.live.control_plane.is_some() => {
            let cluster = AdoptedCluster::resolve(cx, draft, inputs)?;
            let (live, support) = cluster.upgrade_terms();
            let (version, goal) = upgrade.wanted_version(draft, live, support);
            let mut planned = cluster.plan(draft, inputs, version, goal);
            upgrade.mend_insights(draft, &mut planned);
            planned
        }
        (DeployPath::Stabilize, Some(stack)) => {
            draft.stabilize(&address, stack);
            return None;
        }
        _ => create_cluster(cx, draft, inputs)?,
    };
    // Groups cannot be placed in a network that will not be as the files say.
    let vpc = address.join("vpc");
    draft.section().refusals.iter().all(|it| it.address != vpc).then_some(planned)
}

fn control_plane_inputs<'a>(cx: Context, seen: &'a Observed, node_roles: &NodeRoles) -> Inputs<'a> {
    let mut missing_roles = cx.cluster.config.cluster_roles();
    missing_roles.retain(|(_, arn)| seen.groups.references.is_missing(Referent::Role, arn));
    let access = &seen.items.access;
    Inputs {
        log_group: seen.log_group.as_ref(),
        missing_roles,
        fargate_profiles: seen.items.profiles.keys().collect(),
        default_addons: default_addons(cx.cluster).into_iter().map(str::to_owned).collect(),
        api_only: (node_access::stranded_nodes(cx, access), lost_rows(cx, access, node_roles)),
    }
}

/// Plans the node groups, and then what has to wait until their nodes are Ready.
fn node_groups_and_rest(
    cx: Context,
    draft: &mut Draft,
    items: &mut PlannedItems,
    seen: &ObservedGroups,
    upgrade: &UpgradePlanner,
) -> PlannedGroups {
    let PlannedItems { access, profiles, addons, roles_in_use: _ } = items;
    let mut cluster = access.cx.planned.clone();
    cluster.ready = upgrade.finish_addons_first(draft, &cluster, &addons.steps).or(cluster.ready);
    let (cluster, cni_step) = (&cluster, addons.steps.get(CNI));
    let inputs = GroupInputs { cx, cluster, seen, cni_step, cni_has_role: addons.cni_has_role };
    let planned = groups::plan(inputs, draft, access);
    // The remaining steps rely on every group, so they wait for a plan that is whole.
    if draft.is_partial() {
        return planned;
    }
    let declared = &planned.declared;
    removal::undeclared(inputs, draft, access, declared);
    access.prune_after_groups(draft);
    prune_fargate(cx, draft, cluster, profiles, declared);
    health::guard_dns(access.cx, draft, profiles, declared);
    health::plan(access.cx, draft, addons, profiles, declared, &access.caller_ready);
    keys::delete_unused(inputs, draft, declared);
    if cluster.version < cluster.goal {
        let last_step = upgrade.announce_later_steps(draft, cluster);
        pods::foresee_upgrade_rolls(inputs, draft, last_step);
    } else {
        close_cluster(cx, draft, cluster);
    }
    planned
}

/// Deletes the pruned profiles once the groups can take their pods, and their role with the last.
fn prune_fargate(
    cx: Context,
    draft: &mut Draft,
    cluster: &PlannedCluster,
    profiles: &PlannedProfiles,
    groups: &[PlannedGroup],
) {
    let ready: Vec<_> = groups.iter().map(|group| group.ready.clone()).collect();
    let last = profiles.prune_after_groups(draft, &ready);
    for (name, change) in &profiles.pruned {
        draft.evictions.add(*change, Members::Profile(name.clone()), Evicted::All);
    }
    if cx.options.prune && cx.cluster.config.fargate_profiles.as_ref().is_some_and(Vec::is_empty) {
        prune_fargate_role(cx, draft, cluster, cluster.after().into_iter().chain(last).collect());
    }
}
