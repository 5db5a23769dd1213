//! Planning the update of a stack, from its change set or else from its templates.

use keelctl_plan::{Action, Change, FieldChange, Shown, StepId, count};
use serde_json::Value;

use super::{PendingPlan, Planner, Text};
use crate::evaluate::Scope;
use crate::nested::{flattened, templates_of};
use crate::plan::describe::{differences, nested_removals, resource_change, shorten_key};
use crate::plan::forecast::Forecast;
use crate::plan::repair::show_drift;
use crate::plan::request::Request;
use crate::plan::{Sources, guess, secrets};
use crate::{Effect, EffectKind, LiveStack, Preview, Secrecy, StackOp};

impl PendingPlan<'_> {
    /// The deployed template and the wanted one, evaluated, without their nested stacks.
    fn templates(&self, request: &Request, live: &LiveStack) -> (Value, Value) {
        let Planner { stack, region, seen, .. } = self.planner;
        let mut old = (live.parameters.clone(), live.resolved.clone());
        for values in [&mut old.0, &mut old.1] {
            values.retain(|key, _| !request.deployment.secret_keys.contains(key));
        }
        let deployed = seen.template.as_ref().unwrap_or(&Value::Null);
        let before = Scope::resolving(deployed, (&old.0, &old.1), stack.name(), Some(region));
        (before.evaluated(), request.evaluated(stack, region))
    }

    /// The same with their nested stacks.
    fn whole_templates(&self, request: &Request, live: &LiveStack) -> (Value, Value) {
        let Planner { stack, region, seen, .. } = self.planner;
        let ((before, after), place) = (self.templates(request, live), (stack.name(), region));
        (
            flattened(before, &templates_of(&seen.children), place),
            flattened(after, &seen.nested, place),
        )
    }

    /// What the templates tell with no change set, and each resource that reads an awaited value.
    fn guessed_effects(&self, request: &Request, live: &LiveStack) -> Vec<Effect> {
        let (before, after) = self.templates(request, live);
        let mut readers = Effect::between(&Value::Null, &after);
        readers.retain(|it| {
            request.outside.is_awaited_by(&after["Resources"][&it.path], self.planner.region)
        });
        readers.iter_mut().for_each(|it| it.kind = EffectKind::Modify);
        guess::merged(guess::from_templates(&before, &after), readers)
    }

    /// `preview`, less what the templates show to stay. The deployment lets those pass.
    fn without_false_alarms(
        &self,
        preview: Option<Preview>,
        request: &mut Request,
        live: &LiveStack,
    ) -> Option<Preview> {
        let Planner { stack, seen, .. } = self.planner;
        let listed = match &preview {
            // The templates know nothing of drift.
            _ if !request.deployment.previewed.drifted.is_empty() => return preview,
            Some(Preview::Changes(effects)) if !effects.is_empty() && !seen.children.is_empty() => {
                effects
            }
            _ => return preview,
        };
        let ((before, after), deployment) =
            (&self.whole_templates(request, live), &request.deployment);
        let forecast =
            Forecast { stack, seen, deployment, before, after, effects: listed, is_exact: true };
        let real = forecast.real_effects();
        let waived = listed.iter().filter(|it| !real.contains(it));
        request.deployment.false_alarms = waived.map(|it| it.path.clone()).collect();
        Some(if real.is_empty() { Preview::IdleNestedStacks } else { Preview::Changes(real) })
    }

    /// Shows the stack's own change, with a step for its termination protection if that changes.
    fn show_update(&mut self, mut change: Change, live: &LiveStack) -> Shown {
        let protection = self.protection_change(live);
        change
            .fields
            .splice(..0, protection.map(|on| FieldChange::new("terminationProtection", !on, on)));
        let shown = self.draft.show(change);
        if let Some(on) = protection {
            let title = format!("turn protection {}", if on { "on" } else { "off" });
            self.draft.step(shown, title, [], StackOp::Protect { stack: live.reference(), on });
        }
        shown
    }

    fn protection_change(&self, live: &LiveStack) -> Option<bool> {
        self.planner.stack.protection.filter(|on| live.protected.unwrap_or_default() != *on)
    }

    /// `first` are the stack's own steps that come before.
    pub(super) fn update(
        &mut self,
        (mut request, first): (Request, Vec<StepId>),
        live: &LiveStack,
        preview: Option<Preview>,
        sources: &mut Sources,
    ) -> Option<StepId> {
        let Planner { stack, region, seen, .. } = self.planner;
        let (preview, own_effects) = match self.without_false_alarms(preview, &mut request, live) {
            Some(Preview::Changes(effects)) if request.awaits_outputs() => (None, effects),
            preview => (preview.filter(|_| !request.awaits_outputs()), Vec::new()),
        };
        if request.awaits_outputs() && self.planner.can_replan {
            let effects = guess::merged(own_effects, self.guessed_effects(&request, live));
            let (before, after) = &self.whole_templates(&request, live);
            let deployment = &request.deployment;
            let forecast = Forecast {
                stack,
                seen,
                deployment,
                before,
                after,
                effects: &effects,
                is_exact: false,
            };
            sources.risks = forecast.export_risks(&live.outputs);
            self.postpone(
                "is planned once the outputs that it takes are known",
                &effects,
                (before, after),
            );
            return None;
        }
        let (name, target) = (stack.name(), self.draft.target().clone());
        let mut change = Change::new(target.address.clone(), Action::Update);
        let role = request.deployment.role.clone().filter(|role| Some(role) != live.role.as_ref());
        let is_idle = match &preview {
            _ if self.text == Text::Same => true,
            _ if live.is_retried => false,
            // A macro or a nested template that it reads may be about to change.
            _ if self.planner.needs.changes_resources && stack.may_nest() => false,
            Some(Preview::Unchanged) => true,
            Some(Preview::IdleNestedStacks) => self.text == Text::Silent,
            Some(Preview::Changes(_)) | None => false,
        };
        if is_idle {
            if self.text == Text::Differs {
                self.draft.notice(&target.address, "its files differ from the deployed stack, but in nothing that CloudFormation applies");
            }
            for kept in secrets::kept(stack, &request)
                .filter(|_| self.text == Text::Differs || self.is_adopted)
            {
                self.draft.notice(&target.address, kept);
            }
            if role.is_some() {
                self.draft.notice(&target.address, "the new role takes effect with the next update; CloudFormation cannot change it alone");
            }
            if self.protection_change(live).is_some() {
                self.show_update(change, live);
            }
            return None;
        }

        let deployed = seen.template.as_ref().unwrap_or(&Value::Null);
        let (before, after) = self.templates(&request, live);
        // With no resource to show for it, and the same text, only a secret can have changed.
        if self.text == Text::Silent
            && !request.deployment.repairs_drift
            && preview == Some(Preview::Changes(Vec::new()))
        {
            let given =
                stack.parameters.keys().filter(|key| stack.is_secret(key) && !stack.keeps(key));
            request.deployment.previewed.changed.extend(given.cloned());
        }
        if let Some(Preview::Changes(effects)) = &preview {
            request.deployment.previewed.changed.extend(secrets::stored_and_read(stack, effects));
        }
        change.fields.extend(request.differences(stack, Some(live), deployed));
        change.fields.extend(request.outside.fields(seen));
        change.notes.extend(secrets::kept(stack, &request));
        self.draft.add_refusals(secrets::renamed(stack, &request, deployed));
        change.fields.extend(role.map(|role| FieldChange::new("roleARN", live.role.clone(), role)));
        change.fields.extend(stack.options.rollback_field());
        change.notes.extend(
            live.is_retried.then(|| format!("it is {}: this carries on from there", live.status)),
        );
        differences("outputs", &before["Outputs"], &after["Outputs"], &mut change.fields);
        change.notes.extend(
            (self.is_adopted && !self.is_recorded)
                .then(|| "it is adopted, and gets our tags".to_owned()),
        );
        // An earlier step may make for more than this shows. The run then plans again.
        let is_exact = preview.is_some();
        let mut effects = match preview {
            Some(Preview::Changes(effects)) => effects,
            Some(Preview::IdleNestedStacks) => Vec::new(),
            _ => {
                let until = if self.lacks_bucket() {
                    "until its files are in S3"
                } else if self.follows_changes() {
                    "until the stacks that it needs have changed"
                } else {
                    "without a change set"
                };
                change.notes.push(format!("its effects are unknown {until}; apply stops at any removal or replacement not shown here"));
                change.notes.extend(secrets::uncompared(stack));
                guess::merged(own_effects, self.guessed_effects(&request, live))
            }
        };
        self.draft.add_refusals(stack.options.refusal(name, &effects));
        let ((before, after), deployment) =
            (&self.whole_templates(&request, live), &request.deployment);
        let forecast =
            Forecast { stack, seen, deployment, before, after, effects: &effects, is_exact };
        forecast.offer(&live.outputs, region, sources);
        sources.risks = forecast.export_risks(&live.outputs);
        self.planner.needs.changes_resources |= !effects.iter().all(Effect::is_only_retagged);
        request.deployment.allow_losses(&effects);
        request.deployment.shown_effects =
            is_exact.then(|| effects.iter().map(|effect| effect.path.clone()).collect());

        let all = effects.len();
        let is_retagged = |it: &Effect| {
            it.is_only_retagged() && before["Resources"][&it.path] == after["Resources"][&it.path]
        };
        effects.retain(|it| {
            request.deployment.tags == live.tags
                || !is_retagged(it)
                || request.deployment.previewed.drifted.contains_key(&it.path)
        });
        change.notes.extend(
            (effects.len() < all)
                .then(|| format!("the tags reach {}", count(all - effects.len(), "resource"))),
        );
        let shown = self.show_update(change, live);
        let change = &mut self.draft[shown];
        if change.fields.is_empty() && change.notes.is_empty() && effects.is_empty() {
            change.notes.push("no resource changes".to_owned());
        }
        // A live value comes from what is deployed, whatever the files say now.
        let secrecies = request.deployment.repairs_drift.then(|| {
            [
                Secrecy::with_values(stack.template.value(), &seen.nested, &request.values),
                Secrecy::with_values(deployed, &templates_of(&seen.children), &live.parameters),
            ]
        });
        let takes_secret = request.deployment.secret_keys.iter().any(|key| !stack.is_secret(key));
        let mut resources = Vec::new();
        for effect in &effects {
            let mut change = resource_change(name, effect, before, after);
            // The stack's own change shows its tags.
            let is_inherited =
                |it: &FieldChange| it.path == "Tags" && it.after == FieldChange::UNKNOWN;
            change.fields.retain(|it| request.deployment.tags == live.tags || !is_inherited(it));
            change.fields.iter_mut().for_each(|field| request.mark_awaited(&mut field.after));
            change.fields.iter_mut().for_each(|field| shorten_key(field, &stack.packaged));
            let is_secret =
                takes_secret || secrecies.iter().flatten().any(|it| it.hides_reason(&effect.path));
            show_drift(
                &mut change,
                (&effect.path, &after["Resources"][&effect.path]),
                &request.deployment,
                is_secret,
            );
            resources.push(change);
            resources.extend(nested_removals(name, effect, before));
        }
        let after = self.planner.needs.done.iter().cloned().chain(first);
        let step = self.draft.step(shown, "update", after, request.deployment);
        for change in resources {
            let shown = self.draft.show(change);
            self.draft.also_serves(&step, shown);
        }
        Some(step)
    }
}
