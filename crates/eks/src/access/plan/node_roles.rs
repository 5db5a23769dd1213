//! Which node groups have which roles. Nodes join a cluster through their role's access entry or
//! row of aws-auth, so neither may go before they do.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::{Address, Fate, Loss};

use crate::Draft;
use crate::iam::principal;

/// The roles of the node groups, each by its [`principal`].
#[derive(Default)]
pub struct NodeRoles {
    /// Those that groups have now.
    pub live: BTreeSet<String>,
    /// Those that groups have once this plan is applied, each with one such group.
    pub staying: BTreeMap<String, String>,
}

/// The groups that have a role.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RoleUsers<'a> {
    Nobody,
    /// Only groups that this plan removes.
    Leaving,
    Staying(&'a str),
}

impl NodeRoles {
    pub fn users(&self, role: &str) -> RoleUsers<'_> {
        match self.staying.get(&principal(role)) {
            Some(group) => RoleUsers::Staying(group),
            None if self.live.contains(&principal(role)) => RoleUsers::Leaving,
            None => RoleUsers::Nobody,
        }
    }

    /// Whether the undeclared entry or row at `address` must stay for nodes. If so, it says that.
    pub fn keep(&self, draft: &mut Draft, address: &Address, role: &str) -> bool {
        let RoleUsers::Staying(group) = self.users(role) else { return false };
        let message =
            format!("not in these files; left alone, since the nodes of {group} join by it");
        draft.notice(address, message);
        true
    }

    /// What removing the entry or row of a node role loses if no group has that role. It is then
    /// for nodes that keelctl cannot see: Karpenter's, Auto Mode's or remote ones.
    pub fn unknown_nodes(&self, address: &Address, role: &str) -> Option<Loss> {
        let what = "the access of any nodes outside the groups that have this role";
        (self.users(role) == RoleUsers::Nobody)
            .then(|| Loss::new(address.clone(), what, Fate::Removed))
    }
}
