//! A plan in the making, and how change sets and the Kubernetes API settle it.

use std::collections::BTreeMap;

use keelctl_nodes::ApiError;
use keelctl_plan::{
    Action, Address, Change, Fate, Input, Plan, Premise, Refusal, Section, StepId, Target,
};
use keelctl_stack::{Base, Deployment, Effect, LiveStack, Preview, plan_rest};
use serde_json::Value;

use crate::apply::Op;
use crate::control_plane::template::roles::FARGATE_ROLE;
use crate::nodegroup::plan::pods::Upheaval;
use crate::nodegroup::plan::support::Need;
use crate::nodegroup::plan::turns::take_turns;
use crate::nodegroup::template::group::is_own_group_resource;
use crate::nodegroup::template::managed::GROUP;
use crate::nodegroup::template::self_managed::SCALING_GROUP;
use crate::template::CONTROL_PLANE;

/// One cluster's plan, before CloudFormation has had its say.
#[derive(Debug)]
pub struct Draft {
    pub plan: Plan<Op>,
    pub section: Section,
    /// The template that each stack ends with.
    pub templates: BTreeMap<String, Value>,
    /// The changes that cannot be made without the Kubernetes API, each with what it does there.
    kubernetes_uses: Vec<(Address, String)>,
    /// The groups whose nodes this plan takes away.
    pub removing: Vec<Address>,
    /// The groups of which it deletes a stack, by their names in the files.
    pub departing: Vec<String>,
    pub upheaval: Upheaval,
    /// What the groups that exist already need in the cluster.
    pub needs: Vec<Need>,
}

impl Draft {
    pub fn new(target: Target) -> Self {
        Self {
            plan: Plan::default(),
            section: Section::new(target),
            templates: BTreeMap::new(),
            kubernetes_uses: Vec::new(),
            removing: Vec::new(),
            departing: Vec::new(),
            upheaval: Upheaval::default(),
            needs: Vec::new(),
        }
    }

    pub fn step(
        &mut self,
        title: impl Into<String>,
        after: impl IntoIterator<Item = StepId>,
        op: impl Into<Op>,
    ) -> StepId {
        self.plan.add_step(&self.section.target, title, after, op)
    }

    /// Adds steps that every other waits for.
    pub fn begin_with(&mut self, steps: Vec<(String, Op)>) {
        let rest = std::mem::take(&mut self.plan.steps);
        let first: Vec<_> = steps.into_iter().map(|(title, op)| self.step(title, [], op)).collect();
        for mut step in rest {
            if step.after.is_empty() {
                step.after.clone_from(&first);
            }
            self.plan.steps.push(step);
        }
    }

    /// Adds a change, or its fields, notes and losses to the one that the address already has.
    pub fn amend(&mut self, change: Change) {
        match self.section.changes.iter_mut().find(|it| it.address == change.address) {
            Some(earlier) => {
                earlier.fields.extend(change.fields);
                earlier.notes.extend(change.notes);
                earlier.destroys.extend(change.destroys);
            }
            None => self.section.changes.push(change),
        }
    }

    pub fn rest(&mut self, address: &Address, stack: &LiveStack) {
        plan_rest(&mut self.plan, &mut self.section, address, stack, &[]);
    }

    /// Binds the plan to a stack as it is now, or to there being none of that name.
    pub fn rely_on(&mut self, name: &str, stack: Option<&LiveStack>) {
        let target = self.section.target.clone();
        self.plan.premises.push(Premise {
            kind: keelctl_plan::PremiseKind::Stack,
            target,
            name: name.to_owned(),
            revision: stack.and_then(LiveStack::revision),
        });
    }

    /// Adds a note to the last change at `address`.
    pub fn note(&mut self, address: &Address, note: String) {
        let change = self.section.changes.iter_mut().rfind(|change| change.address == *address);
        change.into_iter().for_each(|change| change.notes.push(note.clone()));
    }

    pub fn all_steps(&self) -> Vec<StepId> {
        self.plan.steps.iter().map(|step| step.id.clone()).collect()
    }

    pub fn last_update_of(&self, stack: &str) -> Option<&Deployment> {
        self.plan
            .steps
            .iter()
            .rev()
            .filter_map(|step| step.op.deployment())
            .find(|deployment| deployment.name == stack)
    }

    fn op_of(&mut self, id: &StepId) -> Option<&mut Op> {
        self.plan.steps.iter_mut().find(|step| step.id == *id).map(|step| &mut step.op)
    }

    /// Shows losses that an update is known to bring, with or without a change set.
    pub fn expect_losses(&mut self, step: &StepId, address: &Address, effects: &[Effect]) {
        let Some(name) = self.op_of(step).and_then(|op| op.deployment()).map(|it| it.name.clone())
        else {
            return;
        };
        let losses = self.show_losses(address, &name, effects);
        if let Some(Op::UpdateStack { deployment, .. }) = self.op_of(step) {
            deployment.shown_losses.extend(losses);
        }
    }

    /// Has a step that deploys a stack put earlier steps' outputs in place of their stand-ins.
    pub fn complete_with(&mut self, step: &StepId, pending: BTreeMap<String, Input>) {
        if let Some(op) = self.op_of(step).filter(|_| !pending.is_empty())
            && let Some(deployment) = op.deployment().cloned().map(Box::new)
        {
            *op = Op::Complete(crate::attached::apply::Completion { deployment, pending });
        }
    }

    pub fn is_partial(&self) -> bool {
        self.section.changes.iter().any(|change| change.action == Action::Wait)
    }

    pub fn is_refused(&self) -> bool {
        !self.section.refusals.is_empty()
    }

    /// Marks a change that calls the Kubernetes API. `why` is a clause, as in "aws-auth is edited".
    pub fn needs_kubernetes(&mut self, address: &Address, why: impl Into<String>) {
        let usage = (address.clone(), why.into());
        if !self.kubernetes_uses.contains(&usage) {
            self.kubernetes_uses.push(usage);
        }
    }

    /// Marks a change that takes nodes away. They are drained, and the others must be seen to be Ready.
    pub fn remove_nodes(&mut self, address: &Address) {
        self.removing.push(address.clone());
        self.needs_kubernetes(address, "its nodes would be removed");
    }

    pub fn removes_nodes(&self) -> bool {
        !self.removing.is_empty()
    }

    pub fn uses_kubernetes(&self) -> bool {
        !self.kubernetes_uses.is_empty()
    }

    /// Refuses the changes that need the Kubernetes API, before any write.
    pub fn refuse_without_kubernetes(&mut self, reason: &ApiError) {
        self.section.refusals.extend(self.kubernetes_uses.iter().map(|(address, why)| {
            let hint = "Run this from where the cluster's endpoint can be reached, as a caller that administers it.";
            Refusal::new(address, format!("{why}, but {reason}"), hint)
        }));
    }

    /// The updates that start from a stack as it is now, each with the change that it serves.
    pub fn first_updates(&mut self) -> impl Iterator<Item = (&Address, &mut Deployment)> {
        self.plan.steps.iter_mut().filter_map(|step| match &mut step.op {
            Op::UpdateStack { serves, deployment, .. }
                if matches!(deployment.base, Base::Stack { changed_at: Some(_), .. }) =>
            {
                Some((&*serves, &mut **deployment))
            }
            _ => None,
        })
    }

    /// Adds what a change set says of an update, or says that none was made.
    pub fn settle(&mut self, address: &Address, stack: &str, preview: Option<&Preview>) {
        match preview {
            Some(Preview::Changes(effects)) => {
                let losses = self.show_losses(address, stack, effects);
                if let Some((_, deployment)) =
                    self.first_updates().find(|(_, deployment)| deployment.name == stack)
                {
                    deployment.shown_losses.extend(losses);
                }
            }
            Some(Preview::Unchanged | Preview::IdleNestedStacks) => {}
            None if self.is_refused() => {}
            None => {
                let change =
                    self.section.changes.iter_mut().find(|change| change.address == *address);
                change
                    .into_iter()
                    .for_each(|change| change.notes.push("not checked by a change set".to_owned()));
            }
        }
    }

    /// Shows on the change at `address` what `effects` lose, and gives their logical IDs.
    pub fn show_losses(
        &mut self,
        address: &Address,
        stack: &str,
        effects: &[Effect],
    ) -> Vec<String> {
        let mut shown = Vec::new();
        for (effect, fate) in effects.iter().filter_map(|effect| Some((effect, effect.fate()?))) {
            let loses_machines = effect.path == SCALING_GROUP && fate != Fate::MaybeReplaced;
            if loses_machines || [CONTROL_PLANE, GROUP].contains(&effect.path.as_str()) {
                self.section.refusals.push(Refusal::new(
                    address,
                    format!("CloudFormation says that {} {} by this edit", effect.path, fate.phrase()),
                    "keelctl never lets it. Apply the edit in parts to find the field, and leave that one as it is.",
                ));
                continue;
            }
            shown.push(effect.path.clone());
            let Some(change) =
                self.section.changes.iter_mut().find(|change| change.address == *address)
            else {
                continue;
            };
            let is_pruned = change.action == Action::Delete && effect.path == FARGATE_ROLE;
            let loss =
                effect.loss(stack).filter(|_| !is_pruned && !is_own_group_resource(&effect.path));
            change.destroys.extend(loss.filter(|loss| !change.destroys.contains(loss)));
        }
        shown
    }

    pub fn into_plan(mut self) -> Plan<Op> {
        if self.removes_nodes() {
            for step in &mut self.plan.steps {
                if let Op::AwaitNodes(wait) = &mut step.op {
                    wait.must_see_nodes = true;
                }
            }
        }
        take_turns(&mut self.plan.steps, &self.upheaval.losses);
        self.plan.sections.push(self.section);
        self.plan
    }
}
