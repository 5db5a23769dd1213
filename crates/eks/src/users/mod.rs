//! What a region's clusters, Auto Scaling groups and instances use, for whoever is about to remove it.

mod clusters;
mod machines;
mod policies;
mod removal;

use std::collections::BTreeSet;

use keelctl_aws::Service::Ec2;
use keelctl_aws::{Aws, AwsError};
use keelctl_plan::Address;

pub use self::removal::{Removal, Users};
use crate::sdk::filter;

/// The sorts of thing whose users are asked for. Each takes calls of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Wanted {
    /// VPCs, subnets, security groups, launch templates, load balancers and keys.
    pub placement: bool,
    /// The route tables and gateways of the subnets that are used.
    pub routes: bool,
    /// Roles and instance profiles.
    pub roles: bool,
}

impl Wanted {
    /// The sorts of both.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self {
            placement: self.placement || other.placement,
            routes: self.routes || other.routes,
            roles: self.roles || other.roles,
        }
    }
}

/// Something that runs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct User {
    /// The EKS cluster that it is, or is a part of.
    pub cluster: Option<String>,
    /// Its name in plans. A successor group has its own name here, not the file's.
    pub address: Address,
    /// The physical IDs of the stack resources that may stand for it, or take it with them.
    pub physical_ids: Vec<String>,
    /// Whether a stack holds it, and so can move it to a replacement.
    pub is_in_stack: bool,
}

/// One thing that one user needs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Use {
    /// The thing's physical ID, as CloudFormation has it.
    id: String,
    user: User,
}

impl User {
    fn needs<'a>(&self, ids: impl IntoIterator<Item = &'a str>) -> Vec<Use> {
        ids.into_iter().map(|id| Use { id: id.to_owned(), user: self.clone() }).collect()
    }
}

/// The physical ID of a role, an instance profile or a key, from its ARN.
fn last_part(arn: &str) -> &str {
    arn.rsplit('/').next().unwrap_or(arn)
}

/// All uses in the region, of the `wanted` sorts at least.
async fn uses(aws: &Aws, wanted: Wanted) -> Result<BTreeSet<Use>, AwsError> {
    let (clusters, machines) =
        tokio::try_join!(clusters::uses(aws, wanted), machines::uses(aws, wanted))?;
    let mut uses: BTreeSet<Use> = clusters.into_iter().chain(machines).collect();
    if wanted.routes {
        uses.extend(routes(aws, &uses).await?);
    }
    Ok(uses)
}

/// Whoever uses a subnet uses its route table, and the gateways in that.
async fn routes(aws: &Aws, uses: &BTreeSet<Use>) -> Result<Vec<Use>, AwsError> {
    let vpcs: BTreeSet<_> =
        uses.iter().map(|it| &it.id).filter(|id| id.starts_with("vpc-")).collect();
    if vpcs.is_empty() {
        return Ok(Vec::new());
    }
    let request = aws.ec2().describe_route_tables().filters(filter("vpc-id", vpcs));
    let request = request.into_paginator().items().send().try_collect();
    let mut found = Vec::new();
    for table in aws.call(Ec2, "DescribeRouteTables", request).await? {
        let subnets: Vec<_> = table.associations().iter().filter_map(|it| it.subnet_id()).collect();
        let gateways = table.routes().iter().flat_map(|route| {
            let to_internet = [route.gateway_id(), route.egress_only_internet_gateway_id()];
            to_internet.into_iter().chain([route.nat_gateway_id(), route.transit_gateway_id()])
        });
        let ids: Vec<_> = gateways.chain([table.route_table_id()]).flatten().collect();
        for in_subnet in uses.iter().filter(|it| subnets.contains(&it.id.as_str())) {
            found.extend(in_subnet.user.needs(ids.iter().copied()));
        }
    }
    Ok(found)
}
