//! The planner: a pure function from the files and what was observed to a plan.

pub mod items;
pub mod node_access;
#[cfg(test)]
mod tests;
pub mod undeclared_stacks;

use std::collections::BTreeSet;

use keelctl_manifest::Problems;
use keelctl_plan::{Address, Change, StepId};
use keelctl_stack::{Course, LiveStack};

use crate::access::plan::api_only::lost_rows;
use crate::access::plan::node_roles::NodeRoles;
use crate::addon::defaults::{CNI, default_addons};
use crate::addon::plan::{cni, dns, health};
use crate::apply::Op;
use crate::context::Context;
use crate::control_plane::plan::create::create_cluster;
use crate::control_plane::plan::edit::ClusterEdit;
use crate::control_plane::plan::inputs::Inputs;
use crate::control_plane::plan::roles::prune_fargate_role;
use crate::control_plane::plan::stack_editor::close_cluster;
use crate::control_plane::planned::PlannedCluster;
use crate::draft::Draft;
use crate::nodegroup::observe::references::Referent;
use crate::nodegroup::plan::evictions::{Evicted, Members};
use crate::nodegroup::plan::planned::PlannedGroups;
use crate::nodegroup::plan::{groups, keys, pods, removal};
use crate::observe::Observed;
use crate::options::Options;
use crate::plan::items::PlannedItems;
use crate::role_drift::restore;
use crate::spec::Cluster;
use crate::{empty_stacks, names, nodegroup};

pub struct Planner<'a> {
    pub cx: Context<'a>,
    pub cluster: &'a Cluster,
    pub seen: &'a Observed,
    pub options: &'a Options,
    pub draft: Draft,
}

pub fn converge(
    cluster: &Cluster,
    seen: &Observed,
    options: &Options,
) -> Result<(Draft, PlannedGroups), Problems> {
    let mut planner = Planner {
        cluster,
        seen,
        options,
        draft: Draft::new(cluster, options, seen.templates.clone()),
        cx: seen.context(cluster, options),
    };
    let mut roles_in_use = BTreeSet::new();
    let groups = planner.plan(&mut roles_in_use).unwrap_or_default();
    empty_stacks::delete_unused(planner.cx, &mut planner.draft, &seen.empty_stacks);
    restore::plan(planner.cx, &mut planner.draft, &seen.roles, &roles_in_use);
    if planner.draft.problems.has_errors() {
        Err(planner.draft.problems)
    } else {
        Ok((planner.draft, groups))
    }
}

impl Planner<'_> {
    fn plan(&mut self, roles_in_use: &mut BTreeSet<String>) -> Option<PlannedGroups> {
        let (cx, live) = (self.cx, &self.seen.live);
        let node_roles = node_access::node_roles(cx, &self.seen.groups.references);
        self.draft.rely_on(&names::cluster_stack(self.cluster.name()), live.stack.as_ref());
        live.groups
            .iter()
            .for_each(|group| self.draft.rely_on(&group.stack.name, Some(&group.stack)));
        let mut ground = self.cluster_stack(&node_roles)?;
        // Groups cannot be placed in a network that will not be as the files say.
        let network = self.address().join("vpc");
        if self.draft.section().refusals.iter().any(|it| it.address == network) {
            return None;
        }
        let PlannedItems { mut access, profiles, addons, roles_in_use: in_use } =
            items::plan(cx, &mut self.draft, &ground, &self.seen.items, node_roles);
        *roles_in_use = in_use;
        if cni::is_pending(cx, &self.draft) {
            return None;
        }
        self.finish_addons_first(&mut ground, &addons.steps);
        let inputs = nodegroup::plan::inputs::Inputs {
            cx,
            cluster: &ground,
            seen: &self.seen.groups,
            cni_step: addons.steps.get(CNI),
            cni_has_role: addons.cni_has_role,
        };
        let draft = &mut self.draft;
        let planned = groups::plan(inputs, draft, &mut (&mut access, &ground));
        // The remaining steps rely on every group, so they wait for a plan that is whole.
        if draft.is_partial() {
            return Some(planned);
        }
        let nodes = &planned.declared;
        removal::undeclared(inputs, draft, &mut (&mut access, &ground), nodes);
        access.prune_after_groups(draft, &ground);
        let ready: Vec<_> = nodes.iter().map(|group| group.ready.clone()).collect();
        let last = profiles.prune_after_groups(draft, &ready);
        for (name, change) in &profiles.pruned {
            draft.evictions.add(*change, Members::Profile(name.clone()), Evicted::All);
        }
        if cx.options.prune
            && cx.cluster.config.fargate_profiles.as_ref().is_some_and(Vec::is_empty)
        {
            prune_fargate_role(
                cx,
                draft,
                &ground,
                ground.after().into_iter().chain(last).collect(),
            );
        }
        dns::guard(cx, draft, &ground, &profiles, nodes);
        health::plan(cx, draft, &ground, &addons, &profiles, nodes, &access.caller_ready);
        keys::delete_unused(inputs, &mut self.draft, nodes);
        if ground.version < ground.goal {
            self.announce_later_steps(&ground);
            let last_step = self.address().join("upgrade").join(&ground.goal.to_string());
            let shown = self.draft.last(|it| it.address == last_step);
            pods::foresee_upgrade_rolls(inputs, &mut self.draft, shown)
        } else {
            close_cluster(self.cx, &mut self.draft, &ground)
        }
        Some(planned)
    }

    fn cluster_stack(&mut self, node_roles: &NodeRoles) -> Option<PlannedCluster> {
        let stack = self.seen.live.stack.as_ref();
        let address = self.address();
        if stack.is_some_and(|stack| !self.may_use(&address, stack)) {
            return None;
        }
        let seen = self.seen;
        let named = Referent::in_cluster(self.cluster).into_iter();
        let missing = named.filter(|(_, kind, arn)| seen.groups.references.is_missing(*kind, arn));
        let inputs = Inputs {
            log_group: seen.log_group.as_ref(),
            missing_roles: missing.map(|(path, _, arn)| (path, arn)).collect(),
            fargate_profiles: seen.items.profiles.keys().collect(),
            default_addons: default_addons(self.cluster).into_iter().map(str::to_owned).collect(),
            api_only: (
                node_access::stranded_nodes(self.cx, &seen.items.access),
                lost_rows(self.cx, &seen.items.access, node_roles),
            ),
        };
        match (Course::of(stack), stack) {
            (Course::Update, Some(stack)) => {
                let edit = ClusterEdit::resolve(self.cx, &mut self.draft, &inputs, stack)?;
                let (live, support) = edit.upgrade_terms();
                let (version, goal) = self.wanted_version(live, support);
                Some(edit.plan(&mut self.draft, &inputs, version, goal))
            }
            (Course::Rest, Some(stack)) => {
                self.draft.stabilize(&address, stack);
                None
            }
            _ => create_cluster(self.cx, &mut self.draft, &inputs),
        }
    }

    pub fn address(&self) -> Address {
        names::cluster_address(self.cluster.name())
    }

    pub fn step(
        &mut self,
        title: impl Into<String>,
        after: impl IntoIterator<Item = StepId>,
        op: impl Into<Op>,
    ) -> StepId {
        self.draft.check(title, after, op)
    }

    pub fn change(&mut self, change: Change) {
        self.draft.show(change);
    }

    pub fn notice(&mut self, address: &Address, message: impl Into<String>) {
        self.draft.notice(address, message);
    }

    pub fn refuse(
        &mut self,
        address: &Address,
        reason: impl Into<String>,
        hint: impl Into<String>,
    ) {
        self.draft.refuse(address, reason, hint);
    }

    pub fn may_use(&mut self, address: &Address, stack: &LiveStack) -> bool {
        crate::stacks::may_use(self.cx, &mut self.draft, address, stack)
    }
}
