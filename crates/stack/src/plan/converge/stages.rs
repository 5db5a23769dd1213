//! Planning the one stage that is due before a stack's update. The rest is announced.

use keelctl_manifest::template;
use keelctl_plan::{Action, Change, FieldChange, Shown, StepId};
use serde_json::json;

use super::{PendingPlan, Planner};
use crate::op::Move;
use crate::plan::describe::resource_change;
use crate::plan::guess;
use crate::plan::request::{Request, bare_deployment};
use crate::plan::sources::BucketSteps;
use crate::staging::{PLACEHOLDER, Stage, import_template, placeholder};
use crate::{
    Base, Deployment, EffectKind, INLINE_LIMIT, Import, StackOp, owner, plan_stabilization,
    stack_address,
};

impl PendingPlan<'_> {
    pub(super) fn plan_stage(&mut self, stage: &Stage, buckets: &mut BucketSteps) {
        let (address, seen) = (self.draft.target().address.clone(), self.planner.seen);
        let mut moved: &[Move] = &[];
        match stage {
            Stage::Refuse(refusal) => return self.draft.add_refusals([refusal.clone()]),
            Stage::Wait(until) => {
                return self.announce_rest(&format!("is planned once {until}"), &[], false);
            }
            Stage::Follow(live) => {
                plan_stabilization(&mut self.draft, &address, live, &[]);
                return;
            }
            Stage::Create => self.create_empty(),
            Stage::Pad(deployment) => {
                let note =
                    "it makes nothing, but CloudFormation leaves no stack without a resource";
                let at = stack_address(&deployment.name).join(PLACEHOLDER);
                let mut deployment = (**deployment).clone();
                let after = self.give_bucket(&mut deployment, buckets);
                let shown = self.draft.show(Change::new(at, Action::Create).note(note));
                self.draft.step(shown, format!("pad stack {}", deployment.name), after, deployment);
            }
            Stage::Refactor(refactor) => {
                let (mut planned, mut after) = (refactor.clone(), Vec::new());
                for stack in &mut planned.stacks {
                    after.extend(self.give_bucket(stack, buckets));
                }
                let changes: Vec<_> =
                    refactor.moves.iter().map(|it| self.move_change(it)).collect();
                self.show_all(changes, "move", after, StackOp::Refactor(planned));
                moved = &refactor.moves;
            }
        }
        let first = if seen.staging.imports.is_empty() { "moved" } else { "moved and imported" };
        self.announce_rest(
            &format!("its update is planned once its resources are {first}"),
            moved,
            false,
        );
    }

    /// The import that `request` needs first. For a new stack it is only tried, as one that makes it.
    pub(super) fn import_of(&self, request: &Request) -> Option<Deployment> {
        let Planner { stack, seen, .. } = self.planner;
        let (imports, holder) = (&seen.staging.imports, seen.staging.holder.as_ref());
        if imports.is_empty() {
            return None;
        }
        let deployed = holder.map_or_else(|| json!({}), |it| it.editable.clone());
        let exists = |id: &str| holder.is_some_and(|it| it.resources.contains_key(id));
        let wanted = template::editable(stack.template.text());
        let text = template::write(&import_template(deployed, &wanted, imports, exists));
        let mut deployment = match holder {
            Some(holder) => Deployment::keeping(&holder.live, text),
            None => Deployment {
                name: stack.name().to_owned(),
                template: text,
                ..Deployment::default()
            },
        };
        let whole = match holder {
            Some(_) => request.deployment.clone(),
            None => request.with_stand_ins(stack, None),
        };
        for (key, value) in whole.parameters {
            deployment.parameters.entry(key).or_insert(value);
        }
        deployment.capabilities.extend(whole.capabilities);
        deployment.secret_keys.extend(whole.secret_keys);
        Some(Deployment {
            imports: imports.clone(),
            shown_effects: Some(imports.iter().map(|it| it.logical_id.clone()).collect()),
            bucket: self.bucket().cloned(),
            artifacts: whole.artifacts,
            places: whole.places,
            change_set_name: whole.change_set_name,
            key_prefix: whole.key_prefix,
            ..deployment
        })
    }

    pub(super) fn plan_import(&mut self, import: Deployment, after: Vec<StepId>) {
        let is_due = import.base != Base::Absent;
        if is_due {
            let changes: Vec<_> = import.imports.iter().map(|it| self.import_change(it)).collect();
            let after = self.planner.needs.done.iter().cloned().chain(after).collect();
            self.show_all(changes, "import", after, import.into());
        } else {
            self.create_empty();
        }
        self.announce_rest("its update is planned once its resources are imported", &[], is_due);
    }

    /// A refactor or an import cannot give a new stack its tags, so the stack is made before.
    fn create_empty(&mut self) {
        let Planner { stack, options, .. } = self.planner;
        let mut deployment = bare_deployment(stack, None, options);
        deployment.template = json!({"Resources": {PLACEHOLDER: placeholder()}}).to_string();
        (deployment.is_stage, deployment.protect) = (true, self.protects_new());
        owner::mark(&mut deployment.tags, stack.object.as_ref(), stack.controlled.is_some());
        let mut change = Change::new(self.draft.target().address.clone(), Action::Create)
            .note(format!("it is made with only {PLACEHOLDER}, which its update drops"));
        let tags = deployment.tags.iter().filter(|(key, _)| !owner::is_reserved_tag(key));
        change
            .fields
            .extend(tags.map(|(key, it)| FieldChange::new(format!("tags.{key}"), (), it.as_str())));
        change.fields.extend(self.settings_of_new(&deployment));
        change.fields.extend(stack.options.topic_change(None));
        let shown = self.draft.show(change);
        let after = self.clear_failed(shown, deployment.role.clone());
        self.draft.step(shown, "create", after, deployment);
    }

    fn show_all(&mut self, changes: Vec<Change>, title: &str, after: Vec<StepId>, op: StackOp) {
        let shown: Vec<Shown> = changes.into_iter().map(|it| self.draft.show(it)).collect();
        if let Some((first, rest)) = shown.split_first() {
            let step = self.draft.step(*first, title, after, op);
            rest.iter().for_each(|it| self.draft.also_serves(&step, *it));
        }
    }

    fn move_change(&self, it: &Move) -> Change {
        let address = self.draft.target().address.join(&it.to);
        let field = FieldChange::new("address", it.source().as_str(), address.as_str());
        let kind =
            self.planner.seen.after["Resources"][&it.to]["Type"].as_str().unwrap_or_default();
        let note = format!("{kind}; it is moved, and keeps its data");
        Change::new(address, Action::Update).with_fields(vec![field]).note(note)
    }

    fn import_change(&self, it: &Import) -> Change {
        let address = self.draft.target().address.join(&it.logical_id);
        let fields =
            it.identifier.iter().map(|(key, value)| FieldChange::new(key, (), value.as_str()));
        Change::new(address, Action::Import).with_fields(fields.collect()).note(&it.resource_type)
    }

    /// Shows what later rounds do, as far as the templates tell. `moved` have their step already,
    /// and so do the imports if it `has_imported`.
    fn announce_rest(&mut self, note: &str, moved: &[Move], has_imported: bool) {
        let Planner { stack, seen, .. } = self.planner;
        let staging = &seen.staging;
        let mut changes: Vec<_> = staging
            .arrivals
            .iter()
            .filter(|it| !moved.contains(it))
            .map(|it| self.move_change(it))
            .collect();
        changes.extend(
            staging.imports.iter().filter(|_| !has_imported).map(|it| self.import_change(it)),
        );
        let mut effects = guess::from_templates(&seen.before, &seen.after);
        // A resource that only reads a moved one differs in its text, and in nothing else.
        effects.retain(|it| {
            it.kind != EffectKind::Modify
                && !it.path.contains('/')
                && !stack.has_macro()
                && staging.imports.iter().all(|import| import.logical_id != it.path)
        });
        changes.extend(
            effects.iter().map(|it| resource_change(stack.name(), it, &seen.before, &seen.after)),
        );
        self.draft.show(Change::new(self.draft.target().address.clone(), Action::Wait).note(note));
        for change in changes {
            self.draft.announce(change);
        }
        for it in &staging.arrivals {
            if it.stack != stack.name() && !self.planner.options.described.contains(&it.stack) {
                let message = format!(
                    "take {} out of the template of stack {}, which is not in these files",
                    it.from, it.stack
                );
                self.notice(message);
            }
        }
        self.planner.needs.open.get_or_insert_with(|| stack.name().to_owned());
    }

    /// Gives a stage's deployment the bucket if it needs one, and the step that makes that.
    fn give_bucket(
        &mut self,
        deployment: &mut Deployment,
        buckets: &mut BucketSteps,
    ) -> Vec<StepId> {
        if deployment.template.len() <= INLINE_LIMIT {
            return Vec::new();
        }
        deployment.bucket = self.bucket().cloned();
        Vec::from_iter(self.make_bucket(buckets))
    }
}
