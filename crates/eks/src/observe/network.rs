//! The VPC that a live cluster is in.

use std::collections::BTreeMap;

use aws_sdk_ec2::types::Filter;
use keelctl_aws::Service::Ec2;
use keelctl_aws::{Aws, AwsError};

use super::Live;
use crate::model::{ExportedSubnet, Layout, Topology};
use crate::spec::Cluster;

#[derive(Clone, Debug, Default)]
pub struct LiveNetwork {
    pub cidr: String,
    /// All the VPC's subnets, by ID.
    pub subnets: BTreeMap<String, LiveSubnet>,
}

#[derive(Clone, Debug)]
pub struct LiveSubnet {
    pub zone: String,
    pub gives_public_addresses: bool,
}

pub(super) fn filter(name: &str, values: impl IntoIterator<Item = impl Into<String>>) -> Filter {
    Filter::builder()
        .name(name)
        .set_values(Some(values.into_iter().map(Into::into).collect()))
        .build()
}

impl LiveNetwork {
    pub(super) async fn read(aws: &Aws, live: &Live) -> Result<Self, AwsError> {
        let in_outputs = live.stack.as_ref().and_then(|stack| stack.outputs.get("VPC"));
        let Some(vpc) =
            in_outputs.or(live.control_plane.as_ref().and_then(|it| it.vpc_id.as_ref()))
        else {
            return Ok(Self::default());
        };
        let vpcs = aws.ec2().describe_vpcs().filters(filter("vpc-id", [vpc])).send();
        let subnets = aws.ec2().describe_subnets().filters(filter("vpc-id", [vpc]));
        let (vpcs, subnets) = tokio::try_join!(
            aws.call(Ec2, "DescribeVpcs", vpcs),
            aws.call(Ec2, "DescribeSubnets", subnets.into_paginator().items().send().try_collect()),
        )?;
        let subnets = subnets.into_iter().filter_map(|subnet| {
            let gives_public_addresses = subnet.map_public_ip_on_launch == Some(true);
            Some((
                subnet.subnet_id?,
                LiveSubnet { zone: subnet.availability_zone?, gives_public_addresses },
            ))
        });
        Ok(Self {
            cidr: vpcs.vpcs().first().and_then(|vpc| vpc.cidr_block.clone()).unwrap_or_default(),
            subnets: subnets.collect(),
        })
    }

    /// What the cluster's stack, with these outputs, offers its node groups.
    pub fn layout(&self, cluster: &Cluster, outputs: &keelctl_plan::Outputs) -> Layout {
        let exported = |topology: Topology| {
            let ids = outputs.get(&topology.output()).into_iter().flat_map(|list| list.split(','));
            ids.map(|id| ExportedSubnet {
                id: Some(id.to_owned()),
                zone: self.subnets.get(id).map_or(id, |subnet| &subnet.zone).to_owned(),
                alias: None,
            })
            .collect()
        };
        Layout {
            cluster: cluster.name().to_owned(),
            partition: keelctl_aws::partition(cluster.region()),
            cidr: self.cidr.clone(),
            public: exported(Topology::Public),
            private: exported(Topology::Private),
            ..Layout::default()
        }
    }
}
