//! Finding and checking the VPC, subnets and security groups that the file names.

use keelctl_manifest::FieldPath;
use keelctl_plan::listed;

use super::baseline::VpcBaseline;
use crate::network::link::Link;
use crate::network::model::VpcExports;
use crate::network::observe::LiveSubnet;
use crate::network::spec::{IpFamily, SubnetSpec, Vpc, subnet_path};
use crate::network::topology::Topology;
use crate::values::given;
use crate::{Context, Draft};

/// The live subnets that an entry of `vpc.subnets` could mean.
pub fn candidates(cx: Context, key: &str, spec: &SubnetSpec) -> Vec<String> {
    let zone = spec.zone(key, cx.cluster.region());
    let fits = |(id, subnet): &(&String, &LiveSubnet)| {
        given(&spec.id).is_none_or(|it| it == *id)
            && zone.is_none_or(|it| it == subnet.zone)
            && spec.cidr().is_none_or(|it| Some(it) == subnet.cidr)
    };
    cx.network.subnets.iter().filter(fits).map(|(id, _)| id.clone()).collect()
}

/// The one live subnet that an entry means. If there is not just one, that is reported.
pub fn find_subnet(
    cx: Context,
    draft: &mut Draft,
    half: Topology,
    key: &str,
    spec: &SubnetSpec,
) -> Option<String> {
    let (network, mut found) = (cx.network, candidates(cx, key, spec));
    let named = given(&spec.id).and_then(|id| network.subnets.get_key_value(id));
    let (message, help) = match (found.len(), named) {
        (1, _) => return found.pop(),
        (0, Some((id, LiveSubnet { zone, cidr, .. }))) => (
            format!("{id} is {} in {zone}, which is not what this says", listed(cidr)),
            "Correct the entry, or give only the id.",
        ),
        (0, None) => (
            format!("{} has no such subnet", listed(&network.id)),
            "All of a cluster's subnets are in one VPC.",
        ),
        _ => (format!("this could be any of {}", listed(found)), "Give its id."),
    };
    draft.reject(cx, &subnet_path(half, key), message, help);
    None
}

/// The VPC and subnets of a new cluster, if they are as the file says and fit for it.
pub fn given_exports(cx: Context, draft: &mut Draft, vpc: &Vpc) -> Option<VpcExports> {
    let (network, config) = (cx.network, &cx.cluster.config);
    let list = FieldPath::dotted("vpc.subnets");
    let Some(id) = &network.id else {
        let (path, what) = given(&vpc.id)
            .map_or((list, "none of these subnets".to_owned()), |id| {
                (FieldPath::dotted("vpc.id"), format!("no VPC {id}"))
            });
        draft.reject(
            cx,
            &path,
            format!("{} has {what}", cx.cluster.region()),
            "Check the ID, the region and the account.",
        );
        return None;
    };
    if let Some(cidr) = vpc.cidr().filter(|it| !network.ranges.contains(&(*it).into())) {
        draft.reject(
            cx,
            "vpc.cidr",
            format!("{id} has no range {cidr}"),
            format!("It has {}.", network.cidr),
        );
    }
    let mut exports =
        VpcExports { vpc: Link::Given(id.clone()), public: Vec::new(), private: Vec::new() };
    let mut is_whole = true;
    for (half, key, spec) in vpc.subnets() {
        let Some(id) = find_subnet(cx, draft, half, key, spec) else {
            is_whole = false;
            continue;
        };
        let (path, subnet, link) =
            (subnet_path(half, key), &network.subnets[&id], Link::Given(id.clone()));
        if exports.public.contains(&link) || exports.private.contains(&link) {
            draft.reject(cx, &path, format!("{id} is listed twice"), "Remove one.");
        } else if config.ip_family() == Some(IpFamily::V6) && !subnet.has_ipv6 {
            draft.reject(
                cx,
                &path,
                format!("{id} has no IPv6 range"),
                "An IPv6 cluster needs one in every subnet.",
            );
        } else if subnet.is_dead_end && !config.is_fully_private() {
            draft.notice(
                &cx.address().join("vpc"),
                format!("{id} has no default route, so nodes there need VPC endpoints to join"),
            );
        }
        if half == Topology::Public { &mut exports.public } else { &mut exports.private }
            .push(link);
    }
    if is_whole && config.is_fully_private() && exports.private.is_empty() {
        draft.reject(
            cx,
            &list,
            "a fully private cluster needs private subnets",
            "List them in vpc.subnets.private.",
        );
    }
    is_whole.then_some(exports)
}

pub fn check_security_groups(cx: Context, draft: &mut Draft, base: VpcBaseline, vpc: &Vpc) {
    let single = [
        ("securityGroup", &vpc.security_group),
        ("sharedNodeSecurityGroup", &vpc.shared_node_security_group),
    ];
    let path = FieldPath::dotted("vpc");
    let single = single
        .into_iter()
        .filter_map(|(field, id)| Some((path.key(field), given(id).filter(|_| base.is_new)?)));
    let listed = vpc.control_plane_security_group_ids.iter().flatten().enumerate();
    for (path, id) in single.chain(
        listed.map(|(index, id)| (path.key("controlPlaneSecurityGroupIDs").index(index), id)),
    ) {
        if !cx.network.security_groups.contains(id) {
            draft.reject(
                cx,
                &path,
                format!("{id} is not a security group of the cluster's VPC"),
                base.how_to_name_parts(),
            );
        }
    }
}
