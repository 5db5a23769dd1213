//! Planning a stack that is absent, or that has to be made again.

use std::collections::BTreeSet;

use keelctl_plan::{Action, Change, FieldChange, Shown, StepId};
use serde_json::Value;

use super::{PendingPlan, Planner};
use crate::plan::describe::resource_change;
use crate::plan::named::protection_loss;
use crate::plan::request::Request;
use crate::{Deletion, DeployPath, Deployment, Effect, LiveStack, StackOp};

impl PendingPlan<'_> {
    /// The creation for CloudFormation to check. A failed stack that still has resources holds the
    /// names that a check would find taken, and the controller has no review to check for.
    pub(crate) fn deployment_to_try(&self) -> Option<Deployment> {
        let Planner { stack, seen, .. } = self.planner;
        let is_new = seen.template.is_none() && seen.resources.iter().all(|it| !it.exists());
        let request = self.request.as_ref().filter(|_| is_new && stack.controlled.is_none())?;
        self.import.clone().or_else(|| Some(request.with_stand_ins(stack, None)))
    }

    /// Whether its template tells all that its creation makes.
    pub(crate) fn is_plain_creation(&self) -> bool {
        !self.planner.stack.has_transform() && self.import.is_none()
    }

    /// Takes CloudFormation's word for what a new stack's transforms make.
    pub(crate) fn will_make(&mut self, effects: Vec<Effect>) {
        self.expanded = (!self.is_plain_creation() && !self.has_stand_ins()).then_some(effects);
    }

    /// The stack of this name that has failed, and is made again.
    fn failed(&self) -> Option<&LiveStack> {
        self.planner
            .seen
            .live
            .as_ref()
            .filter(|it| DeployPath::of(Some(it)) == DeployPath::Recreate)
    }

    pub(super) fn protects_new(&self) -> bool {
        self.planner
            .stack
            .protection
            .or(self.failed().and_then(|it| it.protected))
            .unwrap_or_default()
    }

    pub(super) fn settings_of_new(&self, deployment: &Deployment) -> Vec<FieldChange> {
        let role =
            deployment.role.as_deref().map(|role| FieldChange::new("roleARN", Value::Null, role));
        let protection = deployment
            .protect
            .then(|| FieldChange::new("terminationProtection", Value::Null, true));
        role.into_iter()
            .chain(protection)
            .chain(self.planner.stack.options.rollback_field())
            .collect()
    }

    /// The steps that the creation which is `shown` waits for. One deletes the failed stack, if there is one.
    pub(super) fn clear_failed(&mut self, shown: Shown, role: Option<String>) -> BTreeSet<StepId> {
        let (seen, mut after) = (self.planner.seen, self.planner.needs.done.clone());
        if let Some(dead) = self.failed().cloned() {
            let change = &mut self.draft[shown];
            change.notes.push(format!("it is {}: it is deleted and made again", dead.status));
            change.destroys.extend(protection_loss(&dead));
            change.destroys.extend(seen.resources.iter().filter_map(|it| it.loss(&dead.name)));
            let deletion = StackOp::Delete(Deletion::of_failed(&dead, &seen.resources, role));
            // What is left of it stays until its replacement can really start.
            after.insert(self.draft.step(
                shown,
                "delete the failed stack",
                after.clone(),
                deletion,
            ));
        }
        after
    }

    /// `first` are the stack's own steps that come before.
    pub(super) fn create(&mut self, mut request: Request, first: Vec<StepId>) -> StepId {
        let Planner { stack, region, seen, .. } = self.planner;
        request.deployment.protect = self.protects_new();
        let (name, target) = (stack.name(), self.draft.target().clone());
        let mut change = Change::new(target.address.clone(), Action::Create)
            .with_fields(request.differences(stack, None, &Value::Null));
        change.fields.extend(request.outside.fields(seen));
        change.fields.extend(self.settings_of_new(&request.deployment));
        let is_unexpanded = stack.has_transform() && self.expanded.is_none();
        change.notes.extend(is_unexpanded.then(|| "its transforms may add resources".to_owned()));

        self.planner.needs.changes_resources = true;
        self.planner.needs.done.extend(first);
        let shown = self.draft.show(change);
        let after = self.clear_failed(shown, request.deployment.role.clone());
        let template = request.evaluated(stack, region);
        let step = self.draft.step(shown, "create", after, request.deployment);
        for effect in
            self.expanded.take().unwrap_or_else(|| Effect::between(&Value::Null, &template))
        {
            let shown = self.draft.show(resource_change(name, &effect, &Value::Null, &template));
            self.draft.also_serves(&step, shown);
        }
        step
    }
}
