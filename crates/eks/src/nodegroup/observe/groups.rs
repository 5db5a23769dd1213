//! All that the node groups' planner needs beside the cluster's stacks and EKS objects.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use keelctl_aws::{Aws, AwsError};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::group::LiveGroup;
use super::keys::KeyPair;
use super::machines::Machines;
use super::references::References;
use crate::live::catalog::{Catalog, offerings};
use crate::nodegroup::spec::PublicKey;
use crate::nodegroup::template::launch::LaunchData;
use crate::nodegroup::template::record::Record;
use crate::spec::cluster::VersionChoice;
use crate::{Cluster, Live, Options, Version};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ObservedGroups {
    pub machines: Machines,
    pub references: References,
    pub key_pairs: Vec<KeyPair>,
    /// The SSH key files that the groups name, by path.
    pub key_files: BTreeMap<String, Result<PublicKey, String>>,
}

impl ObservedGroups {
    /// What it reads depends on the `templates` and on the versions on offer, so it runs after those
    /// are known. It also completes `live` and `catalog` with what only the groups need of them.
    pub async fn read(
        aws: &Aws,
        cluster: &Cluster,
        options: &Options,
        templates: &BTreeMap<String, Value>,
        live: &mut Live,
        catalog: &mut Catalog,
        key_pairs: Vec<KeyPair>,
    ) -> Result<Self, AwsError> {
        let versions = node_versions(cluster, live, catalog);
        let (machines, references) = tokio::try_join!(
            Machines::read(aws, cluster, templates, &versions, options.update_ami),
            References::read(aws, cluster, live, templates),
        )?;
        let types = cluster.groups().flat_map(|(_, group)| machines.candidate_types(group));
        let unlisted: BTreeSet<String> =
            types.filter(|name| !catalog.offerings.contains_key(name)).collect();
        if !unlisted.is_empty() {
            catalog.offerings.extend(offerings(aws, &unlisted).await?);
        }
        let reads = live.groups.iter_mut().map(|group| {
            let template = group.template(templates);
            read_details(aws, cluster, group, template)
        });
        try_join_all(reads).await?;
        let paths = cluster.groups().filter_map(|(_, group)| group.ssh.as_ref()?.key_file());
        let key_files = paths.map(|path| (path.to_owned(), PublicKey::read(path))).collect();
        Ok(Self { machines, references, key_pairs, key_files })
    }
}

/// Reads a self-managed group's launch template, and a managed group's Auto Scaling group if the
/// plan may touch it. A template that cannot be read is the planner's to refuse.
async fn read_details(
    aws: &Aws,
    cluster: &Cluster,
    group: &mut LiveGroup,
    template: Option<&Value>,
) -> Result<(), AwsError> {
    if !group.is_managed() {
        let Some(Ok(Some(declared))) = template.map(LaunchData::read) else { return Ok(()) };
        return group.read_launch(aws, declared).await;
    }
    let spec = cluster.groups().map(|(_, it)| it).find(|it| it.name == group.declared_name);
    let file_asks = spec.is_some_and(|spec| {
        let may_shrink = group.eks().map(|eks| eks.config.scaling).is_some_and(|live| {
            let is_other = |size| Some(size) != live.desired;
            spec.sizes().max < live.max || spec.desired_capacity.is_some_and(is_other)
        });
        may_shrink || spec.propagate_asg_tags == Some(true) || spec.asg_suspend_processes.is_some()
    });
    let was_set = matches!(template.map(Record::read), Some(Ok(Some(it))) if it.sets_asg());
    if file_asks || was_set || (group.stack.is_none() && spec.is_some()) {
        group.read_scaling_group(aws).await
    } else {
        Ok(())
    }
}

/// The Kubernetes versions that this plan may put nodes on.
fn node_versions(cluster: &Cluster, live: &Live, catalog: &Catalog) -> BTreeSet<Version> {
    let named = match cluster.config.metadata.version() {
        Some(VersionChoice::Exactly(version)) => Some(version),
        _ => None,
    };
    let Some(control_plane) = &live.control_plane else {
        return named.map_or_else(|| catalog.versions.keys().copied().collect(), |it| [it].into());
    };
    let now = control_plane.version;
    let next = named.is_some_and(|goal| goal > now).then(|| now.next());
    live.eks_groups().filter_map(|group| group.version).chain([now]).chain(next).collect()
}
