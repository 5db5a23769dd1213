//! A capability as its stack holds it, and those of its settings that can change outside the stack.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::spec::{ArgoCd, ArgoRole, CapabilityType, Propagation, SsoIdentity};
use crate::item::list::filled;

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
