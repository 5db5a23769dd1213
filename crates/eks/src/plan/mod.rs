//! The planner: a pure function from the files and what was observed to a plan.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use keelctl_manifest::{FieldPath, Problems};
use keelctl_nodes::{Amount, Limits};
use keelctl_plan::{Address, Change, Refusal, StepId};
use keelctl_stack::Course;

use crate::apply::Op;
use crate::attached::plan::Ledger;
use crate::control_plane::planned::Ground;
use crate::draft::Draft;
use crate::names;
use crate::nodegroup::spec::ssh_key::PublicKey;
use crate::observe::Observed;
use crate::spec::Cluster;

/// What the command line adds to the files.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Remove the groups that a list in the files leaves out.
    pub prune: bool,
    /// Take over same-named stacks that carry no tool's tags.
    pub adopt: bool,
    /// The role that CloudFormation uses.
    pub role: Option<String>,
    /// Move nodes to the newest image of their family.
    pub update_ami: bool,
    /// How far a self-managed group may grow while its nodes are replaced.
    pub max_surge: Option<Amount>,
    /// How many of its nodes may be unavailable then, whatever its file says.
    pub max_unavailable: Option<Amount>,
    /// How long one node's drain may take.
    pub drain_timeout: Option<Duration>,
    /// How long a new node may take to become Ready.
    pub node_timeout: Option<Duration>,
}

impl Options {
    pub fn limits(&self, in_file: Option<Amount>) -> Limits {
        let usual = Limits::default();
        Limits {
            surge: self.max_surge.unwrap_or(usual.surge),
            unavailable: self.max_unavailable.or(in_file).unwrap_or(usual.unavailable),
            drain_timeout: self.drain_timeout.unwrap_or(usual.drain_timeout),
            join_timeout: self.node_timeout.unwrap_or(usual.join_timeout),
        }
    }
}

pub struct Planner<'a> {
    pub cluster: &'a Cluster,
    pub seen: &'a Observed,
    pub options: &'a Options,
    pub draft: Draft,
    pub problems: Problems,
    pub ledger: Ledger,
    /// The keys in the files, by the name of their key pair.
    pub public_keys: BTreeMap<String, PublicKey>,
}

pub fn converge(cluster: &Cluster, seen: &Observed, options: &Options) -> Result<Draft, Problems> {
    let mut planner = Planner {
        cluster,
        seen,
        options,
        draft: Draft::new(cluster.target()),
        problems: Problems::default(),
        ledger: Default::default(),
        public_keys: BTreeMap::new(),
    };
    planner.plan();
    planner.delete_shells();
    planner.restore_roles();
    if planner.problems.has_errors() { Err(planner.problems) } else { Ok(planner.draft) }
}

impl Planner<'_> {
    pub fn plan(&mut self) {
        let live = &self.seen.live;
        self.draft.rely_on(&names::cluster_stack(self.cluster.name()), live.stack.as_ref());
        live.groups
            .iter()
            .for_each(|group| self.draft.rely_on(&group.stack.name, Some(&group.stack)));
        let Some(mut ground) = self.cluster_stack() else { return };
        // Groups cannot be placed in a network that will not be as the files say.
        let network = self.address().join("vpc");
        if self.draft.section.refusals.iter().any(|it| it.address == network) {
            return;
        }
        self.attachments(&ground);
        if self.waits_for_cni() {
            return;
        }
        self.finish_addons_first(&mut ground);
        self.note_provisioners(&ground);
        let nodes: Vec<_> = self
            .cluster
            .groups()
            .filter_map(|(path, group)| self.group(&ground, &path, group))
            .collect();
        // The remaining steps rely on every group, so they wait for a plan that is whole.
        if self.draft.is_partial() {
            return;
        }
        self.undeclared_groups(&ground, &nodes);
        self.dismiss_last(&ground);
        self.prune_profiles(&ground, &nodes);
        self.check_addons(&ground, &nodes);
        self.drop_unused_keys(&nodes);
        if ground.version < ground.goal {
            self.announce_later_steps(&ground);
            self.foresee_upgrade_rolls(&ground)
        } else {
            self.close_cluster(&ground)
        }
    }

    pub fn cluster_stack(&mut self) -> Option<Ground> {
        let stack = self.seen.live.stack.as_ref();
        let address = self.address();
        if stack.is_some_and(|stack| !self.may_use(&address, stack)) {
            return None;
        }
        match (Course::of(stack), stack) {
            (Course::Update, Some(stack)) => self.edit_cluster(stack),
            (Course::Rest, Some(stack)) => {
                self.draft.rest(&address, stack);
                None
            }
            _ => self.create_cluster(),
        }
    }

    pub fn address(&self) -> Address {
        names::cluster_address(self.cluster.name())
    }

    pub fn step(
        &mut self,
        title: impl Into<String>,
        after: impl IntoIterator<Item = StepId>,
        op: impl Into<Op>,
    ) -> StepId {
        self.draft.step(title, after, op)
    }

    pub fn change(&mut self, change: Change) {
        self.draft.section.changes.push(change);
    }

    pub fn notice(&mut self, address: &Address, message: impl Into<String>) {
        self.draft.section.notice(address, message);
    }

    pub fn refuse(
        &mut self,
        address: &Address,
        reason: impl Into<String>,
        hint: impl Into<String>,
    ) {
        self.draft.section.refusals.push(Refusal::new(address, reason, hint));
    }

    /// Reports a field that asks for what the cloud does not have.
    pub fn fault(&mut self, path: &FieldPath, message: impl Into<String>, help: impl Into<String>) {
        self.problems.push(self.cluster.problem(path, message).help(help));
    }
}
