//! `accessConfig.accessEntries`.

use keelctl_plan::{Action, Address, Change, Fate, Input, Loss, StepId};
use keelctl_stack::Tags;
use serde_json::Value;

use crate::access::apply::PutEntry;
use crate::access::model::{Entry, principal};
use crate::access::spec::{AccessEntry, EntryType};
use crate::attached::apply::AttachOp;
use crate::attached::observe::Object;
use crate::attached::part::Part;
use crate::attached::plan::edit_of;
use crate::attached::side_stack::Job;
use crate::attached::side_stacks::EntryStack;
use crate::attached::template::Blueprint;
use crate::control_plane::planned::PlannedCluster;
use crate::marks::Marks;
use crate::plan::Planner;

impl Planner<'_> {
    /// The account is part of it, since another's principals can have entries too.
    pub fn entry_address(&self, principal: &str) -> Address {
        let short = principal.splitn(5, ':').last().unwrap_or(principal);
        self.item_address("accessentry", &short.replace(':', "/"))
    }

    pub fn access_entries(&mut self, ground: &PlannedCluster) {
        let list = self.cluster.config.access_entries();
        for spec in list.iter() {
            let step = self.access_entry(ground, spec);
            self.guard_overridden_row(ground, spec);
            if self.is_caller(&spec.principal_arn) {
                self.ledger.doorway.extend(step.clone());
            }
            self.ledger.entries.insert(principal(&spec.principal_arn), step);
        }
        self.guard_authentication(ground);
        let attached = &self.seen.attached;
        for (arn, live) in attached.entries.iter().filter(|_| list.is_given()) {
            let is_of_aws = live.model.entry_type != EntryType::Standard
                || arn.contains(":role/aws-service-role/")
                || attached.capabilities.values().any(|it| it.model.role.as_ref() == Some(arn))
                || live.model.policies.keys().any(|policy| is_of_capability(policy));
            let is_elsewhere = self.ledger.entries.contains_key(&principal(arn))
                || self.stack_of(&Part::access_entry(arn)).is_some();
            if is_of_aws || is_elsewhere || self.is_caller(arn) {
                continue;
            }
            // The creator's entry looks like any other, even after the files have added to it.
            let is_ours = Marks::read(&live.tags).was_set(WHOLE);
            let address = self.entry_address(arn);
            if !is_ours {
                self.notice(
                    &address,
                    "not in these files, and made by neither keelctl nor eksctl; left alone",
                );
            } else if self.prunes(&address, true) {
                self.attach(
                    format!("delete {}", self.label(&address)),
                    [],
                    AttachOp::DeleteEntry { principal: arn.clone() },
                );
            }
        }
    }

    fn access_entry(&mut self, ground: &PlannedCluster, spec: &AccessEntry) -> Option<StepId> {
        let (arn, wanted) = (&spec.principal_arn, Entry::of(spec));
        let (address, part) = (self.entry_address(arn), Part::access_entry(arn));
        if !ground.authentication.has_access_entries() {
            let hint = "Set accessConfig.authenticationMode to API_AND_CONFIG_MAP.";
            self.refuse(
                &address,
                "the cluster's authentication mode, CONFIG_MAP, has no access entries",
                hint,
            );
            return None;
        }
        let live = self.seen.attached.entries.get(arn);
        let has_stack =
            self.stack_of(&part).is_some_and(|stack| stack.status.as_str() != "ROLLBACK_COMPLETE");
        if let (Some(live), false) = (live, has_stack) {
            return self.stackless_entry(ground, &address, (arn, live), &wanted);
        }
        // EKS also makes the creator's entry when a cluster leaves CONFIG_MAP. That may be the caller.
        let mode = self.seen.live.control_plane.as_ref().map(|it| it.settings.authentication);
        let may_be_creator = mode.is_some_and(|it| !it.has_access_entries()) && self.is_caller(arn);
        if may_be_creator || self.gets_creators_entry(arn) {
            self.guard_entry(&address, arn, Some(&wanted));
            return Some(self.creators_entry(ground, address, arn, wanted));
        }

        let stack = EntryStack {
            cluster: self.cluster.name().to_owned(),
            principal: arn.clone(),
            entry: wanted.clone(),
        };
        let after = ground.ready.iter().cloned().collect();
        let job = Job {
            address: address.clone(),
            after,
            is_hollow: live.is_none(),
            ..self.job(part, stack)
        };
        let planned = self.side_stack(ground, job)?;
        let (Some(live), Some(applied)) = (live, planned.applied) else {
            self.guard_entry(&address, arn, live.is_none().then_some(&wanted));
            return planned.step;
        };
        let target = wanted.over(&live.model, &mut self.entry_marks(arn, live));
        self.guard_entry(&address, arn, Some(&target));

        // CloudFormation sends only what differs between two templates.
        let edited = applied.entry.fields().diff(&wanted.fields());
        let mut drift = live.model.fields().diff(&target.fields());
        drift.retain(|field| edited.iter().all(|edit| edit.path != field.path));
        if drift.is_empty() {
            return planned.step;
        }
        self.draft.amend(
            Change::new(address.clone(), Action::Update)
                .with_fields(drift)
                .note("changed outside its stack"),
        );
        let put = PutEntry::new(Input::Known(arn.clone()), target.beyond(&live.model));
        Some(self.attach(
            format!("restore {}", self.label(&address)),
            planned.step,
            AttachOp::PutEntry(put),
        ))
    }

    /// What keelctl has set on a live entry, by its stack or else by its tags.
    pub fn entry_marks(&self, arn: &str, live: &Object<Entry>) -> Marks {
        let (cluster, principal) = (self.cluster.name().to_owned(), arn.to_owned());
        let mut blank = EntryStack { cluster, principal, entry: Entry::default() };
        let stack = self.stack_of(&Part::access_entry(arn));
        let Some(Ok(applied)) = stack
            .map(|stack| blank.meet(self.seen.templates.get(&stack.name).unwrap_or(&Value::Null)))
        else {
            return Marks::read(&live.tags);
        };
        let mut marks = Marks::default();
        applied.entry.over(&Entry::default(), &mut marks);
        marks.applied()
    }

    /// A new entry takes the place of its principal's row in aws-auth at once.
    fn guard_overridden_row(&mut self, ground: &PlannedCluster, spec: &AccessEntry) {
        let (arn, address) = (&spec.principal_arn, self.entry_address(&spec.principal_arn));
        let row = self.inside().and_then(|it| it.aws_auth.as_ref().ok()?.row(&principal(arn)));
        let Some(row) = row.filter(|row| !Entry::of(spec).covers(row)) else { return };
        // The end of aws-auth names its own losses, and the caller's is refused.
        if !ground.authentication.has_aws_auth() || self.is_caller(arn) {
            return;
        }

        if let Some(change) =
            self.draft.first(|it| it.address == address && it.action == Action::Create)
        {
            let what = format!("what aws-auth gives {}", row.rights());
            self.draft[change].destroys.push(Loss::new(address, what, Fate::Removed));
        }
    }

    /// EKS makes the entry of a cluster's creator, so no stack can.
    fn creators_entry(
        &mut self,
        ground: &PlannedCluster,
        address: Address,
        arn: &str,
        wanted: Entry,
    ) -> StepId {
        let mut marks = Marks::default();
        wanted.over(&Entry::default(), &mut marks);
        let change =
            Change::new(address.clone(), Action::Create).with_fields(wanted.fields().added());
        let tags = self.new_object(
            change.note("added to any entry that EKS makes for the creator"),
            &mut marks,
            None,
        );
        let intent = marks.intent(&Tags::new());
        let put = PutEntry { tags, intent, ..PutEntry::new(Input::Known(arn.to_owned()), wanted) };
        self.attach(
            format!("create {}", self.label(&address)),
            ground.ready.clone(),
            AttachOp::PutEntry(put),
        )
    }

    fn stackless_entry(
        &mut self,
        ground: &PlannedCluster,
        address: &Address,
        (arn, live): (&str, &Object<Entry>),
        wanted: &Entry,
    ) -> Option<StepId> {
        let mut marks = Marks::read(&live.tags);
        let mut target = wanted.over(&live.model, &mut marks);
        target.username.get_or_insert_with(|| Entry::default_username(arn));
        let fields = live.model.fields().diff(&target.fields());
        if fields.is_empty() && !Marks::are_unfinished(&live.tags) {
            return None;
        }
        let (is_marked, is_caller) = (Marks::are_on(&live.tags), self.is_caller(arn));
        if target.entry_type != live.model.entry_type {
            let reason = "its access entry is of another type, and no stack holds it";
            self.refuse(address, reason, "Delete that entry first.");
        } else if !(is_marked || self.options.adopt || self.is_creating_as(arn)) {
            let reason = "it has another access entry, which neither keelctl nor eksctl made";
            self.refuse(address, reason, "Take that over with --adopt.");
        }
        self.guard_entry(address, arn, Some(&target));
        let is_whole = marks.was_set(WHOLE) || (!is_marked && !is_caller && !live.model.is_admin());
        marks.choose(WHOLE, is_whole.then_some(()), None);
        self.change(edit_of(address, fields));
        let put = put_over(Input::Known(arn.to_owned()), Some(live), &target, &mut marks);
        Some(self.attach(
            format!("update {}", self.label(address)),
            ground.ready.clone(),
            AttachOp::PutEntry(put),
        ))
    }
}

/// The mark of an entry that was adopted whole, and so may be pruned.
const WHOLE: &str = "principalARN";

/// Whether EKS itself gives this access policy to a capability's role.
pub fn is_of_capability(policy: &str) -> bool {
    ["AmazonEKSACK", "AmazonEKSKRO", "AmazonEKSArgoCD"].iter().any(|name| policy.contains(name))
}

/// The operation that sends what differs between `live` and `target`, and records `marks`.
pub fn put_over(
    principal: Input,
    live: Option<&Object<Entry>>,
    target: &Entry,
    marks: &mut Marks,
) -> PutEntry {
    let live = live.cloned().unwrap_or_default();
    let dropped = live.model.policies.keys().filter(|arn| !target.policies.contains_key(*arn));
    let mut entry = target.beyond(&live.model);
    if target.groups != live.model.groups {
        entry.groups.get_or_insert_default();
    }
    PutEntry {
        dropped_policies: dropped.cloned().collect(),
        tags: marks.tags(None, &Tags::new()),
        intent: marks.intent(&live.tags),
        ..PutEntry::new(principal, entry)
    }
}
