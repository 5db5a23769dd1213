//! The IAM role of a group's nodes: where it comes from, and which policies it has.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::iam::{AddonPolicies, managed_arn};
use crate::nodegroup::spec::GroupIam;
use crate::values::given;

const REGISTRY: &str = "AmazonEC2ContainerRegistry";
const PULL_ONLY: &str = "AmazonEC2ContainerRegistryPullOnly";
const CNI: &str = "AmazonEKS_CNI_Policy";
const DEFAULTS: [&str; 4] =
    [PULL_ONLY, "AmazonEKSWorkerNodePolicy", CNI, "AmazonSSMManagedInstanceCore"];
/// The keys of `withAddonPolicies`, each with the inline policy that older eksctls made for it.
const SWITCHES: [(&str, Option<&str>); 12] = [
    ("appMesh", None),
    ("appMeshPreview", None),
    ("autoScaler", None),
    ("awsLoadBalancerController", Some("PolicyALBIngress")),
    ("certManager", None),
    ("cloudWatch", None),
    ("ebs", Some("PolicyEBS")),
    ("efs", None),
    ("externalDNS", None),
    ("fsx", None),
    ("imageBuilder", None),
    ("xRay", None),
];

/// Where the role comes from.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum NodeRoleSource {
    /// The stack makes it, and CloudFormation names it.
    #[default]
    Made,
    /// The stack makes it, under this name.
    Named(String),
    /// The user's, by ARN.
    Role(String),
    /// The one in the user's instance profile, which this is the ARN of.
    Profile(String),
}

impl NodeRoleSource {
    pub fn of(iam: &GroupIam) -> Self {
        let profile = given(&iam.instance_profile_arn).map(|arn| Self::Profile(arn.to_owned()));
        let role = given(&iam.instance_role_arn).map(|arn| Self::Role(arn.to_owned()));
        let named = given(&iam.instance_role_name).map(|name| Self::Named(name.to_owned()));
        profile.or(role).or(named).unwrap_or_default()
    }

    pub fn is_in_stack(&self) -> bool {
        matches!(self, Self::Made | Self::Named(_))
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Made => None,
            Self::Named(text) | Self::Role(text) | Self::Profile(text) => Some(text),
        }
    }
}

/// What a role in the stack may do. Empty for any other.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeRole {
    /// ARNs, as [`NodeRole::canonical_arn`] gives them.
    pub policies: BTreeSet<String>,
    /// The logical IDs of ready-made inline policies.
    pub ready_made: BTreeSet<String>,
    pub inline_policy: Option<Map<String, Value>>,
    pub boundary: Option<String>,
}

/// One key of `withAddonPolicies`, and what it adds to a role.
pub struct AddonSwitch {
    pub key: &'static str,
    pub grants: NodeRole,
    pub old_policy: Option<&'static str>,
}

impl AddonSwitch {
    pub fn all() -> impl Iterator<Item = Self> {
        SWITCHES.into_iter().map(|(key, old_policy)| {
            let only: AddonPolicies =
                serde_json::from_value(json!({key: true})).unwrap_or_default();
            Self { key, grants: NodeRole::granted_by(&only), old_policy }
        })
    }

    pub fn is_on(&self, role: &NodeRole) -> bool {
        self.old_policy.is_some_and(|id| role.ready_made.contains(id))
            || (self.grants.policies.is_subset(&role.policies)
                && self.grants.ready_made.is_subset(&role.ready_made))
    }
}

impl NodeRole {
    pub fn granted_by(switches: &AddonPolicies) -> Self {
        let grants = switches.grants();
        Self {
            policies: grants.managed.into_iter().map(managed_arn).collect(),
            ready_made: grants.inline.into_keys().map(str::to_owned).collect(),
            ..Self::default()
        }
    }

    /// One spelling for the ARN of one of AWS's policies, in whatever partition.
    pub fn canonical_arn(arn: &str) -> String {
        arn.split_once(":iam::aws:policy/")
            .map_or_else(|| arn.to_owned(), |(_, name)| managed_arn(name))
    }

    /// The managed policies that eksctl gives a role when the file names none.
    pub fn default_policies(with_cni: bool) -> BTreeSet<String> {
        DEFAULTS.into_iter().filter(|name| with_cni || *name != CNI).map(managed_arn).collect()
    }

    /// Its managed policies, less those that stand for a switch.
    pub fn plain_policies(&self) -> BTreeSet<String> {
        let switched: BTreeSet<String> =
            AddonSwitch::all().flat_map(|it| it.grants.policies).collect();
        &self.policies - &switched
    }

    /// Its policy whose name starts with `name`.
    pub fn policy(&self, name: &str) -> Option<&String> {
        self.policies.iter().find(|arn| arn.contains(&format!(":policy/{name}")))
    }

    pub fn has_registry_policy(&self) -> bool {
        self.policy(REGISTRY).is_some()
    }

    /// Gives it a way to pull images if it has none: that of `was`, or the least one.
    pub fn let_pull_images(&mut self, was: Option<&NodeRole>) {
        let kept =
            was.into_iter().flat_map(NodeRole::plain_policies).find(|arn| arn.contains(REGISTRY));
        if !self.has_registry_policy() {
            self.policies.insert(kept.unwrap_or_else(|| managed_arn(PULL_ONLY)));
        }
    }

    /// The policies of `self` that `after` lacks, and without which running nodes stop working.
    pub fn essentials_lost_in(&self, after: &NodeRole) -> Vec<&'static str> {
        let essentials = ["AmazonEKSWorkerNodePolicy", CNI, REGISTRY].into_iter();
        essentials
            .filter(|name| self.policy(name).is_some() && after.policy(name).is_none())
            .collect()
    }
}
