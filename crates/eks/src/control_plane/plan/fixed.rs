//! Refusing edits to what is settled when a cluster is made.

use std::collections::BTreeSet;
use std::fmt::Display;

use keelctl_plan::{Address, listed, word};

use super::inputs::Baseline;
use crate::context::Context;
use crate::draft::Draft;
use crate::live::eks::ControlPlane;
use crate::network::layout::Layout;
use crate::network::model::Ipv6;
use crate::network::spec::{given, nets};

fn keep(
    draft: &mut Draft,
    address: &Address,
    field: &str,
    now: impl Display,
    in_file: Option<impl Display>,
) {
    if let Some(wanted) = in_file.map(|it| it.to_string()).filter(|it| *it != now.to_string()) {
        let reason =
            format!("changing {field} from {now} to {wanted} would replace the control plane");
        draft.refuse(
            address,
            reason,
            "keelctl never replaces one. Put the value back, or make a cluster of another name.",
        );
    }
}

pub fn check_fixed(
    cx: Context,
    draft: &mut Draft,
    base: &Baseline,
    live: &ControlPlane,
    layout: &Layout,
) {
    let (config, applied) = (&cx.cluster.config, &base.applied);
    let (address, iam) = (&cx.address(), config.iam.clone().unwrap_or_default());
    keep(
        draft,
        address,
        "iam.serviceRoleARN",
        listed(&live.role_arn),
        given(&iam.service_role_arn),
    );
    let creator =
        config.access_config.as_ref().and_then(|it| it.bootstrap_cluster_creator_admin_permissions);
    keep(
        draft,
        address,
        "bootstrapClusterCreatorAdminPermissions",
        applied.create_only.creator_is_admin.unwrap_or(true),
        creator,
    );
    let addresses = config.kubernetes_network_config.clone().unwrap_or_default();
    keep(draft, address, "ipFamily", word(live.ip_family), addresses.ip_family.map(word));
    for (field, text) in [
        ("serviceIPv4CIDR", &addresses.service_ipv4_cidr),
        ("serviceIPv6CIDR", &addresses.service_ipv6_cidr),
    ] {
        keep(draft, address, field, listed(nets(&live.service_cidr)), nets(text).first());
    }

    let (address, vpc, network) =
        (&address.join("vpc"), config.vpc.clone().unwrap_or_default(), cx.network);
    keep(
        draft,
        address,
        "privateCluster.enabled",
        applied.vpc.is_fully_private,
        config.private_cluster.as_ref().and_then(|it| it.enabled),
    );
    keep(draft, address, "vpc.id", base.links.shown(&applied.vpc.exports.vpc), given(&vpc.id));
    keep(
        draft,
        address,
        "vpc.cidr",
        &layout.cidr,
        vpc.cidr().filter(|it| !network.ranges.contains(&(*it).into())),
    );
    // Their order mattered only when the subnets were cut.
    let zones: BTreeSet<&String> =
        layout.public.iter().chain(&layout.private).map(|it| &it.zone).collect();
    keep(
        draft,
        address,
        "availabilityZones",
        listed(zones),
        config.zones().map(|it| listed(it.iter().collect::<BTreeSet<_>>())),
    );
    let (cidr, pool) = match applied.vpc.own.as_ref().map(|it| &it.ipv6) {
        Some(Ipv6::Family(Some((cidr, pool)))) => (cidr.as_str(), pool.as_str()),
        _ => ("none", "none"),
    };
    keep(draft, address, "vpc.ipv6Cidr", cidr, given(&vpc.ipv6_cidr));
    keep(draft, address, "vpc.ipv6Pool", pool, given(&vpc.ipv6_pool));
    for (field, link, in_file) in [
        ("securityGroup", &applied.vpc.security.control_plane, &vpc.security_group),
        ("sharedNodeSecurityGroup", &applied.vpc.security.shared, &vpc.shared_node_security_group),
    ] {
        let now = base.links.shown(link);
        if let Some(id) = given(in_file).filter(|id| **id != now) {
            let reason = format!(
                "vpc.{field} cannot change from {now} to {id}, since node groups are built on it"
            );
            draft.refuse(address, reason, "Put the value back. `controlPlaneSecurityGroupIDs` and a group's `securityGroups` can change.");
        }
    }
}
