//! What the region offers: zones, instance types and versions.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::types::LocationType;
use aws_sdk_eks::types::VersionStatus;
use keelctl_aws::Service::{Ec2, Eks};
use keelctl_aws::{Aws, AwsError};
use serde::{Deserialize, Serialize};

use crate::addon::catalog::Offer;
use crate::sdk::{filter, read_if};
use crate::spec::cluster::VersionChoice;
use crate::{Cluster, Live, Version};

/// EKS puts no control plane in these.
const ZONE_IDS_WITHOUT_EKS: [&str; 3] = ["use1-az3", "usw1-az2", "cac1-az3"];

/// Each part is read only when the files make it matter, and is empty otherwise.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Catalog {
    /// The zones that can hold a control plane.
    pub zones: BTreeSet<String>,
    /// The zones that offer each of the files' instance types.
    pub offerings: BTreeMap<String, BTreeSet<String>>,
    /// The Kubernetes versions on offer.
    pub versions: BTreeMap<Version, Support>,
    /// The add-ons that the plan may create or update, by name.
    pub addons: BTreeMap<String, Offer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Support {
    Standard,
    Extended,
}

impl Catalog {
    pub async fn read(aws: &Aws, cluster: &Cluster, live: &Live) -> Result<Self, AwsError> {
        let types: BTreeSet<String> =
            cluster.groups().flat_map(|(_, group)| group.instance_types()).collect();
        let is_new = live.control_plane.is_none();
        let names_version =
            matches!(cluster.config.metadata.version(), Some(VersionChoice::Exactly(_)));
        let (zones, offerings, versions, addons) = tokio::try_join!(
            read_if(is_new, zones(aws)),
            read_if(!types.is_empty(), offerings(aws, &types)),
            read_if(
                is_new || names_version || cluster.config.upgrade_policy.is_some(),
                versions(aws)
            ),
            Offer::read_all(aws, cluster, live),
        )?;
        Ok(Self { zones, offerings, versions, addons })
    }

    /// Whether every one of `types` can be launched in `zone`.
    pub fn offers(&self, types: &[String], zone: &str) -> bool {
        types.iter().all(|name| self.offerings.get(name).is_some_and(|zones| zones.contains(zone)))
    }
}

async fn zones(aws: &Aws) -> Result<BTreeSet<String>, AwsError> {
    let request = aws.ec2().describe_availability_zones();
    let request = request
        .filters(filter("state", ["available"]))
        .filters(filter("zone-type", ["availability-zone"]));
    let reply = aws.shared_call(Ec2, "DescribeAvailabilityZones", "usable", request.send()).await?;
    let usable = reply
        .availability_zones()
        .iter()
        .filter(|zone| !ZONE_IDS_WITHOUT_EKS.contains(&zone.zone_id().unwrap_or_default()));
    Ok(usable.filter_map(|zone| zone.zone_name.clone()).collect())
}

pub async fn offerings(
    aws: &Aws,
    types: &BTreeSet<String>,
) -> Result<BTreeMap<String, BTreeSet<String>>, AwsError> {
    let request =
        aws.ec2().describe_instance_type_offerings().location_type(LocationType::AvailabilityZone);
    let request = request
        .filters(filter("instance-type", types))
        .into_paginator()
        .items()
        .send()
        .try_collect();
    let mut zones: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    let offerings = aws.shared_call(Ec2, "DescribeInstanceTypeOfferings", types, request).await?;
    for offering in offerings.iter() {
        if let (Some(name), Some(zone)) = (offering.instance_type(), offering.location()) {
            zones.entry(name.to_string()).or_default().insert(zone.to_owned());
        }
    }
    Ok(zones)
}

async fn versions(aws: &Aws) -> Result<BTreeMap<Version, Support>, AwsError> {
    let request =
        aws.eks().describe_cluster_versions().into_paginator().items().send().try_collect();
    let all = aws.shared_call(Eks, "DescribeClusterVersions", "on offer", request).await?;
    let versions = all.iter().filter_map(|it| {
        let support = match it.version_status() {
            Some(VersionStatus::Unsupported) => return None,
            Some(VersionStatus::ExtendedSupport) => Support::Extended,
            _ => Support::Standard,
        };
        Some((Version::parse(it.cluster_version()?)?, support))
    });
    Ok(versions.collect())
}
