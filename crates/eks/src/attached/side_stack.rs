//! The one way in which a stack beside the cluster's own is made, edited or made again.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::{Action, Address, Change, Fate, FieldChange, Input, Loss, StepId};
use keelctl_stack::{Course, Effect, EffectKind, LiveStack, Tags};
use serde_json::Value;

use super::part::Part;
use super::plan::{distinct, sources, tag_changes};
use super::side_stacks::{RoleStack, Trust};
use super::spec::RoleSpec;
use super::template::{Blueprint, SideMemo};
use crate::control_plane::planned::PlannedCluster;
use crate::plan::Planner;
use crate::pod_roles::template::ROLE_OUTPUT;

/// What stands in a template for a value that an earlier step gives. Each has the value's shape.
const PENDING_ISSUER: &str = "issuer.known-after-apply.invalid";
pub const PENDING_ROLE: &str = "arn:aws:iam::000000000000:role/known-after-apply";

/// A stack that the files ask for.
pub struct Job<B> {
    pub part: Part,
    pub address: Address,
    pub blueprint: B,
    /// The item's own, beside the cluster's.
    pub tags: Tags,
    pub after: Vec<StepId>,
    /// The values that the blueprint has stand-ins for.
    pub pending: BTreeMap<String, Input>,
    /// Whether what the stack held was deleted behind its back.
    pub is_hollow: bool,
}

impl<B> Job<B> {
    /// The text of `input` for the blueprint.
    pub fn text(pending: &mut BTreeMap<String, Input>, input: &Input, stand_in: &str) -> String {
        let Input::Known(value) = input else {
            pending.insert(stand_in.to_owned(), input.clone());
            return stand_in.to_owned();
        };
        value.clone()
    }
}

/// What the plan does to a stack.
pub struct Planned<'a, B> {
    pub step: Option<StepId>,
    /// What the stack has now, unless it is made afresh.
    pub applied: Option<B>,
    /// The stack, unless its resources get new identities.
    pub kept: Option<&'a LiveStack>,
}

impl<'a> Planner<'a> {
    pub fn job<B>(&self, part: Part, blueprint: B) -> Job<B> {
        Job {
            address: part.address(self.cluster.name()),
            part,
            blueprint,
            tags: Tags::new(),
            after: Vec::new(),
            pending: BTreeMap::new(),
            is_hollow: false,
        }
    }

    /// The cluster's stack that holds `part`.
    pub fn stack_of(&self, part: &Part) -> Option<&'a LiveStack> {
        self.seen.live.other_stacks.iter().find(|stack| part.is_in(stack, self.cluster.name()))
    }

    /// `None` if the plan is refused, or must first wait for the stack.
    pub fn side_stack<B: Blueprint>(
        &mut self,
        ground: &PlannedCluster,
        job: Job<B>,
    ) -> Option<Planned<'a, B>> {
        let (seen, name) = (self.seen, job.part.stack_name(self.cluster.name()));
        let mut named = seen.live.other_stacks.iter().chain(&seen.attached.namesakes);
        let stack = self.stack_of(&job.part).or_else(|| named.find(|stack| stack.name == name));
        let name = stack.map_or(name, |stack| stack.name.clone());
        self.draft.rely_on(&name, stack);
        let is_taken = !self.ledger.claimed.insert(name.clone());
        if let Some(stack) = stack {
            if !self.may_use(&job.address, stack) {
                return None;
            }
            let is_tagged = crate::names::owner(stack).is_some();
            if is_taken || (is_tagged && !job.part.is_in(stack, self.cluster.name())) {
                let reason = format!("stack {name}, which it needs, holds something else");
                self.refuse(&job.address, reason, "Choose another name.");
                return None;
            }
        }
        match (Course::of(stack), stack) {
            (Course::Rest, Some(stack)) => {
                self.draft.stabilize(&job.address, stack);
                None
            }
            (Course::Update, Some(stack)) if !job.is_hollow => {
                self.edit_side_stack(ground, job, stack)
            }
            (course, stack) => {
                let dead = stack.filter(|_| course != Course::Create);
                let mut change = Change::new(job.address.clone(), Action::Create);
                change.fields = job.blueprint.fields().added();
                change.fields.extend(tag_changes(&Tags::new(), &job.tags));
                if let Some(stack) = dead {
                    let state =
                        if course == Course::Update { "empty" } else { stack.status.as_str() };
                    change
                        .notes
                        .push(format!("stack {name} is {state}: it is deleted and made again"));
                    let remains = seen.remains.get(&name).into_iter().flatten();
                    change.destroys.extend(remains.filter_map(|resource| resource.loss(&name)));
                }
                Some(self.make_side_stack(ground, job, change, dead))
            }
        }
    }

    fn make_side_stack<B: Blueprint>(
        &mut self,
        ground: &PlannedCluster,
        job: Job<B>,
        change: Change,
        old: Option<&LiveStack>,
    ) -> Planned<'a, B> {
        let (cluster, label) = (self.cluster.name(), self.label(&job.address));
        self.show(change, &job.pending);
        let mut after = distinct(job.after.iter().cloned().chain(sources(job.pending.values())));
        if let Some(stack) = old {
            let first = after.iter().cloned().collect();
            after.insert(self.delete_stack(format!("delete old {label}"), first, stack));
        }
        let mut tags = inherited(&ground.tags, &job.tags);
        let rendered = job.blueprint.render();
        let mut template = rendered.clone();
        SideMemo::write(&mut template, &rendered, B::MAIN, tags.keys().cloned().collect());
        tags.extend(job.part.stack_tags(cluster));
        let name = job.part.stack_name(cluster);
        let step = self.create_stack(
            format!("create {label}"),
            after.into_iter().collect(),
            &name,
            template,
            tags,
        );
        self.draft.complete_with(&step, job.pending);
        Planned { step: Some(step), applied: None, kept: None }
    }

    /// The tags that `stack` is to have, and those that the files may give it.
    fn edited_tags(
        &self,
        ground: &PlannedCluster,
        own: &Tags,
        stack: &LiveStack,
        memo: &SideMemo,
    ) -> (Tags, Tags) {
        // A file without `metadata.tags` neither adds the cluster's tags nor takes them away.
        let named = self.cluster.config.metadata.tags.clone().unwrap_or_default();
        let (wanted, allowed) = (inherited(&named, own), inherited(&ground.tags, own));
        let mut tags = stack.tags.clone();
        tags.retain(|key, _| allowed.contains_key(key) || !memo.tags.contains(key));
        tags.extend(wanted);
        (tags, allowed)
    }

    /// Has a role that no file describes, and that came with the cluster, follow the cluster's tags.
    pub fn retag_role(&mut self, ground: &PlannedCluster, part: &Part) -> Option<()> {
        let (stack, address) = (self.stack_of(part)?, part.address(self.cluster.name()));
        if Course::of(Some(stack)) == Course::Rest {
            self.draft.stabilize(&address, stack);
            return None;
        }
        let deployed = self.draft.template_of(stack);
        let memo =
            SideMemo::recall(&deployed, ROLE_OUTPUT).ok().filter(SideMemo::has_usual_policies)?;
        let (tags, allowed) = self.edited_tags(ground, &Tags::new(), stack, &memo);
        let fields = tag_changes(&stack.tags, &tags);
        if fields.is_empty() {
            return None;
        }
        self.draft.rely_on(&stack.name, Some(stack));
        self.change(Change::new(address.clone(), Action::Update).with_fields(fields));
        let mut template = deployed.clone();
        let ours = allowed.into_keys().filter(|key| tags.contains_key(key));
        SideMemo::write(&mut template, &deployed, ROLE_OUTPUT, ours.collect());
        let title = format!("update {}", self.label(&address));
        self.update_stack(title, Vec::new(), (&address, stack), template, Some(tags));
        Some(())
    }

    fn edit_side_stack<B: Blueprint>(
        &mut self,
        ground: &PlannedCluster,
        mut job: Job<B>,
        stack: &'a LiveStack,
    ) -> Option<Planned<'a, B>> {
        let deployed = self.draft.template_of(stack);
        let read = job
            .blueprint
            .meet(&deployed)
            .and_then(|it| Ok((it, SideMemo::recall(&deployed, B::MAIN)?)));
        let (applied, memo) =
            read.map_err(|reason| self.draft.unreadable(&job.address, stack, &reason)).ok()?;

        let (mut tags, allowed) = self.edited_tags(ground, &job.tags, stack, &memo);
        let mut fields = applied.fields().diff(&job.blueprint.fields());
        let is_remade = fields.iter().any(|field| B::REMADE_BY.contains(&field.path.as_str()));
        let replaced =
            B::REPLACED_BY.iter().filter(|(path, _)| fields.iter().any(|it| it.path == *path));
        let replaced: Vec<Effect> = replaced.map(|(_, id)| replacement(&deployed, id)).collect();
        fields.extend(tag_changes(&stack.tags, &tags));
        let is_adopted = crate::names::owner(stack).is_none();
        if fields.is_empty() && !is_adopted {
            self.draft.templates.insert(stack.name.clone(), deployed);
            return Some(Planned { step: None, applied: Some(applied), kept: Some(stack) });
        }

        let action =
            if is_remade || !replaced.is_empty() { Action::Replace } else { Action::Update };
        let mut change = Change::new(job.address.clone(), action).with_fields(fields);
        if is_remade {
            change.destroys.push(Loss::new(job.address.clone(), B::NOUN, Fate::Replaced));
            let change = change.note("EKS cannot change this: it is deleted, then made again");
            return Some(self.make_side_stack(ground, job, change, Some(stack)));
        }
        if is_adopted {
            change.notes.push(format!("stack {} is taken over", stack.name));
            tags.extend(job.part.stack_tags(self.cluster.name()));
        }
        self.show(change, &job.pending);
        let rendered = job.blueprint.render();
        let mut template = self.draft.patched(&job.address, stack, &applied.render(), &rendered);
        let ours = allowed.into_keys().filter(|key| tags.contains_key(key));
        SideMemo::write(&mut template, &rendered, B::MAIN, ours.collect());
        let after = distinct(job.after.into_iter().chain(sources(job.pending.values())));
        let title = format!("update {}", self.label(&job.address));
        let step = self.update_stack(
            title,
            after.into_iter().collect(),
            (&job.address, stack),
            template,
            Some(tags),
        );
        let shown = self.draft.amend(Change::new(job.address.clone(), Action::Update));
        self.draft.expect_losses(&step, shown, &replaced);
        self.draft.complete_with(&step, job.pending);
        Some(Planned {
            step: Some(step),
            applied: Some(applied),
            kept: replaced.is_empty().then_some(stack),
        })
    }

    pub fn label(&self, address: &Address) -> String {
        address.relative_to(&self.address()).unwrap_or(address.as_str()).to_owned()
    }

    fn show(&mut self, mut change: Change, pending: &BTreeMap<String, Input>) {
        for field in &mut change.fields {
            if field.after.as_str().is_some_and(|text| pending.contains_key(text)) {
                field.after = FieldChange::UNKNOWN.into();
            }
        }
        // Whose tokens a service account's new role trusts goes without saying.
        let is_plain = change.action == Action::Create
            && change.address.relative_to(&self.address().join("addon")).is_none();
        change.fields.retain(|it| {
            !(it.before.is_null() && (it.path == "issuer" || (it.path == "subject" && is_plain)))
        });
        self.change(change);
    }

    /// The job for a role that `trust` may assume.
    pub fn role_job(&self, part: Part, spec: &RoleSpec, trust: Trust) -> Job<RoleStack> {
        self.job(part, RoleStack::new(spec, trust, keelctl_aws::partition(self.cluster.region())))
    }

    /// The job for a role that service accounts assume through the OIDC provider. Without one, the
    /// plan is refused.
    pub fn oidc_role_job(
        &mut self,
        part: Part,
        spec: &RoleSpec,
        subjects: BTreeSet<String>,
        is_pattern: bool,
    ) -> Option<Job<RoleStack>> {
        let issuer = self.need_issuer(&part.owner_address(self.cluster.name()))?;
        let mut pending = BTreeMap::new();
        let issuer =
            Job::<RoleStack>::text(&mut pending, &issuer, &self.cluster.stand_in(PENDING_ISSUER));
        Some(Job {
            pending,
            ..self.role_job(part, spec, Trust::Oidc { issuer, subjects, is_pattern })
        })
    }

    /// Plans a role's stack, and gives the role's ARN.
    pub fn role_stack(&mut self, ground: &PlannedCluster, job: Job<RoleStack>) -> Option<Input> {
        let address = job.address.clone();
        let planned = self.side_stack(ground, job)?;
        let Some(stack) = planned.kept else {
            return Some(Input::Output { step: planned.step?, name: ROLE_OUTPUT.to_owned() });
        };
        let arn = stack.outputs.get(ROLE_OUTPUT);
        if arn.is_none() {
            self.draft.unreadable(&address, stack, &format!("has no output {ROLE_OUTPUT}"));
        }
        arn.cloned().map(Input::Known)
    }

    /// The user's own role, or else one in a stack that trusts a service.
    pub fn service_role(
        &mut self,
        ground: &PlannedCluster,
        (part, trust): (Part, Trust),
        spec: &RoleSpec,
        tags: Option<&Tags>,
    ) -> Option<Input> {
        if let Some(arn) = spec.own {
            return Some(Input::Known(arn.to_owned()));
        }
        let job =
            Job { tags: tags.cloned().unwrap_or_default(), ..self.role_job(part, spec, trust) };
        self.role_stack(ground, job)
    }
}

/// The cluster's tags under an item's own. CloudFormation takes no empty value.
fn inherited(cluster: &Tags, own: &Tags) -> Tags {
    let all = cluster.iter().chain(own).filter(|(_, value)| !value.is_empty());
    all.map(|(key, value)| (key.clone(), value.clone())).collect()
}

fn replacement(template: &Value, id: &str) -> Effect {
    Effect {
        path: id.to_owned(),
        resource_type: template["Resources"][id]["Type"].as_str().unwrap_or_default().to_owned(),
        kind: EffectKind::Lose(Fate::Replaced),
        properties: Vec::new(),
    }
}
