//! The marks on a cluster or a managed group that keelctl took over. It has no template, so its
//! tags say that it is ours, and which of its fields the files set.

use keelctl_plan::{Address, Change, Refusal, Shown, StepId};
use keelctl_stack::Tags;

use crate::item::apply::Retag;
use crate::marks::{ADOPTED, Marks, UNFINISHED};
use crate::names::tag;
use crate::{Context, Draft, Op};

const MOST_TAGS: usize = 50;
const LONGEST_VALUE: usize = 256;

/// The refusal of a thing that has no marks of ours, with the way to take it over.
pub fn not_ours(cx: Context, address: &Address, reason: impl Into<String>) -> Refusal {
    let (name, region) = (cx.name(), cx.cluster.region());
    let hint = format!(
        "To take it over, run `keelctl export {name} --region {region} > {name}-live.yaml` and then `keelctl apply -f {name}-live.yaml --adopt`."
    );
    Refusal::new(address, reason, hint)
}

/// The tags that are written before and after an edit.
pub struct Marking {
    arn: String,
    /// What the steps' titles call the thing.
    noun: String,
    live: Tags,
    intent: Option<Tags>,
    /// All that it ends with.
    pub tags: Tags,
}

impl Marking {
    /// `marks` has the choices made of its other fields, and `mark` is the value of [`tag::ADOPTED`].
    pub fn new(
        (arn, noun): (&str, String),
        (live, wanted): (&Tags, &Tags),
        mut marks: Marks,
        mark: String,
    ) -> Self {
        let mut tags = marks.tags(Some(wanted), live);
        tags.insert(tag::ADOPTED.to_owned(), mark);
        Self { arn: arn.to_owned(), noun, intent: marks.intent(live), live: live.clone(), tags }
    }

    /// Has `change` say what only the marks need.
    pub fn describe(&self, draft: &mut Draft, change: &mut Change) {
        if !self.live.contains_key(tag::ADOPTED) {
            change.notes.push(ADOPTED.to_owned());
        } else if Marks::are_unfinished(&self.live) && change.fields.is_empty() {
            change.notes.push(UNFINISHED.to_owned());
        }
        if change.fields.is_empty() && change.notes.is_empty() {
            return;
        }
        if self.tags.len() >= MOST_TAGS {
            let reason = format!("it would have {} tags, with keelctl's own", self.tags.len() + 1);
            draft.refuse(&change.address, reason, format!("EKS allows {MOST_TAGS}. Remove some."));
        } else if self.tags.values().any(|it| it.chars().count() > LONGEST_VALUE) {
            let reason = "the files set more on it than one tag can record";
            let hint = "Keep to 50 labels, taints, tags and settings. What the files leave out stays as it is.";
            draft.refuse(&change.address, reason, hint);
        }
    }

    /// Records the intent of an edit, so that a run which is cut short leaves nothing unowned. With
    /// `forgets`, the mark's own record is cleared until the edit is over.
    pub fn begin(
        &mut self,
        draft: &mut Draft,
        shown: Shown,
        after: Option<StepId>,
        forgets: bool,
    ) -> Option<StepId> {
        let mut tags = self.intent.take().unwrap_or_default();
        if self.live.get(tag::ADOPTED).is_none_or(|it| forgets && it != tag::MARK) {
            tags.insert(tag::ADOPTED.to_owned(), tag::MARK.to_owned());
        }
        self.live.extend(tags.clone());
        let (title, arn) = (format!("mark {}", self.noun), self.arn.clone());
        (!tags.is_empty()).then(|| draft.step(shown, title, after, Op::Tag { arn, tags }))
    }

    /// Writes the user's tags and the record, if they differ. Gives the last step.
    pub fn finish(self, draft: &mut Draft, shown: Shown, after: Option<StepId>) -> Option<StepId> {
        let Some(retag) = Retag::between(&self.arn, &self.live, &self.tags) else { return after };
        let op = Op::item(draft.target().address.name(), retag);
        Some(draft.step(shown, format!("tag {}", self.noun), after, op))
    }

    /// Whether a tag goes, which takes a call of its own.
    pub fn removes_tags(&self) -> bool {
        Retag::between(&self.arn, &self.live, &self.tags).is_some_and(|it| !it.remove.is_empty())
    }
}
