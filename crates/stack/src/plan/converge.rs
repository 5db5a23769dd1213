//! Planning one stack's way to its description.
//!
//! There are two passes. [`Planner::prepare`] works out the request. If only CloudFormation can tell
//! its effects, the engine makes a change set of it. [`PendingPlan::decide`] then completes the plan.

use std::collections::BTreeSet;

use keelctl_manifest::Problem;
use keelctl_manifest::template::Template;
use keelctl_plan::{
    Action, Change, Draft, FieldChange, Plan, Refusal, Shown, StepId, count, listed,
};
use serde_json::Value;

use super::describe::{differences, nested_removals, resource_change};
use super::named::protection_loss;
use super::request::{Request, output_keys};
use super::{
    Observed, Options, Source, Sources, needs_adoption, new_draft, note_left_behind, secrets,
};
use crate::evaluate::Scope;
use crate::nested::{flattened, templates_of};
use crate::upload::{INLINE_LIMIT, needs_bucket};
use crate::{
    Deletion, DeployPath, Deployment, Effect, EffectKind, ExternalValue, LiveStack, Preview, Stack,
    StackOp, as_returned, owner, plan_stabilization,
};

/// What the stacks that need this one have to know of its plan.
#[derive(Clone, Debug, Default)]
pub(crate) struct Prerequisites {
    /// The steps after which it, and all that it needs, is as described.
    pub(crate) done: BTreeSet<StepId>,
    /// The stack, this or one that it needs, whose future is open until a later plan.
    pub(crate) open: Option<String>,
}

pub(crate) struct Planner<'a> {
    pub(crate) stack: &'a Stack,
    pub(crate) region: &'a str,
    pub(crate) seen: &'a Observed,
    pub(crate) options: &'a Options,
    /// Why it cannot be deployed, from what the other stacks hold.
    pub(crate) refusals: &'a [Refusal],
    /// What it waits for.
    pub(crate) needs: Prerequisites,
    /// Whether another plan follows in the same run, so that this one need not guess.
    pub(crate) can_replan: bool,
}

/// A stack's plan before any change set.
pub(crate) struct PendingPlan<'a> {
    planner: Planner<'a>,
    draft: Draft<StackOp>,
    request: Option<Request>,
    is_adopted: bool,
    text: Text,
}

/// What comparing the request with the deployed stack tells.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Text {
    Same,
    /// It reads the same, but may not mean the same.
    Silent,
    Differs,
}

impl<'a> Planner<'a> {
    pub(crate) fn prepare(self, sources: &Sources) -> Result<PendingPlan<'a>, Problem> {
        let (stack, live) = (self.stack, self.seen.live.as_ref());
        let draft = new_draft(stack.name(), self.region, live);
        let mut pending = PendingPlan {
            planner: self,
            draft,
            request: None,
            is_adopted: false,
            text: Text::Differs,
        };
        if pending.is_held_up() {
            return Ok(pending);
        }
        let Planner { region, seen, options, .. } = pending.planner;
        let base = live.filter(|_| DeployPath::of(live) == DeployPath::Update);
        let mut request = Request::new(stack, region, (base, seen), sources, options)?;
        request.deployment.follows_changes = pending.follows_changes();
        if base.is_some() && request.awaits_outputs() && pending.planner.can_replan {
            let address = pending.draft.target().address.clone();
            pending.draft.show(
                Change::new(address, Action::Wait)
                    .note("is planned once the outputs that it takes are known"),
            );
            pending.planner.needs.open = Some(stack.name().to_owned());
            return Ok(pending);
        }
        if pending.is_adopted || base.is_none() {
            owner::take(&mut request.deployment.tags, stack.object.as_ref());
            if stack.controlled.is_some() {
                owner::mark_controlled(&mut request.deployment.tags);
            }
        }
        if stack.controlled.is_some() {
            owner::make_room(&mut request.deployment.tags);
        }
        if let Some((live, deployed)) = base.zip(seen.template.as_ref()) {
            pending.text = compare(stack, &request, live, deployed);
        }
        if pending.text != Text::Same
            && options.bucket.is_none()
            && stack.template.text().len() > INLINE_LIMIT
        {
            let failure = needs_bucket(stack.name(), stack.template.text());
            return Err(Problem::new(failure.message).help(failure.hint.unwrap_or_default()));
        }
        pending.request = Some(request);
        Ok(pending)
    }
}

fn compare(stack: &Stack, request: &Request, live: &LiveStack, deployed: &Value) -> Text {
    let is_mangled = || {
        Template::parse_as_aws("", &as_returned(stack.template.text()))
            .is_ok_and(|it| it.value() == deployed)
    };
    let is_same_text = stack.template.value() == deployed;
    let is_same_request = request.deployment.tags == live.tags
        && !live.is_retried
        && request.differences(stack, Some(live), deployed).is_empty();
    match () {
        () if !is_same_request
            || !(is_same_text || (!stack.template.text().is_ascii() && is_mangled())) =>
        {
            Text::Differs
        }
        () if is_same_text && !stack.is_opaque() && !request.awaits_outputs() => Text::Same,
        () => Text::Silent,
    }
}

impl PendingPlan<'_> {
    /// Whether the stack cannot be planned now. If so, the draft says why.
    fn is_held_up(&mut self) -> bool {
        let Planner { stack, seen, options, .. } = self.planner;
        let (address, live) = (self.draft.target().address.clone(), seen.live.as_ref());
        if stack.is_suspended {
            self.draft.notice(&address, "suspended; left alone");
            return true;
        }
        match live.map(|live| needs_adoption(live, stack.object.as_ref(), options.adopt)) {
            Some(Err(refusal)) => self.draft.add_refusals([refusal]),
            // The controller asks only if it must: to it, a stack tagged with no namespace is nobody's.
            Some(Ok(_)) if stack.controlled.is_some() => self.is_adopted = options.adopt,
            Some(Ok(is_adopted)) => self.is_adopted = is_adopted,
            None => {}
        }
        self.draft.add_refusals(self.planner.refusals.to_vec());
        note_left_behind(&mut self.draft, seen);
        let path = DeployPath::of(live);
        for (key, holder) in stack.in_cluster().filter(|_| path != DeployPath::Stabilize) {
            let origin =
                format!("parameter {key} comes from {holder}, which only the controller reads");
            if path == DeployPath::Update
                && live.is_some_and(|live| live.parameters.contains_key(key))
            {
                self.draft.notice(&address, format!("{origin}; it keeps its deployed value"));
            } else {
                self.draft.refuse(
                    &address,
                    format!("{origin}, and it has no deployed value to keep"),
                    "Let the controller deploy it first, or give it a `value`.",
                );
            }
        }
        if !seen.left_importers.is_empty() {
            let reason = format!(
                "the template drops an export that is imported by {}",
                listed(&seen.left_importers)
            );
            self.draft.refuse(
                &address,
                reason,
                "Apply those stacks without the import first, on their own.",
            );
        }
        match (live, &self.planner.needs.open) {
            _ if self.draft.is_refused() => {}
            (Some(live), _) if DeployPath::of(Some(live)) == DeployPath::Stabilize => {
                if let Some(shown) = plan_stabilization(&mut self.draft, &address, live, &[]) {
                    let next = "then update it as the files say; that is planned and shown next";
                    self.draft[shown].notes.push(next.to_owned());
                }
            }
            (_, Some(other)) => {
                let note = format!("is planned once stack {other} is");
                self.draft.show(Change::new(address, Action::Wait).note(note));
            }
            (_, None) => return false,
        }
        self.planner.needs.open.get_or_insert_with(|| stack.name().to_owned());
        true
    }

    /// Whether something that it needs changes first, so that a change set made now may mislead.
    pub(crate) fn follows_changes(&self) -> bool {
        !self.planner.needs.done.is_empty()
    }

    pub(crate) fn region(&self) -> &str {
        self.planner.region
    }

    /// The update that only a change set can tell the effects of. When verifying, the operation just
    /// finished is trusted where the text shows no difference.
    pub(crate) fn deployment_to_preview(&mut self, is_verifying: bool) -> Option<&mut Deployment> {
        if is_verifying && self.text == Text::Silent {
            self.text = Text::Same;
        }
        let is_update = DeployPath::of(self.planner.seen.live.as_ref()) == DeployPath::Update;
        let request = self
            .request
            .as_mut()
            .filter(|request| is_update && self.text != Text::Same && !request.awaits_outputs());
        request.map(|request| &mut request.deployment)
    }

    /// Completes the plan, and tells later stacks what becomes of this one.
    pub(crate) fn decide(
        mut self,
        preview: Option<Preview>,
        sources: &mut Sources,
    ) -> (Plan<StackOp>, Prerequisites) {
        let Planner { stack, region, seen, .. } = self.planner;
        if let Some(request) = self.request.take() {
            for remark in secrets::exposed(stack, &request) {
                self.draft.notice(&self.draft.target().address.clone(), remark);
            }
            let step = match (DeployPath::of(seen.live.as_ref()), &seen.live) {
                (DeployPath::Update, Some(live)) => self.update(request, live, preview),
                _ => Some(self.create(request)),
            };
            if let Some(step) = step {
                sources.changing.extend(ExternalValue::written_by(&seen.after, region));
                sources.stacks.insert(
                    (region.to_owned(), stack.name().to_owned()),
                    Source::Changing(step.clone(), output_keys(stack)),
                );
                self.planner.needs.done = [step].into();
            }
        }
        (self.draft.finish(), self.planner.needs)
    }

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

    /// What the templates tell with no change set, and each resource that reads an awaited value.
    fn guessed_effects(&self, request: &Request, before: &Value, after: &Value) -> Vec<Effect> {
        let mut effects = Effect::between(before, after);
        let mut readers = Effect::between(&Value::Null, after);
        readers.retain(|it| {
            request.outside.is_awaited_by(&after["Resources"][&it.path], self.planner.region)
                && effects.iter().all(|other| other.path != it.path)
        });
        effects.extend(readers.into_iter().map(|it| Effect { kind: EffectKind::Modify, ..it }));
        effects
    }

    fn create(&mut self, mut request: Request) -> StepId {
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
        change
            .notes
            .extend(stack.has_transform().then(|| "its transforms may add resources".to_owned()));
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
        for effect in Effect::between(&Value::Null, &template) {
            let shown = self.draft.show(resource_change(name, &effect, &Value::Null, &template));
            self.draft.also_serves(&step, shown);
        }
        step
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

    fn update(
        &mut self,
        mut request: Request,
        live: &LiveStack,
        preview: Option<Preview>,
    ) -> Option<StepId> {
        let Planner { stack, region, seen, .. } = self.planner;
        let (name, target) = (stack.name(), self.draft.target().clone());
        let mut change = Change::new(target.address.clone(), Action::Update);
        let role = request.deployment.role.clone().filter(|role| Some(role) != live.role.as_ref());
        let is_idle = match &preview {
            _ if self.text == Text::Same => true,
            _ if live.is_retried => false,
            // What it reads from outside may be about to change.
            _ if stack.is_opaque() && self.follows_changes() => false,
            Some(Preview::Unchanged) => true,
            Some(Preview::IdleNestedStacks) => self.text == Text::Silent,
            Some(Preview::Changes(_)) | None => false,
        };
        if is_idle {
            if self.text == Text::Differs {
                self.draft.notice(&target.address, "its files differ from the deployed stack, but in nothing that CloudFormation applies");
            }
            for kept in secrets::kept(stack, &request).filter(|_| self.text == Text::Differs) {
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
        if self.text == Text::Silent && preview == Some(Preview::Changes(Vec::new())) {
            let given =
                stack.parameters.keys().filter(|key| stack.is_secret(key) && !stack.keeps(key));
            request.deployment.previewed.changed.extend(given.cloned());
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
        change.notes.extend(self.is_adopted.then(|| "it is adopted, and gets our tags".to_owned()));
        // An earlier step may make for more than this shows. The run then plans again.
        let is_exact = preview.is_some();
        let mut effects = match preview {
            Some(Preview::Changes(effects)) => effects,
            Some(Preview::IdleNestedStacks) => Vec::new(),
            _ => {
                let until = if self.follows_changes() {
                    "until the stacks that it needs have changed"
                } else {
                    "without a change set"
                };
                change.notes.push(format!("its effects are unknown {until}; apply stops at any removal or replacement not shown here"));
                change.notes.extend(secrets::uncompared(stack));
                self.guessed_effects(&request, &before, &after)
            }
        };
        self.draft.add_refusals(stack.options.refusal(name, &effects));
        let before = flattened(before, &templates_of(&seen.children), (name, region));
        let after = flattened(after, &seen.nested, (name, region));
        request.deployment.allow_losses(&effects);
        request.deployment.shown_effects =
            is_exact.then(|| effects.iter().map(|effect| effect.path.clone()).collect());

        let all = effects.len();
        let is_retagged = |it: &Effect| {
            it.kind == EffectKind::Modify
                && it.properties == ["Tags"]
                && before["Resources"][&it.path] == after["Resources"][&it.path]
        };
        effects.retain(|effect| request.deployment.tags == live.tags || !is_retagged(effect));
        change.notes.extend(
            (effects.len() < all)
                .then(|| format!("the tags reach {}", count(all - effects.len(), "resource"))),
        );
        let shown = self.show_update(change, live);
        let change = &mut self.draft[shown];
        if change.fields.is_empty() && change.notes.is_empty() && effects.is_empty() {
            change.notes.push("no resource changes".to_owned());
        }
        let mut resources = Vec::new();
        for effect in &effects {
            let mut change = resource_change(name, effect, &before, &after);
            let awaited = change.fields.iter_mut().filter(|field| request.is_awaited(&field.after));
            awaited.for_each(|field| field.after = FieldChange::UNKNOWN.into());
            resources.push(change);
            resources.extend(nested_removals(name, effect, &before));
        }
        let step =
            self.draft.step(shown, "update", self.planner.needs.done.clone(), request.deployment);
        for change in resources {
            let shown = self.draft.show(change);
            self.draft.also_serves(&step, shown);
        }
        Some(step)
    }
}
