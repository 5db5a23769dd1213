//! The planning rules that all lists share: what becomes of an item that the files leave out, and
//! how an object that no stack holds is made and edited.

use std::collections::BTreeSet;

use keelctl_plan::{
    Action, Address, Change, FieldChange, Fields, Input, NoticeKind, Shown, StepId,
};
use keelctl_stack::Tags;

use super::apply::Retag;
use super::object::EksObject;
use crate::marks::{ADOPTED, Marks, UNFINISHED, users_tags};
use crate::{Draft, ItemContext, Op};

const MOST_EKS_TAGS: usize = 50;

/// The steps that give these inputs.
pub fn sources<'a>(inputs: impl IntoIterator<Item = &'a Input>) -> impl Iterator<Item = StepId> {
    inputs.into_iter().filter_map(|input| match input {
        Input::Known(_) => None,
        Input::Output { step, .. } => Some(step.clone()),
    })
}

/// Each step once, in a steady order.
pub fn distinct(steps: impl IntoIterator<Item = StepId>) -> BTreeSet<StepId> {
    steps.into_iter().collect()
}

/// The values of those inputs that no step has to give.
pub fn known<'a>(inputs: impl IntoIterator<Item = &'a Input>) -> impl Iterator<Item = String> {
    inputs.into_iter().filter_map(|input| match input {
        Input::Known(value) => Some(value.clone()),
        Input::Output { .. } => None,
    })
}

/// An update of these fields. With none, it only finishes the record of an earlier one.
pub fn edit_of(address: &Address, fields: Vec<FieldChange>) -> Change {
    let change = Change::new(address.clone(), Action::Update);
    if fields.is_empty() { change.note(UNFINISHED) } else { change.with_fields(fields) }
}

/// The change that only marks an item as ours.
pub fn adoption_of(address: &Address) -> Change {
    Change::new(address.clone(), Action::Update).note(ADOPTED)
}

pub fn tag_changes(before: &Tags, after: &Tags) -> Vec<FieldChange> {
    let fields = |tags| {
        let mut fields = Fields::default();
        fields.set_each("tags", users_tags(tags));
        fields
    };
    fields(before).diff(&fields(after))
}

/// Decides about an item that the files leave out. If it is pruned, this gives the change for the
/// caller to show, and otherwise adds a notice. `--prune` touches only a list that the files have.
pub fn prune(
    cx: ItemContext,
    draft: &mut Draft,
    address: &Address,
    has_list: bool,
) -> Option<Change> {
    if has_list && cx.options.prune {
        return Some(Change::new(address.clone(), Action::Delete).note("not in these files"));
    }
    let how = if has_list { " (--prune removes it)" } else { "" };
    let message = format!("not in these files; left alone{how}");
    draft.notice_of(NoticeKind::Undeclared, address, message);
    None
}

/// Whether the plan so far deletes the thing at `address`.
pub fn is_deleted(draft: &Draft, address: &Address) -> bool {
    draft.first(|it| it.address == *address && it.action == Action::Delete).is_some()
}

/// Shows the making of an object that no stack holds, and gives the tags to make it with.
pub fn show_new_object(
    draft: &mut Draft,
    mut change: Change,
    marks: &mut Marks,
    tags: Option<&Tags>,
) -> (Shown, Tags) {
    let tags = marks.tags(tags, &Tags::new());
    change.fields.extend(tag_changes(&Tags::new(), &tags));
    (draft.show(change), tags)
}

/// An edit of an object that no stack holds, so that its tags say which fields are ours.
pub struct ObjectEdit<'a, T> {
    pub address: &'a Address,
    pub live: &'a EksObject<T>,
    /// The choices that were made of its fields.
    pub marks: Marks,
    /// The tags that the files give it.
    pub tags: Option<&'a Tags>,
}

impl<T> ObjectEdit<'_, T> {
    /// Brings only its tags up to date.
    pub fn retag(self, draft: &mut Draft) {
        self.plan(draft, Vec::new(), |_, _, _| None);
    }

    /// Shows the edit. If `fields` differ, `edit` adds their step, which this then gives. That step
    /// must follow the one that `edit` is handed, which records the intent. The tags come last.
    pub fn plan(
        self,
        draft: &mut Draft,
        mut fields: Vec<FieldChange>,
        edit: impl FnOnce(&mut Draft, Shown, Option<StepId>) -> Option<StepId>,
    ) -> Option<(Shown, StepId)> {
        let Self { address, live, mut marks, tags } = self;
        for field in &marks.kept {
            draft.notice(address, format!("has {field}, which keelctl did not set; left as it is"));
        }
        let (tags, is_edited) = (marks.tags(tags, &live.tags), !fields.is_empty());
        fields.extend(tag_changes(&live.tags, &tags));
        let is_adopted = draft.adopts_items && !Marks::are_on(&live.tags);
        if fields.is_empty() && !Marks::are_unfinished(&live.tags) && !is_adopted {
            return None;
        }
        // Tags that are only set go in one call with their record, and so need no intent.
        let takes_calls = is_edited || fields.iter().any(|field| field.after.is_null());
        let change = match is_adopted && fields.is_empty() {
            true => draft.show(adoption_of(address)),
            false => draft.show(edit_of(address, fields)),
        };
        let (mut now, mut begun) = (live.tags.clone(), None);
        if let Some(intent) = marks.intent(&live.tags).filter(|_| takes_calls) {
            now.extend(intent.clone());
            let title = draft.title("mark", address);
            let op = Op::Tag { arn: live.arn.clone(), tags: intent };
            begun = Some(draft.step(change, title, [], op));
        }
        let count = tags.len() + usize::from(begun.is_some());
        if count > MOST_EKS_TAGS {
            let reason = format!("it would have {count} tags, with keelctl's own");
            draft.refuse(address, reason, format!("EKS allows {MOST_EKS_TAGS}. Remove some."));
        }
        let step = if is_edited { edit(draft, change, begun.clone()) } else { None };
        if let Some(retag) = Retag::between(&live.arn, &now, &tags) {
            draft.item_step(change, "tag", step.clone().or(begun), retag);
        }
        Some((change, step?))
    }
}
