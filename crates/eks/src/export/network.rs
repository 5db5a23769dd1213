//! The sections about a cluster's networks.

use std::collections::{BTreeMap, BTreeSet};

use super::exporter::Exporter;
use crate::ClusterConfig;
use crate::control_plane::model::cluster::{Choice, HybridIdentity};
use crate::network::{
    ClusterEndpoints, CredentialProvider, DEFAULT_CIDR, Ipv6, Link, Nat, OwnVpc, PrivateCluster,
    RemoteNetwork, RemoteNetworkConfig, RemoteNodesIam, SubnetSpec, Subnets, Topology, Vpc,
};
use crate::values::{filled, if_off, if_on, texts, unless};

/// The subnets of a VPC in the stack, unless they are cut as they would be anyway.
fn unusual_subnets(network: &OwnVpc) -> Option<Subnets> {
    let (mut usual, mut halves) = (network.clone(), Topology::BOTH.to_vec());
    halves.retain(|half| network.has(*half));
    usual.cut(&halves);
    let [public, private] = Topology::BOTH.map(|half| {
        let subnets = network.subnets.iter().filter(|((it, _), _)| *it == half);
        let entries = subnets.map(|((_, zone), cidr)| {
            (zone.clone(), SubnetSpec { cidr: Some(cidr.to_string()), ..SubnetSpec::default() })
        });
        filled(entries.collect::<BTreeMap<_, _>>())
    });
    // A local zone that came later takes whatever block is free.
    (usual != *network && network.local_zones.is_empty()).then_some(Subnets { public, private })
}

fn own_vpc(network: &OwnVpc) -> Vpc {
    let is_routed = network.has(Topology::Public) && !network.is_ipv6_family();
    let (ipv6_cidr, ipv6_pool) = match &network.ipv6 {
        Ipv6::Family(range) => range.clone().unzip(),
        _ => (None, None),
    };
    Vpc {
        cidr: unless(network.cidr, DEFAULT_CIDR).map(|cidr| cidr.to_string()),
        subnets: unusual_subnets(network),
        auto_allocate_ipv6: if_on(network.ipv6 == Ipv6::Extra),
        hostname_type: unless(network.hostname_type, Default::default()),
        nat: filled(Nat { gateway: unless(network.nat, Default::default()).filter(|_| is_routed) }),
        ipv6_cidr,
        ipv6_pool,
        ..Vpc::default()
    }
}

impl Exporter<'_> {
    /// In the order that the subnets were cut in, where the template tells it.
    pub(super) fn zones(&self) -> Option<Vec<String>> {
        let subnets = self.layout.public.iter().chain(&self.layout.private);
        match &self.applied.vpc.own {
            Some(network) => texts(&network.zones),
            None => texts(subnets.map(|it| &it.zone).collect::<BTreeSet<_>>()),
        }
    }

    pub(super) fn vpc(&self) -> Vpc {
        let (applied, settings) = (&self.applied, &self.live.settings);
        let (security, endpoints) = (&applied.vpc.security, &settings.endpoints);
        let site = match (&applied.vpc.own, applied.vpc.exports.vpc.given()) {
            (Some(network), _) => own_vpc(network),
            (None, Some(id)) => {
                Vpc { id: Some(id.clone()), subnets: Some(self.given_subnets()), ..Vpc::default() }
            }
            (None, None) => Vpc {
                cidr: unless(self.layout.cidr.clone(), DEFAULT_CIDR.to_string()),
                ..Vpc::default()
            },
        };
        let is_usual = endpoints.public != applied.vpc.is_fully_private
            && endpoints.private == applied.vpc.is_fully_private;
        let (control_plane_subnet_ids, is_on_private) = self.control_plane_subnets();
        let groups = &settings.placement.groups;
        // With no stack, EKS's own group stands in for both.
        let is_named = |_: &&String| self.stack.is_some();
        let usual_groups = BTreeSet::from([self.links.real(&security.control_plane)]);
        Vpc {
            cluster_endpoints: (!is_usual).then_some(ClusterEndpoints {
                public_access: Some(endpoints.public),
                private_access: Some(endpoints.private),
            }),
            public_access_cidrs: texts(endpoints.limit()),
            security_group: security.control_plane.given().filter(is_named).cloned(),
            shared_node_security_group: security.shared.given().filter(is_named).cloned(),
            manage_shared_node_security_group_rules: security
                .shared
                .given()
                .filter(is_named)
                .and(if_off(security.joins_groups)),
            extra_cidrs: texts(security.extra.0.values()),
            extra_ipv6_cidrs: texts(security.extra_ipv6.0.values()),
            control_plane_subnet_ids,
            control_plane_on_private_subnets: if_on(is_on_private),
            control_plane_security_group_ids: unless(groups, &usual_groups)
                .and_then(|groups| texts(groups.iter().filter_map(Link::given))),
            control_plane_egress_mode: unless(settings.egress, Default::default()),
            ..site
        }
    }

    /// By zone. A second one in a zone gets a number.
    fn given_subnets(&self) -> Subnets {
        let [public, private] = Topology::BOTH.map(|half| {
            let mut entries = BTreeMap::new();
            for (index, (_, subnet)) in (1..).zip(self.layout.exported(half)) {
                let key = match entries.contains_key(&subnet.zone) {
                    true => format!("{}-{index}", half.key()),
                    false => subnet.zone.clone(),
                };
                entries.insert(key, SubnetSpec { id: subnet.id.clone(), ..SubnetSpec::default() });
            }
            filled(entries)
        });
        Subnets { public, private }
    }

    /// Their IDs if no shorter way says which they are, and whether they are the private ones.
    fn control_plane_subnets(&self) -> (Option<Vec<String>>, bool) {
        let exported = |halves: &[Topology]| -> BTreeSet<&String> {
            let subnets = halves.iter().flat_map(|half| self.layout.exported(*half));
            subnets.filter_map(|(_, subnet)| subnet.id.as_ref()).collect()
        };
        let live: BTreeSet<&String> =
            self.live.settings.placement.subnets.iter().filter_map(Link::given).collect();
        let is_auto_modes = self.live.settings.auto_mode.is_some()
            && !self.applied.choices.contains(&Choice::ControlPlaneSubnets);
        if live == exported(&Topology::BOTH) {
            (None, false)
        } else if live == exported(&[Topology::Private]) {
            (None, !is_auto_modes)
        } else {
            (texts(live), false)
        }
    }

    pub(super) fn private_cluster(&self) -> Option<PrivateCluster> {
        let endpoints = &self.applied.vpc.endpoints;
        let plain = PrivateCluster { enabled: Some(true), ..PrivateCluster::default() };
        let config =
            ClusterConfig { private_cluster: Some(plain.clone()), ..ClusterConfig::default() };
        let usual = config.endpoint_services()?;
        self.applied.vpc.is_fully_private.then(|| PrivateCluster {
            skip_endpoint_creation: if_on(endpoints.is_empty()),
            additional_endpoint_services: texts(
                endpoints.keys().filter(|name| !usual.contains(name.as_str())),
            ),
            ..plain
        })
    }

    pub(super) fn remote_networks(&mut self) -> Option<RemoteNetworkConfig> {
        let remote = Some(&self.live.settings.remote).filter(|it| !it.nodes.is_empty())?;
        let [remote_node_networks, remote_pod_networks] = [&remote.nodes, &remote.pods]
            .map(|nets| texts(nets).map(|cidrs| vec![RemoteNetwork { cidrs: Some(cidrs) }]));
        let networks = RemoteNetworkConfig {
            iam: None,
            vpc_gateway_id: None,
            remote_node_networks,
            remote_pod_networks,
        };
        if self.stack.is_none() {
            return Some(networks);
        }
        let Some((routes, identity)) =
            self.applied.vpc.remote.clone().zip(self.applied.remote_identity.clone())
        else {
            self.omit("remoteNetworkConfig", "it was set outside the cluster's stack");
            return None;
        };
        let iam = match identity {
            HybridIdentity::SystemsManager => None,
            HybridIdentity::Given(arn) => {
                Some(RemoteNodesIam { role_arn: Some(arn), ..Default::default() })
            }
            HybridIdentity::RolesAnywhere { certificate } => Some(RemoteNodesIam {
                provider: Some(CredentialProvider::Ira),
                ca_bundle_cert: Some(certificate),
                role_arn: None,
            }),
        };
        Some(RemoteNetworkConfig { iam, vpc_gateway_id: routes.gateway, ..networks })
    }
}
