//! Planning that the cluster's stack and the groups' stacks have in common.

use std::collections::BTreeSet;

use keelctl_plan::{Address, StepId};
use keelctl_stack::{
    Base, Capability, Deletion, Deployment, Effect, LiveStack, Phase, StackOp, Tags, ascii_json,
    patch,
};
use serde_json::Value;

use crate::apply::Op;
use crate::names;
use crate::nodegroup::template::self_managed::SCALING_GROUP;
use crate::plan::Planner;

/// Whether the stack is this cluster's by its tags. A shell has none yet, and holds nothing.
pub fn is_ours(stack: &LiveStack, cluster: &str) -> bool {
    names::owner(stack).map_or(stack.status.phase() == Phase::Shell, |owner| owner == cluster)
}

/// A stack's tags after the user's went from `before` to `after`. Others' tags stay.
pub fn retagged(mut tags: Tags, before: &Tags, after: &Tags) -> Tags {
    if before != after {
        tags.retain(|key, _| !before.contains_key(key));
        // CloudFormation takes no empty value. The resources that matter are tagged directly.
        tags.extend(
            after
                .iter()
                .filter(|(_, value)| !value.is_empty())
                .map(|(k, v)| (k.clone(), v.clone())),
        );
    }
    tags
}

/// The tags of `wanted` that the template has as wanted, but the live object does not.
pub fn drifted_tags(wanted: &Tags, applied: &Tags, live: &Tags) -> Tags {
    let drifted = wanted
        .iter()
        .filter(|(key, value)| applied.get(*key) == Some(value) && live.get(*key) != Some(value));
    drifted.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// `applied`, with the live value of each tag that drifted.
pub fn tags_now(applied: &Tags, drifted: &Tags, live: &Tags) -> Tags {
    let now = applied.iter().filter_map(|(key, value)| {
        Some((key.clone(), if drifted.contains_key(key) { live.get(key)? } else { value }.clone()))
    });
    now.collect()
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

impl Planner<'_> {
    /// Whether `stack` is ours or may be adopted. If not, the plan is refused.
    pub fn may_use(&mut self, address: &Address, stack: &LiveStack) -> bool {
        match names::owner(stack) {
            _ if is_ours(stack, self.cluster.name()) => return true,
            Some(other) => self.refuse(
                address,
                format!("stack {} belongs to cluster {other}", stack.name),
                "Choose another name.",
            ),
            None if self.options.adopt && stack.status.phase() == Phase::Stable => return true,
            None => self.refuse(
                address,
                format!("stack {} has neither eksctl's nor keelctl's tags", stack.name),
                "If it is this cluster's, take it over with --adopt once it is at rest.",
            ),
        }
        false
    }

    pub fn unreadable(&mut self, address: &Address, stack: &LiveStack, reason: &str) {
        self.refuse(
            address,
            format!("the template of stack {} {reason}", stack.name),
            "keelctl does not edit what it cannot read back.",
        );
    }

    /// The stack's template as the plan so far leaves it.
    pub fn template_of(&self, stack: &LiveStack) -> Value {
        self.draft
            .templates
            .get(&stack.name)
            .or(self.seen.templates.get(&stack.name))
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
        template: Value,
        tags: Tags,
    ) -> Deployment {
        let text = ascii_json(&template);
        self.draft.templates.insert(name.to_owned(), template);
        Deployment {
            name: name.to_owned(),
            base,
            template: text,
            tags,
            capabilities: [Capability::Iam, Capability::NamedIam].into(),
            role: self.options.role.clone(),
            protect: true,
            ..Deployment::default()
        }
    }

    pub fn create_stack(
        &mut self,
        title: String,
        after: Vec<StepId>,
        name: &str,
        template: Value,
        tags: Tags,
    ) -> StepId {
        let deployment = self.deployment(name, Base::Absent, template, tags);
        self.step(title, after, StackOp::from(deployment))
    }

    /// Updates `stack` for the change at `serves`, which must be in the plan already.
    /// With no `tags`, it keeps those that the plan so far leaves it with.
    pub fn update_stack(
        &mut self,
        title: String,
        after: Vec<StepId>,
        (serves, stack): (&Address, &LiveStack),
        template: Value,
        tags: Option<Tags>,
    ) -> StepId {
        let earlier = self.draft.last_update_of(&stack.name);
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
        deployment.shown_losses.extend(self.draft.show_losses(serves, &stack.name, &effects));
        self.step(
            title,
            after,
            Op::UpdateStack {
                serves: serves.clone(),
                deployment: Box::new(deployment),
                guard: None,
            },
        )
    }

    pub fn delete_stack(&mut self, title: String, after: Vec<StepId>, stack: &LiveStack) -> StepId {
        self.draft.templates.remove(&stack.name);
        self.step(title, after, StackOp::Delete(Deletion::of(stack, self.options.role.clone())))
    }
}
