//! The planner: a pure function from the files and what was observed to a plan.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use keelctl_manifest::{FieldPath, Problems};
use keelctl_plan::{Action, Address, Change, Input, StepId};
use keelctl_stack::{Base, Course, Deletion, LiveStack, StackOp, Tags};
use serde_json::Value;

use crate::addon::plan::addons::default_addons;
use crate::apply::Op;
use crate::attached::plan::Ledger;
use crate::context::Context;
use crate::control_plane::plan::create::create_cluster;
use crate::control_plane::plan::edit::ClusterEdit;
use crate::control_plane::plan::inputs::Inputs;
use crate::control_plane::plan::stack_editor::close_cluster;
use crate::control_plane::planned::PlannedCluster;
use crate::draft::Draft;
use crate::nodegroup::observe::references::Referent;
use crate::nodegroup::plan::access::NodeAccess;
use crate::nodegroup::plan::planned::PlannedGroups;
use crate::nodegroup::plan::{groups, keys, pods, removal};
use crate::observe::Observed;
use crate::options::Options;
use crate::spec::Cluster;
use crate::{names, nodegroup};

pub struct Planner<'a> {
    pub cx: Context<'a>,
    pub cluster: &'a Cluster,
    pub seen: &'a Observed,
    pub options: &'a Options,
    pub draft: Draft,

    pub ledger: Ledger,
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

        ledger: Default::default(),
    };
    let groups = planner.plan().unwrap_or_default();
    planner.delete_shells();
    planner.restore_roles();
    if planner.draft.problems.has_errors() {
        Err(planner.draft.problems)
    } else {
        Ok((planner.draft, groups))
    }
}

impl Planner<'_> {
    pub fn plan(&mut self) -> Option<PlannedGroups> {
        let live = &self.seen.live;
        self.draft.rely_on(&names::cluster_stack(self.cluster.name()), live.stack.as_ref());
        live.groups
            .iter()
            .for_each(|group| self.draft.rely_on(&group.stack.name, Some(&group.stack)));
        let mut ground = self.cluster_stack()?;
        // Groups cannot be placed in a network that will not be as the files say.
        let network = self.address().join("vpc");
        if self.draft.section().refusals.iter().any(|it| it.address == network) {
            return None;
        }
        self.attachments(&ground);
        if self.waits_for_cni() {
            return None;
        }
        self.finish_addons_first(&mut ground);
        let cni_step = self.ledger.addons.get("vpc-cni").cloned();
        let inputs = nodegroup::plan::inputs::Inputs {
            cx: self.cx,
            cluster: &ground,
            seen: &self.seen.groups,
            cni_step: cni_step.as_ref(),
            cni_has_role: self.ledger.cni_has_role,
        };
        let planned = self.lend(&ground, |draft, access| groups::plan(inputs, draft, access));
        // The remaining steps rely on every group, so they wait for a plan that is whole.
        if self.draft.is_partial() {
            return Some(planned);
        }
        let nodes = &planned.declared;
        self.lend(&ground, |draft, access| removal::undeclared(inputs, draft, access, nodes));
        self.dismiss_last(&ground);
        self.prune_profiles(&ground, nodes);
        self.check_addons(&ground, nodes);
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

    /// Lends the draft and the planner of access apart.
    fn lend<T>(
        &mut self,
        ground: &PlannedCluster,
        plan: impl FnOnce(&mut Draft, &mut dyn NodeAccess) -> T,
    ) -> T {
        let blank = Draft::new(self.cluster, self.options, BTreeMap::new());
        let mut draft = std::mem::replace(&mut self.draft, blank);
        let result = plan(&mut draft, &mut (&mut *self, ground));
        self.draft = draft;
        result
    }

    pub fn cluster_stack(&mut self) -> Option<PlannedCluster> {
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
            fargate_profiles: seen.attached.profiles.keys().collect(),
            default_addons: default_addons(self.cluster).into_iter().map(str::to_owned).collect(),
            api_only: self.cost_of_api_only(),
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

    /// Reports a field that asks for what the cloud does not have.
    pub fn fault(&mut self, path: &FieldPath, message: impl Into<String>, help: impl Into<String>) {
        self.draft.problems.push(self.cluster.problem(path, message).help(help));
    }

    pub fn may_use(&mut self, address: &Address, stack: &LiveStack) -> bool {
        crate::stacks::may_use(self.cx, &mut self.draft, address, stack)
    }

    pub fn create_stack(
        &mut self,
        title: String,
        after: Vec<StepId>,
        name: &str,
        template: Value,
        tags: Tags,
    ) -> StepId {
        let deployment = self.draft.deployment(name, Base::Absent, template, tags);
        self.step(title, after, StackOp::from(deployment))
    }

    pub fn update_stack(
        &mut self,
        title: String,
        after: Vec<StepId>,
        (serves, stack): (&Address, &LiveStack),
        template: Value,
        tags: Option<Tags>,
    ) -> StepId {
        let shown = self.draft.amend(Change::new(serves.clone(), Action::Update));
        self.draft.update_stack(shown, title, after, stack, template, tags)
    }

    pub fn delete_stack(&mut self, title: String, after: Vec<StepId>, stack: &LiveStack) -> StepId {
        self.draft.templates.remove(&stack.name);
        self.step(title, after, StackOp::Delete(Deletion::of(stack, self.options.role.clone())))
    }
}

impl NodeAccess for (&mut Planner<'_>, &PlannedCluster) {
    fn admit(
        &mut self,
        draft: &mut Draft,
        address: &Address,
        role: &Input,
        is_windows: bool,
    ) -> Option<StepId> {
        std::mem::swap(draft, &mut self.0.draft);
        let step = self.0.admit_nodes(self.1, address, role, is_windows, Vec::new());
        std::mem::swap(draft, &mut self.0.draft);
        step
    }

    fn dismiss(
        &mut self,
        draft: &mut Draft,
        address: &Address,
        role: &str,
        after: Vec<StepId>,
    ) -> Option<StepId> {
        std::mem::swap(draft, &mut self.0.draft);
        let step = self.0.dismiss_nodes(self.1, address, role, after);
        std::mem::swap(draft, &mut self.0.draft);
        step
    }

    fn caller_ready(&self) -> Vec<StepId> {
        self.0.ledger.doorway.iter().cloned().collect()
    }
}
