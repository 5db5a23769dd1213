//! What an item in the files says of its role. Each kind of item has other keys for the same things.

use serde_json::{Map, Value};

use super::policies::{Grants, WellKnownPolicies};
use crate::item::list::filled;

/// An IAM policy document.
pub type PolicyDocument = Map<String, Value>;

/// The keys under which a kind of item describes its role.
#[derive(Debug)]
pub struct RoleKeys {
    pub own: &'static str,
    pub managed: &'static str,
    pub inline: &'static str,
    pub boundary: &'static str,
}

impl RoleKeys {
    pub const fn attaching(own: &'static str) -> Self {
        let (managed, inline) = ("attachPolicyARNs", "attachPolicy");
        Self { own, managed, inline, boundary: "permissionsBoundary" }
    }
}

/// What an item says of its role.
#[derive(Clone, Debug)]
pub struct RoleSpec<'a> {
    pub keys: &'static RoleKeys,
    /// The ARN of a role of the user's, in place of all the rest.
    pub own: Option<&'a str>,
    pub name: Option<&'a str>,
    pub boundary: Option<&'a str>,
    pub managed: &'a [String],
    pub grants: Grants,
    pub inline: Option<&'a PolicyDocument>,
    pub inline_name: Option<&'a str>,
}

impl<'a> RoleSpec<'a> {
    pub fn new(
        keys: &'static RoleKeys,
        (own, boundary): (&'a Option<String>, &'a Option<String>),
        (managed, inline): (&'a Option<Vec<String>>, &'a Option<PolicyDocument>),
        well_known: Option<WellKnownPolicies>,
    ) -> Self {
        Self {
            keys,
            own: filled(own),
            name: None,
            boundary: filled(boundary),
            managed: managed.as_deref().unwrap_or_default(),
            grants: well_known.unwrap_or_default().grants(),
            inline: inline.as_ref().filter(|document| !document.is_empty()),
            inline_name: None,
        }
    }

    /// Whether it asks for any role, the user's or one to be made.
    pub fn is_given(&self) -> bool {
        self.own.is_some() || self.has_policies()
    }

    pub fn has_policies(&self) -> bool {
        !self.managed.is_empty() || self.inline.is_some() || self.grants != Grants::default()
    }
}
