//! The one way in which an item's stack is made, edited or made again.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::{Action, Address, Change, Fate, FieldChange, Input, Loss, Shown, StepId};
use keelctl_stack::{DeployPath, Effect, EffectKind, LiveStack, Tags};
use serde_json::Value;

use super::kind::ItemStack;
use super::model::{ItemMemo, StackModel};
use crate::item::plan::{sources, tag_changes};
use crate::stacks::may_use;
use crate::{Draft, ItemContext, names};

/// A stack that the files ask for.
pub struct StackRequest<M> {
    pub item: ItemStack,
    pub address: Address,
    pub model: M,
    /// The item's own tags, beside the cluster's.
    pub tags: Tags,
    pub after: Vec<StepId>,
    pub pending: Pending,
    /// Whether what the stack held was deleted outside CloudFormation.
    pub was_emptied: bool,
    /// The ID of another item's stack, which this plan hands to this one.
    pub inherited: Option<String>,
}

/// The values that earlier steps give, by the text that stands for each in the model.
#[derive(Default)]
pub struct Pending(BTreeMap<String, Input>);

impl Pending {
    /// The text of `input` for a model. `stand_in` must have the shape of the value.
    pub fn text(&mut self, input: &Input, stand_in: String) -> String {
        let Input::Known(value) = input else {
            self.0.insert(stand_in.clone(), input.clone());
            return stand_in;
        };
        value.clone()
    }
}

/// What the plan does to an item's stack.
pub struct PlannedStack<'a, M> {
    /// Unset, like `step`, if the stack is as the files say.
    pub change: Option<Shown>,
    pub step: Option<StepId>,
    /// What the stack has now, unless it is made afresh.
    pub applied: Option<M>,
    /// The stack, unless its resources get new identities.
    pub kept: Option<&'a LiveStack>,
}

impl<M: StackModel> StackRequest<M> {
    pub fn new(cx: ItemContext, item: ItemStack, model: M) -> Self {
        let (address, (tags, after, pending)) = (item.address(cx.name()), Default::default());
        Self { item, address, model, tags, after, pending, was_emptied: false, inherited: None }
    }

    /// `None` if the plan is refused, or must first wait for the stack.
    pub fn plan<'a>(self, cx: ItemContext<'a>, draft: &mut Draft) -> Option<PlannedStack<'a, M>> {
        let name = self.item.stack_name(cx.name());
        let mut named = cx.live.other_stacks.iter().chain(cx.namesakes);
        let inherited =
            cx.live.other_stacks.iter().find(|it| Some(&it.id) == self.inherited.as_ref());
        let stack = inherited
            .or(cx.stack_of(&self.item))
            .or_else(|| named.find(|stack| stack.name == name));
        let name = stack.map_or(name, |stack| stack.name.clone());
        draft.rely_on(&name, stack);
        let is_taken = !draft.declared_stacks.insert(name.clone());
        if let Some(stack) = stack {
            if !may_use(*cx, draft, &self.address, stack) {
                return None;
            }
            let holds_it = inherited.is_some() || self.item.is_in(stack, cx.name());
            if is_taken || (names::owner(stack).is_some() && !holds_it) {
                let reason = format!("stack {name}, which it needs, holds something else");
                draft.refuse(&self.address, reason, "Choose another name.");
                return None;
            }
        }
        match (DeployPath::of(stack), stack) {
            (DeployPath::Stabilize, Some(stack)) => {
                draft.stabilize(&self.address, stack);
                None
            }
            (DeployPath::Update, Some(stack)) if !self.was_emptied => self.edit(cx, draft, stack),
            (course, stack) => {
                let dead = stack.filter(|_| course != DeployPath::Create);
                let mut change = Change::new(self.address.clone(), Action::Create);
                change.fields = self.model.fields().added();
                change.fields.extend(tag_changes(&Tags::new(), &self.tags));
                if let Some(stack) = dead {
                    let state =
                        if course == DeployPath::Update { "empty" } else { stack.status.as_str() };
                    change = change
                        .note(format!("stack {name} is {state}: it is deleted and made again"));
                    change
                        .destroys
                        .extend(cx.remains_of(stack).iter().filter_map(|it| it.loss(&name)));
                }
                Some(self.create(cx, draft, change, dead))
            }
        }
    }

    /// Makes the stack, once any `old` one is deleted.
    fn create<'a>(
        self,
        cx: ItemContext,
        draft: &mut Draft,
        change: Change,
        old: Option<&LiveStack>,
    ) -> PlannedStack<'a, M> {
        let (change, mut after) = (self.show(draft, change), self.waits());
        if let Some(old) = old {
            let (title, first) = (draft.title("delete old", &self.address), after.clone());
            after.insert(match draft[change].action {
                Action::Replace => draft.delete_stack(change, title, first, old),
                _ => draft.delete_failed_stack(change, title, first, old, cx.remains_of(old)),
            });
        }
        let mut tags = inherited(&cx.planned.tags, &self.tags);
        let rendered = self.model.render();
        let mut template = rendered.clone();
        ItemMemo::write(&mut template, &rendered, M::MAIN, tags.keys().cloned().collect());
        tags.extend(self.item.stack_tags(cx.name()));
        let (title, name) = (draft.title("create", &self.address), self.item.stack_name(cx.name()));
        let step = draft.create_stack(change, title, after, &name, template, tags);
        draft.complete_with(&step, self.pending.0);
        PlannedStack { change: Some(change), step: Some(step), applied: None, kept: None }
    }

    fn edit<'a>(
        mut self,
        cx: ItemContext,
        draft: &mut Draft,
        stack: &'a LiveStack,
    ) -> Option<PlannedStack<'a, M>> {
        let deployed = draft.template_of(stack);
        let applied = self.model.align_with(&deployed);
        let read = applied.and_then(|it| Ok((it, ItemMemo::recall(&deployed, M::MAIN)?)));
        let (applied, memo) =
            read.map_err(|why| draft.unreadable(&self.address, stack, &why)).ok()?;

        let (mut tags, ours) = edited_tags(cx, &self.tags, stack, &memo);
        let mut fields = applied.fields().diff(&self.model.fields());
        let is_edited = |path: &&str| fields.iter().any(|it| it.path == *path);
        let is_remade = M::REMADE_BY.iter().any(is_edited);
        let replaced = M::REPLACED_BY.iter().filter(|(path, _)| is_edited(path));
        let replaced: Vec<Effect> = replaced.map(|(_, id)| replacement(&deployed, id)).collect();
        fields.extend(tag_changes(&stack.tags, &tags));
        let is_adopted = names::owner(stack).is_none();
        let kept = replaced.is_empty().then_some(stack);
        if fields.is_empty() && !is_adopted {
            draft.templates.insert(stack.name.clone(), deployed);
            return Some(PlannedStack { change: None, step: None, applied: Some(applied), kept });
        }

        let action = if is_remade || kept.is_none() { Action::Replace } else { Action::Update };
        let mut change = Change::new(self.address.clone(), action).with_fields(fields);
        if is_remade {
            change.destroys.push(Loss::new(self.address.clone(), M::NOUN, Fate::Replaced));
            let change = change.note("EKS cannot change this: it is deleted, then made again");
            return Some(self.create(cx, draft, change, Some(stack)));
        }
        if is_adopted {
            change.notes.push(format!("stack {} is taken over", stack.name));
            tags.extend(self.item.stack_tags(cx.name()));
        }
        if self.inherited.is_some() {
            tags = self.item.stack_tags(cx.name()).into_iter().chain(tags).collect();
        }
        let (change, rendered) = (self.show(draft, change), self.model.render());
        let mut template = draft.patched(&self.address, stack, &applied.render(), &rendered);
        ItemMemo::write(&mut template, &rendered, M::MAIN, ours);
        let title = draft.title("update", &self.address);
        let step = draft.update_stack(change, title, self.waits(), stack, template, Some(tags));
        draft.expect_losses(&step, change, &replaced);
        draft.complete_with(&step, self.pending.0);
        Some(PlannedStack { change: Some(change), step: Some(step), applied: Some(applied), kept })
    }

    fn waits(&self) -> BTreeSet<StepId> {
        self.after.iter().cloned().chain(sources(self.pending.0.values())).collect()
    }

    fn show(&self, draft: &mut Draft, mut change: Change) -> Shown {
        for field in &mut change.fields {
            if field.after.as_str().is_some_and(|text| self.pending.0.contains_key(text)) {
                field.after = FieldChange::UNKNOWN.into();
            }
        }
        // Whose tokens a service account's new role trusts goes without saying.
        let is_plain =
            change.action == Action::Create && !matches!(self.item, ItemStack::AddonRole(_));
        change.fields.retain(|it| {
            !(it.before.is_null() && (it.path == "issuer" || (it.path == "subject" && is_plain)))
        });
        draft.show(change)
    }
}

/// The tags that `stack` is to have, and the keys of those that then come from the files.
pub fn edited_tags(
    cx: ItemContext,
    own: &Tags,
    stack: &LiveStack,
    memo: &ItemMemo,
) -> (Tags, BTreeSet<String>) {
    // A file without `metadata.tags` neither adds the cluster's tags nor takes them away.
    let named = cx.cluster.config.metadata.tags.clone().unwrap_or_default();
    let (mut tags, allowed) = (stack.tags.clone(), inherited(&cx.planned.tags, own));
    tags.retain(|key, _| allowed.contains_key(key) || !memo.tags.contains(key));
    tags.extend(inherited(&named, own));
    let ours = allowed.into_keys().filter(|key| tags.contains_key(key)).collect();
    (tags, ours)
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
