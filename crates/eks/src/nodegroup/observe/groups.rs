//! The reads for node groups that depend on their templates, or on the versions on offer.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use keelctl_aws::{Aws, AwsError};

use super::machines::Machines;
use super::references::References;
use crate::live::catalog;
use crate::live::cluster::LiveGroup;
use crate::nodegroup::template::group::tunes_scaling_group;
use crate::observe::Observed;
use crate::options::Options;
use crate::spec::Cluster;
use crate::spec::cluster::VersionChoice;
use crate::version::Version;

impl Observed {
    pub async fn read_for_groups(
        &mut self,
        aws: &Aws,
        cluster: &Cluster,
        options: &Options,
    ) -> Result<(), AwsError> {
        let versions = self.node_versions(cluster);
        (self.machines, self.references) = tokio::try_join!(
            Machines::read(aws, cluster, &self.templates, (&versions, options.update_ami)),
            References::read(aws, cluster, &self.live, &self.templates),
        )?;
        let types = cluster.groups().flat_map(|(_, group)| self.machines.candidate_types(group));
        let unlisted: BTreeSet<String> =
            types.filter(|name| !self.catalog.offerings.contains_key(name)).collect();
        if !unlisted.is_empty() {
            self.catalog.offerings.extend(catalog::offerings(aws, &unlisted).await?);
        }
        let is_tuned = |group: &&mut LiveGroup| {
            let mut declared = cluster
                .groups()
                .map(|(_, spec)| spec)
                .filter(|spec| spec.name == group.declared_name);
            let asks = declared.any(|spec| {
                let may_shrink = group.eks.iter().map(|eks| eks.config.scaling).any(|live| {
                    let is_other = |size| Some(size) != live.desired;
                    spec.sizes().max < live.max || spec.desired_capacity.is_some_and(is_other)
                });
                may_shrink
                    || spec.propagate_asg_tags == Some(true)
                    || spec.asg_suspend_processes.is_some()
            });
            group.is_managed
                && (asks || self.templates.get(&group.stack.name).is_some_and(tunes_scaling_group))
        };
        try_join_all(
            self.live.groups.iter_mut().filter(is_tuned).map(|group| group.read_scaling_group(aws)),
        )
        .await?;
        let mut reads = Vec::new();
        for group in self.live.groups.iter_mut().filter(|group| !group.is_managed) {
            if let Some(template) = self.templates.get(&group.stack.name) {
                reads.push(group.read_launch(aws, template));
            }
        }
        try_join_all(reads).await?;
        Ok(())
    }

    /// The Kubernetes versions that this plan may put nodes on.
    fn node_versions(&self, cluster: &Cluster) -> BTreeSet<Version> {
        let named = match cluster.config.metadata.version() {
            Some(VersionChoice::Exactly(version)) => Some(version),
            _ => None,
        };
        let Some(control_plane) = &self.live.control_plane else {
            return named
                .map_or_else(|| self.catalog.versions.keys().copied().collect(), |it| [it].into());
        };
        let now = control_plane.version;
        let next = named.is_some_and(|goal| goal > now).then(|| now.next());
        self.live.eks_groups().filter_map(|group| group.version).chain([now]).chain(next).collect()
    }
}
