//! Planning a stack that is absent, or that has to be made again.

use keelctl_plan::{Action, Change, FieldChange, StepId};
use serde_json::Value;

use super::{PendingPlan, Planner};
use crate::plan::describe::resource_change;
use crate::plan::named::protection_loss;
use crate::plan::request::Request;
use crate::{Deletion, DeployPath, Deployment, Effect, StackOp};

impl PendingPlan<'_> {
    /// The creation for CloudFormation to check. A failed stack that still has resources holds the
    /// names that a check would find taken, and the controller has no review to check for.
    pub(crate) fn deployment_to_try(&self) -> Option<Deployment> {
        let Planner { stack, seen, .. } = self.planner;
        let is_new = seen.template.is_none() && seen.resources.iter().all(|it| !it.exists());
        let request = self.request.as_ref().filter(|_| is_new && stack.controlled.is_none())?;
        Some(request.with_stand_ins(stack, None))
    }

    /// Whether its template tells all that its creation makes.
    pub(crate) fn is_plain_creation(&self) -> bool {
        !self.planner.stack.has_transform()
    }

    /// Takes CloudFormation's word for what a new stack's transforms make.
    pub(crate) fn will_make(&mut self, effects: Vec<Effect>) {
        self.expanded = (!self.is_plain_creation() && !self.has_stand_ins()).then_some(effects);
    }

    pub(super) fn create(&mut self, mut request: Request) -> StepId {
        let Planner { stack, region, seen, .. } = self.planner;
        let dead =
            seen.live.as_ref().filter(|live| DeployPath::of(Some(live)) == DeployPath::Recreate);
        request.deployment.protect =
            stack.protection.or(dead.and_then(|dead| dead.protected)).unwrap_or_default();
        let (name, target) = (stack.name(), self.draft.target().clone());
        let mut change = Change::new(target.address.clone(), Action::Create)
            .with_fields(request.differences(stack, None, &Value::Null));
        change.fields.extend(request.outside.fields(seen));
        change.fields.extend(
            request
                .deployment
                .role
                .as_deref()
                .map(|role| FieldChange::new("roleARN", Value::Null, role)),
        );
        change.fields.extend(
            request
                .deployment
                .protect
                .then(|| FieldChange::new("terminationProtection", Value::Null, true)),
        );
        change.fields.extend(stack.options.rollback_field());
        let is_unexpanded = stack.has_transform() && self.expanded.is_none();
        change.notes.extend(is_unexpanded.then(|| "its transforms may add resources".to_owned()));
        self.planner.needs.changes_resources = true;
        let (shown, mut after) = (self.draft.show(change), self.planner.needs.done.clone());
        if let Some(dead) = dead {
            let change = &mut self.draft[shown];
            change.notes.push(format!("it is {}: it is deleted and made again", dead.status));
            change.destroys.extend(protection_loss(dead));
            change.destroys.extend(seen.resources.iter().filter_map(|it| it.loss(name)));
            let role = request.deployment.role.clone();
            let deletion = StackOp::Delete(Deletion::of_failed(dead, &seen.resources, role));
            // What is left of it stays until its replacement can really start.
            after.insert(self.draft.step(
                shown,
                "delete the failed stack",
                after.clone(),
                deletion,
            ));
        }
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
