//! What a new cluster gets where its files are silent. No other place chooses a cluster's defaults.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::Ipv4Net;
use keelctl_manifest::FieldPath;
use keelctl_plan::{Outputs, listed};
use keelctl_stack::Tags;

use super::settings::Views;
use crate::addon::plan::addons::default_addons;
use crate::control_plane::model::cluster::{
    Birth, ClusterModel, ClusterRoles, Link, Links, RoleSource,
};
use crate::control_plane::model::settings::{Placement, Settings};
use crate::control_plane::spec::SupportType;
use crate::live::catalog::Support;
use crate::network::layout::Layout;
use crate::network::model::{DEFAULT_CIDR, Ipv6, Network, Security, Site, Slots};
use crate::network::spec::{IpFamily, NatMode, Vpc, given, ipv4_net, overlap};
use crate::network::template::connections::{CONTROL_PLANE_GROUP, SHARED_GROUP};
use crate::network::topology::Topology;
use crate::plan::Planner;
use crate::spec::cluster::VersionChoice;
use crate::version::Version;

/// The ranges that EKS chooses from for Services.
pub const SERVICE_CIDRS: [&str; 2] = ["10.100.0.0/16", "172.20.0.0/16"];

impl Planner<'_> {
    /// The cluster with all that is settled at creation, and the defaults for the rest.
    pub fn default_cluster(&mut self) -> Option<Views> {
        let (config, region) = (&self.cluster.config, self.cluster.region());
        let (vpc, iam) =
            (config.vpc.clone().unwrap_or_default(), config.iam.clone().unwrap_or_default());
        let network = if vpc.is_given() { None } else { Some(self.new_network(&vpc)?) };
        let site = network.as_ref().map(Network::site).or_else(|| self.given_site(&vpc))?;
        let link = |id: Option<&String>, own| id.cloned().map_or(Link::own(own), Link::Given);
        let first_group = vpc.control_plane_security_group_ids.iter().flatten().next();
        let control_plane = link(given(&vpc.security_group).or(first_group), CONTROL_PLANE_GROUP);
        let mut roles = ClusterRoles {
            service: given(&iam.service_role_arn)
                .cloned()
                .map_or(RoleSource::Own { boundary: None }, RoleSource::Given),
            service_policies: Vec::new(),
            tags_sessions: true,
            auto_mode_nodes: None,
            fargate: None,
        };
        roles.set_policy(ClusterRoles::CLUSTER_POLICY, true);
        roles.set_policy(ClusterRoles::VPC_CONTROLLER_POLICY, true);
        let placement = Placement {
            subnets: self.new_control_plane_subnets(&vpc, &site)?,
            groups: [control_plane.clone()].into(),
        };
        let settings = Settings { placement, ..Settings::default() };
        let creator = config
            .access_config
            .as_ref()
            .and_then(|it| it.bootstrap_cluster_creator_admin_permissions);
        let applied = ClusterModel {
            name: self.cluster.name().to_owned(),
            partition: keelctl_aws::partition(region),
            version: Version::DEFAULT,
            site,
            network,
            security: Security {
                control_plane,
                shared: link(given(&vpc.shared_node_security_group), SHARED_GROUP),
                joins_groups: true,
                extra: Slots::default(),
                extra_ipv6: Slots::default(),
            },
            is_fully_private: config.is_fully_private(),
            endpoints: BTreeMap::new(),
            hybrid: None,
            roles,
            birth: Birth {
                ip_family: Some(config.ip_family().unwrap_or_default()),
                service_cidr: None,
                creator_is_admin: Some(creator.unwrap_or(true)),
                key_arn: config.secrets_encryption.as_ref().and_then(|it| it.key_arn.clone()),
            },
            settings: settings.clone(),
            tags: Tags::new(),
            default_addons: default_addons(self.cluster).into_iter().map(str::to_owned).collect(),
            choices: BTreeSet::new(),
            mirrored: BTreeSet::new(),
        };
        Some(Views { applied, live: settings, links: Links::default(), is_new: true })
    }

    fn new_control_plane_subnets(&mut self, vpc: &Vpc, site: &Site) -> Option<BTreeSet<Link>> {
        if !site.is_given() {
            let public = site.public.iter().filter(|_| !self.cluster.config.is_auto_mode());
            return Some(public.chain(&site.private).cloned().collect());
        }
        // Some of the user's subnets may be in zones where EKS puts no control plane.
        let zone = |link: &Link| {
            Some(&self.seen.network.subnets.get(link.given()?)?.zone)
                .filter(|it| self.seen.catalog.zones.contains(*it))
        };
        let subnets: BTreeSet<Link> = site
            .public
            .iter()
            .chain(&site.private)
            .filter(|it| zone(it).is_some())
            .cloned()
            .collect();
        if subnets.iter().filter_map(zone).collect::<BTreeSet<_>>().len() < 2 {
            let path =
                FieldPath::dotted(if vpc.subnets.is_some() { "vpc.subnets" } else { "vpc.id" });
            let help = format!(
                "List subnets in vpc.subnets, in two or more of {}.",
                listed(&self.seen.catalog.zones)
            );
            self.fault(&path, "a cluster in a VPC of yours needs subnets in two zones", help);
            return None;
        }
        Some(subnets)
    }

    /// It is spelt out, where eksctl leaves it to EKS, so that nodes can be planned before the cluster exists.
    pub fn new_service_cidr(&mut self, model: &ClusterModel) -> Option<Ipv4Net> {
        let (addresses, path) = (
            self.cluster.config.kubernetes_network_config.clone().unwrap_or_default(),
            FieldPath::dotted("kubernetesNetworkConfig"),
        );
        if addresses.ip_family == Some(IpFamily::V6) {
            if given(&addresses.service_ipv6_cidr).is_some() {
                self.fault(
                    &path.key("serviceIPv6CIDR"),
                    "EKS chooses a new cluster's IPv6 range for Services",
                    "Remove this field.",
                );
            }
            return None;
        }
        let (ranges, remote) = (self.vpc_ranges(model), &model.settings.remote);
        let mut choices: Vec<Ipv4Net> = SERVICE_CIDRS.into_iter().filter_map(ipv4_net).collect();
        if ranges.iter().any(|range| range.to_string().starts_with("10.")) {
            choices.reverse();
        }
        let choices = given(&addresses.service_ipv4_cidr)
            .and_then(|it| ipv4_net(it))
            .map_or(choices, |it| vec![it]);
        let is_free = |choice: &&Ipv4Net| {
            !ranges.iter().chain(&remote.nodes).chain(&remote.pods).any(|it| overlap(*it, **choice))
        };
        let cidr = choices.iter().find(is_free).copied();
        if cidr.is_none() {
            let message = format!(
                "Services cannot have {}, which the VPC or a remote network overlaps",
                listed(choices)
            );
            self.fault(&path.key("serviceIPv4CIDR"), message, "Give serviceIPv4CIDR a free range.");
        }
        cidr
    }

    pub fn new_layout(&mut self, model: &ClusterModel) -> Layout {
        let mut layout = match &model.network {
            Some(network) => Layout::planned(&model.name, model.partition, network),
            None => {
                let list = |half| {
                    model
                        .site
                        .half(half)
                        .iter()
                        .filter_map(Link::given)
                        .cloned()
                        .collect::<Vec<_>>()
                        .join(",")
                };
                let outputs: Outputs = Topology::BOTH
                    .map(|half| (half.output(), list(half)))
                    .into_iter()
                    .filter(|it| !it.1.is_empty())
                    .collect();
                self.seen.network.layout(self.cluster, &outputs)
            }
        };
        layout.ip_family = model.birth.ip_family.unwrap_or_default();
        self.name_subnets(&mut layout);
        layout
    }

    pub fn new_version(&mut self, support: SupportType) -> Option<Version> {
        let offered = &self.seen.catalog.versions;
        let fits = |version: &Version| match offered.get(version) {
            Some(Support::Extended) => support == SupportType::Extended,
            other => other.is_some(),
        };
        let version = match self.cluster.config.metadata.version()? {
            VersionChoice::Exactly(version) => version,
            VersionChoice::Latest => {
                offered.keys().next_back().copied().unwrap_or(Version::DEFAULT)
            }
            VersionChoice::Default => offered
                .keys()
                .copied()
                .find(|v| *v >= Version::DEFAULT && fits(v))
                .unwrap_or(Version::DEFAULT),
        };
        self.check_version(version, support).then_some(version)
    }

    /// Whether EKS offers `version` under that upgrade policy. If not, it is reported.
    pub fn check_version(&mut self, version: Version, support: SupportType) -> bool {
        let offered = &self.seen.catalog.versions;
        match (offered.get(&version), support) {
            (None, _) => self.fault(
                &FieldPath::dotted("metadata.version"),
                format!("EKS does not offer Kubernetes {version}"),
                format!("It offers {}.", listed(offered.keys())),
            ),
            (Some(Support::Extended), SupportType::Standard) => self.fault(
                &FieldPath::dotted("upgradePolicy.supportType"),
                format!("Kubernetes {version} is past standard support"),
                "Use EXTENDED, or a newer metadata.version.",
            ),
            _ => return true,
        }
        false
    }

    fn new_network(&mut self, vpc: &Vpc) -> Option<Network> {
        let (config, region) = (&self.cluster.config, self.cluster.region());
        let (is_private, is_ipv6) =
            (config.is_fully_private(), config.ip_family() == Some(IpFamily::V6));
        let pool = given(&vpc.ipv6_cidr).cloned().zip(given(&vpc.ipv6_pool).cloned());
        for (field, is_set) in [
            ("vpc.ipv6Cidr", pool.is_some()),
            ("vpc.extraIPv6CIDRs", vpc.extra_ipv6_cidrs.iter().flatten().count() > 0),
        ] {
            if is_set && !is_ipv6 {
                self.fault(
                    &FieldPath::dotted(field),
                    "this is for an IPv6 cluster",
                    "Set kubernetesNetworkConfig.ipFamily: IPv6, or remove it.",
                );
            }
        }
        let drawn = vpc.subnets().filter_map(|(half, key, spec)| {
            Some(((half, spec.zone(key, region)?.to_owned()), spec.cidr()?))
        });
        let mut network = Network {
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
                (self.new_zones()?, config.local_zones.clone().unwrap_or_default());
            network.cut(halves);
        } else {
            // In the order in which the template will be read back.
            let first = network.subnets.iter().filter(|((half, _), _)| *half == halves[0]);
            network.zones = first
                .map(|((_, zone), cidr)| (cidr, zone.clone()))
                .collect::<BTreeMap<_, _>>()
                .into_values()
                .collect();
            for zone in network.zones.iter().filter(|zone| !self.seen.catalog.zones.contains(*zone))
            {
                let help = format!("It can use {}.", listed(&self.seen.catalog.zones));
                self.fault(
                    &FieldPath::dotted("vpc.subnets"),
                    format!("EKS cannot use {zone}"),
                    help,
                );
            }
        }
        if network.subnets.values().any(|subnet| subnet.prefix_len() > 28) {
            self.fault(
                &FieldPath::dotted("vpc.cidr"),
                format!("{} is too small for so many zones", network.cidr),
                "Use a larger range.",
            );
        }
        Some(network)
    }

    fn new_zones(&mut self) -> Option<Vec<String>> {
        let (catalog, region) = (&self.seen.catalog, self.cluster.region());
        let path = FieldPath::dotted("availabilityZones");
        if let Some(zones) = self.cluster.config.zones() {
            for (index, zone) in
                zones.iter().enumerate().filter(|(_, zone)| !catalog.zones.contains(*zone))
            {
                self.fault(
                    &path.index(index),
                    format!("EKS cannot use {zone}"),
                    format!("It can use {}.", listed(&catalog.zones)),
                );
            }
            return Some(zones.to_vec());
        }

        // Unlike eksctl's random pick, this one is the same for `plan`, `render` and `apply`.
        let groups = || self.cluster.groups().map(|(_, group)| group);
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
            self.fault(
                &FieldPath::dotted("metadata.region"),
                format!("{region} has fewer than two zones for EKS"),
                "Choose another region.",
            );
            return None;
        }
        Some(zones.into_iter().cloned().collect())
    }
}
