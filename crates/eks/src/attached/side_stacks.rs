//! What the stacks beside a cluster's own hold.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::spec::{RoleKeys, RoleSpec, filled};
use crate::access::model::Entry;
use crate::capability::spec::{ArgoCd, ArgoRole, CapabilityType, Propagation, SsoIdentity};
use crate::iam::policies;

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

#[derive(Clone, Debug)]
pub struct EntryStack {
    pub cluster: String,
    pub principal: String,
    pub entry: Entry,
}

#[derive(Clone, Debug)]
pub struct CapabilityStack {
    pub cluster: String,
    pub name: String,
    pub kind: CapabilityType,
    pub role: String,
    pub propagation: Propagation,
    pub argo: Option<Argo>,
}

/// What EKS can change of a capability, and so what others can change behind its stack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CapabilitySettings {
    pub role: Option<String>,
    /// With none, Argo CD's server is public.
    pub endpoints: BTreeSet<String>,
    pub grants: BTreeSet<(ArgoRole, SsoIdentity)>,
}

impl CapabilityStack {
    pub fn settings(&self) -> CapabilitySettings {
        let roles = self.argo.iter().flat_map(|it| &it.roles);
        CapabilitySettings {
            role: Some(self.role.clone()),
            endpoints: self.argo.iter().flat_map(|it| it.endpoints.clone()).collect(),
            grants: roles
                .flat_map(|(role, all)| all.iter().map(|it| (*role, it.clone())))
                .collect(),
        }
    }
}

impl CapabilitySettings {
    /// What `other` lacks.
    pub fn without(&self, other: &Self) -> Self {
        Self {
            role: self.role.clone().filter(|_| self.role != other.role),
            endpoints: &self.endpoints - &other.endpoints,
            grants: &self.grants - &other.grants,
        }
    }

    pub fn with(&self, more: &Self) -> Self {
        Self {
            role: more.role.clone().or(self.role.clone()),
            endpoints: &self.endpoints | &more.endpoints,
            grants: &self.grants | &more.grants,
        }
    }

    pub fn by_role(&self) -> BTreeMap<ArgoRole, Vec<&SsoIdentity>> {
        let mut roles: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (role, identity) in &self.grants {
            roles.entry(*role).or_default().push(identity);
        }
        roles
    }
}

#[derive(Clone, Debug)]
pub struct Argo {
    pub namespace: Option<String>,
    pub identity_center: String,
    pub identity_region: Option<String>,
    pub endpoints: BTreeSet<String>,
    pub roles: BTreeMap<ArgoRole, BTreeSet<SsoIdentity>>,
}

impl Argo {
    pub fn of(spec: &ArgoCd) -> Self {
        let mut roles: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for mapping in spec.rbac_role_mappings.iter().flatten() {
            roles.entry(mapping.role).or_default().extend(mapping.identities.clone());
        }
        let endpoints = spec.network_access.iter().flat_map(|it| it.vpce_ids.iter().flatten());
        Self {
            namespace: filled(&spec.namespace).map(str::to_owned),
            identity_center: spec.aws_idc.idc_instance_arn.clone(),
            identity_region: filled(&spec.aws_idc.idc_region).map(str::to_owned),
            endpoints: endpoints.cloned().collect(),
            roles,
        }
    }
}

/// The role of Karpenter's nodes, the policy of its controller, and its queue.
#[derive(Clone, Debug)]
pub struct KarpenterStack {
    pub cluster: String,
    pub partition: &'static str,
    pub profile: String,
    pub boundary: Option<String>,
    pub has_queue: bool,
    /// The controller's statements as they are deployed, which a newer keelctl leaves as they are.
    pub statements: Option<Vec<Value>>,
}

impl KarpenterStack {
    pub fn node_role(cluster: &str) -> String {
        format!("eksctl-KarpenterNodeRole-{cluster}")
    }

    pub fn usual_profile(cluster: &str) -> String {
        format!("eksctl-KarpenterNodeInstanceProfile-{cluster}")
    }

    pub fn controller_policy(cluster: &str) -> String {
        format!("eksctl-KarpenterControllerPolicy-{cluster}")
    }
}
