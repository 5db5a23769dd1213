//! The VPC that a cluster is in, or that its file names.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::types::ServiceType;
use ipnet::{IpNet, Ipv4Net};
use keelctl_aws::Service::Ec2;
use keelctl_aws::{Aws, AwsError};
use keelctl_plan::Outputs;
use serde::{Deserialize, Serialize};

use super::layout::{Export, ExportedSubnet, Layout};
use super::spec::Vpc;
use super::topology::Topology;
use crate::sdk::{filter, read_if};
use crate::values::{given, given_list};
use crate::{Cluster, Live};

/// What the names of endpoint services start with, in one partition or another.
const SERVICE_PREFIXES: [&str; 4] =
    ["com.amazonaws", "cn.com.amazonaws", "gov.ic.c2s", "gov.sgov.sc2s"];

/// The service from which the pod identity agent gets credentials.
pub const IDENTITY_SERVICE: &str = "eks-auth";

/// The last four parts are read only when the files make them matter, and are empty otherwise.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LiveNetwork {
    /// Unset if there is no such VPC.
    pub id: Option<String>,
    pub cidr: String,
    /// All its ranges, of both families.
    pub ranges: Vec<IpNet>,
    /// All its subnets, by ID.
    pub subnets: BTreeMap<String, LiveSubnet>,
    /// Those of its security groups that the file's `vpc` names.
    pub security_groups: BTreeSet<String>,
    /// The services that it has an endpoint for, by full name.
    pub endpoints: BTreeSet<String>,
    /// The services that the region offers endpoints for, by short name.
    pub services: BTreeMap<String, EndpointService>,
    /// The local zones that the account has opted in to.
    pub local_zones: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LiveSubnet {
    pub zone: String,
    pub cidr: Option<Ipv4Net>,
    pub has_ipv6: bool,
    pub gives_public_addresses: bool,
    /// The table that it is expressly associated with, if routes were read.
    pub route_table: Option<String>,
    /// Whether routes were read, and it has no default one.
    pub is_dead_end: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EndpointService {
    pub name: String,
    pub is_gateway: bool,
    pub zones: Vec<String>,
}

impl LiveNetwork {
    pub async fn read(aws: &Aws, cluster: &Cluster, live: &Live) -> Result<Self, AwsError> {
        let config = &cluster.config;
        let (network, services, local_zones) = tokio::try_join!(
            Self::read_vpc(aws, cluster, live),
            read_if(config.endpoint_services().is_some(), services(aws, cluster)),
            read_if(given_list(&config.local_zones).is_some(), local_zones(aws)),
        )?;
        let mut network = Self { services, local_zones, ..network };
        network.assume_unknown(cluster);
        Ok(network)
    }

    async fn read_vpc(aws: &Aws, cluster: &Cluster, live: &Live) -> Result<Self, AwsError> {
        let file = cluster.config.vpc.clone().unwrap_or_default();
        let Some(vpc) = vpc_id(aws, &file, live).await? else { return Ok(Self::default()) };
        let in_vpc = || filter("vpc-id", [&vpc]);
        let named =
            [&file.security_group, &file.shared_node_security_group].into_iter().filter_map(given);
        let named: Vec<&String> =
            named.chain(file.control_plane_security_group_ids.iter().flatten()).collect();
        let makes_endpoints = file.is_given() && cluster.config.endpoint_services().is_some();

        let ec2 = aws.ec2();
        let subnets = ec2.describe_subnets().filters(in_vpc()).into_paginator().items().send();
        let groups = ec2
            .describe_security_groups()
            .filters(in_vpc())
            .filters(filter("group-id", named.clone()));
        let groups = groups.into_paginator().items();
        let tables = ec2.describe_route_tables().filters(in_vpc()).into_paginator().items();
        let endpoints = ec2
            .describe_vpc_endpoints()
            .filters(in_vpc())
            .filters(filter("vpc-endpoint-state", ["available", "pending"]));
        let endpoints = endpoints.into_paginator().items();
        let (vpcs, subnets, groups, tables, endpoints) = tokio::try_join!(
            aws.call(Ec2, "DescribeVpcs", ec2.describe_vpcs().filters(in_vpc()).send()),
            aws.call(Ec2, "DescribeSubnets", subnets.try_collect()),
            read_if(!named.is_empty(), async {
                aws.call(Ec2, "DescribeSecurityGroups", groups.send().try_collect()).await
            }),
            read_if(makes_endpoints || live.control_plane.is_none(), async {
                aws.call(Ec2, "DescribeRouteTables", tables.send().try_collect()).await
            }),
            read_if(makes_endpoints, async {
                aws.call(Ec2, "DescribeVpcEndpoints", endpoints.send().try_collect()).await
            }),
        )?;
        let Some(vpc) = vpcs.vpcs().first() else { return Ok(Self::default()) };
        let main =
            tables.iter().find(|table| table.associations().iter().any(|it| it.main == Some(true)));
        let subnets = subnets.into_iter().filter_map(|subnet| {
            let own = tables.iter().find(|table| {
                table.associations().iter().any(|it| it.subnet_id == subnet.subnet_id)
            });
            let leads_out = |route: &aws_sdk_ec2::types::Route| {
                route.destination_cidr_block() == Some("0.0.0.0/0")
            };
            let live = LiveSubnet {
                cidr: subnet.cidr_block().and_then(|text| text.parse().ok()),
                has_ipv6: !subnet.ipv6_cidr_block_association_set().is_empty(),
                gives_public_addresses: subnet.map_public_ip_on_launch == Some(true),
                route_table: own.and_then(|table| table.route_table_id.clone()),
                is_dead_end: own
                    .or(main)
                    .is_some_and(|table| !table.routes().iter().any(leads_out)),
                zone: subnet.availability_zone?,
            };
            Some((subnet.subnet_id?, live))
        });
        let ipv4 = vpc.cidr_block_association_set().iter().filter_map(|it| it.cidr_block());
        let ipv6 =
            vpc.ipv6_cidr_block_association_set().iter().filter_map(|it| it.ipv6_cidr_block());
        Ok(Self {
            id: vpc.vpc_id.clone(),
            cidr: vpc.cidr_block.clone().unwrap_or_default(),
            ranges: vpc
                .cidr_block()
                .into_iter()
                .chain(ipv4)
                .chain(ipv6)
                .filter_map(|text| text.parse().ok())
                .collect(),
            subnets: subnets.collect(),
            security_groups: groups.into_iter().filter_map(|group| group.group_id).collect(),
            endpoints: endpoints.into_iter().filter_map(|endpoint| endpoint.service_name).collect(),
            ..Self::default()
        })
    }

    pub fn exported(&self, id: &str) -> ExportedSubnet {
        let zone = self.subnets.get(id).map_or(id, |subnet| &subnet.zone).to_owned();
        ExportedSubnet { id: Some(id.to_owned()), zone, alias: None }
    }

    /// What the cluster's stack, with these outputs, offers its node groups.
    pub fn layout(&self, cluster: &Cluster, outputs: &Outputs) -> Layout {
        let exported = |output: &str| -> Vec<ExportedSubnet> {
            let ids = outputs.get(output).into_iter().flat_map(|list| list.split(','));
            ids.map(|id| self.exported(id)).collect()
        };
        let [public, private] = Topology::BOTH.map(|half| exported(&half.output()));
        let [local_public, local_private] =
            Topology::BOTH.map(|half| exported(&half.local_output()));
        Layout {
            cluster: cluster.name().to_owned(),
            partition: keelctl_aws::partition(cluster.region()),
            cidr: self.cidr.clone(),
            public: if public.is_empty() { exported(Topology::OLD_PUBLIC_OUTPUT) } else { public },
            private,
            local_public,
            local_private,
            ..Layout::default()
        }
    }
}

/// The live cluster's VPC, or else the one that the file names, itself or by a subnet.
async fn vpc_id(aws: &Aws, file: &Vpc, live: &Live) -> Result<Option<String>, AwsError> {
    let in_outputs = live.stack.as_ref().and_then(|stack| stack.outputs.get(Export::Vpc.output()));
    let known = in_outputs
        .or(live.control_plane.as_ref().and_then(|it| it.vpc_id.as_ref()))
        .or(given(&file.id));
    let ids: Vec<&String> = file.subnets().filter_map(|(.., spec)| given(&spec.id)).collect();
    if known.is_some() || ids.is_empty() {
        return Ok(known.cloned());
    }
    let request = aws.ec2().describe_subnets().filters(filter("subnet-id", ids)).send();
    let subnets = aws.call(Ec2, "DescribeSubnets", request).await?.subnets;
    Ok(subnets.into_iter().flatten().find_map(|subnet| subnet.vpc_id))
}

async fn services(
    aws: &Aws,
    cluster: &Cluster,
) -> Result<BTreeMap<String, EndpointService>, AwsError> {
    let (region, mut wanted) =
        (cluster.region(), cluster.config.endpoint_services().unwrap_or_default());
    wanted.insert("logs");
    wanted.extend(cluster.config.uses_pod_identity().then_some(IDENTITY_SERVICE));
    let names = wanted
        .iter()
        .flat_map(|name| SERVICE_PREFIXES.map(|prefix| format!("{prefix}.{region}.{name}")));
    let request = aws.ec2().describe_vpc_endpoint_services().filters(filter("service-name", names));
    let (mut services, mut token) = (BTreeMap::new(), None);
    loop {
        let page = aws
            .call(Ec2, "DescribeVpcEndpointServices", request.clone().set_next_token(token).send())
            .await?;
        for service in page.service_details() {
            let name = service.service_name().unwrap_or_default();
            let short = name.split_once(&format!(".{region}.")).unwrap_or_default().1;
            // S3 has both kinds, and its gateway costs nothing.
            let kind = if short == "s3" { ServiceType::Gateway } else { ServiceType::Interface };
            if service.service_type().iter().any(|it| it.service_type() == Some(&kind)) {
                let (is_gateway, zones) =
                    (kind == ServiceType::Gateway, service.availability_zones().to_vec());
                services.insert(
                    short.to_owned(),
                    EndpointService { name: name.to_owned(), is_gateway, zones },
                );
            }
        }
        token = page.next_token.filter(|token| !token.is_empty());
        if token.is_none() {
            return Ok(services);
        }
    }
}

async fn local_zones(aws: &Aws) -> Result<BTreeSet<String>, AwsError> {
    let request =
        aws.ec2().describe_availability_zones().filters(filter("zone-type", ["local-zone"]));
    let request = request.filters(filter("state", ["available"])).send();
    let zones = aws.call(Ec2, "DescribeAvailabilityZones", request).await?.availability_zones;
    Ok(zones.into_iter().flatten().filter_map(|zone| zone.zone_name).collect())
}
