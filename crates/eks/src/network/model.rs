//! A cluster's VPC, its security groups, and its ways to AWS and to other networks.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use ipnet::{IpNet, Ipv4Net};
use keelctl_plan::Fields;
use serde_json::json;

use super::link::Link;
use super::spec::{HostnameType, NatMode, overlap};
use super::topology::Topology;
use crate::values::unless_default;

pub const DEFAULT_CIDR: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(192, 168, 0, 0), 16);

/// `us-west-2-lax-1a`, as opposed to `us-west-2a`.
pub fn is_local_zone(zone: &str) -> bool {
    zone.chars().filter(char::is_ascii_digit).count() > 1
}

/// The part of the cluster's stack that is about its network.
#[derive(Clone, Debug, PartialEq)]
pub struct VpcModel {
    pub exports: VpcExports,
    /// Unset if the VPC is not in the stack, or is laid out in a way that keelctl does not edit.
    pub own: Option<OwnVpc>,
    pub security: Security,
    pub is_fully_private: bool,
    /// By the service's short name, such as `ecr.api`.
    pub endpoints: BTreeMap<String, VpcEndpoint>,
    pub remote: Option<RemoteRoutes>,
}

impl VpcModel {
    pub fn has_nat_disabled(&self) -> bool {
        self.own.as_ref().is_some_and(|it| it.nat == NatMode::Disable)
    }

    /// The fields of the VPC and of what the stack puts in it.
    pub fn fields(&self) -> Fields {
        let (mut fields, security) = (Fields::default(), &self.security);
        if let Some(network) = &self.own {
            network.add_fields(&mut fields);
        }
        fields.set("id", self.exports.vpc.given().cloned());
        for half in Topology::BOTH {
            let ids: Vec<&String> =
                self.exports.half(half).iter().filter_map(Link::given).collect();
            fields.set(format!("subnets.{}", half.key()), json!(unless_default(ids)));
        }
        fields.set("securityGroup", security.control_plane.given().cloned());
        if let Some(id) = security.shared.given() {
            fields.set("sharedNodeSecurityGroup", id.as_str());
            fields.set("manageSharedNodeSecurityGroupRules", security.joins_groups);
        }
        fields.set("extraCIDRs", security.extra.shown());
        fields.set("extraIPv6CIDRs", security.extra_ipv6.shown());
        fields.set("privateCluster.enabled", self.is_fully_private.then_some(true));
        fields.set(
            "privateCluster.endpoints",
            json!(unless_default(self.endpoints.keys().collect::<Vec<_>>())),
        );
        if let Some(remote) = &self.remote {
            fields.set("remoteNetworks", remote.networks.shown());
            fields.set("vpcGatewayID", remote.gateway.clone());
        }
        fields
    }
}

/// A VPC in the cluster's stack.
#[derive(Clone, Debug, PartialEq)]
pub struct OwnVpc {
    pub cidr: Ipv4Net,
    /// The first holds the single NAT gateway.
    pub zones: Vec<String>,
    pub local_zones: Vec<String>,
    /// By half and zone. A fully private cluster has no public ones.
    pub subnets: BTreeMap<(Topology, String), Ipv4Net>,
    pub nat: NatMode,
    pub ipv6: Ipv6,
    pub hostname_type: HostnameType,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ipv6 {
    None,
    /// An IPv4 cluster whose subnets have IPv6 ranges too.
    Extra,
    /// An IPv6 cluster, with the user's own range and the pool that it comes from, if any.
    Family(Option<(String, String)>),
}

impl OwnVpc {
    pub fn is_ipv6_family(&self) -> bool {
        matches!(self.ipv6, Ipv6::Family(_))
    }

    pub fn has(&self, half: Topology) -> bool {
        self.subnets.keys().any(|(topology, _)| *topology == half)
    }

    /// Cuts the VPC as eksctl does: in 8, or in 16 for more zones, with the public subnets first.
    pub fn cut(&mut self, halves: &[Topology]) {
        let zones: Vec<&String> = self.zones.iter().chain(&self.local_zones).collect();
        // For IPv6 it leaves room for one more zone.
        let blocks = (2 * zones.len() + if self.is_ipv6_family() { 2 } else { 0 })
            .next_power_of_two()
            .max(8);
        let prefix = self.cidr.prefix_len() + u8::try_from(blocks.ilog2()).unwrap_or(4);
        let places = Topology::BOTH
            .into_iter()
            .flat_map(|half| zones.iter().map(move |zone| (half, (*zone).clone())));
        let cidrs = self.cidr.subnets(prefix).into_iter().flatten();
        self.subnets = places.zip(cidrs).filter(|((half, _), _)| halves.contains(half)).collect();
    }

    /// Changes the local zones, giving new ones the largest blocks that avoid `taken` and are no
    /// larger than the other subnets. False if there is no room.
    pub fn set_local_zones(&mut self, zones: &[String], taken: &[Ipv4Net]) -> bool {
        let taken: Vec<Ipv4Net> = self.subnets.values().chain(taken).copied().collect();
        let widest = self.subnets.values().map(Ipv4Net::prefix_len).max().unwrap_or(24);
        self.local_zones.retain(|zone| zones.contains(zone));
        self.subnets.retain(|(_, zone), _| self.zones.contains(zone) || zones.contains(zone));
        let new: Vec<&String> =
            zones.iter().filter(|zone| !self.local_zones.contains(zone)).collect();
        let free = |prefix| -> Vec<Ipv4Net> {
            let blocks = self.cidr.subnets(prefix).into_iter().flatten();
            blocks
                .filter(|block| !taken.iter().any(|it| overlap(*it, *block)))
                .take(2 * new.len())
                .collect()
        };
        let Some(blocks) = (widest..=28).map(free).find(|blocks| blocks.len() == 2 * new.len())
        else {
            return false;
        };
        let places = Topology::BOTH
            .into_iter()
            .flat_map(|half| new.iter().map(move |zone| (half, (*zone).clone())));
        self.subnets.extend(places.zip(blocks));
        self.local_zones.extend(new.into_iter().cloned());
        true
    }

    pub fn add_fields(&self, fields: &mut Fields) {
        fields.set("cidr", self.cidr.to_string());
        fields.set("availabilityZones", self.zones.clone());
        fields.set("localZones", unless_default(self.local_zones.clone()));
        fields.set("nat.gateway", json!(self.nat));
        fields.set("autoAllocateIPv6", (self.ipv6 == Ipv6::Extra).then_some(true));
        if let Ipv6::Family(Some((cidr, pool))) = &self.ipv6 {
            fields.set("ipv6Cidr", cidr.as_str());
            fields.set("ipv6Pool", pool.as_str());
        }
        fields.set("hostnameType", json!(unless_default(self.hostname_type)));
    }
}

/// The VPC and subnets that the stack exports, whoever made them.
#[derive(Clone, Debug, PartialEq)]
pub struct VpcExports {
    pub vpc: Link,
    pub public: Vec<Link>,
    pub private: Vec<Link>,
}

impl VpcExports {
    pub fn half(&self, half: Topology) -> &[Link] {
        if half == Topology::Public { &self.public } else { &self.private }
    }

    pub fn is_given(&self) -> bool {
        matches!(self.vpc, Link::Given(_))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Security {
    /// The group that the stack exports as the control plane's.
    pub control_plane: Link,
    pub shared: Link,
    /// Whether the shared group and EKS's own admit each other.
    pub joins_groups: bool,
    pub extra: Slots,
    pub extra_ipv6: Slots,
}

/// Ranges by the number in their rule's or route's logical ID. A range keeps its number, since
/// CloudFormation would make the moved rule before deleting the old, and EC2 refuses a duplicate.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Slots(pub BTreeMap<usize, IpNet>);

impl Slots {
    pub fn holding(&self, nets: &BTreeSet<IpNet>) -> Self {
        let mut slots = self.0.clone();
        slots.retain(|_, net| nets.contains(net));
        let new = nets.iter().filter(|net| !self.0.values().any(|old| old == *net));
        slots.extend((0..).filter(|slot| !self.0.contains_key(slot)).zip(new.copied()));
        Self(slots)
    }

    pub fn shown(&self) -> serde_json::Value {
        json!(unless_default(self.0.values().collect::<BTreeSet<_>>()))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct VpcEndpoint {
    /// The service's full name.
    pub service: String,
    /// Whether it is a route in `places`, which are then route tables, or an interface in each subnet.
    pub is_gateway: bool,
    pub places: Vec<Link>,
}

/// What the stack holds for nodes outside AWS.
#[derive(Clone, Debug, PartialEq)]
pub struct RemoteRoutes {
    /// The networks that get a rule in our control plane group, and routes to the gateway.
    pub networks: Slots,
    pub gateway: Option<String>,
}
