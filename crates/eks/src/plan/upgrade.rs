//! Planning a change of the Kubernetes version.

use keelctl_manifest::FieldPath;
use keelctl_plan::listed;

use super::Planner;
use crate::observe::ControlPlane;
use crate::spec::{SupportType, VersionChoice};
use crate::version::Version;

impl Planner<'_> {
    pub(super) fn wanted_version(
        &mut self,
        live: &ControlPlane,
        support: SupportType,
    ) -> (Version, Version) {
        let (current, address) = (live.version, self.address());
        let wanted = match self.cluster.config.metadata.version() {
            Some(VersionChoice::Exactly(version)) => version,
            _ => current,
        };
        let path = FieldPath::dotted("metadata.version");
        let behind: Vec<_> = self
            .seen
            .live
            .eks_groups()
            .filter(|group| group.version.is_some_and(|v| v < current))
            .map(|g| &g.name)
            .collect();
        if wanted < current {
            let hint = format!("Set metadata.version to \"{current}\", or leave it out.");
            self.refuse(
                &address,
                format!("it runs Kubernetes {current}, and cannot go back to {wanted}"),
                hint,
            );
        } else if wanted > current.next() {
            let help = format!(
                "EKS goes one minor version at a time. Apply \"{}\" first.",
                current.next()
            );
            self.fault(
                &path,
                format!("the cluster runs {current}, and cannot go straight to {wanted}"),
                help,
            );
        } else if wanted > current && !behind.is_empty() {
            let help = format!("Apply version \"{current}\" with those groups in the files first.");
            self.fault(
                &path,
                format!("the nodes of {} are not on {current} yet", listed(behind)),
                help,
            );
        } else if (wanted == current && support == live.settings.support)
            || self.check_version(wanted, support)
        {
            return (wanted, wanted);
        }
        (current, current)
    }
}
