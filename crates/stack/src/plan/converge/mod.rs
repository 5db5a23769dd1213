//! Planning one stack's way to its description.
//!
//! There are two passes. [`Planner::prepare`] works out the request. If only CloudFormation can tell
//! its effects, the engine makes a change set of it. [`PendingPlan::decide`] then completes the plan.

mod create;
mod settings;
mod stages;
mod update;

use std::collections::BTreeSet;

use keelctl_manifest::Problem;
use keelctl_manifest::template::Template;
use keelctl_plan::{Action, Change, Draft, FieldChange, Plan, Refusal, StepId, listed};
use serde_json::Value;

use super::describe::resource_change;
use super::request::{Request, output_keys};
use super::{
    Observed, Options, Source, Sources, guess, needs_adoption, new_draft, note_left_behind, secrets,
};
use crate::bucket::BucketState;
use crate::{
    DeployPath, Deployment, Effect, ExternalValue, INLINE_LIMIT, LiveStack, Parameter, Preview,
    Stack, StackOp, as_returned, owner, plan_stabilization,
};

/// What the stacks that need this one have to know of its plan.
#[derive(Clone, Debug, Default)]
pub(crate) struct Prerequisites {
    /// The steps after which it, and all that it needs, is as described.
    pub(crate) done: BTreeSet<StepId>,
    /// The stack, this or one that it needs, whose future is open until a later plan.
    pub(crate) open: Option<String>,
    /// Whether those steps do more than change tags.
    pub(crate) changes_resources: bool,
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
    /// Whether it is adopted by a record alone. One that has another object's tags gets ours.
    is_recorded: bool,
    /// Whether moves come first.
    is_staged: bool,
    /// The import that comes first.
    import: Option<Deployment>,
    text: Text,
    /// An update that awaits outputs, with their deployed values, to learn what its own edit does.
    stand_in: Option<Deployment>,
    /// What CloudFormation says that a new stack holds, once its transforms have run.
    expanded: Option<Vec<Effect>>,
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
            is_recorded: false,
            is_staged: false,
            import: None,
            text: Text::Differs,
            stand_in: None,
            expanded: None,
        };
        if pending.is_held_up() {
            return Ok(pending);
        }
        let Planner { region, seen, options, .. } = pending.planner;
        let base = live.filter(|_| DeployPath::of(live) == DeployPath::Update);
        let mut request = Request::new(stack, region, (base, seen), sources, options)?;
        pending.is_recorded = pending.is_adopted && base.is_some_and(owner::may_be_adopted);
        if (pending.is_adopted && !pending.is_recorded) || base.is_none() {
            let is_controlled = stack.controlled.is_some();
            owner::mark(&mut request.deployment.tags, stack.object.as_ref(), is_controlled);
        }
        if stack.controlled.is_some() {
            owner::make_room(&mut request.deployment.tags);
        }
        if let Some((live, deployed)) = base.zip(seen.template.as_ref()) {
            pending.text = compare(stack, &request, live, deployed);
        }
        pending.import = pending.import_of(&request);
        request.deployment.follows_changes = pending.follows_changes() || pending.lacks_bucket();
        if let Some((live, deployed)) = base.zip(seen.template.as_ref()) {
            let differences = || request.differences(stack, Some(live), deployed).into_iter();
            let is_edited = || {
                stack.template.value() != deployed
                    || differences().any(|it| it.after != FieldChange::UNKNOWN)
            };
            pending.stand_in = (request.awaits_outputs() && is_edited())
                .then(|| request.with_stand_ins(stack, base));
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
        () if is_same_text
            && !stack.is_opaque()
            && !request.awaits_outputs()
            && !request.deployment.repairs_drift =>
        {
            Text::Same
        }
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
            } else if !self.planner.can_replan {
                self.draft
                    .notice(&address, format!("{origin}, so only the controller can apply this"));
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
                "Take the import out of those stacks. If they have to follow this one, apply them first, on their own.",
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
            // A move needs nothing of the stacks that this one follows, which may be waiting for it.
            _ if seen.staging.stage.is_some() => self.is_staged = true,
            (_, Some(other)) => {
                let note = format!("is planned once stack {other} is");
                let mut effects = guess::from_templates(&seen.before, &seen.after);
                // A nested template that could not be read would seem to lose all that it has.
                effects.retain(|it| !it.path.contains('/') && !stack.has_macro());
                self.postpone(&note, &effects, (&seen.before, &seen.after));
            }
            (_, None) => return false,
        }
        self.planner.needs.open.get_or_insert_with(|| stack.name().to_owned());
        true
    }

    /// Leaves the stack to a later plan. The losses that are known already are shown now, so that
    /// they stop the run before its first write.
    fn postpone(&mut self, note: &str, effects: &[Effect], (before, after): (&Value, &Value)) {
        let (name, address) = (self.planner.stack.name(), self.draft.target().address.clone());
        self.draft.show(Change::new(address, Action::Wait).note(note));
        let changes = effects.iter().map(|it| resource_change(name, it, before, after));
        for change in changes.filter(|it| !it.destroys.is_empty()) {
            self.draft.announce(change);
        }
        self.planner.needs.open.get_or_insert_with(|| name.to_owned());
    }

    /// Whether a value that it takes is not known yet, so that a change set has another in its place.
    pub(crate) fn has_stand_ins(&self) -> bool {
        self.request.as_ref().is_some_and(Request::awaits_outputs)
    }

    /// Whether it has something to put in S3, and no bucket yet.
    pub(crate) fn lacks_bucket(&self) -> bool {
        let Planner { stack, seen, .. } = self.planner;
        let is_large = self.import.as_ref().is_some_and(|it| it.template.len() > INLINE_LIMIT);
        (stack.needs_bucket() || is_large)
            && seen.own_bucket.as_ref().is_some_and(|it| it.1 != BucketState::Usable)
    }

    pub(crate) fn notice(&mut self, message: String) {
        self.draft.notice(&self.draft.target().address.clone(), message);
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
        let repairs = self.request.as_ref().is_some_and(|it| it.deployment.repairs_drift);
        if is_verifying && self.text == Text::Silent && !repairs {
            self.text = Text::Same;
        }
        let is_update = DeployPath::of(self.planner.seen.live.as_ref()) == DeployPath::Update;
        if self.import.is_some() {
            return self
                .import
                .as_mut()
                .filter(|it| is_update && !it.parameters.values().any(Parameter::is_awaited));
        }
        let request = self
            .request
            .as_mut()
            .filter(|request| is_update && self.text != Text::Same && !request.awaits_outputs());
        request.map(|request| &mut request.deployment).or(self.stand_in.as_mut())
    }

    /// Completes the plan, and tells later stacks what becomes of this one.
    pub(crate) fn decide(
        mut self,
        preview: Option<Preview>,
        sources: &mut Sources,
    ) -> (Plan<StackOp>, Prerequisites) {
        let Planner { stack, region, seen, .. } = self.planner;
        if let Some(stage) = seen.staging.stage.as_ref().filter(|_| self.is_staged) {
            self.plan_stage(stage, &mut sources.buckets);
        }
        let needs_bucket = self.request.is_some() && self.text != Text::Same && self.lacks_bucket();
        let bucket = needs_bucket.then(|| self.make_bucket(&mut sources.buckets)).flatten();
        let live = seen.live.as_ref().filter(|it| DeployPath::of(Some(it)) == DeployPath::Update);
        let adoption = live.filter(|_| self.is_recorded).map(|live| self.adopt(live));
        if let Some(import) = self.import.take() {
            self.plan_import(import, bucket.into_iter().chain(adoption).collect());
        } else if let Some(request) = self.request.take() {
            for remark in secrets::exposed(stack, &request) {
                self.draft.notice(&self.draft.target().address.clone(), remark);
            }
            // A policy that is there already may forbid the update. A first one is for later updates.
            let mut first: Vec<_> = bucket.into_iter().chain(adoption).collect();
            first.extend(seen.policy.as_ref().and_then(|_| self.set_policy(Vec::new())));
            let step = match live {
                Some(live) => self.update((request, first), live, preview, sources),
                None => Some(self.create(request, first)),
            };
            if seen.policy.is_none() && !self.draft.is_partial() {
                self.set_policy(Vec::from_iter(step.clone()));
            }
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
}
