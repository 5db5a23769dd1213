//! The things that run, and what each of them needs.

use keelctl_plan::Address;

/// The sorts of thing whose users are asked for. Each takes calls of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wanted {
    /// VPCs, subnets, security groups, launch templates, load balancers and keys.
    pub placement: bool,
    /// The route tables and gateways of the subnets that are used.
    pub routes: bool,
    /// Roles and instance profiles.
    pub roles: bool,
}

impl Wanted {
    /// The sorts of both.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self {
            placement: self.placement || other.placement,
            routes: self.routes || other.routes,
            roles: self.roles || other.roles,
        }
    }
}

/// Something that runs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct User {
    /// The EKS cluster that it is, or is a part of.
    pub cluster: Option<String>,
    /// Its name in plans. A successor group has its own name here, not the file's.
    pub address: Address,
    /// The physical IDs of the stack resources that may stand for it, or take it with them.
    pub physical_ids: Vec<String>,
    /// Whether a stack holds it, and so can move it to a replacement.
    pub is_in_stack: bool,
}

/// One thing that one user needs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Use {
    /// The thing's physical ID, as CloudFormation has it.
    pub id: String,
    pub user: User,
}

impl User {
    pub(super) fn needs<'a>(&self, ids: impl IntoIterator<Item = &'a str>) -> Vec<Use> {
        ids.into_iter().map(|id| Use { id: id.to_owned(), user: self.clone() }).collect()
    }
}

/// The physical ID of a role, an instance profile or a key, from its ARN.
pub fn last_part(arn: &str) -> &str {
    arn.rsplit('/').next().unwrap_or(arn)
}
