//! Pruning the access entry or the row of aws-auth by which nodes join.

use std::collections::BTreeSet;

use keelctl_plan::{Address, Fate, Loss};
use keelctl_stack::LiveStack;

use crate::access::model::principal;
use crate::attached::apply_inside::InsideOp;
use crate::control_plane::planned::PlannedCluster;
use crate::nodegroup::model::node_role::NodeRoleSource;
use crate::nodegroup::observe::group::LiveGroup;
use crate::nodegroup::plan::lookup::{is_pruned, role_of};
use crate::nodegroup::template::ids::NODE_ROLE;
use crate::plan::Planner;

/// Whose nodes have a role.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holders<'a> {
    Nobody,
    /// Only groups that this plan removes.
    Leaving,
    Staying(&'a str),
}

/// A removal that waits until the groups that need the thing have gone.
pub enum Dismissal {
    Stack(String, Box<LiveStack>),
    Rows { remove: Vec<String>, declared: BTreeSet<String> },
}

impl<'a> Planner<'a> {
    fn owns_role(&self, group: &LiveGroup) -> bool {
        self.draft.template_of(&group.stack)["Resources"].get(NODE_ROLE).is_some()
    }

    pub fn holders(&self, role: &str) -> Holders<'a> {
        let (seen, role) = (self.seen, principal(role));
        let is_it = |arn: Option<&String>| arn.is_some_and(|it| principal(it) == role);
        let specs = || self.cluster.groups().map(|(_, spec)| spec);
        let declared = specs()
            .filter(|spec| is_it(seen.groups.references.role_of(&NodeRoleSource::of(&spec.iam()))));
        let live: Vec<_> = seen
            .live
            .groups
            .iter()
            .filter(|it| is_it(role_of(&self.seen.groups.references, it)))
            .collect();
        // A declared group keeps a role that its own stack made, and no other that its file omits.
        let stays = |group: &&&LiveGroup| match specs().find(|it| it.name == group.declared_name) {
            Some(spec) => NodeRoleSource::of(&spec.iam()).is_in_stack() && self.owns_role(group),
            None => !is_pruned(self.cx, group),
        };
        let stackless = seen.live.stackless_groups.iter().filter(|it| is_it(Some(&it.role)));
        let mut staying = (declared.map(|it| &it.name))
            .chain(live.iter().filter(stays).map(|it| &it.declared_name))
            .chain(stackless.map(|it| &it.name));
        match staying.next() {
            Some(group) => Holders::Staying(group),
            None if live.is_empty() => Holders::Nobody,
            None => Holders::Leaving,
        }
    }

    /// Whether the thing at `address` must stay for the nodes that have `role`. If so, it says that.
    pub fn is_kept_for_nodes(&mut self, address: &Address, role: &str) -> bool {
        let Holders::Staying(group) = self.holders(role) else { return false };
        let message =
            format!("not in these files; left alone, since the nodes of {group} join by it");
        self.notice(address, message);
        true
    }

    /// Makes a loss of the removal at `address`, if it is for nodes that are in no group: Karpenter's,
    /// Auto Mode's or remote ones.
    pub fn name_unknown_nodes(&mut self, address: &Address, role: &str) {
        let is_unknown = self.holders(role) == Holders::Nobody;
        let change = self.draft.last(|it| it.address == *address).map(|it| &mut self.draft[it]);
        if let Some(change) = change.filter(|_| is_unknown) {
            let what = "the access of any nodes outside the groups that have this role";
            change.destroys.push(Loss::new(address.clone(), what, Fate::Removed));
        }
    }

    pub fn dismiss_last(&mut self, ground: &PlannedCluster) {
        for dismissal in std::mem::take(&mut self.ledger.dismissals) {
            let after = self.draft.all_steps();
            match dismissal {
                Dismissal::Stack(title, stack) => drop(self.delete_stack(title, after, &stack)),
                Dismissal::Rows { remove, declared } => {
                    let op = InsideOp::EditAuth { put: Vec::new(), remove, declared };
                    self.inside_step(
                        ground,
                        (&self.address().join("aws-auth"), "prune"),
                        after,
                        op,
                    );
                }
            }
        }
    }
}
