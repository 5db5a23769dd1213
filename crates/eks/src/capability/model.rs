//! A capability as its stack holds it, and those of its settings that can change outside the stack.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::spec::{
    ArgoCd, ArgoMapping, ArgoRole, CapabilityType, NetworkAccess, Propagation, SsoIdentity,
};
use crate::item::object::unless_blank;

#[derive(Clone, Debug)]
pub struct CapabilityStack {
    pub cluster: String,
    pub name: String,
    pub kind: CapabilityType,
    pub role: String,
    pub propagation: Propagation,
    pub argo: Option<ArgoCd>,
}

/// What EKS can change of a capability, and so what others can change outside its stack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CapabilitySettings {
    pub role: Option<String>,
    /// With none, Argo CD's server is public.
    pub endpoints: BTreeSet<String>,
    pub grants: BTreeSet<(ArgoRole, SsoIdentity)>,
}

impl CapabilityStack {
    pub fn settings(&self) -> CapabilitySettings {
        CapabilitySettings::of(Some(self.role.clone()), self.argo.as_ref())
    }
}

impl CapabilitySettings {
    fn of(role: Option<String>, argo: Option<&ArgoCd>) -> Self {
        let endpoints = argo.and_then(|it| it.network_access.as_ref()?.vpce_ids.clone());
        let mappings = argo.iter().flat_map(|it| it.rbac_role_mappings.iter().flatten());
        let grants = mappings.flat_map(|it| it.identities.iter().map(|who| (it.role, who.clone())));
        Self {
            role,
            endpoints: endpoints.into_iter().flatten().collect(),
            grants: grants.collect(),
        }
    }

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

impl ArgoCd {
    /// The one spelling of these settings: sorted, with no repeats and nothing empty.
    pub fn normalised(mut self) -> Self {
        let settings = CapabilitySettings::of(None, Some(&self));
        let mappings = settings.by_role().into_iter();
        let mappings = mappings.map(|(role, all)| ArgoMapping {
            role,
            identities: all.into_iter().cloned().collect(),
        });
        self.rbac_role_mappings = (mappings.len() > 0).then(|| mappings.collect());
        let vpce_ids = Some(Vec::from_iter(settings.endpoints)).filter(|ids| !ids.is_empty());
        self.network_access = vpce_ids.is_some().then_some(NetworkAccess { vpce_ids });
        self.namespace = unless_blank(self.namespace);
        self.aws_idc.idc_region = unless_blank(self.aws_idc.idc_region);
        self
    }
}
