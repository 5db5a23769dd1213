//! From the file to the VPC and what the stack puts in it.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_manifest::FieldPath;
use keelctl_plan::listed;

use crate::control_plane::model::cluster::Link;
use crate::control_plane::model::settings::Settings;
use crate::control_plane::plan::settings::Views;
use crate::network::model::{Ipv6, Network, Security, VpcEndpoint};
use crate::network::spec::{NatMode, Vpc, given, nets};
use crate::network::template::vpc::private_route_table;
use crate::network::topology::Topology;
use crate::plan::Planner;

impl Planner<'_> {
    pub fn wanted_network(&mut self, views: &Views) -> Option<Network> {
        let (config, applied) = (&self.cluster.config, &views.applied);
        let Some(mut network) = applied.network.clone() else {
            self.check_fixed_network(views);
            return None;
        };
        if let Some(vpc) = &config.vpc {
            network.hostname_type = vpc.hostname_type.unwrap_or_default();
            if network.has(Topology::Public) && !network.is_ipv6_family() {
                network.ipv6 =
                    if vpc.auto_allocate_ipv6 == Some(true) { Ipv6::Extra } else { Ipv6::None };
                network.nat = vpc.nat_mode().unwrap_or_default();
            } else if !views.is_new {
                self.check_fixed_routing(vpc, network.nat, network.has(Topology::Public));
            }
        }
        if network.nat == NatMode::Disable
            && applied.network.as_ref().is_some_and(|was| was.nat != network.nat)
        {
            self.check_nobody_needs_nat(views);
        }
        if let Some(zones) = &config.local_zones {
            self.set_local_zones(views, &mut network, zones);
        }
        Some(network)
    }

    /// A VPC that is the user's, or that an old eksctl laid out, is not edited.
    fn check_fixed_network(&mut self, views: &Views) {
        let vpc = self.cluster.config.vpc.clone().unwrap_or_default();
        let has_local =
            self.cluster.config.local_zones.as_ref().is_some_and(|zones| !zones.is_empty());
        // What has no effect in a VPC that the file names has had its warning.
        if vpc.is_given() && views.applied.site.is_given() {
            return;
        }
        let outputs = self.seen.live.stack.as_ref().map(|stack| &stack.outputs);
        let nat = outputs
            .and_then(|it| keelctl_plan::from_word(it.get("FeatureNATMode")?))
            .unwrap_or_default();
        let edits_nat = vpc.nat_mode().is_some_and(|mode| mode != nat);
        if edits_nat
            || has_local
            || vpc.auto_allocate_ipv6 == Some(true)
            || vpc.hostname_type.is_some()
        {
            let reason =
                "this VPC is not in the cluster's stack, or not laid out as keelctl does it";
            self.refuse(
                &self.address().join("vpc"),
                reason,
                "Remove localZones, and nat, autoAllocateIPv6 and hostnameType from `vpc`.",
            );
        }
    }

    fn check_fixed_routing(&mut self, vpc: &Vpc, nat: NatMode, is_ipv6: bool) {
        let asks =
            vpc.nat_mode().is_some_and(|mode| mode != nat) || vpc.auto_allocate_ipv6 == Some(true);
        if asks && !self.cluster.config.is_fully_private() {
            let kind = if is_ipv6 { "an IPv6" } else { "a fully private" };
            self.refuse(
                &self.address().join("vpc"),
                format!("the routing of {kind} cluster is fixed"),
                "Remove nat and autoAllocateIPv6 from `vpc`.",
            );
        }
    }

    fn check_nobody_needs_nat(&mut self, views: &Views) {
        let private = views
            .applied
            .site
            .private
            .iter()
            .filter_map(|link| views.links.real(link).given().cloned());
        let mut stranded =
            self.users_of_subnets(&private.collect::<Vec<_>>(), &Topology::Private.output());
        stranded.extend(
            self.seen.attached.profiles.keys().map(|name| format!("Fargate profile {name}")),
        );
        stranded.extend(views.live.auto_mode.as_ref().map(|_| "Auto Mode".to_owned()));
        if !stranded.is_empty() {
            let reason = format!(
                "without NAT, the private nodes of {} would lose their way out",
                listed(stranded)
            );
            self.refuse(
                &self.address().join("vpc"),
                reason,
                "Move or remove those groups in one apply, and disable NAT in the next.",
            );
        }
    }

    /// The live groups that are in any of these subnets, or import the cluster's `output`.
    fn users_of_subnets(&self, ids: &[String], output: &str) -> BTreeSet<String> {
        let live = &self.seen.live;
        let managed =
            live.eks_groups().filter(|group| group.subnets.iter().any(|id| ids.contains(id)));
        let others =
            live.groups.iter().filter(|group| !group.is_managed && group.may_hold_nodes()).filter(
                |group| {
                    // The template of one that is not in the files was not read, so it may be anywhere.
                    self.seen.templates.get(&group.stack.name).map(ToString::to_string).is_none_or(
                        |template| {
                            template.contains(&format!("::{output}"))
                                || ids.iter().any(|id| template.contains(id))
                        },
                    )
                },
            );
        managed
            .map(|group| group.name.clone())
            .chain(others.map(|group| group.actual_name.clone()))
            .collect()
    }

    fn set_local_zones(&mut self, views: &Views, network: &mut Network, zones: &[String]) {
        let (path, seen, was) =
            (FieldPath::dotted("localZones"), &self.seen.network, network.clone());
        for (index, zone) in zones.iter().enumerate() {
            if (views.is_new || !was.local_zones.contains(zone)) && !seen.local_zones.contains(zone)
            {
                self.fault(
                    &path.index(index),
                    format!("this account cannot use {zone}"),
                    "Check its name, and opt in to its zone group in EC2.",
                );
            }
        }
        let taken: Vec<_> = seen.subnets.values().filter_map(|subnet| subnet.cidr).collect();
        if !network.set_local_zones(zones, &taken) {
            self.fault(
                &path,
                format!("{} has no room for more subnets", network.cidr),
                "List fewer local zones.",
            );
        }
        if network.local_zones == was.local_zones {
            return;
        }
        if network.is_ipv6_family() || !network.has(Topology::Public) {
            self.fault(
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
            .map(|(half, zone)| views.links.shown(&was.subnet(half, zone)));
        let users = self.users_of_subnets(&leaving.collect::<Vec<_>>(), "SubnetsLocalZone");
        if !users.is_empty() && !was.local_zones.is_empty() {
            let reason =
                format!("localZones cannot change while {} may use their subnets", listed(users));
            self.refuse(
                &self.address().join("vpc"),
                reason,
                "Remove those groups in one apply, and change the zones in the next.",
            );
        }
    }

    pub fn wanted_security(&mut self, views: &Views) -> Security {
        let mut security = views.applied.security.clone();
        let Some(vpc) = &self.cluster.config.vpc else { return security };
        self.check_security_groups(views, vpc);
        security.extra = security.extra.holding(&nets(vpc.extra_cidrs.iter().flatten()));
        security.extra_ipv6 =
            security.extra_ipv6.holding(&nets(vpc.extra_ipv6_cidrs.iter().flatten()));
        if security.control_plane.given().is_some()
            && !(security.extra.0.is_empty() && security.extra_ipv6.0.is_empty())
        {
            let message =
                "the control plane's security group is yours, and keelctl adds no rule to it";
            self.fault(&FieldPath::dotted("vpc"), message, "Remove extraCIDRs and extraIPv6CIDRs.");
        }
        // Our own shared group gets its rules from a migration, and only when it needs them.
        if security.shared.given().is_some() {
            let by_default =
                given(&vpc.shared_node_security_group).is_some() || security.joins_groups;
            security.joins_groups =
                vpc.manage_shared_node_security_group_rules.unwrap_or(by_default);
        }
        security
    }

    /// `settings` are the wanted ones.
    pub fn wanted_vpc_endpoints(
        &mut self,
        views: &Views,
        settings: &Settings,
    ) -> BTreeMap<String, VpcEndpoint> {
        let (config, applied) = (&self.cluster.config, &views.applied);
        if !(config.is_fully_private() && applied.is_fully_private) {
            return applied.endpoints.clone();
        }
        let Some(mut names) = config.endpoint_services() else {
            if !applied.site.is_given() {
                let message = "without endpoints, nodes in a VPC that keelctl makes cannot join";
                self.fault(
                    &FieldPath::dotted("privateCluster.skipEndpointCreation"),
                    message,
                    "This is for a VPC of yours.",
                );
            }
            return BTreeMap::new();
        };
        // eksctl adds it to a cluster that is born with logging.
        if !settings.logging.is_empty() && (views.is_new || applied.endpoints.contains_key("logs"))
        {
            names.insert("logs");
        }
        let endpoint = |name: &str| {
            let endpoint =
                applied.endpoints.get(name).cloned().or_else(|| self.new_vpc_endpoint(views, name));
            Some((name.to_owned(), endpoint?))
        };
        names.into_iter().filter_map(endpoint).collect()
    }

    fn new_vpc_endpoint(&mut self, views: &Views, name: &str) -> Option<VpcEndpoint> {
        let (seen, path) = (&self.seen.network, FieldPath::dotted("privateCluster"));
        let Some(service) = seen.services.get(name) else {
            self.fault(
                &path,
                format!("{} has no endpoint service named {name}", self.cluster.region()),
                "Check the name.",
            );
            return None;
        };
        if seen.endpoints.contains(&service.name) {
            let help = "Set skipEndpointCreation: true, and keep all the endpoints yourself.";
            self.fault(
                &path,
                format!("{} has an endpoint for {name} already", listed(&seen.id)),
                help,
            );
            return None;
        }
        let mut places = BTreeMap::new();
        for subnet in &views.applied.site.private {
            let zone = self.zone_of_link(views, subnet).unwrap_or_default();
            if !service.is_gateway {
                // An endpoint takes one subnet in each zone.
                places.extend(service.zones.contains(&zone).then(|| (zone, subnet.clone())));
            } else if views.applied.network.is_some() {
                places.insert(zone.clone(), private_route_table(&zone));
            } else if let Some(table) =
                subnet.given().and_then(|id| seen.subnets.get(id)?.route_table.clone())
            {
                places.insert(table.clone(), Link::Given(table));
            } else {
                let message = format!(
                    "{} has no route table of its own for the {name} endpoint",
                    views.links.shown(subnet)
                );
                self.fault(&path, message, "keelctl adds nothing to a VPC's main table. Associate the subnet with another.");
            }
        }
        Some(VpcEndpoint {
            service: service.name.clone(),
            is_gateway: service.is_gateway,
            places: places.into_values().collect(),
        })
    }
}
