//! From the file to the VPC and what the stack puts in it.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_manifest::FieldPath;
use keelctl_plan::listed;

use super::baseline::VpcBaseline;
use super::given_vpc::check_security_groups;
use crate::network::link::Link;
use crate::network::model::{Ipv6, OwnVpc, RemoteRoutes, Security, VpcEndpoint, VpcModel};
use crate::network::observe::IDENTITY_SERVICE;
use crate::network::spec::{NatMode, Vpc, nets, overlap};
use crate::network::template::vpc::private_route_table;
use crate::network::topology::Topology;
use crate::values::given;
use crate::{Context, Draft};

/// What the rest of the cluster needs of its network.
pub struct NetworkNeeds {
    /// What runs in the private subnets beside node groups, in words.
    pub private_workloads: Vec<String>,
    /// Whether the control plane is to send logs.
    pub has_logging: bool,
    pub has_pod_identity: bool,
}

/// The network that the files ask for.
pub fn wanted_vpc(
    cx: Context,
    draft: &mut Draft,
    base: VpcBaseline,
    needs: &NetworkNeeds,
) -> VpcModel {
    VpcModel {
        exports: base.applied.exports.clone(),
        is_fully_private: base.applied.is_fully_private,
        own: wanted_own_vpc(cx, draft, base, needs),
        security: wanted_security(cx, draft, base),
        endpoints: wanted_vpc_endpoints(cx, draft, base, needs),
        remote: wanted_remote_routes(cx, draft, base),
    }
}

fn wanted_own_vpc(
    cx: Context,
    draft: &mut Draft,
    base: VpcBaseline,
    needs: &NetworkNeeds,
) -> Option<OwnVpc> {
    let (config, applied) = (&cx.cluster.config, base.applied);
    let Some(mut network) = applied.own.clone() else {
        check_fixed_network(cx, draft, base);
        return None;
    };
    if let Some(vpc) = &config.vpc {
        network.hostname_type = vpc.hostname_type.unwrap_or_default();
        if network.has(Topology::Public) && !network.is_ipv6_family() {
            network.ipv6 =
                if vpc.auto_allocate_ipv6 == Some(true) { Ipv6::Extra } else { Ipv6::None };
            network.nat = vpc.nat_mode().unwrap_or_default();
        } else if !base.is_new {
            check_fixed_routing(cx, draft, vpc, network.nat, network.has(Topology::Public));
        }
    }
    if network.nat == NatMode::Disable
        && applied.own.as_ref().is_some_and(|was| was.nat != network.nat)
    {
        check_nobody_needs_nat(cx, draft, base, needs);
    }
    if let Some(zones) = &config.local_zones {
        set_local_zones(cx, draft, base, &mut network, zones);
    }
    Some(network)
}

/// A VPC that is the user's, or that an old eksctl laid out, is not edited.
fn check_fixed_network(cx: Context, draft: &mut Draft, base: VpcBaseline) {
    let vpc = cx.cluster.config.vpc.clone().unwrap_or_default();
    let has_local = cx.cluster.config.local_zones.as_ref().is_some_and(|zones| !zones.is_empty());
    // What has no effect in a VPC that the file names has had its warning.
    if vpc.is_given() && base.applied.exports.is_given() {
        return;
    }
    let outputs = cx.live.stack.as_ref().map(|stack| &stack.outputs);
    let nat = outputs
        .and_then(|it| keelctl_plan::from_word(it.get("FeatureNATMode")?))
        .unwrap_or_default();
    let edits_nat = vpc.nat_mode().is_some_and(|mode| mode != nat);
    if edits_nat || has_local || vpc.auto_allocate_ipv6 == Some(true) || vpc.hostname_type.is_some()
    {
        let reason = "this VPC is not in the cluster's stack, or not laid out as keelctl does it";
        draft.refuse(
            &cx.address().join("vpc"),
            reason,
            "Remove localZones, and nat, autoAllocateIPv6 and hostnameType from `vpc`.",
        );
    }
}

fn check_fixed_routing(cx: Context, draft: &mut Draft, vpc: &Vpc, nat: NatMode, is_ipv6: bool) {
    let asks =
        vpc.nat_mode().is_some_and(|mode| mode != nat) || vpc.auto_allocate_ipv6 == Some(true);
    if asks && !cx.cluster.config.is_fully_private() {
        let kind = if is_ipv6 { "an IPv6" } else { "a fully private" };
        draft.refuse(
            &cx.address().join("vpc"),
            format!("the routing of {kind} cluster is fixed"),
            "Remove nat and autoAllocateIPv6 from `vpc`.",
        );
    }
}

fn check_nobody_needs_nat(cx: Context, draft: &mut Draft, base: VpcBaseline, needs: &NetworkNeeds) {
    let private = base
        .applied
        .exports
        .private
        .iter()
        .filter_map(|link| base.links.real(link).given().cloned());
    let mut stranded =
        users_of_subnets(cx, &private.collect::<Vec<_>>(), &Topology::Private.output());
    stranded.extend(needs.private_workloads.iter().cloned());
    if !stranded.is_empty() {
        let reason = format!(
            "without NAT, the private nodes of {} would lose their way out",
            listed(stranded)
        );
        draft.refuse(
            &cx.address().join("vpc"),
            reason,
            "Move or remove those groups in one apply, and disable NAT in the next.",
        );
    }
}

/// The live groups that are in any of these subnets, or import the cluster's `output`.
fn users_of_subnets(cx: Context, ids: &[String], output: &str) -> BTreeSet<String> {
    let live = cx.live;
    let managed = live.eks_groups().filter(|group| group.subnets.iter().any(|id| ids.contains(id)));
    let others =
        live.groups.iter().filter(|group| !group.is_managed() && group.may_hold_nodes()).filter(
            |group| {
                // The template of one that is not in the files was not read, so it may be anywhere.
                group.template(cx.templates).map(ToString::to_string).is_none_or(|template| {
                    template.contains(&format!("::{output}"))
                        || ids.iter().any(|id| template.contains(id))
                })
            },
        );
    managed
        .map(|group| group.name.clone())
        .chain(others.map(|group| group.actual_name.clone()))
        .collect()
}

fn set_local_zones(
    cx: Context,
    draft: &mut Draft,
    base: VpcBaseline,
    network: &mut OwnVpc,
    zones: &[String],
) {
    let (path, seen, was) = (FieldPath::dotted("localZones"), cx.network, network.clone());
    for (index, zone) in zones.iter().enumerate() {
        if (base.is_new || !was.local_zones.contains(zone)) && !seen.local_zones.contains(zone) {
            draft.reject(
                cx,
                &path.index(index),
                format!("this account cannot use {zone}"),
                "Check its name, and opt in to its zone group in EC2.",
            );
        }
    }
    let taken: Vec<_> = seen.subnets.values().filter_map(|subnet| subnet.cidr).collect();
    if !network.set_local_zones(zones, &taken) {
        draft.reject(
            cx,
            &path,
            format!("{} has no room for more subnets", network.cidr),
            "List fewer local zones.",
        );
    }
    if network.local_zones == was.local_zones {
        return;
    }
    if network.is_ipv6_family() || !network.has(Topology::Public) {
        draft.reject(
            cx,
            &path,
            "an IPv6 or fully private cluster cannot have local zones",
            "Remove them.",
        );
    }
    let places = Topology::BOTH
        .into_iter()
        .flat_map(|half| was.local_zones.iter().map(move |zone| (half, zone)));
    let leaving = places
        .filter(|(_, zone)| !zones.contains(zone))
        .map(|(half, zone)| base.links.shown(&was.subnet(half, zone)));
    let users = users_of_subnets(cx, &leaving.collect::<Vec<_>>(), "SubnetsLocalZone");
    if !users.is_empty() && !was.local_zones.is_empty() {
        let reason =
            format!("localZones cannot change while {} may use their subnets", listed(users));
        draft.refuse(
            &cx.address().join("vpc"),
            reason,
            "Remove those groups in one apply, and change the zones in the next.",
        );
    }
}

fn wanted_security(cx: Context, draft: &mut Draft, base: VpcBaseline) -> Security {
    let mut security = base.applied.security.clone();
    let Some(vpc) = &cx.cluster.config.vpc else { return security };
    check_security_groups(cx, draft, base, vpc);
    security.extra = security.extra.holding(&nets(vpc.extra_cidrs.iter().flatten()));
    security.extra_ipv6 = security.extra_ipv6.holding(&nets(vpc.extra_ipv6_cidrs.iter().flatten()));
    if security.control_plane.given().is_some()
        && !(security.extra.0.is_empty() && security.extra_ipv6.0.is_empty())
    {
        let message = "the control plane's security group is yours, and keelctl adds no rule to it";
        draft.reject(cx, "vpc", message, "Remove extraCIDRs and extraIPv6CIDRs.");
    }
    // Our own shared group gets its rules from a migration, and only when it needs them.
    if security.shared.given().is_some() {
        let by_default = given(&vpc.shared_node_security_group).is_some() || security.joins_groups;
        security.joins_groups = vpc.manage_shared_node_security_group_rules.unwrap_or(by_default);
    }
    security
}

fn wanted_vpc_endpoints(
    cx: Context,
    draft: &mut Draft,
    base: VpcBaseline,
    needs: &NetworkNeeds,
) -> BTreeMap<String, VpcEndpoint> {
    let (config, applied) = (&cx.cluster.config, base.applied);
    if !(config.is_fully_private() && applied.is_fully_private) {
        return applied.endpoints.clone();
    }
    let Some(mut names) = config.endpoint_services() else {
        if !applied.exports.is_given() {
            let message = "without endpoints, nodes in a VPC that keelctl makes cannot join";
            draft.reject(
                cx,
                "privateCluster.skipEndpointCreation",
                message,
                "This is for a VPC of yours.",
            );
        }
        return BTreeMap::new();
    };
    // eksctl adds it to a cluster that is born with logging.
    if needs.has_logging && (base.is_new || applied.endpoints.contains_key("logs")) {
        names.insert("logs");
    }
    if !names.contains(IDENTITY_SERVICE) && wants_identity_endpoint(cx, draft, base, needs) {
        names.insert(IDENTITY_SERVICE);
    }
    let endpoint = |name: &str| {
        let endpoint = applied
            .endpoints
            .get(name)
            .cloned()
            .or_else(|| new_vpc_endpoint(cx, draft, base, name));
        Some((name.to_owned(), endpoint?))
    };
    names.into_iter().filter_map(endpoint).collect()
}

/// Pods get no credentials without it, so it comes with the agent and stays as long as that.
fn wants_identity_endpoint(
    cx: Context,
    draft: &mut Draft,
    base: VpcBaseline,
    needs: &NetworkNeeds,
) -> bool {
    let has_agent = cx.live.has_identity_agent();
    if base.applied.endpoints.contains_key(IDENTITY_SERVICE) {
        return needs.has_pod_identity || has_agent;
    }
    let service = cx.network.services.get(IDENTITY_SERVICE);
    if !needs.has_pod_identity || service.is_some_and(|it| cx.network.endpoints.contains(&it.name))
    {
        return false;
    }
    // An agent that runs already may have been given an endpoint by hand.
    if has_agent {
        let message = format!(
            "its stack has no {IDENTITY_SERVICE} endpoint, which pod identities need; unless the VPC has one, list it in privateCluster.additionalEndpointServices"
        );
        draft.notice(&cx.address().join("vpc"), message);
    }
    !has_agent
}

fn new_vpc_endpoint(
    cx: Context,
    draft: &mut Draft,
    base: VpcBaseline,
    name: &str,
) -> Option<VpcEndpoint> {
    let (seen, path) = (cx.network, FieldPath::dotted("privateCluster"));
    let Some(service) = seen.services.get(name) else {
        draft.reject(
            cx,
            &path,
            format!("{} has no endpoint service named {name}", cx.cluster.region()),
            "Check the name.",
        );
        return None;
    };
    if seen.endpoints.contains(&service.name) {
        let help = "Set skipEndpointCreation: true, and keep all the endpoints yourself.";
        draft.reject(
            cx,
            &path,
            format!("{} has an endpoint for {name} already", listed(&seen.id)),
            help,
        );
        return None;
    }
    let mut places = BTreeMap::new();
    for subnet in &base.applied.exports.private {
        let zone = base.zone_of(cx, subnet).unwrap_or_default();
        if !service.is_gateway {
            // An endpoint takes one subnet in each zone.
            places.extend(service.zones.contains(&zone).then(|| (zone, subnet.clone())));
        } else if base.applied.own.is_some() {
            places.insert(zone.clone(), private_route_table(&zone));
        } else if let Some(table) =
            subnet.given().and_then(|id| seen.subnets.get(id)?.route_table.clone())
        {
            places.insert(table.clone(), Link::Given(table));
        } else {
            let message = format!(
                "{} has no route table of its own for the {name} endpoint",
                base.links.shown(subnet)
            );
            draft.reject(
                cx,
                &path,
                message,
                "keelctl adds nothing to a VPC's main table. Associate the subnet with another.",
            );
        }
    }
    Some(VpcEndpoint {
        service: service.name.clone(),
        is_gateway: service.is_gateway,
        places: places.into_values().collect(),
    })
}

fn wanted_remote_routes(cx: Context, draft: &mut Draft, base: VpcBaseline) -> Option<RemoteRoutes> {
    let (applied, was) = (base.applied, base.applied.remote.as_ref());
    let Some(config) = &cx.cluster.config.remote_network_config else { return was.cloned() };
    let (path, mut networks) = (FieldPath::dotted("remoteNetworkConfig"), config.nodes());
    if networks.is_empty() {
        return None;
    }
    networks.extend(config.pods());
    let services =
        cx.live.control_plane.as_ref().and_then(|it| it.service_cidr.as_ref()?.parse().ok());
    for taken in base.ranges(cx).into_iter().chain(services) {
        if let Some(net) = networks.iter().find(|net| overlap(**net, taken)) {
            draft.reject(
                cx,
                &path,
                format!("{net} overlaps {taken}, which the cluster uses"),
                "Remote networks need ranges of their own.",
            );
            break;
        }
    }
    let gateway = given(&config.vpc_gateway_id).cloned();
    if gateway.is_some() && applied.own.is_none() {
        draft.reject(
            cx,
            &path.key("vpcGatewayID"),
            "keelctl adds no route to this VPC",
            "Attach the gateway yourself, and remove this field.",
        );
    }
    if let Some((old, new)) = was.and_then(|it| it.gateway.as_ref()).zip(gateway.as_ref())
        && old.get(..3) != new.get(..3)
    {
        let reason = format!("the routes to {new} cannot be made while those to {old} exist");
        draft.refuse(&cx.address().join("vpc"), reason, "Apply once without vpcGatewayID first.");
    }
    if gateway.is_none() && applied.security.control_plane.given().is_some() {
        networks.clear();
    }

    let networks = was.map(|it| it.networks.clone()).unwrap_or_default().holding(&networks);
    Some(RemoteRoutes { networks, gateway })
}
