//! The Auto Scaling group behind a node group.

use std::collections::BTreeMap;

use keelctl_asg::{Instance, Instances, LiveGroup};
use keelctl_aws::Service::CloudFormation;
use keelctl_aws::{Aws, AwsError, Found};
use keelctl_nodes::Surge;

use crate::names::tag;
use crate::nodegroup::spec::Sizes;

/// What exists of a stack's resources: physical IDs by logical ID.
pub async fn physical_ids(aws: &Aws, stack: &str) -> Result<BTreeMap<String, String>, AwsError> {
    let request = aws.cloudformation().list_stack_resources().stack_name(stack);
    let request = request.into_paginator().items().send().try_collect();
    let resources = aws.call(CloudFormation, "ListStackResources", request).await.found()?;
    let existing = resources.into_iter().flatten().filter(|it| {
        it.resource_status().is_none_or(|status| status.as_str() != "DELETE_COMPLETE")
    });
    Ok(existing.filter_map(|it| it.logical_resource_id.zip(it.physical_resource_id)).collect())
}

/// What an unfinished roll or drain recorded on it.
pub fn surge(group: &LiveGroup) -> Option<Surge> {
    Surge::parse(&group.settings.tags.get(tag::ROLL)?.value)
}

/// Its sizes, less what an unfinished roll added.
pub fn own_sizes(group: &LiveGroup) -> Sizes {
    let (size, surge) = (group.desired_capacity, surge(group));
    Sizes {
        min: group.settings.min_size,
        max: surge.map_or(group.settings.max_size, |surge| surge.max),
        desired: Some(surge.map_or(size, |surge| surge.own_size(size))),
    }
}

/// The instance types that it may launch, if it has a list of them.
pub fn listed_types(group: &LiveGroup) -> &[String] {
    match group.settings.mixed.as_ref().map(|mix| &mix.instances) {
        Some(Instances::Types(types)) => types,
        _ => &[],
    }
}

/// Whether the group would not launch such an instance now, if it had these `types`.
pub fn is_outdated(instance: &Instance, group: &LiveGroup, types: &[String]) -> bool {
    // `$Latest` is not of our making, and tells nothing without another call.
    let template =
        group.settings.launch_template.as_ref().filter(|it| !it.version.starts_with('$'));
    template.is_some_and(|template| !instance.is_from(template))
        || (!types.is_empty() && !types.contains(&instance.instance_type))
}
