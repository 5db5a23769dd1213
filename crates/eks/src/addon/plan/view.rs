//! All that is known of one add-on while it is planned.

use keelctl_manifest::FieldPath;
use keelctl_plan::Address;

use crate::addon::catalog::Offer;
use crate::addon::observe::LiveAddon;
use crate::addon::spec::Addon;
use crate::context::Context;
use crate::control_plane::planned::PlannedCluster;
use crate::pod_roles::plan::oidc::PlannedOidc;

/// One add-on, as the files, the cluster and EKS's catalogue have it.
pub struct AddonView<'a> {
    pub cx: Context<'a>,
    pub planned: &'a PlannedCluster,
    pub oidc: &'a PlannedOidc,
    pub name: &'a str,
    pub address: Address,
    pub declared: Option<(FieldPath, &'a Addon)>,
    /// Unset also for one that has to be made again.
    pub live: Option<&'a LiveAddon>,
    pub offer: Option<&'a Offer>,
}

impl<'a> AddonView<'a> {
    pub fn spec(&self) -> Option<&'a Addon> {
        self.declared.as_ref().map(|(_, spec)| *spec)
    }
}
