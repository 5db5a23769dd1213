//! Tagging a group's running machines directly, so that an edit of tags replaces none of them.

use std::collections::BTreeSet;

use aws_sdk_ec2::types::{Instance, Tag as Ec2Tag};
use keelctl_asg::Tag;
use keelctl_aws::Service::Ec2;
use keelctl_plan::{AppliedSet, Failure};
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};

use super::asg::AsgUpdate;
use super::machines::Job;
use crate::names::tag;
use crate::sdk::filter;

/// The keys of the tags that an edit is about. At five digits each, forty fit in a tag's value.
pub type EditedKeys = AppliedSet<5>;

/// EC2 takes 200 values in a filter, and 1,000 resources in one call.
const BATCH: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retag {
    /// All of the group's tags.
    pub tags: Tags,
    /// [`EditedKeys`], encoded. Those that `tags` lacks are removed, and no other tag is touched.
    pub edited: String,
}

/// An instance, its volumes and its first network interface: what its launch template tags.
fn parts(instance: &Instance) -> impl Iterator<Item = &str> {
    let volumes = instance.block_device_mappings().iter().filter_map(|it| it.ebs());
    let volumes = volumes.filter(|it| it.delete_on_termination == Some(true));
    let interfaces = instance.network_interfaces().iter();
    let first =
        interfaces.filter(|it| it.attachment().is_some_and(|at| at.device_index == Some(0)));
    (instance.instance_id().into_iter())
        .chain(volumes.filter_map(|it| it.volume_id()))
        .chain(first.filter_map(|it| it.network_interface_id()))
}

impl Retag {
    /// The Auto Scaling group goes first, so that an instance which it launches meanwhile is right.
    pub async fn run(&self, job: Job<'_>) -> Result<(), Failure> {
        let (aws, edited) = (job.aws, EditedKeys::decode([&self.edited]));
        let set: Vec<_> = self.tags.iter().filter(|(key, _)| edited.contains(&[key])).collect();
        let is_dropped = |key: &str| edited.contains(&[key]) && !self.tags.contains_key(key);
        let machines = job.machines().await?;
        for group in machines.read().await? {
            let dropped = group.settings.tags.keys().filter(|key| is_dropped(key));
            let added = set.iter().map(|(key, value)| ((*key).clone(), Some(Tag::new(*value))));
            let tags = dropped.map(|key| (key.clone(), None)).chain(added).collect();
            AsgUpdate { tags, ..AsgUpdate::default() }.run(aws, &[group.name]).await?;
        }
        let groups = machines.read().await?;
        let ids: Vec<_> = groups.iter().flat_map(|it| &it.instances).map(|it| &it.id).collect();
        for ids in ids.chunks(BATCH) {
            let request = (aws.ec2().describe_instances())
                .filters(filter("instance-id", ids.iter().copied()))
                .filters(filter(
                    "instance-state-name",
                    ["pending", "running", "stopping", "stopped"],
                ));
            let request = request.into_paginator().items().send().try_collect();
            let reservations = aws.call(Ec2, "DescribeInstances", request).await?;
            let instances = || reservations.iter().flat_map(|it| it.instances());
            let resources: Vec<String> = instances().flat_map(parts).map(str::to_owned).collect();
            let keys = instances().flat_map(|it| it.tags()).filter_map(|it| it.key());
            let dropped: BTreeSet<&str> = keys.filter(|key| is_dropped(key)).collect();
            if !set.is_empty() && !resources.is_empty() {
                let tags =
                    set.iter().map(|(key, it)| Ec2Tag::builder().key(*key).value(*it).build());
                let request = aws.ec2().create_tags().set_resources(Some(resources.clone()));
                aws.call(Ec2, "CreateTags", request.set_tags(Some(tags.collect())).send()).await?;
            }
            if !dropped.is_empty() {
                let tags = dropped.into_iter().map(|key| Ec2Tag::builder().key(key).build());
                let request = aws.ec2().delete_tags().set_resources(Some(resources));
                aws.call(Ec2, "DeleteTags", request.set_tags(Some(tags.collect())).send()).await?;
            }
        }
        machines.mark(tag::RETAG, None).await
    }
}
