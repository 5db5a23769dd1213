//! What `${cluster.NAME.FIELD}` can take of a live cluster, whoever made it.

use std::collections::BTreeMap;

use aws_sdk_ec2::types::RouteTable;
use keelctl_aws::Service::{Ec2, Eks};
use keelctl_aws::{AwsError, Found};
use keelctl_stack::Stacks;

use crate::names;
use crate::network::Topology;
use crate::sdk::filter;

/// The fields.
pub const ATTRIBUTES: [&str; 8] = [
    "arn",
    "endpoint",
    "certificateAuthority",
    "oidcIssuer",
    "vpcId",
    "securityGroupId",
    "privateSubnets",
    "publicSubnets",
];

/// The values that the cluster has so far, by field, or `None` if there is no such cluster. Its
/// subnets take more calls, and are read only if they are among `wanted`.
pub async fn attributes(
    stacks: &Stacks,
    name: &str,
    wanted: &[&str],
) -> Result<Option<BTreeMap<String, String>>, AwsError> {
    let aws = stacks.aws();
    let request = aws.eks().describe_cluster().name(name).send();
    let reply = aws.call(Eks, "DescribeCluster", request).await.found()?;
    let Some(cluster) = reply.and_then(|it| it.cluster) else { return Ok(None) };
    let vpc = cluster.resources_vpc_config();
    let vpc_id = vpc.and_then(|it| it.vpc_id());
    let [private, public] = match vpc_id.filter(|_| wanted.iter().any(|it| it.ends_with("Subnets")))
    {
        Some(id) => {
            subnets(stacks, name, id, vpc.map_or(&[], |it| it.subnet_ids())).await?.map(Some)
        }
        None => [None, None],
    };
    let values = [
        cluster.arn(),
        cluster.endpoint(),
        cluster.certificate_authority().and_then(|it| it.data()),
        cluster.identity().and_then(|it| it.oidc()?.issuer()),
        vpc_id,
        vpc.and_then(|it| it.cluster_security_group_id()),
        private.as_deref(),
        public.as_deref(),
    ];
    let known = ATTRIBUTES.into_iter().zip(values);
    Ok(Some(
        known.filter_map(|(field, value)| Some((field.to_owned(), value?.to_owned()))).collect(),
    ))
}

/// The private and the public ones. With no stack to say, a subnet is public if it routes to an
/// internet gateway.
async fn subnets(
    stacks: &Stacks,
    cluster: &str,
    vpc: &str,
    ids: &[String],
) -> Result<[String; 2], AwsError> {
    if let Some(mut stack) = stacks.describe(&names::cluster_stack(cluster)).await? {
        let halves =
            [Topology::Private, Topology::Public].map(|it| stack.outputs.remove(&it.output()));
        if halves.iter().any(Option::is_some) {
            return Ok(halves.map(Option::unwrap_or_default));
        }
    }
    let aws = stacks.aws();
    let request = aws.ec2().describe_route_tables().filters(filter("vpc-id", [vpc]));
    let request = request.into_paginator().items().send().try_collect();
    let tables = aws.call(Ec2, "DescribeRouteTables", request).await?;
    let is_main = |table: &&RouteTable| table.associations().iter().any(|it| it.main == Some(true));
    let is_public = |id: &&str| {
        let is_own =
            |table: &&RouteTable| table.associations().iter().any(|it| it.subnet_id() == Some(id));
        let table = tables.iter().find(is_own).or_else(|| tables.iter().find(is_main));
        let mut gateways =
            table.into_iter().flat_map(|it| it.routes()).filter_map(|it| it.gateway_id());
        gateways.any(|it| it.starts_with("igw-"))
    };
    let (mut public, mut private): (Vec<_>, Vec<_>) =
        ids.iter().map(String::as_str).partition(is_public);
    private.sort_unstable();
    public.sort_unstable();
    Ok([private.join(","), public.join(",")])
}
