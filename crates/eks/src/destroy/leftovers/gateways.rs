//! The gateways and attachments that others have in the cluster's own VPC.

use aws_sdk_ec2::types::Tag;
use keelctl_aws::Service::Ec2;
use keelctl_aws::{Aws, AwsError, ErrorClass};

use super::network::tags_of;
use super::scope::{Obstacle, Scope};
use crate::sdk::filter;

/// CloudFormation names what is in the way, so a caller that may not list these can still destroy.
fn unless_denied<T>(listed: Result<Vec<T>, AwsError>) -> Result<Vec<T>, AwsError> {
    match listed {
        Err(error) if error.class == ErrorClass::Denied => Ok(Vec::new()),
        listed => listed,
    }
}

/// All of them, the cluster's own too.
pub(super) async fn read(aws: &Aws, scope: &Scope) -> Result<Vec<Obstacle>, AwsError> {
    let (ec2, vpc) = (aws.ec2(), scope.vpc_id.as_str());
    let is_live = || filter("state", ["pending", "available"]);
    let nats = ec2.describe_nat_gateways().filter(filter("vpc-id", [vpc])).filter(is_live());
    let transits = ec2.describe_transit_gateway_vpc_attachments().filters(filter("vpc-id", [vpc]));
    let transits = transits.filters(is_live()).into_paginator().items().send();
    let vpns = ec2.describe_vpn_gateways().filters(filter("attachment.vpc-id", [vpc]));
    let vpns = vpns.filters(filter("attachment.state", ["attaching", "attached"]));
    let exits = ec2.describe_egress_only_internet_gateways().into_paginator().items().send();
    let (nats, transits, vpns, exits) = tokio::join!(
        aws.call(Ec2, "DescribeNatGateways", nats.into_paginator().items().send().try_collect()),
        aws.call(Ec2, "DescribeTransitGatewayVpcAttachments", transits.try_collect()),
        aws.call(Ec2, "DescribeVpnGateways", vpns.send()),
        aws.call(Ec2, "DescribeEgressOnlyInternetGateways", exits.try_collect()),
    );
    let mut found = Vec::new();
    let mut add = |kind: &str, id: Option<&str>, tags: &[Tag]| {
        found.extend(id.map(|id| Obstacle::tagged(id, format!("{kind} {id}"), &tags_of(tags))));
    };
    for it in unless_denied(nats)? {
        add("NAT gateway", it.nat_gateway_id(), it.tags());
    }
    for it in unless_denied(transits)? {
        add("transit gateway attachment", it.transit_gateway_attachment_id(), it.tags());
    }
    for it in unless_denied(vpns.map(|reply| reply.vpn_gateways.unwrap_or_default()))? {
        add("VPN gateway", it.vpn_gateway_id(), it.tags());
    }
    for it in unless_denied(exits)? {
        let is_here = it.attachments().iter().any(|it| it.vpc_id() == Some(vpc));
        add(
            "egress-only gateway",
            it.egress_only_internet_gateway_id().filter(|_| is_here),
            it.tags(),
        );
    }
    Ok(found)
}
