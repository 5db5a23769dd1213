//! What other tools hold of a cluster that neither eksctl nor keelctl made.

use aws_sdk_autoscaling::types::Filter;
use keelctl_aws::Service::{AutoScaling, CloudFormation};
use keelctl_aws::{Aws, AwsError, Found};
use keelctl_stack::Stacks;

use crate::Live;
use crate::karpenter::observe::karpenter_instances;
use crate::names::tag;

/// CloudFormation's own type, and the CDK's custom resource.
const CLUSTER_TYPES: [&str; 2] = ["AWS::EKS::Cluster", "Custom::AWSCDK-EKS-Cluster"];

/// The name of the user's stack that holds the control plane.
pub async fn holding_stack(stacks: &Stacks, live: &Live) -> Result<Option<String>, AwsError> {
    let Some(cluster) = live.stackless() else { return Ok(None) };
    // A custom resource does not pass CloudFormation's tags on.
    let mut name = cluster.tags.get(tag::STACK).cloned();
    if name.is_none() {
        let request = stacks.aws().cloudformation().describe_stack_resources();
        let request = request.physical_resource_id(&cluster.name).send();
        let reply = stacks.aws().call(CloudFormation, "DescribeStackResources", request).await;
        name = reply.found()?.and_then(|it| it.stack_resources?.pop()?.stack_name);
    }
    let Some(name) = name else { return Ok(None) };
    // The tag outlives a stack that has let go of the cluster, and other things have such names too.
    let resources = stacks.resources(&name).await.found()?.unwrap_or_default();
    let holds_it = resources.iter().any(|it| {
        CLUSTER_TYPES.contains(&&*it.resource_type)
            && it.physical_id.as_ref() == Some(&cluster.name)
    });
    Ok(holds_it.then_some(name))
}

/// What a plan says of that stack.
pub fn held_by(stack: &str) -> String {
    format!(
        "stack {stack} holds it, and will not know of what keelctl changes; have that stack let go of it"
    )
}

/// The names of the Auto Scaling groups in which other tools run nodes of the cluster.
pub async fn scaling_groups(aws: &Aws, live: &Live) -> Result<Vec<String>, AwsError> {
    let Some(cluster) = live.stackless() else { return Ok(Vec::new()) };
    let filter = Filter::builder().name("tag-key").values(tag::in_cluster(&cluster.name)).build();
    let request = aws.autoscaling().describe_auto_scaling_groups().filters(filter);
    let request = request.into_paginator().items().send().try_collect();
    let groups = aws.call(AutoScaling, "DescribeAutoScalingGroups", request).await?;
    let of_eks = live.eks_groups().flat_map(|it| &it.scaling_groups);
    let known: Vec<_> =
        of_eks.chain(live.groups.iter().filter_map(|it| it.scaling_group_name())).collect();
    let names = groups.into_iter().filter_map(|it| it.auto_scaling_group_name);
    Ok(names.filter(|name| !known.contains(&name)).collect())
}

/// Those groups, and Karpenter if it has instances. Their roles are not known.
pub async fn nodes(aws: &Aws, live: &Live) -> Result<Vec<String>, AwsError> {
    let Some(cluster) = live.stackless() else { return Ok(Vec::new()) };
    let mut makers = scaling_groups(aws, live).await?;
    if !karpenter_instances(aws, &cluster.name).await?.is_empty() {
        makers.push("Karpenter".to_owned());
    }
    Ok(makers)
}
