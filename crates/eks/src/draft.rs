//! One cluster's plan while the features add to it.
//!
//! It is a [`keelctl_plan::Draft`], with the steps on stacks that all features need. It follows each
//! stack's template through the plan, so that one update can build on another.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Deref, DerefMut};

use keelctl_manifest::Problems;
use keelctl_nodes::ApiError;
use keelctl_plan::{
    Action, Address, Change, Fate, Input, NoticeKind, Plan, PremiseKind, Refusal, Shown, StepId,
    Target,
};
use keelctl_stack::{
    Base, Bucket, Capability, Deletion, Deployment, Effect, LiveResource, LiveStack, Preview,
    StackOp, Tags, ascii_json, patch, plan_stabilization,
};
use serde_json::Value;

use crate::apply::item::ItemOp;
use crate::control_plane::template::roles::FARGATE_ROLE;
use crate::iam::template::fit_policy_names;
use crate::item_stack::Completion;
use crate::nodegroup::plan::evictions::Evictions;
use crate::nodegroup::plan::turns::{removes_nodes, take_turns};
use crate::nodegroup::template::ids::{GROUP, SCALING_GROUP, is_own_group_resource};
use crate::spec::check::AsPath;
use crate::template::CONTROL_PLANE;
use crate::{Cluster, Context, Op, Options};

/// One cluster's plan, before CloudFormation has had its say.
#[derive(Debug)]
pub struct Draft {
    pub plan: keelctl_plan::Draft<Op>,
    /// Fields that ask for what the cloud does not have. With an error here there is no plan.
    pub problems: Problems,
    /// The role that CloudFormation uses.
    role: Option<String>,
    /// How many groups may lose nodes at once.
    parallel_groups: usize,
    bucket: Option<Bucket>,
    deployed: BTreeMap<String, Value>,
    /// The template that each stack ends with.
    pub templates: BTreeMap<String, Value>,
    /// The names of the stacks that hold the items in the files.
    pub declared_stacks: BTreeSet<String>,
    /// The changes that cannot be made without the Kubernetes API, each with what it does there.
    kubernetes_uses: Vec<(Address, String)>,
    pub evictions: Evictions,
    /// Whether the declared items that have no marks get them, because their cluster is adopted.
    pub adopts_items: bool,
}

impl Deref for Draft {
    type Target = keelctl_plan::Draft<Op>;

    fn deref(&self) -> &Self::Target {
        &self.plan
    }
}

impl DerefMut for Draft {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.plan
    }
}

impl Draft {
    /// `deployed` has the templates of the stacks that it may update, by stack name.
    pub fn new(cluster: &Cluster, options: &Options, deployed: BTreeMap<String, Value>) -> Self {
        Self { deployed, ..Self::of(cluster.target(), options) }
    }

    /// A draft that updates no stack.
    pub fn of(target: Target, options: &Options) -> Self {
        Self {
            plan: keelctl_plan::Draft::new(target),
            problems: Problems::default(),
            role: options.role.clone(),
            parallel_groups: options.max_parallel_groups.map_or(1, usize::from),
            bucket: options.bucket.clone(),
            deployed: BTreeMap::new(),
            templates: BTreeMap::new(),
            declared_stacks: BTreeSet::new(),
            kubernetes_uses: Vec::new(),
            evictions: Evictions::default(),
            adopts_items: false,
        }
    }

    /// A step's title: `verb`, and the address of what it acts on within the cluster.
    pub fn title(&self, verb: &str, address: &Address) -> String {
        let name = address.relative_to(&self.target().address).unwrap_or(address.as_str());
        format!("{verb} {name}")
    }

    /// Adds a step that does `verb` to the item of a change.
    pub fn item_step(
        &mut self,
        shown: Shown,
        verb: &str,
        after: impl IntoIterator<Item = StepId>,
        op: impl Into<ItemOp>,
    ) -> StepId {
        let title = self.title(verb, &self[shown].address);
        let op = Op::item(self.target().address.name(), op);
        self.step(shown, title, BTreeSet::from_iter(after), op)
    }

    /// Adds a step that waits until EKS has finished with the item at `address`.
    pub fn item_wait(&mut self, address: &Address, op: impl Into<ItemOp>) -> StepId {
        let (title, op) =
            (self.title("wait for", address), Op::item(self.target().address.name(), op));
        self.check(title, [], op)
    }

    /// The first change shown so far that `is_it` accepts.
    pub fn first(&self, is_it: impl Fn(&Change) -> bool) -> Option<Shown> {
        self.shown().find(|(_, change)| is_it(change)).map(|(shown, _)| shown)
    }

    /// The last one.
    pub fn last(&self, is_it: impl Fn(&Change) -> bool) -> Option<Shown> {
        self.shown().rfind(|(_, change)| is_it(change)).map(|(shown, _)| shown)
    }

    /// Shows a change, or adds its fields, notes and losses to the one that its address has.
    pub fn amend(&mut self, change: Change) -> Shown {
        let Some(shown) = self.first(|it| it.address == change.address) else {
            return self.show(change);
        };
        let earlier = &mut self[shown];
        earlier.fields.extend(change.fields);
        earlier.notes.extend(change.notes);
        earlier.destroys.extend(change.destroys);
        shown
    }

    /// Reports a field that asks for what the cloud does not have.
    pub fn reject(
        &mut self,
        cx: Context,
        path: impl AsPath,
        message: impl Into<String>,
        help: impl Into<String>,
    ) {
        self.problems.push(cx.problem(&path.to_path(), message, help));
    }

    /// Adds a notice that something could not be checked. An apply then cannot claim success.
    pub fn not_checked(&mut self, address: &Address, message: impl Into<String>) {
        self.notice_of(NoticeKind::Unchecked, address, message);
    }

    /// Plans bringing a stack to rest, which makes the plan partial.
    pub fn stabilize(&mut self, address: &Address, stack: &LiveStack) -> Option<Shown> {
        plan_stabilization(&mut self.plan, address, stack, &[])
    }

    /// Binds the plan to a stack as it is now, or to there being none of that name.
    pub fn rely_on(&mut self, name: &str, stack: Option<&LiveStack>) {
        self.plan.rely_on(PremiseKind::Stack, name, stack.and_then(LiveStack::revision));
    }

    pub fn all_steps(&self) -> Vec<StepId> {
        self.steps().iter().map(|step| step.id.clone()).collect()
    }

    fn last_update_of(&self, stack: &str) -> Option<&Deployment> {
        self.steps()
            .iter()
            .rev()
            .filter_map(|step| step.op.deployment())
            .find(|deployment| deployment.name == stack)
    }

    pub fn op_of(&mut self, id: &StepId) -> Option<&mut Op> {
        self.steps_mut().iter_mut().find(|step| step.id == *id).map(|step| &mut step.op)
    }

    /// Shows losses that an update is known to bring, with or without a change set.
    pub fn expect_losses(&mut self, step: &StepId, shown: Shown, effects: &[Effect]) {
        let Some(name) = self.op_of(step).and_then(|op| op.deployment()).map(|it| it.name.clone())
        else {
            return;
        };
        let losses = self.show_losses(shown, &name, effects);
        if let Some(Op::UpdateStack { deployment, .. }) = self.op_of(step) {
            deployment.shown_losses.extend(losses);
        }
    }

    /// Has a step that deploys a stack put earlier steps' outputs in place of their stand-ins.
    pub fn complete_with(&mut self, step: &StepId, pending: BTreeMap<String, Input>) {
        if let Some(op) = self.op_of(step).filter(|_| !pending.is_empty())
            && let Some(deployment) = op.deployment().cloned().map(Box::new)
        {
            *op = Op::Complete(Completion { deployment, pending });
        }
    }

    /// Marks a change that calls the Kubernetes API. `why` is a clause, as in "aws-auth is edited".
    pub fn needs_kubernetes(&mut self, address: &Address, why: impl Into<String>) {
        let usage = (address.clone(), why.into());
        if !self.kubernetes_uses.contains(&usage) {
            self.kubernetes_uses.push(usage);
        }
    }

    /// Whether it drains a node group in order to delete it.
    pub fn removes_nodes(&self) -> bool {
        self.steps().iter().any(removes_nodes)
    }

    pub fn uses_kubernetes(&self) -> bool {
        !self.kubernetes_uses.is_empty()
    }

    /// Refuses the changes that need the Kubernetes API, before any write.
    pub fn refuse_without_kubernetes(&mut self, reason: &ApiError) {
        self.plan.add_refusals(self.kubernetes_uses.iter().map(|(address, why)| {
            let hint = "Run this from where the cluster's endpoint can be reached, as a caller that administers it.";
            Refusal::new(address, format!("{why}, but {reason}"), hint)
        }));
    }

    /// Lets those changes be reviewed from where the API is out of reach. An apply still refuses them.
    pub fn note_without_kubernetes(&mut self, reason: &ApiError) {
        for (address, why) in self.kubernetes_uses.clone() {
            let message = format!("cannot be applied from here: {why}, but {reason}");
            self.notice_of(NoticeKind::OutOfReach, &address, message);
        }
    }

    /// The updates that start from a stack as it is now, each with the change that it serves.
    pub fn first_updates(&mut self) -> impl Iterator<Item = (&Address, &mut Deployment)> {
        self.steps_mut().iter_mut().filter_map(|step| match &mut step.op {
            Op::UpdateStack { serves, deployment, .. }
                if matches!(deployment.base, Base::Stack { changed_at: Some(_), .. }) =>
            {
                Some((&*serves, &mut **deployment))
            }
            _ => None,
        })
    }

    /// Adds what a change set says of an update, or says that none was made.
    pub fn add_preview(&mut self, address: &Address, stack: &str, preview: Option<&Preview>) {
        let Some(shown) = self.first(|change| change.address == *address) else { return };
        match preview {
            Some(Preview::Changes(effects)) => {
                let losses = self.show_losses(shown, stack, effects);
                if let Some((_, deployment)) =
                    self.first_updates().find(|(_, deployment)| deployment.name == stack)
                {
                    deployment.shown_losses.extend(losses);
                }
            }
            Some(Preview::Unchanged | Preview::IdleNestedStacks) => {}
            None if self.is_refused() => {}
            None => self[shown].notes.push("not checked by a change set".to_owned()),
        }
    }

    /// Shows on a change what `effects` lose, and gives their logical IDs.
    fn show_losses(&mut self, shown: Shown, stack: &str, effects: &[Effect]) -> Vec<String> {
        let (address, mut ids) = (self[shown].address.clone(), Vec::new());
        for (effect, fate) in effects.iter().filter_map(|effect| Some((effect, effect.fate()?))) {
            let loses_machines = effect.path == SCALING_GROUP && fate != Fate::MaybeReplaced;
            if loses_machines || [CONTROL_PLANE, GROUP].contains(&effect.path.as_str()) {
                let reason = format!(
                    "CloudFormation says that {} {} by this edit",
                    effect.path,
                    fate.phrase()
                );
                let hint = "keelctl never lets it. Apply the edit in parts to find the field, and leave that one as it is.";
                self.refuse(&address, reason, hint);
                continue;
            }
            ids.push(effect.path.clone());
            let change = &mut self[shown];
            let is_pruned = change.action == Action::Delete && effect.path == FARGATE_ROLE;
            let loss =
                effect.loss(stack).filter(|_| !is_pruned && !is_own_group_resource(&effect.path));
            change.destroys.extend(loss.filter(|loss| !change.destroys.contains(loss)));
        }
        ids
    }

    pub fn into_plan(self) -> Plan<Op> {
        let mut plan = self.plan.finish();
        take_turns(&mut plan.steps, &self.evictions.losses, self.parallel_groups);
        plan
    }
}

/// The steps on stacks.
impl Draft {
    pub fn unreadable(&mut self, address: &Address, stack: &LiveStack, reason: &str) {
        self.refuse(
            address,
            format!("the template of stack {} {reason}", stack.name),
            "keelctl does not edit what it cannot read back.",
        );
    }

    /// The stack's template as the plan so far leaves it.
    pub fn template_of(&self, stack: &LiveStack) -> Value {
        self.templates
            .get(&stack.name)
            .or(self.deployed.get(&stack.name))
            .cloned()
            .unwrap_or_default()
    }

    /// The stack's template with the edits that lead from `before` to `after`.
    pub fn patched(
        &mut self,
        address: &Address,
        stack: &LiveStack,
        before: &Value,
        after: &Value,
    ) -> Value {
        let mut template = self.template_of(stack);
        patch(&mut template, before, after);
        let (mut kept, mut from_files) = (BTreeSet::new(), BTreeSet::new());
        strings_with_question_marks(&template, &mut kept);
        strings_with_question_marks(after, &mut from_files);
        if let Some(text) = kept.difference(&from_files).next() {
            let reason = format!(
                "the template of stack {} has `{text}`, where `?` may stand for a character that \
                 CloudFormation does not give back",
                stack.name
            );
            let hint = "Writing it back could corrupt it. Remove that character by hand first.";
            self.refuse(address, reason, hint);
        }
        template
    }

    pub fn deployment(
        &mut self,
        name: &str,
        base: Base,
        mut template: Value,
        tags: Tags,
    ) -> Deployment {
        fit_policy_names(name, &mut template);
        let text = ascii_json(&template);
        self.templates.insert(name.to_owned(), template);
        Deployment {
            name: name.to_owned(),
            base,
            template: text,
            tags,
            capabilities: [Capability::Iam, Capability::NamedIam].into(),
            role: self.role.clone(),
            bucket: self.bucket.clone(),
            protect: true,
            ..Deployment::default()
        }
    }

    pub fn create_stack(
        &mut self,
        shown: Shown,
        title: impl Into<String>,
        after: impl IntoIterator<Item = StepId>,
        name: &str,
        template: Value,
        tags: Tags,
    ) -> StepId {
        let deployment = self.deployment(name, Base::Absent, template, tags);
        self.step(shown, title, after, StackOp::from(deployment))
    }

    /// Updates `stack`, and shows what that loses. With no `tags`, it keeps those that the plan so
    /// far leaves it with.
    pub fn update_stack(
        &mut self,
        shown: Shown,
        title: impl Into<String>,
        after: impl IntoIterator<Item = StepId>,
        stack: &LiveStack,
        template: Value,
        tags: Option<Tags>,
    ) -> StepId {
        let earlier = self.last_update_of(&stack.name);
        let base = if earlier.is_some() { Base::after_update_of(stack) } else { Base::of(stack) };
        let tags =
            tags.unwrap_or_else(|| earlier.map_or(&stack.tags, |earlier| &earlier.tags).clone());
        let effects = Effect::between(&self.template_of(stack), &template);
        // CloudFormation calls any new launch template a possible replacement of the group. With no
        // update policy it is none.
        let may_seem_replaced =
            template["Resources"].get(SCALING_GROUP).map(|_| SCALING_GROUP.to_owned());
        let mut deployment = self.deployment(&stack.name, base, template, tags);
        deployment.shown_losses.extend(may_seem_replaced);
        deployment.shown_losses.extend(self.show_losses(shown, &stack.name, &effects));
        let (serves, deployment) = (self[shown].address.clone(), Box::new(deployment));
        self.step(shown, title, after, Op::UpdateStack { serves, deployment, guard: None })
    }

    pub fn delete_stack(
        &mut self,
        shown: Shown,
        title: impl Into<String>,
        after: impl IntoIterator<Item = StepId>,
        stack: &LiveStack,
    ) -> StepId {
        self.templates.remove(&stack.name);
        self.plan.step(shown, title, after, StackOp::Delete(Deletion::of(stack, self.role.clone())))
    }

    /// Deletes a failed stack that is made again. `shown` must name the losses among `remains`.
    pub fn delete_failed_stack(
        &mut self,
        shown: Shown,
        title: impl Into<String>,
        after: impl IntoIterator<Item = StepId>,
        stack: &LiveStack,
        remains: &[LiveResource],
    ) -> StepId {
        self.templates.remove(&stack.name);
        self.plan.step(
            shown,
            title,
            after,
            StackOp::Delete(Deletion::of_failed(stack, remains, self.role.clone())),
        )
    }
}

fn strings_with_question_marks<'a>(value: &'a Value, found: &mut BTreeSet<&'a str>) {
    match value {
        Value::String(text) => found.extend(text.contains('?').then_some(text.as_str())),
        Value::Array(items) => {
            items.iter().for_each(|item| strings_with_question_marks(item, found))
        }
        Value::Object(map) => {
            found.extend(map.keys().map(String::as_str).filter(|key| key.contains('?')));
            map.values().for_each(|item| strings_with_question_marks(item, found));
        }
        _ => {}
    }
}
