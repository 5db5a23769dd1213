//! The quotas of what a plan makes in VPC and EKS.

use std::collections::BTreeMap;

use keelctl_aws::Service::Ec2;
use keelctl_aws::{Aws, AwsError};
use serde_json::Value;

use super::findings::{Checked, Findings};
use super::quota::{Demand, Quota};
use super::subject::Subject;
use crate::live::eks::cluster_names;
use crate::role_drift::declared::of_type;
use crate::sdk::filter;

const VPCS: Quota = Quota { service: "vpc", code: "L-F678F1CE" };
const GATEWAYS: Quota = Quota { service: "vpc", code: "L-A4707A72" };
const NAT_GATEWAYS: Quota = Quota { service: "vpc", code: "L-FE5A380F" };
const RULES: Quota = Quota { service: "vpc", code: "L-0EA8095F" };
const ADDRESSES: Quota = Quota { service: "ec2", code: "L-0263D0A3" };
const CLUSTERS: Quota = Quota { service: "eks", code: "L-1194D53C" };
const GROUPS: Quota = Quota { service: "eks", code: "L-6D54EA21" };
const NODES: Quota = Quota { service: "eks", code: "L-BD136A63" };
const PROFILES: Quota = Quota { service: "eks", code: "L-33415657" };
/// Every account may have so many rules in a security group.
const USUAL_RULES: usize = 60;

pub async fn networks(subject: &Subject<'_>) -> Checked {
    let (aws, ec2, mut demands) = (subject.aws, subject.aws.ec2(), Vec::new());
    let mut in_region = |quota: Quota, what: &str, used: usize, added: usize| {
        let demand = Demand::new(format!("{what} in {}", aws.region()), used, added);
        demands.push((quota, demand.shared(subject.claims)));
    };
    // What another account shares with this one is listed too, and does not count.
    let own = || async { Ok::<_, AwsError>(filter("owner-id", [&aws.identity().await?.account])) };
    if let added @ 1.. = subject.added("AWS::EC2::VPC").len() {
        let request = ec2.describe_vpcs().filters(own().await?).into_paginator().items();
        let used = aws.call(Ec2, "DescribeVpcs", request.send().try_collect()).await?;
        in_region(VPCS, "VPCs", used.len(), added);
    }
    if let added @ 1.. = subject.added("AWS::EC2::InternetGateway").len() {
        let request =
            ec2.describe_internet_gateways().filters(own().await?).into_paginator().items();
        let used = aws.call(Ec2, "DescribeInternetGateways", request.send().try_collect()).await?;
        in_region(GATEWAYS, "internet gateways", used.len(), added);
    }
    if let added @ 1.. = subject.added("AWS::EC2::EIP").len() {
        let all = aws.call(Ec2, "DescribeAddresses", ec2.describe_addresses().send()).await?;
        // Addresses that the user brought, or that a service keeps, do not count.
        let used = all.addresses().iter().filter(|it| {
            it.public_ipv4_pool().is_none_or(|pool| pool == "amazon")
                && it.service_managed().is_none()
        });
        in_region(ADDRESSES, "Elastic IPs", used.count(), added);
    }
    let mut new_gateways: BTreeMap<&str, usize> = BTreeMap::new();
    for (gateway, template) in subject.added("AWS::EC2::NatGateway") {
        let subnet =
            &template["Resources"][gateway["SubnetId"]["Ref"].as_str().unwrap_or_default()];
        if let Some(zone) = subnet["Properties"]["AvailabilityZone"].as_str() {
            *new_gateways.entry(zone).or_default() += 1;
        }
    }
    if !new_gateways.is_empty() {
        let zones = zones_of_nat_gateways(aws).await?;
        for (zone, added) in new_gateways {
            let used = zones.iter().filter(|it| *it == zone).count();
            let demand = Demand::new(format!("NAT gateways in {zone}"), used, added);
            demands.push((NAT_GATEWAYS, demand.shared(subject.claims)));
        }
    }
    for stack in &subject.stacks {
        let before = rules_by_group(stack.before);
        for (group, count) in
            rules_by_group(stack.after).into_iter().filter(|it| it.1 > USUAL_RULES)
        {
            let used = before.get(&group).copied().unwrap_or(0);
            let what = "inbound rules in one security group";
            demands.push((RULES, Demand::new(what, used, count.saturating_sub(used))));
        }
    }
    let (address, mut findings) = (subject.cx.address().join("vpc"), Findings::default());
    for (quota, demand) in demands {
        findings.refusals.extend(quota.check(aws, &address, demand).await?);
    }
    Ok(findings)
}

/// The zone of each NAT gateway.
async fn zones_of_nat_gateways(aws: &Aws) -> Result<Vec<String>, AwsError> {
    let request =
        aws.ec2().describe_nat_gateways().filter(filter("state", ["pending", "available"]));
    let request = request.into_paginator().items().send().try_collect();
    let gateways = aws.call(Ec2, "DescribeNatGateways", request).await?;
    let ids: Vec<String> = gateways.into_iter().filter_map(|it| it.subnet_id).collect();
    if ids.is_empty() {
        return Ok(ids);
    }
    let request = aws.ec2().describe_subnets().filters(filter("subnet-id", &ids));
    let subnets = aws.call(Ec2, "DescribeSubnets", request.send()).await?;
    let zone_of = |id: &String| {
        let subnet = subnets.subnets().iter().find(|it| it.subnet_id.as_ref() == Some(id));
        subnet?.availability_zone.clone()
    };
    Ok(ids.iter().filter_map(zone_of).collect())
}

/// How many inbound rules a template gives each security group. IPv6 rules are counted apart.
fn rules_by_group(template: &Value) -> BTreeMap<(String, bool), usize> {
    let mut counts = BTreeMap::new();
    for (_, rule) in of_type(template, "AWS::EC2::SecurityGroupIngress") {
        let rule = &rule["Properties"];
        *counts.entry((rule["GroupId"].to_string(), rule["CidrIpv6"].is_null())).or_default() += 1;
    }
    counts
}

pub async fn eks(subject: &Subject<'_>) -> Checked {
    let (Subject { aws, cx, seen, .. }, mut findings) = (subject, Findings::default());
    let mut demands = Vec::new();
    if !subject.added("AWS::EKS::Cluster").is_empty() {
        let used = cluster_names(aws).await?.len();
        let demand = Demand::new(format!("EKS clusters in {}", aws.region()), used, 1);
        demands.push((CLUSTERS, cx.address(), demand.shared(subject.claims)));
    }
    // Groups are pruned only once the new ones are Ready.
    let (used, added) = (cx.live.eks_groups().count(), subject.added("AWS::EKS::Nodegroup").len());
    demands.push((GROUPS, cx.address(), Demand::new("managed groups in a cluster", used, added)));

    let live = &seen.items.profiles;
    let new = cx.cluster.config.fargate_profiles().iter().filter(|it| !live.contains_key(&it.name));
    let demand = Demand::new("Fargate profiles in a cluster", live.len(), new.count());
    demands.push((PROFILES, cx.address(), demand));

    let managed = subject.growth.iter().filter(|it| it.model.is_managed());
    let limits = managed.map(|it| {
        let had = it.live.and_then(|live| live.sizes()).map_or(0, |sizes| sizes.max);
        (it.model.config.scaling.max, had, &it.address)
    });
    if let Some((max, had, address)) =
        limits.filter(|(max, had, _)| max > had).max_by_key(|it| it.0)
    {
        let what = "nodes in a managed group, by its maxSize,";
        demands.push((
            NODES,
            address.clone(),
            Demand::new(what, had as usize, (max - had) as usize),
        ));
    }
    for (quota, address, demand) in demands {
        findings.refusals.extend(quota.check(aws, &address, demand).await?);
    }
    Ok(findings)
}
