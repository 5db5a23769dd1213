//! Reads what Karpenter looks for in EC2, and what it has launched there.

use std::collections::BTreeMap;

use aws_sdk_ec2::types::Tag;
use keelctl_aws::Service::Ec2;
use keelctl_aws::{Aws, AwsError};
use keelctl_stack::Tags;

use crate::ControlPlane;
use crate::sdk::filter;

/// The tags of the subnets and security groups in the cluster's VPC, by ID.
pub async fn read_network_tags(
    aws: &Aws,
    cluster: &ControlPlane,
) -> Result<BTreeMap<String, Tags>, AwsError> {
    let in_vpc = || filter("vpc-id", [cluster.vpc_id.as_deref().unwrap_or_default()]);
    let subnets = aws.ec2().describe_subnets().filters(in_vpc()).into_paginator().items();
    let groups = aws.ec2().describe_security_groups().filters(in_vpc()).into_paginator().items();
    let (subnets, groups) = tokio::try_join!(
        aws.call(Ec2, "DescribeSubnets", subnets.send().try_collect()),
        aws.call(Ec2, "DescribeSecurityGroups", groups.send().try_collect()),
    )?;
    let tagged = subnets.into_iter().map(|it| (it.subnet_id, it.tags));
    let tagged = tagged.chain(groups.into_iter().map(|it| (it.group_id, it.tags)));
    let pair = |tag: Tag| Some((tag.key?, tag.value.unwrap_or_default()));
    let by_id = tagged.filter_map(|(id, tags)| {
        Some((id?, tags.into_iter().flatten().filter_map(pair).collect()))
    });
    Ok(by_id.collect())
}

/// The IDs of the instances that Karpenter launched for the cluster, and that are not on their way out.
pub async fn karpenter_instances(aws: &Aws, cluster: &str) -> Result<Vec<String>, AwsError> {
    let owned = filter(&format!("tag:kubernetes.io/cluster/{cluster}"), ["owned"]);
    let request = aws.ec2().describe_instances().filters(owned).into_paginator().items();
    let reservations = aws.call(Ec2, "DescribeInstances", request.send().try_collect()).await?;
    let instances = reservations.into_iter().flat_map(|it| it.instances.unwrap_or_default());
    let its_own = instances.filter(|instance| {
        let state = instance.state().and_then(|state| state.name()).map(|name| name.as_str());
        let has = |key| instance.tags().iter().any(|tag| tag.key() == Some(key));
        // Auto Mode's are tagged alike, and go with the control plane.
        let is_of_eks = instance.operator().is_some_and(|it| it.managed() == Some(true));
        !is_of_eks
            && !matches!(state, Some("terminated" | "shutting-down"))
            && (has("karpenter.sh/nodepool") || has("karpenter.sh/provisioner-name"))
    });
    Ok(its_own.filter_map(|instance| instance.instance_id).collect())
}
