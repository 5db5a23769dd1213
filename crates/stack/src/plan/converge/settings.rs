//! Planning what is around a stack, and in no change set: its bucket, its owner and its policy.

use keelctl_plan::{Action, Address, Change, FieldChange, StepId};

use super::{PendingPlan, Planner};
use crate::bucket::{BucketState, OTHER_BUCKET};
use crate::observe::Adoption;
use crate::plan::sources::BucketSteps;
use crate::{Bucket, LiveStack, StackOp, manager};

impl PendingPlan<'_> {
    pub(super) fn bucket(&self) -> Option<&Bucket> {
        let Planner { seen, options, .. } = self.planner;
        options.bucket.as_ref().or(seen.own_bucket.as_ref().map(|it| &it.0))
    }

    /// The step that makes keelctl's own bucket, if that is missing. The first stack to need it shows it.
    pub(super) fn make_bucket(&mut self, steps: &mut BucketSteps) -> Option<StepId> {
        let (bucket, state) = self.planner.seen.own_bucket.as_ref()?;
        let address = Address::new("bucket", &bucket.name);
        match state {
            BucketState::Usable => None,
            BucketState::Denied => {
                let reason = "it is another account's, or the caller may not list it";
                match self.planner.can_replan {
                    true => self.draft.refuse(&address, reason, OTHER_BUCKET),
                    false => self.draft.notice(
                        &address,
                        format!("{reason}, so nothing is uploaded. {OTHER_BUCKET}"),
                    ),
                }
                None
            }
            BucketState::Missing => {
                let step = steps.entry(bucket.name.clone()).or_insert_with(|| {
                    let note =
                        "private and encrypted, for the code and templates of this region's stacks";
                    let shown = self.draft.show(Change::new(address, Action::Create).note(note));
                    self.draft.step(
                        shown,
                        "make the bucket",
                        [],
                        StackOp::MakeBucket(bucket.clone()),
                    )
                });
                Some(step.clone())
            }
        }
    }

    /// Records that `live` is ours, which touches no resource.
    pub(super) fn adopt(&mut self, live: &LiveStack) -> StepId {
        let stack = self.planner.stack;
        let record = Adoption {
            version: Adoption::VERSION,
            id: live.id.clone(),
            name: stack.object.as_ref().map(|it| it.name.clone()),
            namespace: stack.object.as_ref().and_then(|it| it.namespace.clone()),
            tags: stack.tags.iter().flat_map(|tags| tags.keys().cloned()).collect(),
        };
        let adopted = LiveStack { adoption: Some(record.clone()), ..live.clone() };
        let change = Change::new(self.draft.target().address.clone(), Action::Import)
            .with_fields(vec![FieldChange::new("managedBy", manager(live), manager(&adopted))])
            .note("it is adopted, which touches no resource");
        let shown = self.draft.show(change);
        self.draft.step(shown, "adopt", [], StackOp::Adopt { stack: live.name.clone(), record })
    }

    /// Sets the policy that the files have, if the stack has another.
    pub(super) fn set_policy(&mut self, after: Vec<StepId>) -> Option<StepId> {
        let Planner { stack, seen, .. } = self.planner;
        let policy = stack.policy.as_ref().filter(|it| Some(*it) != seen.policy.as_ref())?;
        let address = self.draft.target().address.join("(policy)");
        let mut change = match &seen.policy {
            Some(_) => Change::new(address, Action::Update),
            None => Change::new(address, Action::Create)
                .note("AWS never removes a stack policy, and refactors no stack that has one"),
        };
        change.fields.push(FieldChange::new("stackPolicy", seen.policy.clone(), policy.clone()));
        let shown = self.draft.show(change);
        let name = seen.template.as_ref().and(seen.live.as_ref()).map_or(stack.name(), |it| &it.id);
        let op = StackOp::SetPolicy { stack: name.to_owned(), policy: policy.clone() };
        Some(self.draft.step(shown, "set the policy", after, op))
    }
}
