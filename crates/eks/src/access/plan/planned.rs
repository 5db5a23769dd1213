//! Access as a plan leaves it. Other features use this to reach the Kubernetes API, and to let
//! in the nodes that EKS does not manage.

use std::collections::BTreeMap;

use keelctl_plan::{Action, Address, Change, FieldChange, Input, Shown, StepId};
use keelctl_stack::LiveStack;

use super::lockout::Caller;
use super::node_roles::{NodeRoles, RoleUsers};
use crate::access::apply::entry::PutEntry;
use crate::access::apply::kubernetes::RowEdit;
use crate::access::apply::op::AccessOp;
use crate::access::aws_auth::AwsAuth;
use crate::access::model::{Entry, Mapping};
use crate::access::observe::LiveAccess;
use crate::access::spec::EntryType;
use crate::iam::principal;
use crate::item::object::shown;
use crate::item::plan::{distinct, known, prune, sources};
use crate::item_stack::ItemStack;
use crate::{Draft, ItemContext, Op};

pub struct PlannedAccess<'a> {
    pub cx: ItemContext<'a>,
    pub live: &'a LiveAccess,
    pub(super) caller: Caller<'a>,
    pub(super) node_roles: NodeRoles,
    /// The principals that this plan has seen to, each with the step that lets it in.
    pub(super) principals: BTreeMap<String, Option<StepId>>,
    /// The steps on the caller's own entry, which a call to the Kubernetes API waits for.
    pub caller_ready: Vec<StepId>,
    /// The entries' stacks and the rows that are pruned once the groups that need them have gone.
    late_stacks: Vec<(Shown, LiveStack)>,
    pub(super) late_rows: (Vec<Shown>, RowEdit),
}

/// The address of an entry or row. It has the account, since another's principals can be let in too.
pub fn principal_address(cx: ItemContext, kind: &str, arn: &str) -> Address {
    cx.item_address(kind, &principal_name(arn))
}

/// The end of that address.
pub fn principal_name(arn: &str) -> String {
    arn.splitn(5, ':').last().unwrap_or(arn).replace(':', "/")
}

impl<'a> PlannedAccess<'a> {
    /// Access as it is now.
    pub fn new(cx: ItemContext<'a>, live: &'a LiveAccess, node_roles: NodeRoles) -> Self {
        let (principals, caller_ready, late_stacks, late_rows) = Default::default();
        let caller = Caller { cx, live };
        Self { cx, live, caller, node_roles, principals, caller_ready, late_stacks, late_rows }
    }

    /// Notes that the change at `address` is made through the Kubernetes API, and gives the steps
    /// after which the caller can use that.
    pub fn use_kubernetes(&self, draft: &mut Draft, address: &Address) -> Vec<StepId> {
        self.caller.guard_first_access(draft, address);
        draft.needs_kubernetes(address, "it is changed inside the cluster");
        self.cx.planned.ready.iter().chain(&self.caller_ready).cloned().collect()
    }

    /// Whether the Kubernetes API is out of reach. If so, `address` is listed as not checked.
    pub fn skips_kubernetes(&self, draft: &mut Draft, address: &Address) -> bool {
        let Some(error) = &self.live.kubernetes_error else { return false };
        draft.not_checked(address, format!("not checked, and not applied: {error}"));
        true
    }

    /// aws-auth, for a change at `address` that edits it. If its text is broken, the plan is refused.
    pub(super) fn editable_auth(&self, draft: &mut Draft, address: &Address) -> Option<AwsAuth> {
        let hint = "Repair it with `kubectl -n kube-system edit configmap aws-auth`.";
        let auth = self.live.aws_auth.clone().unwrap_or(Ok(AwsAuth::default()));
        auth.map_err(|reason| draft.refuse(address, reason, hint)).ok()
    }

    /// Adds the one step that carries out all these `changes` of aws-auth's rows.
    pub(super) fn edit_rows(
        &self,
        draft: &mut Draft,
        verb: &str,
        mut after: Vec<StepId>,
        (changes, edit): (Vec<Shown>, RowEdit),
    ) {
        let Some((first, others)) = changes.split_first() else { return };
        after.extend(self.use_kubernetes(draft, &self.cx.address().join("aws-auth")));
        let op = Op::item(self.cx.name(), AccessOp::EditRows(edit));
        let step = draft.step(*first, format!("{verb} aws-auth"), distinct(after), op);
        others.iter().for_each(|change| draft.also_serves(&step, *change));
    }

    fn has_node_row(&self, role: &str) -> bool {
        self.cx.planned.authentication.has_aws_auth()
            && self.live.row(&principal(role)).is_some_and(Mapping::is_for_nodes)
    }

    /// Lets the nodes of `role` join, as a change at `address`, unless they may already. Gives the
    /// step after which they may.
    pub fn admit_nodes(
        &mut self,
        draft: &mut Draft,
        address: &Address,
        role: &Input,
        is_windows: bool,
        mut after: Vec<StepId>,
    ) -> Option<StepId> {
        let by_entry = self.cx.planned.authentication.has_access_entries();
        if let Input::Known(arn) = role {
            if let Some(step) = self.principals.get(&principal(arn)) {
                return step.clone();
            }
            let is_admitted = self.has_node_row(arn) || self.live.entry(arn).is_some();
            if is_admitted
                || (!by_entry && after.is_empty() && self.skips_kubernetes(draft, address))
            {
                return None;
            }
        }
        let way = if by_entry { "an access entry" } else { "a row of aws-auth" };
        let field = FieldChange::new("role", None::<&str>, shown(role));
        let change = Change::new(address.clone(), Action::Create).with_fields(vec![field]);
        let change = draft.show(change.note(format!("{way} lets its nodes join")));
        after.extend(sources([role]));
        let op = if by_entry {
            after.extend(self.cx.planned.ready.clone());
            AccessOp::PutEntry(PutEntry::new(role.clone(), Entry::for_nodes(is_windows)))
        } else {
            self.editable_auth(draft, address)?;
            after.extend(self.use_kubernetes(draft, address));
            AccessOp::AdmitNodes { role: role.clone(), is_windows }
        };
        let step = draft.item_step(change, "create", after, op);
        self.principals.extend(known([role]).map(|arn| (principal(&arn), Some(step.clone()))));
        Some(step)
    }

    /// Takes away what [`Self::admit_nodes`] or eksctl gave a role outside any stack, as a change at
    /// `address`. The caller knows that no other group has the role.
    pub fn dismiss_nodes(
        &mut self,
        draft: &mut Draft,
        address: &Address,
        role: &str,
        mut after: Vec<StepId>,
    ) -> Option<StepId> {
        let (subject, mut mappings) = (principal(role), self.cx.cluster.config.mappings().iter());
        let is_declared = mappings.any(|it| it.arn.as_ref() == Some(&subject));
        let has_stack = self.cx.stack_of(&ItemStack::access_entry(role)).is_some();
        if is_declared || has_stack || self.principals.insert(subject.clone(), None).is_some() {
            return None;
        }
        let (has_entry, has_row) = (self.has_node_entry(role), self.has_node_row(role));
        if !has_entry && !has_row {
            return None;
        }
        let change = Change::new(address.clone(), Action::Delete);
        let change = draft.show(change.note(format!("{role} may no longer join")));
        let op = AccessOp::DeleteEntry(role.to_owned());
        let deleted = has_entry.then(|| draft.item_step(change, "delete", after.clone(), op));
        if !has_row {
            return deleted;
        }
        after.extend(deleted.into_iter().chain(self.use_kubernetes(draft, address)));
        let edit = RowEdit { remove: vec![subject], ..RowEdit::default() };
        Some(draft.item_step(change, "unmap", after, AccessOp::EditRows(edit)))
    }

    fn has_node_entry(&self, role: &str) -> bool {
        self.live.entries.get(role).is_some_and(|it| it.model.entry_type != EntryType::Standard)
    }

    /// Decides about the stack of a live entry that the files leave out, and says whether it goes.
    pub fn prune_entry_stack(
        &mut self,
        draft: &mut Draft,
        arn: &str,
        stack: &LiveStack,
        has_list: bool,
        after: &[StepId],
    ) -> bool {
        let address = principal_address(self.cx, "accessentry", arn);
        if self.node_roles.keep(draft, &address, arn) {
            return false;
        }
        let Some(mut change) = prune(self.cx, draft, &address, has_list) else { return false };
        self.caller.guard_entry(draft, &address, arn, None);
        if self.has_node_entry(arn) {
            change.destroys.extend(self.node_roles.unknown_nodes(&address, arn));
        }
        if self.node_roles.users(arn) == RoleUsers::Leaving {
            self.late_stacks.push((draft.announce(change), stack.clone()));
        } else {
            let (change, title) = (draft.show(change), draft.title("delete", &address));
            draft.delete_stack(change, title, after.to_vec(), stack);
        }
        true
    }

    /// Adds the removals that had to wait for node groups to go. It comes after the groups' steps.
    pub fn prune_after_groups(&self, draft: &mut Draft) {
        let after = draft.all_steps();
        self.edit_rows(draft, "prune", after, self.late_rows.clone());
        for (change, stack) in &self.late_stacks {
            let title = draft.title("delete", &draft[*change].address);
            draft.delete_stack(*change, title, draft.all_steps(), stack);
        }
    }
}
