//! Refusing edits to what is settled when a cluster is made.

use std::collections::BTreeSet;
use std::fmt::Display;

use keelctl_plan::{listed, word};

use super::inputs::Baseline;
use crate::network::{Ipv6, Layout, nets};
use crate::values::given;
use crate::{Context, ControlPlane, Draft};

pub fn check_fixed(
    cx: Context,
    draft: &mut Draft,
    base: &Baseline,
    live: &ControlPlane,
    layout: &Layout,
) {
    let (config, applied) = (&cx.cluster.config, &base.applied);
    let iam = config.iam.clone().unwrap_or_default();
    let access = config.access_config.clone().unwrap_or_default();
    let (was_admin, is_admin) = (
        applied.create_only.creator_is_admin.unwrap_or(true),
        access.bootstrap_cluster_creator_admin_permissions,
    );
    let addresses = config.kubernetes_network_config.clone().unwrap_or_default();
    let services = listed(nets(&live.service_cidr));
    let of_control_plane = [
        changed("iam.serviceRoleARN", listed(&live.role_arn), given(&iam.service_role_arn)),
        changed("bootstrapClusterCreatorAdminPermissions", was_admin, is_admin),
        changed("ipFamily", word(live.ip_family), addresses.ip_family.map(word)),
        changed("serviceIPv4CIDR", &services, nets(&addresses.service_ipv4_cidr).first()),
        changed("serviceIPv6CIDR", &services, nets(&addresses.service_ipv6_cidr).first()),
    ];

    let (applied, vpc) = (&applied.vpc, config.vpc.clone().unwrap_or_default());
    let is_private = config.private_cluster.as_ref().and_then(|it| it.enabled);
    let new_cidr = vpc.cidr().filter(|it| !cx.network.ranges.contains(&(*it).into()));
    // Their order mattered only when the subnets were cut.
    let zones: BTreeSet<_> =
        layout.public.iter().chain(&layout.private).map(|it| &it.zone).collect();
    let wanted_zones = config.zones().map(|it| listed(BTreeSet::from_iter(it)));
    let (cidr, pool) = match applied.own.as_ref().map(|it| &it.ipv6) {
        Some(Ipv6::Family(Some((cidr, pool)))) => (cidr.as_str(), pool.as_str()),
        _ => ("none", "none"),
    };
    let of_vpc = [
        changed("privateCluster.enabled", applied.is_fully_private, is_private),
        changed("vpc.id", base.links.shown(&applied.exports.vpc), given(&vpc.id)),
        changed("vpc.cidr", &layout.cidr, new_cidr),
        changed("availabilityZones", listed(zones), wanted_zones),
        changed("vpc.ipv6Cidr", cidr, given(&vpc.ipv6_cidr)),
        changed("vpc.ipv6Pool", pool, given(&vpc.ipv6_pool)),
    ];
    let address = cx.address().join("vpc");
    let hint = "keelctl never replaces one. Put the value back, or make a cluster of another name.";
    of_control_plane.iter().flatten().for_each(|it| draft.refuse(&cx.address(), it, hint));
    of_vpc.iter().flatten().for_each(|it| draft.refuse(&address, it, hint));

    for (field, link, in_file) in [
        ("securityGroup", &applied.security.control_plane, &vpc.security_group),
        ("sharedNodeSecurityGroup", &applied.security.shared, &vpc.shared_node_security_group),
    ] {
        let now = base.links.shown(link);
        if let Some(id) = given(in_file).filter(|id| **id != now) {
            let reason = format!(
                "vpc.{field} cannot change from {now} to {id}, since node groups are built on it"
            );
            draft.refuse(&address, reason, "Put the value back. `controlPlaneSecurityGroupIDs` and a group's `securityGroups` can change.");
        }
    }
}

/// The reason for a refusal, if the file gives the field another value than it has now.
fn changed(field: &str, now: impl Display, in_file: Option<impl Display>) -> Option<String> {
    let wanted = in_file?.to_string();
    (wanted != now.to_string())
        .then(|| format!("changing {field} from {now} to {wanted} would replace the control plane"))
}
