//! `iamIdentityMappings`: rows of the aws-auth ConfigMap, among those that others put there.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::{Action, Change, FieldChange};

use super::node_roles::RoleUsers;
use super::planned::{PlannedAccess, principal_address};
use crate::Draft;
use crate::access::apply::kubernetes::RowEdit;
use crate::access::apply::op::AccessOp;
use crate::access::aws_auth::AwsAuth;
use crate::access::model::{EMR, Mapping};
use crate::access::spec::IdentityMapping;
use crate::iam::principal;
use crate::item::list::filled;
use crate::item::plan::{edit_of, prune};

const KIND: &str = "mapping";

pub fn plan(draft: &mut Draft, access: &mut PlannedAccess) {
    let cx = access.cx;
    let (list, address) = (cx.cluster.config.mappings(), cx.address().join("aws-auth"));
    if !list.is_given() {
        return;
    }
    if !cx.planned.authentication.has_aws_auth() {
        if list.iter().next().is_some() {
            let reason = "the cluster's authentication mode, API, ignores aws-auth";
            draft.refuse(
                &address,
                reason,
                "Move iamIdentityMappings to accessConfig.accessEntries.",
            );
        }
        return;
    }
    if access.skips_kubernetes(draft, &address) {
        if cx.options.prune {
            draft.needs_kubernetes(&address, "--prune would remove rows from it");
        }
        return;
    }
    let Some(auth) = access.editable_auth(draft, &address) else { return };
    let wanted = wanted_rows(draft, access);
    let declared = RowEdit { declared: wanted.keys().cloned().collect(), ..RowEdit::default() };
    let ((mut changes, mut edit), (mut late_changes, mut late)) =
        ((Vec::new(), declared.clone()), (Vec::new(), declared));
    for (row, is_only) in wanted.values() {
        if let Some(change) = put_row(draft, access, &auth, row, *is_only) {
            changes.push(draft.show(change));
            edit.put.push(row.clone());
        }
    }
    // Of several rows for one subject, the last counts.
    let rows: BTreeMap<_, _> = auth.rows.iter().map(|row| (&row.subject, row)).collect();
    for (subject, row) in rows.into_iter().filter(|(it, _)| !wanted.contains_key(*it)) {
        let Some(change) = prune_row(draft, access, &auth, row) else { continue };
        if access.node_roles.users(subject) == RoleUsers::Nobody {
            changes.push(draft.show(change));
            edit.remove.push(subject.clone());
        } else {
            // Nodes keep their row until they have gone, or have an access entry.
            late_changes.push(draft.announce(change));
            late.remove.push(subject.clone());
            edit.declared.insert(subject.clone());
        }
    }
    access.edit_rows(draft, "edit", Vec::new(), (changes, edit));
    access.late_rows = (late_changes, late);
    emr_grants(draft, access);
}

fn row_of(access: &PlannedAccess, spec: &IdentityMapping) -> Mapping {
    if spec.service_name.is_some() {
        let account = access.live.caller.as_ref().map_or("", |it| &it.account);
        let partition = keelctl_aws::partition(access.cx.cluster.region());
        let subject =
            format!("arn:{partition}:iam::{account}:role/AWSServiceRoleForAmazonEMRContainers");
        return Mapping { subject, username: Some(EMR.to_owned()), groups: BTreeSet::new() };
    }
    Mapping {
        subject: filled(&spec.arn).or(filled(&spec.account)).unwrap_or_default().to_owned(),
        username: filled(&spec.username).map(str::to_owned),
        groups: spec.groups.iter().flatten().cloned().collect(),
    }
}

/// The row that counts for each subject, with whether it has to be the only one.
fn wanted_rows(draft: &mut Draft, access: &PlannedAccess) -> BTreeMap<String, (Mapping, bool)> {
    let mut wanted = BTreeMap::new();
    for spec in access.cx.cluster.config.mappings().iter() {
        let (row, is_only) = (row_of(access, spec), spec.no_duplicate_arns == Some(true));
        let address = principal_address(access.cx, KIND, &row.subject);
        let earlier = wanted.insert(row.subject.clone(), (row.clone(), is_only));
        match earlier.filter(|(earlier, _)| *earlier != row) {
            Some((_, was_only)) if is_only || was_only => {
                let reason = "the files map it twice, and noDuplicateARNs forbids that";
                draft.refuse(&address, reason, "Keep one row.");
            }
            Some(_) => draft.notice(&address, "is mapped twice in the files; the last row counts"),
            None => {}
        }
    }
    wanted
}

fn has_entry(access: &PlannedAccess, subject: &str) -> bool {
    access.principals.contains_key(subject)
        || access.live.entries.keys().any(|it| principal(it) == subject)
}

/// The change to a declared row, if there is one.
fn put_row(
    draft: &mut Draft,
    access: &PlannedAccess,
    auth: &AwsAuth,
    row: &Mapping,
    is_only: bool,
) -> Option<Change> {
    let (subject, address) = (&row.subject, principal_address(access.cx, KIND, &row.subject));
    let Some(live) = auth.row(subject) else {
        return Some(Change::new(address, Action::Create).with_fields(row.fields().added()));
    };
    let mut fields = live.fields().diff(&row.fields());
    let count = auth.rows.iter().filter(|it| it.subject == *subject).count();
    if count > 1 && (is_only || !fields.is_empty()) {
        fields.push(FieldChange::new("rows", count, 1));
    }
    if fields.is_empty() {
        return None;
    }
    let is_needed = !auth.ours.contains(subject)
        || (access.node_roles.users(subject) != RoleUsers::Nobody && !has_entry(access, subject));
    if live.is_for_nodes() && !row.is_for_nodes() && is_needed {
        let reason = "nodes join the cluster through its present row";
        draft.refuse(&address, reason, "Use another role.");
    }
    access.caller.guard_row(draft, &address, live, Some(row));
    Some(edit_of(&address, fields))
}

/// Decides about an undeclared row, and gives its removal if it goes.
fn prune_row(
    draft: &mut Draft,
    access: &PlannedAccess,
    auth: &AwsAuth,
    row: &Mapping,
) -> Option<Change> {
    let (subject, address) = (&row.subject, principal_address(access.cx, KIND, &row.subject));
    if !auth.ours.contains(subject) {
        if !row.is_for_nodes() {
            draft.notice(&address, "not in these files, and not set by keelctl; left alone");
        }
        return None;
    }
    let has_entry = has_entry(access, subject);
    if !has_entry && access.node_roles.keep(draft, &address, subject) {
        return None;
    }
    let mut change = prune(access.cx, draft, &address, true)?;
    access.caller.guard_row(draft, &address, row, None);
    if row.is_for_nodes() && !has_entry {
        change.destroys.extend(access.node_roles.unknown_nodes(&address, subject));
    }
    Some(change)
}

/// EMR on EKS needs a Role and a RoleBinding in each namespace that the files give it.
fn emr_grants(draft: &mut Draft, access: &PlannedAccess) {
    let (cx, live) = (access.cx, &access.live.emr_grants);
    let services = cx.cluster.config.mappings().iter().filter(|it| it.service_name.is_some());
    let wanted: BTreeSet<&str> = services.filter_map(|it| filled(&it.namespace)).collect();
    let carry_out = |draft: &mut Draft, change: Change, verb, op| {
        let after = access.use_kubernetes(draft, &change.address);
        let change = draft.show(change);
        draft.item_step(change, verb, after, op);
    };
    for namespace in wanted.iter().filter(|it| !live.get(**it).is_some_and(|it| it.has_role)) {
        let change = Change::new(cx.item_address(EMR, namespace), Action::Create);
        let change = change.note("a Role and RoleBinding for EMR on EKS");
        carry_out(draft, change, "create", AccessOp::GrantEmr(namespace.to_string()));
    }
    for (namespace, grant) in live.iter().filter(|(it, _)| !wanted.contains(it.as_str())) {
        if let Some(change) = prune(cx, draft, &cx.item_address(EMR, namespace), grant.is_ours) {
            carry_out(draft, change, "delete", AccessOp::RevokeEmr(namespace.clone()));
        }
    }
}
