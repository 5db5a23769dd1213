//! What a new cluster's network gets where its files are silent.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_manifest::FieldPath;
use keelctl_plan::listed;

use super::given_vpc::given_exports;
use crate::network::link::Link;
use crate::network::model::{DEFAULT_CIDR, Ipv6, OwnVpc, Security, Slots, VpcModel};
use crate::network::spec::{IpFamily, NatMode, Vpc};
use crate::network::template::connections::{CONTROL_PLANE_GROUP, SHARED_GROUP};
use crate::network::topology::Topology;
use crate::values::given;
use crate::{Context, Draft};

/// The VPC with all that is settled at creation, and the defaults for the rest.
pub fn default_vpc(cx: Context, draft: &mut Draft) -> Option<VpcModel> {
    let vpc = cx.cluster.config.vpc.clone().unwrap_or_default();
    let own = if vpc.is_given() { None } else { Some(new_network(cx, draft, &vpc)?) };
    let link = |id: Option<&String>, own| id.cloned().map_or(Link::own(own), Link::Given);
    let first_group = vpc.control_plane_security_group_ids.iter().flatten().next();
    Some(VpcModel {
        exports: own.as_ref().map(OwnVpc::exports).or_else(|| given_exports(cx, draft, &vpc))?,
        own,
        security: Security {
            control_plane: link(given(&vpc.security_group).or(first_group), CONTROL_PLANE_GROUP),
            shared: link(given(&vpc.shared_node_security_group), SHARED_GROUP),
            joins_groups: true,
            extra: Slots::default(),
            extra_ipv6: Slots::default(),
        },
        is_fully_private: cx.cluster.config.is_fully_private(),
        endpoints: BTreeMap::new(),
        remote: None,
    })
}

fn new_network(cx: Context, draft: &mut Draft, vpc: &Vpc) -> Option<OwnVpc> {
    let (config, region) = (&cx.cluster.config, cx.cluster.region());
    let (is_private, is_ipv6) =
        (config.is_fully_private(), config.ip_family() == Some(IpFamily::V6));
    let pool = given(&vpc.ipv6_cidr).cloned().zip(given(&vpc.ipv6_pool).cloned());
    for (field, is_set) in [
        ("vpc.ipv6Cidr", pool.is_some()),
        ("vpc.extraIPv6CIDRs", vpc.extra_ipv6_cidrs.iter().flatten().count() > 0),
    ] {
        if is_set && !is_ipv6 {
            draft.reject(
                cx,
                field,
                "this is for an IPv6 cluster",
                "Set kubernetesNetworkConfig.ipFamily: IPv6, or remove it.",
            );
        }
    }
    let drawn = vpc.subnets().filter_map(|(half, key, spec)| {
        Some(((half, spec.zone(key, region)?.to_owned()), spec.cidr()?))
    });
    let mut network = OwnVpc {
        cidr: vpc.cidr().unwrap_or(DEFAULT_CIDR),
        zones: Vec::new(),
        local_zones: Vec::new(),
        subnets: drawn.collect(),
        nat: if is_private { NatMode::Disable } else { NatMode::Single },
        ipv6: if is_ipv6 { Ipv6::Family(pool) } else { Ipv6::None },
        hostname_type: vpc.hostname_type.unwrap_or_default(),
    };
    let halves = if is_private { &[Topology::Private][..] } else { &Topology::BOTH };
    if network.subnets.is_empty() {
        (network.zones, network.local_zones) =
            (new_zones(cx, draft)?, config.local_zones.clone().unwrap_or_default());
        network.cut(halves);
    } else {
        // In the order in which the template will be read back.
        let first = network.subnets.iter().filter(|((half, _), _)| *half == halves[0]);
        network.zones = first
            .map(|((_, zone), cidr)| (cidr, zone.clone()))
            .collect::<BTreeMap<_, _>>()
            .into_values()
            .collect();
        for zone in network.zones.iter().filter(|zone| !cx.catalog.zones.contains(*zone)) {
            let help = format!("It can use {}.", listed(&cx.catalog.zones));
            draft.reject(cx, "vpc.subnets", format!("EKS cannot use {zone}"), help);
        }
    }
    if network.subnets.values().any(|subnet| subnet.prefix_len() > 28) {
        draft.reject(
            cx,
            "vpc.cidr",
            format!("{} is too small for so many zones", network.cidr),
            "Use a larger range.",
        );
    }
    Some(network)
}

fn new_zones(cx: Context, draft: &mut Draft) -> Option<Vec<String>> {
    let (catalog, region) = (cx.catalog, cx.cluster.region());
    let path = FieldPath::dotted("availabilityZones");
    if let Some(zones) = cx.cluster.config.zones() {
        for (index, zone) in
            zones.iter().enumerate().filter(|(_, zone)| !catalog.zones.contains(*zone))
        {
            draft.reject(
                cx,
                &path.index(index),
                format!("EKS cannot use {zone}"),
                format!("It can use {}.", listed(&catalog.zones)),
            );
        }
        return Some(zones.to_vec());
    }

    // Unlike eksctl's random pick, this one is the same for `plan`, `render` and `apply`.
    let groups = || cx.cluster.groups().map(|(_, group)| group);
    let pinned: BTreeSet<&String> =
        groups().filter_map(|group| group.places()).flat_map(|(_, places)| places).collect();
    let is_pinned = |zone: &&String| pinned.contains(zone);
    let misfits = |zone: &str| {
        groups().filter(|group| !catalog.offers(&group.instance_types(), zone)).count()
    };
    let mut zones: Vec<&String> = catalog.zones.iter().collect();
    zones.sort_by_key(|zone| (!is_pinned(zone), misfits(zone)));
    let usual = if region == "us-east-1" { 2 } else { 3 };
    zones.truncate(zones.iter().copied().filter(is_pinned).count().max(usual));
    zones.sort();
    if zones.len() < 2 {
        draft.reject(
            cx,
            "metadata.region",
            format!("{region} has fewer than two zones for EKS"),
            "Choose another region.",
        );
        return None;
    }
    Some(zones.into_iter().cloned().collect())
}
