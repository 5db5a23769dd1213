//! Reading who uses what in one region.

use std::collections::BTreeSet;

use keelctl_aws::Service::Ec2;
use keelctl_aws::{Aws, AwsError, ErrorClass};

use super::user::{Use, User, Wanted};
use super::{clusters, machines};
use crate::sdk::filter;

/// Who uses what in one region.
#[derive(Debug, Default)]
pub struct Users {
    pub(super) uses: BTreeSet<Use>,
    /// Why they could not be read.
    pub denied: Option<AwsError>,
}

impl Users {
    /// Each of them, once for each thing that it uses.
    pub fn iter(&self) -> impl Iterator<Item = &User> {
        self.uses.iter().map(|it| &it.user)
    }

    /// It makes no call if nothing is `wanted`.
    pub async fn read(aws: &Aws, wanted: Wanted) -> Result<Self, AwsError> {
        if wanted == Wanted::default() {
            return Ok(Self::default());
        }
        match uses(aws, wanted).await {
            Err(error) if error.class == ErrorClass::Denied => {
                Ok(Self { denied: Some(error), ..Self::default() })
            }
            uses => Ok(Self { uses: uses?, denied: None }),
        }
    }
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
