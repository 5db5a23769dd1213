//! Planning what hangs on a cluster, and the rules that all its lists share.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::{Action, Address, Change, FieldChange, Fields, Input, StepId};
use keelctl_stack::Tags;

use super::apply::{AttachOp, Retag};
use super::observe::Object;
use super::part::Account;
use crate::apply::Op;
use crate::control_plane::planned::PlannedCluster;
use crate::marks::{Marks, users_tags};
use crate::plan::Planner;

/// What the lists planned so far leave for those that follow.
#[derive(Default)]
pub struct Ledger {
    /// The cluster's OIDC issuer, if IAM trusts it once this plan is applied.
    pub issuer: Option<Input>,
    /// The stacks that the files declare.
    pub claimed: BTreeSet<String>,
    /// The roles that something on the cluster assumes once this plan is applied.
    pub roles_in_use: BTreeSet<String>,
    /// What the files leave out, and stays.
    pub left_alone: BTreeSet<Address>,
    /// Whether anything has a pod identity once this plan is applied.
    pub has_identities: bool,
    /// The steps that make pod identities.
    pub identities: BTreeMap<Account, StepId>,
    /// The principals whose access entries this plan sees to, each with its step.
    pub entries: BTreeMap<String, Option<StepId>>,
    /// What a call to the Kubernetes API waits for: the caller's own access entry.
    pub doorway: Vec<StepId>,
    /// The step that makes each new Fargate profile, or waits for it.
    pub profiles: BTreeMap<String, StepId>,
    /// The last step on any profile, and the profiles to delete after it.
    pub last_profile: Option<StepId>,
    pub pruned_profiles: Vec<String>,
    pub dismissals: Vec<crate::access::plan::node_access::Dismissal>,
    /// The steps of the add-ons that this plan makes or changes.
    pub addons: BTreeMap<String, StepId>,
    pub pruned_addons: BTreeSet<String>,
    /// Whether the VPC CNI has a role of its own once this plan is applied.
    pub cni_has_role: bool,
}

impl Ledger {
    pub fn uses<'a>(&mut self, roles: impl IntoIterator<Item = &'a Input>) {
        self.roles_in_use.extend(roles.into_iter().filter_map(|role| match role {
            Input::Known(arn) => Some(arn.clone()),
            Input::Output { .. } => None,
        }));
    }
}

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

/// The note on a change that has only a record to put right.
pub const UNFINISHED: &str = "an edit was cut short, and its record is put right";

pub fn edit_of(address: &Address, fields: Vec<FieldChange>) -> Change {
    let change = Change::new(address.clone(), Action::Update);
    if fields.is_empty() { change.note(UNFINISHED) } else { change.with_fields(fields) }
}

pub fn tag_changes(before: &Tags, after: &Tags) -> Vec<FieldChange> {
    let fields = |tags| {
        let mut fields = Fields::default();
        fields.set_each("tags", users_tags(tags));
        fields
    };
    fields(before).diff(&fields(after))
}

impl Planner<'_> {
    pub fn attachments(&mut self, ground: &PlannedCluster) {
        self.access_entries(ground);
        self.oidc(ground);
        self.fargate_profiles(ground);
        self.addons(ground);
        self.service_accounts(ground);
        self.pod_identities(ground);
        self.guard_cni_permissions();
        self.undeclared_accounts(ground);
        self.undeclared_agent(ground);
        self.identity_mappings(ground);
        self.identity_providers(ground);
        self.capabilities(ground);
        self.karpenter(ground);
        self.gitops();
        self.put_the_cni_first();
        if !self.draft.is_partial() {
            self.leftover_stacks();
            self.drop_oidc();
        }
    }

    pub fn item_address(&self, kind: &str, name: &str) -> Address {
        self.address().join(kind).join(name)
    }

    pub fn attach(
        &mut self,
        title: String,
        after: impl IntoIterator<Item = StepId>,
        op: AttachOp,
    ) -> StepId {
        self.step(
            title,
            distinct(after),
            Op::Attach { cluster: self.cluster.name().to_owned(), op: Box::new(op) },
        )
    }

    /// Shows an item that the files leave out as removed or as left alone, and says whether it is removed.
    pub fn prunes(&mut self, address: &Address, has_list: bool) -> bool {
        let prunes = has_list && self.options.prune;
        if prunes {
            self.change(Change::new(address.clone(), Action::Delete).note("not in these files"));
        } else {
            self.ledger.left_alone.insert(address.clone());
            let how = if has_list { " (--prune removes it)" } else { "" };
            self.notice(address, format!("not in these files; left alone{how}"));
        }
        prunes
    }

    /// Brings the tags of an object that no stack holds up to date.
    pub fn retag_object<T>(
        &mut self,
        object: (&Address, &Object<T>),
        tags: (&mut Marks, Option<&Tags>),
    ) {
        self.edit_object(object, tags, Vec::new(), |_, _| None);
    }

    /// Shows an edit of an object that no stack holds. If `fields` differ, `edit` adds their step,
    /// after the one that it is given, which records the intent. The tags follow. Gives that step.
    pub fn edit_object<T>(
        &mut self,
        (address, live): (&Address, &Object<T>),
        (marks, wanted_tags): (&mut Marks, Option<&Tags>),
        mut fields: Vec<FieldChange>,
        edit: impl FnOnce(&mut Self, Option<StepId>) -> Option<StepId>,
    ) -> Option<StepId> {
        for field in &marks.kept {
            self.notice(address, format!("has {field}, which keelctl did not set; left as it is"));
        }
        let (tags, label) = (marks.tags(wanted_tags, &live.tags), self.label(address));
        let is_edited = !fields.is_empty();
        fields.extend(tag_changes(&live.tags, &tags));
        if fields.is_empty() && !Marks::are_unfinished(&live.tags) {
            return None;
        }
        // Tags that are only set go in one call with their record.
        let takes_calls = is_edited || fields.iter().any(|field| field.after.is_null());
        self.change(edit_of(address, fields));
        let (mut now, mut begun) = (live.tags.clone(), None);
        if let Some(intent) = marks.intent(&live.tags).filter(|_| takes_calls) {
            now.extend(intent.clone());
            let op = Op::Tag { arn: live.arn.clone(), tags: intent };
            begun = Some(self.step(format!("mark {label}"), [], op));
        }
        let count = tags.len() + usize::from(begun.is_some());
        if count > 50 {
            let reason = format!("it would have {count} tags, with keelctl's own");
            self.refuse(address, reason, "EKS allows 50. Remove some.");
        }
        let step = if is_edited { edit(self, begun.clone()) } else { None };
        if let Some(retag) = Retag::between(&live.arn, &now, &tags) {
            self.attach(format!("tag {label}"), step.clone().or(begun), AttachOp::Retag(retag));
        }
        step
    }

    /// Shows the making of an object that no stack holds, and gives its tags.
    pub fn new_object(
        &mut self,
        mut change: Change,
        marks: &mut Marks,
        tags: Option<&Tags>,
    ) -> Tags {
        let tags = marks.tags(tags, &Tags::new());
        change.fields.extend(tag_changes(&Tags::new(), &tags));
        self.change(change);
        tags
    }
}
