//! The checks of network fields that need no cloud.

use std::collections::BTreeSet;

use ipnet::{IpNet, Ipv4Net};

use super::check_remote::remote_networks;
use super::model::{DEFAULT_CIDR, is_local_zone};
use super::spec::{IpFamily, NatMode, Vpc, overlap, subnet_path};
use super::topology::Topology;
use crate::Checker;
use crate::spec::check::at;
use crate::values::{given, given_list};

/// The only further endpoints that eksctl takes.
const EKSCTL_ENDPOINTS: [&str; 3] = ["autoscaling", "cloudformation", "logs"];

pub fn network(check: &mut Checker) {
    let vpc = check.cluster.config.vpc.clone().unwrap_or_default();
    zones(check, &vpc);
    ranges(check, &vpc);
    subnets(check, &vpc);
    clashes(check, &vpc);
    endpoints(check, &vpc);
    services(check, &vpc);
    remote_networks(check, &vpc);
}

fn zones(check: &mut Checker, vpc: &Vpc) {
    let (config, region) = (&check.cluster.config, check.cluster.region());
    let (path, local_path) = (at("availabilityZones"), at("localZones"));
    let local = given_list(&config.local_zones).unwrap_or_default();
    if let Some(zones) = config.zones() {
        if !(2..=8).contains(&zones.len()) {
            check.fault(
                &path,
                "a cluster needs 2 to 8 zones",
                "Or leave the field out, and keelctl picks them.",
            );
        }
        check.distinct(&path, zones);
        zones.iter().enumerate().for_each(|(index, zone)| check.zone(&path.index(index), zone));
        check.clash(vpc.subnets().next().is_some(), "availabilityZones", "`vpc.subnets`");
    }
    check.distinct(&local_path, local);
    for (index, zone) in local.iter().enumerate() {
        if !(zone.starts_with(region) && is_local_zone(zone)) {
            let message = format!("`{zone}` is not a local zone of {region}");
            check.fault(
                &local_path.index(index),
                message,
                "Local zones look like us-west-2-lax-1a.",
            );
        }
    }
}

fn ranges(check: &mut Checker, vpc: &Vpc) {
    let path = at("vpc.cidr");
    let cidr = vpc.cidr.as_ref().and_then(|text| check.cidr(&path, text, Some(IpFamily::V4)));
    if let Some(cidr) = cidr.filter(|it| !vpc.is_given() && !(16..=24).contains(&it.prefix_len())) {
        check.fault(
            &path,
            format!("a VPC cannot be a /{}", cidr.prefix_len()),
            "Use a prefix from /16 to /24.",
        );
    }
    if let Some(text) = given(&vpc.ipv6_cidr) {
        check.cidr(&at("vpc.ipv6Cidr"), text, Some(IpFamily::V6));
    }
    if given(&vpc.ipv6_cidr).is_some() != given(&vpc.ipv6_pool).is_some() {
        let field = if given(&vpc.ipv6_cidr).is_some() { "vpc.ipv6Cidr" } else { "vpc.ipv6Pool" };
        check.fault(field, "ipv6Cidr and ipv6Pool go together", "Give both, or neither.");
    }
    for (path, list, family) in [
        ("vpc.extraCIDRs", &vpc.extra_cidrs, Some(IpFamily::V4)),
        ("vpc.extraIPv6CIDRs", &vpc.extra_ipv6_cidrs, Some(IpFamily::V6)),
        ("vpc.publicAccessCIDRs", &vpc.public_access_cidrs, None),
    ] {
        for (index, text) in list.iter().flatten().enumerate() {
            let path = at(path).index(index);
            let net = check.cidr(&path, text, family);
            if family.is_none() && matches!(net, Some(IpNet::V4(net)) if net.addr().is_private()) {
                let help = "For callers inside a network, use privateAccess and extraCIDRs.";
                check.fault(
                    &path,
                    format!("{text} is a private range, which EKS refuses here"),
                    help,
                );
            }
        }
    }
    for (path, id, prefix) in [
        ("vpc.id", &vpc.id, "vpc"),
        ("vpc.securityGroup", &vpc.security_group, "sg"),
        ("vpc.sharedNodeSecurityGroup", &vpc.shared_node_security_group, "sg"),
    ] {
        check.id(&at(path), id.as_deref().unwrap_or_default(), &[prefix]);
    }
    for (path, ids, prefix) in [
        ("vpc.controlPlaneSubnetIDs", &vpc.control_plane_subnet_ids, "subnet"),
        ("vpc.controlPlaneSecurityGroupIDs", &vpc.control_plane_security_group_ids, "sg"),
    ] {
        ids.iter()
            .flatten()
            .enumerate()
            .for_each(|(index, id)| check.id(&at(path).index(index), id, &[prefix]));
    }
    if vpc.control_plane_security_group_ids.as_ref().is_some_and(|ids| ids.len() > 5) {
        check.fault(
            "vpc.controlPlaneSecurityGroupIDs",
            "there are too many groups",
            "EKS takes five.",
        );
    }
}

fn subnets(check: &mut Checker, vpc: &Vpc) {
    let region = check.cluster.region();
    let (mut taken, mut places): (Vec<Ipv4Net>, _) = (Vec::new(), BTreeSet::new());
    for (half, key, spec) in vpc.subnets() {
        let path = subnet_path(half, key);
        check.id(&path.key("id"), spec.id.as_deref().unwrap_or_default(), &["subnet"]);
        if let Some(text) = &spec.cidr {
            check.cidr(&path.key("cidr"), text, Some(IpFamily::V4));
        }
        let zone = spec.zone(key, region);
        if vpc.is_given() {
            if given(&spec.id).is_none() && spec.cidr.is_none() && zone.is_none() {
                check.fault(
                    &path,
                    format!("nothing says which subnet `{key}` is"),
                    "Give its id, cidr or az.",
                );
            }
            continue;
        }
        let Some((zone, cidr)) = zone.zip(spec.cidr()) else {
            let help =
                "Give its cidr and zone. For a VPC of yours, give vpc.id or the subnet's id.";
            check.fault(&path, format!("subnet `{key}` cannot be made as it stands"), help);
            continue;
        };
        check.zone(&path, zone);
        let whole = vpc.cidr().unwrap_or(DEFAULT_CIDR);
        if !whole.contains(&cidr) || cidr.prefix_len() > 28 {
            let help = "Use a part of vpc.cidr, no smaller than a /28.";
            check.fault(&path.key("cidr"), format!("{cidr} cannot be a subnet of {whole}"), help);
        } else if let Some(other) = taken.iter().find(|other| overlap(**other, cidr)) {
            check.fault(
                &path.key("cidr"),
                format!("{cidr} overlaps {other}"),
                "Give each its own range.",
            );
        } else if !places.insert((half, zone)) {
            let message = format!("there are two {} subnets in {zone}", half.key());
            check.fault(&path, message, "A new VPC has one of each kind in a zone.");
        } else {
            taken.push(cidr);
        }
    }
    if !places.is_empty() && places.len() == vpc.subnets().count() {
        let zones =
            |half| places.iter().filter(|it| it.0 == half).map(|it| it.1).collect::<Vec<_>>();
        let (public, private) = (zones(Topology::Public), zones(Topology::Private));
        let is_private = check.cluster.config.is_fully_private();
        if private.len() < 2 || if is_private { !public.is_empty() } else { public != private } {
            let help = "Give a private subnet in two zones or more, and a public one in each of the same, unless the cluster is fully private.";
            check.fault("vpc.subnets", "these subnets do not make a VPC for a cluster", help);
        }
    }
}

/// Fields that exclude each other, and those that have no effect where they stand.
fn clashes(check: &mut Checker, vpc: &Vpc) {
    let config = &check.cluster.config;
    let (is_given, is_private) = (vpc.is_given(), config.is_fully_private());
    let (is_ipv6, is_ipv4) =
        (config.ip_family() == Some(IpFamily::V6), config.ip_family() == Some(IpFamily::V4));
    let has_local = given_list(&config.local_zones).is_some();
    let groups = given_list(&vpc.control_plane_security_group_ids).is_some();
    let extra_v6 = given_list(&vpc.extra_ipv6_cidrs).is_some();
    let (has_pool, allocates) =
        (given(&vpc.ipv6_cidr).is_some(), vpc.auto_allocate_ipv6 == Some(true));
    let is_spread = vpc.nat_mode() == Some(NatMode::HighlyAvailable);
    let (yours, ipv6, private) = ("a VPC of yours", "an IPv6 cluster", "a fully private cluster");
    for (clashes, path, other) in [
        (has_local && is_given, "localZones", yours),
        (has_local && is_ipv6, "localZones", ipv6),
        (has_local && is_private, "localZones", private),
        (has_local && is_spread, "localZones", "a HighlyAvailable NAT"),
        (has_pool && is_given, "vpc.ipv6Cidr", yours),
        (has_pool && is_ipv4, "vpc.ipv6Cidr", "an IPv4 cluster"),
        (extra_v6 && is_ipv4, "vpc.extraIPv6CIDRs", "an IPv4 cluster"),
        (vpc.hostname_type.is_some() && is_given, "vpc.hostnameType", yours),
        (allocates && is_ipv6, "vpc.autoAllocateIPv6", ipv6),
        (vpc.nat_mode().is_some() && is_ipv6 && !is_given, "vpc.nat", ipv6),
        (
            groups && given(&vpc.security_group).is_some(),
            "vpc.securityGroup",
            "`controlPlaneSecurityGroupIDs`",
        ),
        (
            vpc.control_plane_on_private_subnets == Some(true)
                && given_list(&vpc.control_plane_subnet_ids).is_some(),
            "vpc.controlPlaneOnPrivateSubnets",
            "`controlPlaneSubnetIDs`",
        ),
    ] {
        check.clash(clashes, path, other);
    }
    if vpc.manage_shared_node_security_group_rules == Some(false)
        && given(&vpc.shared_node_security_group).is_none()
    {
        let message = "without these rules, self-managed nodes cannot reach the cluster";
        check.fault(
            "vpc.manageSharedNodeSecurityGroupRules",
            message,
            "Turn them off only for a sharedNodeSecurityGroup of yours.",
        );
    }
    let makes_nat = vpc.nat_mode().is_some_and(|mode| mode != NatMode::Disable);
    for (is_set, path) in [(makes_nat, "vpc.nat"), (allocates, "vpc.autoAllocateIPv6")] {
        if is_set && (is_given || is_private) {
            let place = if is_given { yours } else { private };
            check.warn(path, format!("`{path}` has no effect in {place}"), "Remove it.");
        }
    }
}

fn endpoints(check: &mut Checker, vpc: &Vpc) {
    let config = &check.cluster.config;
    let (endpoints, is_private) =
        (vpc.cluster_endpoints.unwrap_or_default(), config.is_fully_private());
    if endpoints.public_access == Some(false)
        && endpoints.private_access != Some(true)
        && !is_private
    {
        let help = "Set privateAccess: true, or leave publicAccess on.";
        check.fault(
            "vpc.clusterEndpoints.publicAccess",
            "the cluster would have no endpoint",
            help,
        );
    }
    check.clash(
        is_private && endpoints.private_access == Some(false),
        "vpc.clusterEndpoints.privateAccess",
        "a fully private cluster, when it is off",
    );
    if given_list(&vpc.public_access_cidrs).is_some()
        && !endpoints.public_access.unwrap_or(!is_private)
    {
        let message = "these ranges have no effect while the public endpoint is off";
        check.warn("vpc.publicAccessCIDRs", message, "Remove them, or set publicAccess: true.");
    }

    let private = config.private_cluster.clone().unwrap_or_default();
    let path = "privateCluster.additionalEndpointServices";
    let skips = private.skip_endpoint_creation == Some(true);
    let services = given_list(&private.additional_endpoint_services).unwrap_or_default();
    check.clash(skips && !services.is_empty(), path, "`skipEndpointCreation`");
    check.distinct(&at(path), services);
    for (index, name) in services.iter().enumerate() {
        if name.is_empty()
            || !name
                .bytes()
                .all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b".-".contains(&b))
        {
            check.fault(
                &at(path).index(index),
                format!("`{name}` is not a service"),
                "Give a short name, such as logs.",
            );
        } else if !EKSCTL_ENDPOINTS.contains(&name.as_str()) {
            let help = format!(
                "keelctl makes the endpoint, but eksctl takes only {}.",
                EKSCTL_ENDPOINTS.join(", ")
            );
            check.warn(&at(path).index(index), format!("eksctl would reject `{name}`"), help);
        }
    }
    if !is_private && (skips || !services.is_empty()) {
        check.warn(
            "privateCluster",
            "these settings have no effect unless `enabled` is true",
            "Set it, or remove them.",
        );
    }
}

fn services(check: &mut Checker, vpc: &Vpc) {
    let Some(network) = &check.cluster.config.kubernetes_network_config else { return };
    let is_ipv6 = network.ip_family == Some(IpFamily::V6);
    if let Some(text) = given(&network.service_ipv4_cidr) {
        let field = "kubernetesNetworkConfig.serviceIPv4CIDR";
        check.clash(is_ipv6, field, "an IPv6 cluster");
        match check.cidr(&at(field), text, Some(IpFamily::V4)) {
            Some(IpNet::V4(net))
                if !(net.addr().is_private()
                    && net.broadcast().is_private()
                    && (12..=24).contains(&net.prefix_len())) =>
            {
                let help = "Use a /12 to /24 inside 10.0.0.0/8, 172.16.0.0/12 or 192.168.0.0/16.";
                check.fault(field, format!("EKS cannot give Services {net}"), help);
            }
            Some(net) if vpc.cidr().is_some_and(|whole| overlap(whole, net)) => {
                check.fault(
                    field,
                    format!("{net} overlaps the VPC"),
                    "Use a range outside vpc.cidr.",
                );
            }
            _ => {}
        }
    }
    if let Some(text) = given(&network.service_ipv6_cidr) {
        let field = "kubernetesNetworkConfig.serviceIPv6CIDR";
        check.clash(!is_ipv6, field, "an IPv4 cluster");
        check.cidr(&at(field), text, Some(IpFamily::V6));
    }
}
