//! Removing groups: those that have a successor, and with `--prune` those that the files leave out.

use keelctl_nodes::Terms;
use keelctl_plan::{Action, Address, Change, Loss, Refusal, StepId, count};
use keelctl_stack::{Effect, Phase};
use serde_json::Value;

use super::estate::Estate;
use super::group::Nodes;
use super::pods::{Members, Reach};
use crate::apply::Op;
use crate::control_plane::planned::PlannedCluster;
use crate::live::cluster::LiveGroup;
use crate::names::group_address;
use crate::nodegroup::apply::node_op::NodeOp;
use crate::nodegroup::model::node_role::{NodeRoleSource, name_in_arn};
use crate::nodegroup::spec::kind::GroupKind;
use crate::nodegroup::template::group::is_own_group_resource;
use crate::nodegroup::template::node_role::{ACCESS_ENTRY, NODE_ROLE};
use crate::plan::Planner;

/// The refusal to remove a group whose stack could not delete its Auto Scaling group.
pub fn protected_group(cluster: &str, group: &LiveGroup) -> Option<Refusal> {
    let name = &group.scaling_group.as_ref().filter(|it| it.is_deletion_protected)?.name;
    Some(Refusal::new(
        &group_address(cluster, &group.declared_name),
        format!("its Auto Scaling group {name} has deletion protection"),
        "If the group is meant to go, turn that off first.",
    ))
}

impl<'a> Planner<'a> {
    /// What deleting a group's stack would lose of the resources that were added to it by hand.
    pub fn foreign_losses(&self, group: &LiveGroup) -> Vec<Loss> {
        let stack = &group.stack.name;
        let remains = self
            .seen
            .remains
            .get(stack)
            .into_iter()
            .flatten()
            .filter(|it| !is_own_group_resource(&it.logical_id));
        let effects =
            Effect::between(self.seen.templates.get(stack).unwrap_or(&Value::Null), &Value::Null);
        let deployed = effects.iter().filter(|effect| !is_own_group_resource(&effect.path));
        remains
            .filter_map(|it| it.loss(stack))
            .chain(deployed.filter_map(|effect| effect.loss(stack)))
            .collect()
    }

    /// Removes a stack that no longer carries its group, once the one that does is Ready.
    pub fn retire(
        &mut self,
        ground: &PlannedCluster,
        (address, old): (&Address, &'a LiveGroup),
        (heir, ready): (&str, &StepId),
        (estate, is_shown): (Estate, bool),
    ) {
        if !is_shown {
            let state = if old.stack.status.is_failed() {
                format!("whose stack is {}", old.stack.status)
            } else {
                "left from an unfinished replacement".to_owned()
            };
            let nodes = count(old.size() as usize, "node");
            let note =
                format!("{}, {state}; {nodes} drained and removed; {heir} stays", old.actual_name);
            let change = Change::new(address.clone(), Action::Delete).note(note);
            self.change(Change { capacity_lost: old.size(), ..change });
        }
        let destroys = self.foreign_losses(old);
        if let Some(change) =
            self.draft.last(|it| it.address == *address).map(|it| &mut self.draft[it])
        {
            change.destroys.extend(destroys);
            estate.show(change);
        }
        self.remove_group(ground, address, old, vec![ready.clone()]);
    }

    /// Lists the groups that the files leave out, and with `--prune` removes them.
    pub fn undeclared_groups(&mut self, ground: &PlannedCluster, declared: &[Nodes]) {
        let live = &self.seen.live;
        let is_declared = |name: &str| self.cluster.groups().any(|(_, group)| group.name == name);
        for group in live.stackless_groups.iter().filter(|group| !is_declared(&group.name)) {
            self.notice(
                &self.group_address(&group.name),
                "made by neither eksctl nor keelctl; left alone",
            );
        }
        // The groups that stay must be able to take their pods.
        let ready: Vec<StepId> =
            declared.iter().map(|nodes| nodes.ready.clone()).chain(ground.ready.clone()).collect();
        let fall = self.fall_in_capacity(declared);
        for group in live.groups.iter().filter(|group| !is_declared(&group.declared_name)) {
            let address = self.group_address(&group.declared_name);
            if self.is_pruned(group) {
                let nodes = count(group.size() as usize, "node");
                let mut change = Change::new(address.clone(), Action::Delete)
                    .note(format!("not in these files; {nodes} drained and removed"));
                change.capacity_lost = group.size();
                change.notes.extend(fall.clone().filter(|_| group.size() > 0));
                Estate::without_heir(&address, group).show(&mut change);
                self.change(change);
                self.remove_group(ground, &address, group, ready.clone());
            } else {
                let how = if self.cluster.group_list(group.kind()).is_some() {
                    " (--prune removes it)"
                } else {
                    ""
                };
                self.notice(&address, format!("not in these files; left alone{how}"));
                if group.is_left_draining() || group.has_surge() {
                    self.notice(&address, "an unfinished drain may have left its nodes cordoned");
                }
            }
        }
    }

    /// Says so if the cluster's groups end with fewer nodes than they have, as when one is renamed.
    fn fall_in_capacity(&self, declared: &[Nodes]) -> Option<String> {
        let live = &self.seen.live;
        let others: u32 = live.stackless_groups.iter().map(|group| group.size()).sum();
        let staying = live.groups.iter().filter(|it| !self.is_declared(it) && !self.is_pruned(it));
        let before = others + live.groups.iter().map(LiveGroup::size).sum::<u32>();
        let after = others
            + staying.map(LiveGroup::size).chain(declared.iter().map(|it| it.size)).sum::<u32>();
        (after < before)
            .then(|| format!("capacity falls from {} to {after}", count(before as usize, "node")))
    }

    pub fn is_pruned(&self, group: &LiveGroup) -> bool {
        // A shell has no tag to tell its kind by.
        let is_shell = group.stack.status.phase() == Phase::Shell;
        let may_be_listed =
            |kind| (is_shell || kind == group.kind()) && self.cluster.group_list(kind).is_some();
        self.options.prune
            && GroupKind::BOTH.into_iter().any(may_be_listed)
            && self.cluster.groups().all(|(_, spec)| spec.name != group.declared_name)
    }

    /// Drains a group and deletes its stack, for the change at `address`.
    fn remove_group(
        &mut self,
        ground: &PlannedCluster,
        address: &Address,
        group: &'a LiveGroup,
        mut after: Vec<StepId>,
    ) {
        let name = &group.actual_name;
        self.draft.add_refusals(protected_group(self.cluster.name(), group));
        if group.sizes().is_some() {
            self.draft.remove_nodes(address);
            self.draft.disrupt(address, Members::of(group), Reach::All);
            let terms = Terms::from(&self.options.limits(None));
            let op = Op::Nodes {
                pool: self.pool(group),
                op: NodeOp::Drain { taints: Vec::new(), terms },
            };
            after = vec![self.step(format!("drain node group {name}"), after, op)];
        }
        let role = self.role_of(group);
        let sharers = role.map(|role| self.others_with_role(role, group)).unwrap_or_default();
        let owns_role = group.parts.contains_key(NODE_ROLE);
        if let Some((sharer, _)) = sharers.first().filter(|_| owns_role) {
            let reason = format!("its role would go with it, and group {sharer} uses that too");
            self.refuse(address, reason, "Give that group another role first.");
        }
        // A user's role may serve nodes that no file knows of, so it stays admitted.
        if let Some(role) = role
            .filter(|_| !group.is_managed && owns_role && !group.parts.contains_key(ACCESS_ENTRY))
        {
            let address = self.group_address(name).join("oldAccess");
            after.extend(self.dismiss_nodes(ground, &address, role, after.clone()));
        }
        let ends_entry = group.is_managed && sharers.iter().all(|(_, is_managed)| !is_managed);
        if let Some((sharer, _)) = sharers.first().filter(|_| ends_entry) {
            let reason = format!(
                "EKS would shut out its role with it, and self-managed group {sharer} uses that too"
            );
            self.refuse(address, reason, "Give that group another role first.");
        }
        let after = self.untie(address, group, after);
        self.delete_stack(format!("delete node group {name}"), after, &group.stack);
    }

    /// The groups that have `role` once `leaving` has gone, each with whether it is managed.
    fn others_with_role(&self, role: &str, leaving: &LiveGroup) -> Vec<(&'a String, bool)> {
        let is_it =
            |arn: Option<&String>| arn.is_some_and(|it| name_in_arn(it) == name_in_arn(role));
        let live = self.seen.live.groups.iter().filter(|it| {
            it.actual_name != leaving.actual_name && !self.is_pruned(it) && is_it(self.role_of(it))
        });
        let declared = self.cluster.groups().map(|(_, spec)| spec);
        let declared = declared
            .filter(|spec| is_it(self.seen.references.role_of(&NodeRoleSource::of(&spec.iam()))));
        let live = live.map(|it| (&it.declared_name, it.is_managed));
        let stackless = self.seen.live.stackless_groups.iter().filter(|it| is_it(Some(&it.role)));
        let live = live.chain(stackless.map(|it| (&it.name, true)));
        live.chain(declared.map(|it| (&it.name, it.is_managed()))).collect()
    }
}
