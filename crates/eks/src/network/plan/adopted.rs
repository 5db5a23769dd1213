//! The network of a cluster that has no stack of ours. Nothing in it is ever changed.

use std::collections::BTreeSet;

use super::given_vpc::find_subnet;
use crate::network::layout::{ExportedSubnet, GivenIds, Layout};
use crate::network::link::Link;
use crate::network::observe::LiveNetwork;
use crate::network::topology::Topology;
use crate::values::given;
use crate::{Cluster, Context, ControlPlane, Draft, Live};

/// The layout that the cluster has in use. The control plane's subnets may have no way out, so they
/// count only where its groups have too few.
pub fn layout_in_use(
    cluster: &Cluster,
    network: &LiveNetwork,
    live: &Live,
    plane: &ControlPlane,
) -> Layout {
    let [public, private] = Topology::BOTH.map(|half| {
        let is_in_half = |id: &&String| {
            let is_public = network.subnets.get(*id).map(|it| it.gives_public_addresses);
            is_public == Some(half == Topology::Public)
        };
        let of_groups = live.eks_groups().flat_map(|it| &it.subnets);
        let mut ids: BTreeSet<&String> = of_groups.filter(is_in_half).collect();
        if ids.is_empty() {
            let of_plane = plane.settings.placement.subnets.iter().filter_map(Link::given);
            ids.extend(of_plane.filter(is_in_half));
        }
        let mut subnets: Vec<_> = ids.into_iter().map(|id| network.exported(id)).collect();
        subnets.sort_by(|a, b| a.zone.cmp(&b.zone));
        subnets
    });
    let group = plane.security_group.clone().unwrap_or_default();
    let given = GivenIds {
        vpc: plane.vpc_id.clone().unwrap_or_default(),
        control_plane_group: group.clone(),
        shared_group: group.clone(),
        cluster_group: group,
    };
    Layout {
        public,
        private,
        given: Some(given),
        ip_family: plane.ip_family,
        ..network.layout(cluster, &Default::default())
    }
}

/// The same, with the subnets and security groups that the file names in place of those.
pub fn adopted_layout(cx: Context, draft: &mut Draft, plane: &ControlPlane) -> Layout {
    let mut layout = layout_in_use(cx.cluster, cx.network, cx.live, plane);
    let Some(vpc) = &cx.cluster.config.vpc else { return layout };
    if vpc.subnets().next().is_some() {
        (layout.public, layout.private) = Default::default();
    }
    for (half, key, spec) in vpc.subnets() {
        let Some(id) = find_subnet(cx, draft, half, key, spec) else { continue };
        let list = if half == Topology::Public { &mut layout.public } else { &mut layout.private };
        list.push(ExportedSubnet { alias: Some(key.clone()), ..cx.network.exported(&id) });
    }
    let Some(ids) = &mut layout.given else { return layout };
    if let Some(id) = given(&vpc.security_group).filter(|id| **id != ids.cluster_group) {
        if !plane.settings.placement.groups.contains(&Link::Given(id.clone())) {
            let message = format!("the control plane does not have {id}");
            draft.reject(
                cx,
                "vpc.securityGroup",
                message,
                "Name one that it has, or leave this out.",
            );
        }
        ids.control_plane_group.clone_from(id);
    }
    if let Some(id) = given(&vpc.shared_node_security_group) {
        if !cx.network.security_groups.contains(id) {
            let message = format!("{id} is not a security group of the cluster's VPC");
            draft.reject(cx, "vpc.sharedNodeSecurityGroup", message, "Check the ID.");
        }
        ids.shared_group.clone_from(id);
    }
    layout
}
