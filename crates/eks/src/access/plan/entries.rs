//! `accessConfig.accessEntries`. A new entry gets a stack, as in eksctl. One that exists without a
//! stack is edited through the EKS API, and its tags say which of its fields are ours.

use keelctl_plan::{Action, Address, Change, Fate, Input, Loss, Shown, StepId};
use keelctl_stack::Tags;

use super::lockout::Caller;
use super::planned::{PlannedAccess, principal_address};
use crate::access::apply::entry::PutEntry;
use crate::access::apply::op::AccessOp;
use crate::access::model::{Entry, is_of_capability};
use crate::access::observe::LiveAccess;
use crate::access::spec::EntryType;
use crate::access::template::EntryStack;
use crate::iam::principal;
use crate::item::apply::Retag;
use crate::item::object::EksObject;
use crate::item::plan::{adoption_of, edit_of, prune, show_new_object};
use crate::item_stack::{ItemStack, StackRequest};
use crate::marks::Marks;
use crate::{Context, Draft, ItemContext};

/// The mark of an entry that was adopted whole, and so may be pruned.
const WHOLE: &str = "principalARN";
const KIND: &str = "accessentry";

/// `of_capabilities` are the roles for which EKS keeps an entry itself.
pub fn plan(draft: &mut Draft, access: &mut PlannedAccess, of_capabilities: &[&String]) {
    let PlannedAccess { cx, live, caller, .. } = *access;
    let list = cx.cluster.config.access_entries();
    for spec in list.iter() {
        let (arn, wanted) = (&spec.principal_arn, Entry::of(spec));
        let address = principal_address(cx, KIND, arn);
        let step = DeclaredEntry { cx, live, caller, arn, address, wanted }.plan(draft);
        if caller.is(arn) {
            access.caller_ready.extend(step.clone());
        }
        access.principals.insert(principal(arn), step);
    }
    caller.guard_mode(draft, cx.planned.authentication);
    for (arn, entry) in live.entries.iter().filter(|_| list.is_given()) {
        let is_of_aws = entry.model.entry_type != EntryType::Standard
            || arn.contains(":role/aws-service-role/")
            || of_capabilities.contains(&arn)
            || entry.model.policies.keys().any(|policy| is_of_capability(policy));
        let is_elsewhere = access.principals.contains_key(&principal(arn))
            || cx.stack_of(&ItemStack::access_entry(arn)).is_some();
        if is_of_aws || is_elsewhere || caller.is(arn) {
            continue;
        }
        let address = principal_address(cx, KIND, arn);
        // The creator's entry looks like any other, even after the files have added to it.
        if !Marks::read(&entry.tags).was_set(WHOLE) {
            let message = "not in these files, and made by neither keelctl nor eksctl; left alone";
            draft.notice(&address, message);
        } else if let Some(change) = prune(cx, draft, &address, true) {
            let change = draft.show(change);
            draft.item_step(change, "delete", [], AccessOp::DeleteEntry(arn.clone()));
        }
    }
}

/// What keelctl has set on a live entry, by its stack or else by its tags.
pub fn entry_marks(cx: Context, arn: &str, live: &EksObject<Entry>) -> Marks {
    let stack = cx.stack_of(&ItemStack::access_entry(arn));
    let template = stack.and_then(|stack| cx.templates.get(&stack.name));
    let Some(Ok(applied)) = template.map(EntryStack::read) else { return Marks::read(&live.tags) };
    let mut marks = Marks::default();
    applied.over(&Entry::default(), &mut marks);
    marks.applied()
}

struct DeclaredEntry<'a> {
    cx: ItemContext<'a>,
    live: &'a LiveAccess,
    caller: Caller<'a>,
    arn: &'a String,
    address: Address,
    wanted: Entry,
}

impl DeclaredEntry<'_> {
    /// Gives the step after which the entry is as the files say.
    fn plan(&self, draft: &mut Draft) -> Option<StepId> {
        let Self { cx, caller, arn, .. } = *self;
        if !cx.planned.authentication.has_access_entries() {
            let reason = "the cluster's authentication mode, CONFIG_MAP, has no access entries";
            let hint = "Set accessConfig.authenticationMode to API_AND_CONFIG_MAP.";
            draft.refuse(&self.address, reason, hint);
            return None;
        }
        let stack = cx.stack_of(&ItemStack::access_entry(arn));
        let has_stack = stack.is_some_and(|stack| stack.status.as_str() != "ROLLBACK_COMPLETE");
        if let (Some(live), false) = (self.live.entries.get(arn), has_stack) {
            return self.without_stack(draft, live);
        }
        // EKS also makes the creator's entry when a cluster leaves CONFIG_MAP. That may be the caller.
        let mode = cx.live.control_plane.as_ref().map(|it| it.settings.authentication);
        let may_be_creator = mode.is_some_and(|it| !it.has_access_entries()) && caller.is(arn);
        match may_be_creator || caller.creates_cluster_as(arn) {
            true => Some(self.of_creator(draft)),
            false => self.in_stack(draft),
        }
    }

    fn in_stack(&self, draft: &mut Draft) -> Option<StepId> {
        let Self { cx, caller, arn, ref address, ref wanted, .. } = *self;
        let live = self.live.entries.get(arn);
        let cluster = cx.name().to_owned();
        let model = EntryStack { cluster, principal: arn.clone(), entry: wanted.clone() };
        let request = StackRequest {
            address: address.clone(),
            after: cx.planned.ready.iter().cloned().collect(),
            was_emptied: live.is_none(),
            ..StackRequest::new(cx, ItemStack::access_entry(arn), model)
        };
        let stack = request.plan(cx, draft)?;
        let (Some(live), Some(applied)) = (live, stack.applied) else {
            caller.guard_entry(draft, address, arn, live.is_none().then_some(wanted));
            self.show_overridden_row(draft, stack.change?);
            return stack.step;
        };
        let target = wanted.over(&live.model, &mut entry_marks(*cx, arn, live));
        caller.guard_entry(draft, address, arn, Some(&target));

        // CloudFormation sends only what differs between two templates.
        let edited = applied.entry.fields().diff(&wanted.fields());
        let mut drift = live.model.fields().diff(&target.fields());
        drift.retain(|field| edited.iter().all(|edit| edit.path != field.path));
        if drift.is_empty() {
            return stack.step;
        }
        let change = draft.amend(edit_of(address, drift).note("changed outside its stack"));
        let put = PutEntry::new(Input::Known(arn.clone()), target.beyond(&live.model));
        Some(draft.item_step(change, "restore", stack.step, AccessOp::PutEntry(put)))
    }

    /// A new entry takes the place of its principal's row in aws-auth at once.
    fn show_overridden_row(&self, draft: &mut Draft, change: Shown) {
        let row = self.live.row(&principal(self.arn)).filter(|row| !self.wanted.covers(row));
        // The end of aws-auth names its own losses, and a loss of the caller's is refused.
        if let Some(row) = row.filter(|_| draft[change].action == Action::Create)
            && self.cx.planned.authentication.has_aws_auth()
            && !self.caller.is(self.arn)
        {
            let what = format!("what aws-auth gives {}", row.rights());
            draft[change].destroys.push(Loss::new(self.address.clone(), what, Fate::Removed));
        }
    }

    /// EKS makes the entry of a cluster's creator, so no stack can.
    fn of_creator(&self, draft: &mut Draft) -> StepId {
        let Self { arn, address, wanted, .. } = self;
        self.caller.guard_entry(draft, address, arn, Some(wanted));
        let mut marks = Marks::default();
        wanted.over(&Entry::default(), &mut marks);
        let change = Change::new(address.clone(), Action::Create)
            .with_fields(wanted.fields().added())
            .note("added to any entry that EKS makes for the creator");
        let (change, tags) = show_new_object(draft, change, &mut marks, None);
        let put = PutEntry::new(Input::Known(arn.to_string()), wanted.clone());
        let put = PutEntry { tags, intent: marks.intent(&Tags::new()), ..put };
        draft.item_step(change, "create", self.cx.planned.ready.clone(), AccessOp::PutEntry(put))
    }

    fn without_stack(&self, draft: &mut Draft, live: &EksObject<Entry>) -> Option<StepId> {
        let Self { cx, caller, arn, ref address, .. } = *self;
        let mut marks = Marks::read(&live.tags);
        let mut target = self.wanted.over(&live.model, &mut marks);
        target.username.get_or_insert_with(|| Entry::default_username(arn));
        let fields = live.model.fields().diff(&target.fields());
        let is_marked = Marks::are_on(&live.tags);
        let is_whole =
            marks.was_set(WHOLE) || !(is_marked || caller.is(arn) || live.model.is_admin());
        marks.choose(WHOLE, is_whole.then_some(()), None);
        if fields.is_empty() && !Marks::are_unfinished(&live.tags) {
            let retag = Retag::between(&live.arn, &live.tags, &marks.tags(None, &live.tags));
            if let Some(retag) = retag.filter(|_| draft.adopts_items && !is_marked) {
                let change = draft.show(adoption_of(address));
                draft.item_step(change, "tag", [], retag);
            }
            return None;
        }
        if target.entry_type != live.model.entry_type {
            let reason = "its access entry is of another type, and no stack holds it";
            draft.refuse(address, reason, "Delete that entry first.");
        } else if !(is_marked || cx.options.adopt || caller.resumes_creation_as(arn)) {
            let reason = "it has another access entry, which neither keelctl nor eksctl made";
            draft.refuse(address, reason, "Take that over with --adopt.");
        }
        caller.guard_entry(draft, address, arn, Some(&target));
        let change = draft.show(edit_of(address, fields));
        let put = PutEntry::between(Input::Known(arn.clone()), live, &target, &mut marks);
        Some(draft.item_step(change, "update", cx.planned.ready.clone(), AccessOp::PutEntry(put)))
    }
}
