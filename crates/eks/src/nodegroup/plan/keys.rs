//! Planning the SSH key pairs that keelctl imports.
//!
//! As with eksctl, they live outside the stacks. In one, a key pair would be replaced by any change
//! of the stack's tags, and fail on its fixed name.

use keelctl_plan::{Action, Change, FieldChange, StepId, digest};
use keelctl_stack::Tags;

use super::group::Nodes;
use super::resolve::Declared;
use crate::apply::Op;
use crate::draft::Draft;
use crate::names;
use crate::names::tag;
use crate::nodegroup::model::group::GroupModel;
use crate::nodegroup::observe::keys::KeyPair;
use crate::nodegroup::spec::ssh_key::PublicKey;
use crate::plan::Planner;

impl Planner<'_> {
    /// The name of a group's key pair, if it has one. The outer `None` means that a fault was reported.
    pub fn key_of(
        &mut self,
        group: Declared<'_>,
        applied: Option<&GroupModel>,
    ) -> Option<Option<String>> {
        let (ssh, path) = (group.spec.ssh.clone().unwrap_or_default(), group.path.key("ssh"));
        if let Some(name) = &ssh.public_key_name {
            let is_in_use = applied.and_then(GroupModel::key_name) == Some(name);
            if !is_in_use && self.seen.key_pairs.iter().all(|pair| pair.name != *name) {
                let message = format!("{} has no key pair named `{name}`", self.cluster.region());
                self.fault(
                    &path.key("publicKeyName"),
                    message,
                    "Import it into EC2, or give publicKeyPath instead.",
                );
                return None;
            }
            return Some(Some(name.clone()));
        }
        let key = match ssh.key_file() {
            Some(file) => {
                let read = self.seen.key_files.get(file)?.clone();
                let help = "Set publicKeyPath, publicKey or publicKeyName.";
                let report = |reason: &String| {
                    self.fault(
                        &path.key("publicKeyPath"),
                        format!("cannot use the key in {file}: {reason}"),
                        help,
                    )
                };
                Some(read.inspect_err(report).ok()?)
            }
            None => ssh
                .public_key
                .as_deref()
                .filter(|_| ssh.is_allowed())
                .and_then(|text| PublicKey::parse(text).ok()),
        };
        Some(key.map(|key| self.key_name(&group.spec.name, key, applied)))
    }
    /// The name of the key pair that holds `key` for a group, which may have to be imported first.
    fn key_name(&mut self, group: &str, key: PublicKey, applied: Option<&GroupModel>) -> String {
        let in_use = applied.and_then(GroupModel::key_name);
        let same = self
            .seen
            .key_pairs
            .iter()
            .find(|pair| Some(&pair.name) == in_use && pair.public_key.as_ref() == Some(&key));
        let own_name = || {
            format!(
                "{}-{}",
                names::group_stack(self.cluster.name(), group),
                digest([key.as_str()], 12)
            )
        };
        let name = same.map_or_else(own_name, |pair| pair.name.clone());
        self.public_keys.insert(name.clone(), key);
        name
    }

    /// Imports the group's key, if EC2 does not have it.
    pub fn import_key(&mut self, group: &GroupModel) -> Option<StepId> {
        let name = group
            .key_name()
            .cloned()
            .filter(|name| self.seen.key_pairs.iter().all(|pair| pair.name != *name))?;
        let public_key = self.public_keys.get(&name)?.as_str().to_owned();
        let change = Change::new(self.group_address(&group.name).join("sshKey"), Action::Create);
        self.change(change.with_fields(vec![FieldChange::new(
            "name",
            None::<&str>,
            name.as_str(),
        )]));
        let tags = [
            (tag::CLUSTER, self.cluster.name()),
            (tag::DECLARED_GROUP, &group.name),
            (tag::FORMAT, "1"),
        ];
        let tags: Tags =
            tags.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        Some(self.step(
            format!("import SSH key for {}", group.name),
            [],
            Op::ImportKey { name, public_key, tags },
        ))
    }

    /// Deletes our key pairs that no group will use once all else is done.
    pub fn drop_unused_keys(&mut self, declared: &[Nodes]) {
        let after = self.draft.all_steps();

        for pair in &self.seen.key_pairs {
            let is_used = declared.iter().any(|nodes| nodes.key_name.as_ref() == Some(&pair.name));
            let is_declared = self
                .cluster
                .groups()
                .any(|(_, group)| Some(&group.name) == pair.imported_for.as_ref());
            let mut users = self
                .seen
                .live
                .groups
                .iter()
                .filter(|it| Some(&it.declared_name) == pair.imported_for.as_ref());
            let is_pruned = self.options.prune && users.all(|group| self.is_pruned(group));
            if !is_used && (is_pruned || is_declared) {
                self.draft.delete_key(self.cluster.name(), pair, after.clone());
            }
        }
    }
}

impl Draft {
    /// Deletes a key pair, if keelctl imported it.
    pub fn delete_key(&mut self, cluster: &str, pair: &KeyPair, after: Vec<StepId>) {
        let Some(group) = &pair.imported_for else { return };
        let address = names::group_address(cluster, group).join("sshKey");
        self.show(Change::new(address, Action::Delete).note(&pair.name));
        let hash = pair.name.rsplit('-').next().unwrap_or_default();
        self.check(
            format!("delete SSH key {hash} of {group}"),
            after,
            Op::DeleteKey { name: pair.name.clone() },
        );
    }
}
