//! The SSH key pairs that keelctl imports.
//!
//! As with eksctl, they live outside the stacks. In one, a key pair would be replaced by any change
//! of the stack's tags, and fail on its fixed name.

use keelctl_plan::{Action, Change, FieldChange, StepId, digest};

use super::inputs::{Declared, Inputs, Resolved};
use super::lookup::is_pruned;
use super::planned::PlannedGroup;
use crate::Draft;
use crate::names::{self, tag};
use crate::nodegroup::apply::GroupOp;
use crate::nodegroup::model::GroupModel;
use crate::nodegroup::observe::KeyPair;
use crate::nodegroup::spec::PublicKey;

/// The key that the file gives as text or as a file, if it does.
fn public_key(inputs: Inputs, group: Declared) -> Resolved<Option<PublicKey>> {
    let Some(ssh) = group.spec.ssh.as_ref().filter(|it| it.is_allowed()) else { return Ok(None) };
    let Some((file, key)) = ssh.key_file().and_then(|it| inputs.seen.key_files.get_key_value(it))
    else {
        return Ok(ssh.public_key.as_deref().and_then(|text| PublicKey::parse(text).ok()));
    };
    key.clone().map(Some).or_else(|reason| {
        let message = format!("cannot use the key in {file}: {reason}");
        let help = "Set publicKeyPath, publicKey or publicKeyName.";
        inputs.invalid(&group.path.key("ssh").key("publicKeyPath"), message, help)
    })
}

/// The name of a group's key pair, if it has one. It may have to be imported first.
pub fn key_name(
    inputs: Inputs,
    group: Declared,
    applied: Option<&GroupModel>,
) -> Resolved<Option<String>> {
    let (pairs, in_use) = (&inputs.seen.key_pairs, applied.and_then(GroupModel::key_name));
    if let Some(name) = group.spec.ssh.as_ref().and_then(|ssh| ssh.public_key_name.as_ref()) {
        if in_use == Some(name) || pairs.iter().any(|pair| pair.name == *name) {
            return Ok(Some(name.clone()));
        }
        let message = format!("{} has no key pair named `{name}`", inputs.cx.cluster.region());
        let help = "Import it into EC2, or give publicKeyPath instead.";
        let path = group.path.key("ssh").key("publicKeyName");
        return Err(vec![inputs.cx.problem(&path, message, help).missing(name)]);
    }
    Ok(public_key(inputs, group)?.map(|key| {
        let holds_it = |it: &&KeyPair| {
            Some(&it.name) == in_use
                && it.public_key.as_ref() == Some(&key)
                && (it.imported_for.is_none() || it.imported_for != group.spec.previous_name)
        };
        let stack = names::group_stack(inputs.cx.name(), &group.spec.name);
        let own_name = || format!("{stack}-{}", digest([key.as_str()], 12));
        pairs.iter().find(holds_it).map_or_else(own_name, |pair| pair.name.clone())
    }))
}

/// Imports the group's key, if EC2 does not have it.
pub fn import(
    inputs: Inputs,
    draft: &mut Draft,
    group: Declared,
    model: &GroupModel,
) -> Option<StepId> {
    let is_missing = |name: &&String| inputs.seen.key_pairs.iter().all(|pair| pair.name != **name);
    let name = model.key_name().filter(is_missing)?.clone();
    let public_key = public_key(inputs, group).ok()??.as_str().to_owned();
    let field = FieldChange::new("name", None::<&str>, name.as_str());
    let change = Change::new(inputs.address(&model.name).join("sshKey"), Action::Create);
    let shown = draft.show(change.with_fields(vec![field]));
    let tags =
        [(tag::CLUSTER, inputs.cx.name()), (tag::DECLARED_GROUP, &model.name), (tag::FORMAT, "1")];
    let tags = tags.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
    let op = GroupOp::ImportKey { name, public_key, tags };
    Some(draft.step(shown, format!("import SSH key for {}", model.name), [], op))
}

/// Deletes our key pairs that no group will use, once all that is planned so far is done.
pub fn delete_unused(inputs: Inputs, draft: &mut Draft, declared: &[PlannedGroup]) {
    let (cx, after) = (inputs.cx, draft.all_steps());
    for pair in &inputs.seen.key_pairs {
        let is_for = |group: &String| pair.imported_for.as_ref() == Some(group);
        let is_used = declared.iter().any(|group| group.model.key_name() == Some(&pair.name));
        let is_declared = cx
            .cluster
            .groups()
            .any(|(_, group)| is_for(&group.name) || group.previous_name.iter().any(is_for));
        let mut users = cx.live.groups.iter().filter(|group| is_for(&group.declared_name));
        if !is_used && (is_declared || cx.options.prune && users.all(|it| is_pruned(cx, it))) {
            delete(draft, cx.name(), pair, after.clone());
        }
    }
}

/// Deletes a key pair, if keelctl imported it.
pub fn delete(draft: &mut Draft, cluster: &str, pair: &KeyPair, after: Vec<StepId>) {
    let KeyPair { name, imported_for: Some(group), .. } = pair else { return };
    let address = names::group_address(cluster, group).join("sshKey");
    let shown = draft.show(Change::new(address, Action::Delete).note(name));
    let hash = name.rsplit('-').next().unwrap_or_default();
    let op = GroupOp::DeleteKey { name: name.clone() };
    draft.step(shown, format!("delete SSH key {hash} of {group}"), after, op);
}
