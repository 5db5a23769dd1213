//! The resolved settings of a role in a stack of its own.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::iam::{RoleKeys, RoleSpec, policies};

/// Who may assume a role.
#[derive(Clone, Debug, PartialEq)]
pub enum Trust {
    /// The cluster's service accounts. `issuer` has no scheme, and a subject is `NAMESPACE:NAME`.
    /// With no subject, every one of them may.
    Oidc {
        issuer: String,
        subjects: BTreeSet<String>,
        is_pattern: bool,
    },
    Service(&'static str),
}

impl Trust {
    pub const PODS: Self = Self::Service("pods.eks.amazonaws.com");
    pub const CAPABILITIES: Self = Self::Service("capabilities.eks.amazonaws.com");
}

/// Where the service accounts that a role trusts come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subjects {
    /// The item that the role is for.
    OfItem,
    /// An add-on's own. They are a default, and so only for creation.
    Usual,
    /// The file names them for an add-on.
    Chosen,
}

/// The role of a service account, add-on or capability.
#[derive(Clone, Debug)]
pub struct RoleStack {
    pub keys: &'static RoleKeys,
    pub partition: &'static str,
    pub trust: Trust,
    pub subjects: Subjects,
    /// The trust statement as it is deployed.
    pub trust_spelling: Option<Value>,
    pub name: Option<String>,
    pub boundary: Option<String>,
    /// Each managed policy's ARN, with its spelling in the template.
    pub managed: BTreeMap<String, Value>,
    /// The logical IDs of its ready-made inline policies.
    pub ready_made: BTreeSet<String>,
    /// The user's inline policy: what its name ends in, and its document.
    pub inline: Option<(String, Value)>,
    /// Whether the file names the policies. Otherwise they are a default, and only for creation.
    pub chose_policies: bool,
}

impl RoleStack {
    pub fn new(spec: &RoleSpec, trust: Trust, partition: &'static str) -> Self {
        let of_aws = spec
            .grants
            .managed
            .iter()
            .map(|name| policies::managed_arn(name).replace("${AWS::Partition}", partition));
        let arns = spec.managed.iter().cloned().chain(of_aws);
        let inline_name = spec.inline_name.unwrap_or("Policy1");
        Self {
            keys: spec.keys,
            partition,
            trust,
            subjects: Subjects::OfItem,
            trust_spelling: None,
            name: spec.name.map(str::to_owned),
            boundary: spec.boundary.map(str::to_owned),
            managed: arns.map(|arn| (arn.clone(), arn.into())).collect(),
            ready_made: spec.grants.inline.keys().map(|id| (*id).to_owned()).collect(),
            inline: spec.inline.map(|document| (inline_name.to_owned(), document.clone().into())),
            chose_policies: true,
        }
    }
}
