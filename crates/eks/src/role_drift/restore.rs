//! Comparing the roles of the cluster's stacks with IAM. What a role lacks is put back before all
//! else, since any step may rely on it. What others added is listed, and stays.

use std::collections::BTreeSet;

use keelctl_plan::{Action, Address, Change, FieldChange, Shown, listed};
use keelctl_stack::LiveStack;
use serde_json::{Value, json};

use super::apply::{Creation, Restoration, RoleOp, StaleEntry};
use super::declared::DeclaredRole;
use super::observe::{LiveRole, StackRole};
use crate::access::model::Entry;
use crate::access::spec::EntryType;
use crate::addon::catalog::service_accounts_of;
use crate::control_plane::template::roles::{AUTO_MODE_ROLE, FARGATE_ROLE};
use crate::iam::{name_in_arn, policies};
use crate::item_stack::ItemStack;
use crate::role_stack::model::Trust;
use crate::{Context, Draft, Live, Op, names};

const AS_IN_STACK: &str = "as in its stack";

/// The address of a role in one of a cluster's stacks.
pub fn role_address(cluster: &str, live: &Live, stack: &LiveStack, id: &str) -> Address {
    match (live.groups.iter().find(|it| it.is_in(stack)), ItemStack::of(stack, cluster)) {
        (Some(group), _) => names::group_address(cluster, &group.declared_name).join("role"),
        (None, Some(item)) if item.is_role() => item.address(cluster),
        (None, Some(item)) => item.address(cluster).join("role"),
        (None, None) => names::cluster_address(cluster).join("role").join(id),
    }
}

fn fields(it: &Restoration, live: &LiveRole) -> Vec<FieldChange> {
    let restored = |path: String, now: Option<&str>| FieldChange::new(path, now, AS_IN_STACK);
    let attached = it.found.detached.iter().map(|arn| format!("policies.{}", name_in_arn(arn)));
    let put = it.found.inline.keys().map(|name| {
        restored(format!("policies.{name}"), live.inline.contains_key(name).then_some("edited"))
    });
    let removed = it.found.abandoned.iter().map(|name| format!("policies.{name}"));
    let boundary = it.found.boundary.as_deref();
    (attached.map(|path| FieldChange::new(path, Value::Null, "attached")))
        .chain(put)
        .chain(removed.map(|path| FieldChange::new(path, "left by a failed cleanup", Value::Null)))
        .chain(
            (!it.found.trust.is_empty())
                .then(|| restored("trustPolicy".to_owned(), Some("edited"))),
        )
        .chain(
            it.stale_entry.iter().map(|_| {
                FieldChange::new("accessEntry", "of the role that was deleted", "made again")
            }),
        )
        .chain(
            boundary.map(|arn| FieldChange::new("permissionsBoundary", live.boundary.clone(), arn)),
        )
        .chain(
            it.found
                .profiles
                .iter()
                .map(|name| FieldChange::new("instanceProfile", Value::Null, name.as_str())),
        )
        .collect()
}

/// A trust policy's statements by meaning. IAM gives each an empty `Sid`.
fn trust_meaning(document: &Value) -> Value {
    let mut statements = policies::statements_of(document).to_vec();
    statements
        .iter_mut()
        .filter_map(Value::as_object_mut)
        .for_each(|it| drop(it.shift_remove("Sid")));
    policies::meaning(&json!(statements))
}

/// `roles_in_use` are the ARNs of the roles that something on the cluster assumes. This comes after
/// all other planning, since it compares each role with the template that its stack ends with.
pub fn plan(cx: Context, draft: &mut Draft, roles: &[StackRole], roles_in_use: &BTreeSet<String>) {
    let (others, mut first) = (draft.steps().len(), Vec::new());
    for role in roles {
        let Some(planned) = planned_role(cx, draft, role, roles_in_use) else { continue };
        let address = role_address(cx.name(), cx.live, &role.stack, &planned.logical_id);
        if let Some((change, it)) = restoration(cx, draft, &address, role, &planned) {
            let op = Op::item(cx.name(), RoleOp::Restore(Box::new(it)));
            first.push(draft.step(change, format!("restore role {}", role.name), [], op));
        }
    }
    for step in draft.steps_mut()[..others].iter_mut().filter(|it| it.after.is_empty()) {
        step.after.clone_from(&first);
    }
}

/// The role as this plan leaves it in its stack. `None` if it goes, or nothing uses it.
fn planned_role(
    cx: Context,
    draft: &Draft,
    role: &StackRole,
    roles_in_use: &BTreeSet<String>,
) -> Option<DeclaredRole> {
    let stack = &role.stack;
    let is_idle = ItemStack::of(stack, cx.name()).is_some()
        && !draft.declared_stacks.contains(&stack.name)
        && !roles_in_use.iter().any(|arn| name_in_arn(arn) == role.name);
    let mut deletions = draft.steps().iter().filter_map(|it| it.op.deletion());
    if is_idle || deletions.any(|it| it.stack.id == stack.id) || cx.live.control_plane.is_none() {
        return None;
    }
    role.declared.kept_in(&draft.template_of(stack), &role.refs)
}

/// Shows how a role differs from its stack, and gives what is done about it.
fn restoration(
    cx: Context,
    draft: &mut Draft,
    address: &Address,
    role: &StackRole,
    planned: &DeclaredRole,
) -> Option<(Shown, Restoration)> {
    let (live, creation) = match &role.live {
        Ok(Some(live)) => (live.clone(), None),
        Ok(None) => (LiveRole::default(), Some(creation(cx, draft, address, role)?)),
        Err(error) => {
            draft.not_checked(address, format!("not compared with IAM: {error}"));
            return None;
        }
    };
    let mut found = role.differences(&live, planned);
    if !found.added.is_empty() {
        draft.notice(address, format!("others gave it {}; left as it is", listed(&found.added)));
    }
    if creation.is_some() {
        // A new role gets both with its creation.
        (found.trust, found.boundary) = (Vec::new(), role.declared.boundary.clone());
    } else if found.trust.is_empty() {
        check_trust(cx, draft, address, role, &live, planned);
    }
    let stale_entry = || StaleEntry { principal: live.arn.clone(), usual: usual_entry(cx, role) };
    let stale_entry = live.has_stale_entry.then(stale_entry);
    let it = Restoration { role: role.name.clone(), creation, stale_entry, found };
    let (action, note) = match (&it.creation, fields(&it, &live).is_empty()) {
        (Some(_), _) => (Action::Create, "was deleted outside its stack, and is made again"),
        (None, false) => (Action::Update, "differs from its stack"),
        (None, true) => return None,
    };
    let change = Change::new(address.clone(), action).with_fields(fields(&it, &live));
    Some((draft.amend(change.note(format!("{} {note}", role.name))), it))
}

fn creation(
    cx: Context,
    draft: &mut Draft,
    address: &Address,
    role: &StackRole,
) -> Option<Creation> {
    let StackRole { name, stack, declared, .. } = role;
    let Some(trust) = declared.trust.clone() else {
        let reason =
            format!("{name} was deleted, and only CloudFormation can work out its trust policy");
        let hint = format!("Make it again under that name, as stack {} has it.", stack.name);
        draft.refuse(address, reason, hint);
        return None;
    };
    let mode = cx.live.control_plane.as_ref().map(|it| it.settings.authentication);
    Some(Creation {
        path: declared.path.clone(),
        trust,
        tags: stack.tags.clone().into_iter().chain(declared.tags.clone()).collect(),
        may_have_entry: mode.is_some_and(|it| it.has_access_entries()),
    })
}

/// The entry that EKS makes by itself for a role. The plan sees to those that keelctl makes.
fn usual_entry(cx: Context, role: &StackRole) -> Option<Entry> {
    if let Some(group) = cx.live.eks_groups().find(|it| name_in_arn(&it.role) == role.name) {
        let is_windows = group.ami_type.as_ref().is_some_and(|it| it.starts_with("WINDOWS"));
        return Some(Entry::for_nodes(is_windows));
    }
    let of_type = |entry_type| Entry { entry_type, ..Entry::default() };
    match role.declared.logical_id.as_str() {
        FARGATE_ROLE => Some(of_type(EntryType::FargateLinux)),
        AUTO_MODE_ROLE => {
            let partition = keelctl_aws::partition(cx.cluster.region());
            let policy =
                format!("arn:{partition}:eks::aws:cluster-access-policy/AmazonEKSAutoNodePolicy");
            let policies = [(policy, Default::default())].into();
            Some(Entry { policies, ..of_type(EntryType::Ec2) })
        }
        _ => None,
    }
}

/// An edit of a trust policy may be someone's way of narrowing it, so it is only reported.
fn check_trust(
    cx: Context,
    draft: &mut Draft,
    address: &Address,
    role: &StackRole,
    live: &LiveRole,
    planned: &DeclaredRole,
) {
    let trust = planned.trust.as_ref().filter(|_| planned.trust == role.declared.trust);
    let Some(trust) = trust else { return };
    if trust_meaning(trust) != trust_meaning(&live.trust) {
        draft.notice(address, "its trust policy was edited outside its stack; left as it is");
    }
    if let Some(ItemStack::AddonRole(addon)) = ItemStack::of(&role.stack, cx.name())
        && Trust::is_open_to_all(trust)
        && Trust::is_open_to_all(&live.trust)
    {
        let accounts = json!(service_accounts_of(&addon, cx.catalog.addons.get(&addon)));
        let message = format!(
            "trusts every service account, so any pod can assume it; to narrow it, give the add-on `trustedServiceAccounts: {accounts}`"
        );
        draft.notice(address, message);
    }
}
