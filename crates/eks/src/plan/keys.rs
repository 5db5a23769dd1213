//! Planning the SSH key pairs that keelctl imports.
//!
//! As with eksctl, they live outside the stacks. In one, a key pair would be replaced by any change
//! of the stack's tags, and fail on its fixed name.

use keelctl_plan::{Action, Change, FieldChange, StepId, digest};
use keelctl_stack::Tags;

use super::group::Nodes;
use super::{Draft, Planner};
use crate::Op;
use crate::model::GroupModel;
use crate::names::{self, tag};
use crate::observe::KeyPair;
use crate::spec::PublicKey;

impl Planner<'_> {
    /// The name of the key pair that holds `key` for a group, which may have to be imported first.
    pub(super) fn key_name(
        &mut self,
        group: &str,
        key: PublicKey,
        applied: Option<&GroupModel>,
    ) -> String {
        let in_use = applied.and_then(|applied| applied.launch.key_name.as_ref());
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
    pub(super) fn import_key(&mut self, group: &GroupModel) -> Option<StepId> {
        let name = group
            .launch
            .key_name
            .clone()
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
    pub(super) fn drop_unused_keys(&mut self, declared: &[Nodes]) {
        let after = self.draft.all_steps();
        let prunes = self.options.prune && self.cluster.config.managed_node_groups.is_some();

        for pair in &self.seen.key_pairs {
            let is_used = declared.iter().any(|nodes| nodes.key_name.as_ref() == Some(&pair.name));
            let is_declared = self
                .cluster
                .groups()
                .any(|(_, group)| Some(&group.name) == pair.imported_for.as_ref());
            if !is_used && (prunes || is_declared) {
                self.draft.delete_key(self.cluster.name(), pair, after.clone());
            }
        }
    }
}

impl Draft {
    /// Deletes a key pair, if keelctl imported it.
    pub(super) fn delete_key(&mut self, cluster: &str, pair: &KeyPair, after: Vec<StepId>) {
        let Some(group) = &pair.imported_for else { return };
        let address = names::group_address(cluster, group).join("sshKey");
        self.section.changes.push(Change::new(address, Action::Delete).note(&pair.name));
        let hash = pair.name.rsplit('-').next().unwrap_or_default();
        self.step(
            format!("delete SSH key {hash} of {group}"),
            after,
            Op::DeleteKey { name: pair.name.clone() },
        );
    }
}
