//! What others have in the cluster's network that would stop a destroy halfway.
//!
//! Only what is sure to stay counts. An interface that is in use and says nothing of its owner is
//! most often a node's, a pod's or a gateway's, and goes by itself.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use keelctl_aws::Service::Ec2;
use keelctl_aws::{Aws, AwsError, InterfaceMaker};
use keelctl_stack::{LiveResource, Stacks, Tags};

use super::network::{Group, Interface, Maker, tags_of};
use super::scope::{Obstacle, Scope};
use super::{Balancers, Network};
use crate::Live;
use crate::sdk::filter;

/// How the names start of the security groups that EKS and the cluster's controllers remove again.
const PASSING_GROUPS: [&str; 2] = ["eks-remoteAccess-", "k8s-"];

/// `resources` are those of the cluster's own stack.
pub(super) async fn read(
    stacks: &Stacks,
    scope: &Scope,
    live: &Live,
    resources: &[LiveResource],
    network: &Network,
    balancers: &Balancers,
) -> Result<Vec<Obstacle>, AwsError> {
    let aws = stacks.aws();
    let mut found = interfaces(aws, scope, network).await?;
    if scope.owns_vpc {
        let groups = network.foreign_groups();
        let groups =
            groups.filter(|it| !PASSING_GROUPS.iter().any(|start| it.name.starts_with(start)));
        found.extend(groups.map(|it| Obstacle::new(&it.id, it.label(), &it.stack)));
        let endpoints = network.endpoints.iter().filter(|it| !it.is_of_guard_duty && !it.is_going);
        found.extend(endpoints.map(|it| Obstacle::new(&it.id, it.label(), &it.stack)));
        found.extend(balancers.foreign.iter().cloned().chain(foreign_parts(aws, scope).await?));
        let mut gateways = super::gateways::read(aws, scope).await?;
        // The cluster's stack may itself attach the VPN gateway of its remote network.
        let is_vpn = |it: &Obstacle| it.id.starts_with("vgw-");
        if let Some(stack) = live.stack.as_ref().filter(|_| gateways.iter().any(is_vpn)) {
            let template = stacks.template(&stack.id).await?;
            gateways.retain(|it| !(is_vpn(it) && template.contains(&it.id)));
        }
        found.extend(gateways);
    } else {
        found.extend(rules(stacks, live, network).await?);
    }
    // CloudFormation does not tag all that it makes.
    found.retain(|it| {
        !it.stack.as_ref().is_some_and(|stack| scope.stacks.contains(stack))
            && resources.iter().all(|own| own.physical_id.as_ref() != Some(&it.id))
    });
    Ok(found)
}

/// Others' interfaces in a VPC that goes, or with a security group that does.
async fn interfaces(
    aws: &Aws,
    scope: &Scope,
    network: &Network,
) -> Result<Vec<Obstacle>, AwsError> {
    let goes =
        |id: &String| network.groups.iter().any(|it| it.id == *id && it.maker != Maker::Others);
    let mut near: Vec<&Interface> = network.interfaces.iter().filter(|it| !it.is_own).collect();
    near.retain(|it| scope.owns_vpc || it.groups.iter().any(goes));
    let foreign = match near.iter().any(|it| it.instance.is_some()) {
        true => foreign_instances(aws, scope).await?,
        false => BTreeMap::new(),
    };
    let obstacle = |it: &Interface| {
        let maker = InterfaceMaker::of(&it.description);
        let is_of_service =
            matches!(maker, InterfaceMaker::OtherService | InterfaceMaker::ControlPlane(_));
        let is_idle = it.is_loose && maker != InterfaceMaker::LoadBalancer;
        let tags = it.instance.as_ref().and_then(|id| foreign.get(id));
        (is_of_service || is_idle || tags.is_some())
            .then(|| Obstacle::tagged(&it.id, it.label(), tags.unwrap_or(&Tags::new())))
    };
    Ok(near.into_iter().filter_map(obstacle).collect())
}

/// The tags of the instances in the VPC that are not the cluster's, by ID.
async fn foreign_instances(aws: &Aws, scope: &Scope) -> Result<BTreeMap<String, Tags>, AwsError> {
    let request = aws.ec2().describe_instances().filters(filter("vpc-id", [&scope.vpc_id]));
    let states = filter("instance-state-name", ["pending", "running", "stopping", "stopped"]);
    let request = request.filters(states).into_paginator().items().send().try_collect();
    let reservations = aws.call(Ec2, "DescribeInstances", request).await?;
    let instances = reservations.into_iter().flat_map(|it| it.instances.unwrap_or_default());
    let tagged = instances.filter_map(|it| Some((it.instance_id.clone()?, tags_of(it.tags()))));
    Ok(tagged.filter(|(_, tags)| !scope.is_own_instance(tags)).collect())
}

/// The rules of others' security groups that name one of the cluster's.
async fn rules(stacks: &Stacks, live: &Live, network: &Network) -> Result<Vec<Obstacle>, AwsError> {
    let own = network.groups.iter().filter(|it| matches!(it.maker, Maker::OwnStack | Maker::Eks));
    let others = network.groups.iter().filter(|it| it.maker == Maker::Others);
    let mut pairs: Vec<(&Group, &Group)> = others
        .flat_map(|other| {
            own.clone().filter(|it| other.refers_to(&it.id)).map(move |it| (other, it))
        })
        .collect();
    if pairs.is_empty() {
        return Ok(Vec::new());
    }
    // The stacks put rules of their own into the security groups that the files name.
    let deployed = live.stack.iter().chain(live.groups.iter().flat_map(|it| &it.stack));
    let deployed = deployed.filter(|it| it.revision().is_some());
    let templates =
        try_join_all(deployed.map(|it| stacks.template(&it.id)).collect::<Vec<_>>()).await?;
    pairs.retain(|(other, _)| templates.iter().all(|text| !text.contains(&other.id)));
    let obstacle = |(other, own): (&Group, &Group)| Obstacle {
        id: other.id.clone(),
        label: format!("a rule of {} that names {}", other.label(), own.id),
        stack: other.stack.clone(),
    };
    Ok(pairs.into_iter().map(obstacle).collect())
}

/// The subnets and route tables that others made in the VPC.
pub(super) async fn foreign_parts(aws: &Aws, scope: &Scope) -> Result<Vec<Obstacle>, AwsError> {
    let subnets = aws.ec2().describe_subnets().filters(filter("vpc-id", [&scope.vpc_id]));
    let tables = aws.ec2().describe_route_tables().filters(filter("vpc-id", [&scope.vpc_id]));
    let (subnets, tables) = tokio::try_join!(
        aws.call(Ec2, "DescribeSubnets", subnets.into_paginator().items().send().try_collect()),
        aws.call(Ec2, "DescribeRouteTables", tables.into_paginator().items().send().try_collect()),
    )?;
    let subnets = subnets.iter().map(|it| ("subnet", it.subnet_id(), it.tags()));
    let tables =
        tables.iter().filter(|it| !it.associations().iter().any(|it| it.main == Some(true)));
    let parts = subnets.chain(tables.map(|it| ("route table", it.route_table_id(), it.tags())));
    let foreign = parts.filter_map(|(kind, id, tags)| {
        let (id, tags) = (id?, tags_of(tags));
        (!scope.is_of_stacks(&tags)).then(|| Obstacle::tagged(id, format!("{kind} {id}"), &tags))
    });
    Ok(foreign.collect())
}
