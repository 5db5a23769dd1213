//! All that EC2 remembers.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use ipnet::{IpNet, Ipv4Net};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::table::{Table, named};
use super::user_data::Kubelet;
use crate::clock::Time;
use crate::error::{Result, refuse};
use crate::fields::{Fields, Tags};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ec2 {
    pub vpcs: Table<Vpc>,
    pub cidr_blocks: Table<CidrBlock>,
    pub subnets: Table<Subnet>,
    pub gateways: Table<Gateway>,
    pub route_tables: Table<RouteTable>,
    pub routes: Table<Route>,
    pub associations: Table<Association>,
    pub addresses: Table<Address>,
    pub nat_gateways: Table<NatGateway>,
    pub endpoints: Table<Endpoint>,
    pub links: Table<Link>,
    pub groups: Table<Group>,
    pub rules: Table<Rule>,
    pub launch_templates: Table<LaunchTemplate>,
    pub key_pairs: Table<KeyPair>,
    pub placement_groups: Table<PlacementGroup>,
    pub instances: Table<Instance>,
    /// Instances that are gone, but still listed.
    pub terminated: Table<Instance>,
    /// Instances that a managed roll would have ended by now, though it launches all at once here.
    #[serde(skip)]
    pub outgoing: Vec<String>,
    pub network_interfaces: Table<Interface>,
    pub volumes: Table<Volume>,
    /// The subnets and security groups in which other services hold network interfaces, by holder.
    pub interfaces: BTreeMap<String, Vec<String>>,
    /// How many addresses have been handed out.
    pub addresses_used: u32,
}

impl Ec2 {
    pub fn tags_mut(&mut self, id: &str) -> Result<&mut Tags> {
        let tables = [
            &mut self.vpcs.tags,
            &mut self.subnets.tags,
            &mut self.gateways.tags,
            &mut self.route_tables.tags,
            &mut self.addresses.tags,
            &mut self.nat_gateways.tags,
            &mut self.endpoints.tags,
            &mut self.links.tags,
            &mut self.groups.tags,
            &mut self.launch_templates.tags,
            &mut self.key_pairs.tags,
            &mut self.instances.tags,
            &mut self.terminated.tags,
            &mut self.network_interfaces.tags,
            &mut self.volumes.tags,
        ];
        match tables.into_iter().find_map(|tags| tags.get_mut(id)) {
            Some(tags) => Ok(tags),
            None => refuse!("InvalidID", "The ID '{id}' is not valid"),
        }
    }

    /// Whether a network interface is in this subnet or security group.
    pub fn has_interface(&self, id: &str) -> bool {
        self.interfaces.values().flatten().any(|held| held == id)
            || self.network_interfaces.any(|interface| interface.uses(id))
            || self.nat_gateways.any(|nat| nat.subnet_id == id)
            || self.is_linked(id)
            || self
                .instances
                .any(|i| i.subnet_id == id || i.security_group_ids.iter().any(|g| g == id))
    }

    pub fn next_address(&mut self) -> u32 {
        self.addresses_used = self.addresses_used.wrapping_add(1);
        self.addresses_used
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct LaunchTemplate {
    pub launch_template_name: String,
    /// Version 1 comes first, and is always the default.
    pub versions: Vec<Version>,
}
named!(LaunchTemplate, "launch template", "InvalidLaunchTemplateId.NotFound");

impl LaunchTemplate {
    /// Resolves a number, `$Latest` or `$Default`.
    pub fn version(&self, name: &str) -> Result<(usize, &Version)> {
        let number = match name {
            "$Latest" => self.versions.len(),
            "$Default" => 1,
            number => number.parse().unwrap_or(0),
        };
        match number.checked_sub(1).and_then(|index| self.versions.get(index)) {
            Some(version) => Ok((number, version)),
            None => refuse!(
                "InvalidLaunchTemplateId.VersionNotFound",
                "Could not find launch template version {name}"
            ),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Version {
    pub launch_template_data: Value,
    pub version_description: Option<String>,
    pub created: Time,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct KeyPair {
    pub key_name: String,
    pub key_type: String,
    pub key_fingerprint: String,
    pub public_key_material: Option<String>,
}
named!(KeyPair, "key pair", "InvalidKeyPair.NotFound");

/// Its ID is its name.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct PlacementGroup {
    pub strategy: String,
}
named!(PlacementGroup, "placement group", "InvalidPlacementGroup.Unknown");

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Instance {
    pub image_id: String,
    pub instance_type: String,
    pub subnet_id: String,
    pub availability_zone: String,
    pub private_ip_address: Ipv4Addr,
    pub private_dns_name: String,
    pub has_public_address: bool,
    pub key_name: Option<String>,
    pub placement_group: Option<String>,
    pub block_device_mappings: Value,
    pub metadata_options: Value,
    pub user_data: Option<String>,
    pub security_group_ids: Vec<String>,
    pub launch_template_id: String,
    pub launch_template_version: String,
    pub spot: bool,
    /// The ARN of its instance profile's role.
    pub role: Option<String>,
    pub kubelet: Option<Kubelet>,
    pub kubernetes_version: String,
    /// The names by which faults know its group.
    pub group_names: Vec<String>,
    /// Whether it launched under a `join` fault.
    pub is_kept_out: bool,
    /// Whether it is in a warm pool, where it joins no cluster.
    pub is_warm: bool,
    pub is_stopped: bool,
    pub launched_at: Time,
    pub running_at: Time,
    pub booted_at: Time,
    /// Once it is shutting down, when it will be gone.
    pub ends_at: Option<Time>,
}
named!(Instance, "instance", "InvalidInstanceID.NotFound");

/// One that a caller made. It outlives the instance that it is attached to.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Interface {
    pub subnet_id: String,
    pub group_set: Vec<String>,
    pub description: String,
    pub instance_id: Option<String>,
}
named!(Interface, "networkInterface", "InvalidNetworkInterfaceID.NotFound");

impl Interface {
    /// Whether it is in this subnet or security group.
    pub fn uses(&self, id: &str) -> bool {
        self.subnet_id == id || self.group_set.iter().any(|group| group == id)
    }

    pub fn instance(&self, ec2: &Ec2) -> Option<&String> {
        self.instance_id.as_ref().filter(|id| ec2.instances.get(id).is_ok())
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Volume {
    pub size: i64,
    pub availability_zone: String,
}
named!(Volume, "volume", "InvalidVolume.NotFound");

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Endpoint {
    pub vpc_id: String,
    pub service_name: String,
    pub vpc_endpoint_type: String,
    pub private_dns_enabled: bool,
    pub subnet_ids: Vec<String>,
    pub security_group_ids: Vec<String>,
    pub route_table_ids: Vec<String>,
}
named!(Endpoint, "vpc endpoint", "InvalidVpcEndpointId.NotFound");

/// An egress-only, virtual private or transit gateway.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Link {
    pub kind: LinkKind,
    /// The VPCs that it is attached to, each with the subnets that the attachment uses.
    pub attachments: Vec<(String, Vec<String>)>,
    /// The ID and the tags of a transit gateway's attachment to each VPC.
    #[serde(default)]
    pub transits: BTreeMap<String, (String, Tags)>,
}
named!(Link, "gateway", "InvalidGatewayID.NotFound");

impl Link {
    pub fn reaches(&self, vpc_id: &str) -> bool {
        self.attachments.iter().any(|(vpc, _)| vpc == vpc_id)
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum LinkKind {
    EgressOnly,
    Vpn,
    Transit,
}

impl LinkKind {
    pub fn resource_type(self) -> &'static str {
        match self {
            LinkKind::EgressOnly => "EgressOnlyInternetGateway",
            LinkKind::Vpn => "VPNGateway",
            LinkKind::Transit => "TransitGateway",
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Vpc {
    pub cidr_block: Ipv4Net,
    pub enable_dns_support: bool,
    pub enable_dns_hostnames: bool,
}
named!(Vpc, "vpc", "InvalidVpcID.NotFound");

/// A further range of a VPC, or of one of its subnets.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct CidrBlock {
    pub vpc_id: String,
    pub subnet_id: Option<String>,
    pub cidr_block: IpNet,
}
named!(CidrBlock, "CIDR block association", "InvalidVpcCidrBlockAssociationID.NotFound");

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Subnet {
    pub vpc_id: String,
    pub cidr_block: Ipv4Net,
    pub ipv6_cidr_block: Option<String>,
    pub availability_zone: String,
    pub availability_zone_id: String,
    pub map_public_ip_on_launch: bool,
    pub assign_ipv6_address_on_creation: bool,
    pub private_dns_name_options_on_launch: Value,
}
named!(Subnet, "subnet", "InvalidSubnetID.NotFound");

impl Subnet {
    pub fn ranges(&self) -> impl Iterator<Item = IpNet> {
        let ipv6 = self.ipv6_cidr_block.as_deref().and_then(|text| text.parse().ok());
        std::iter::once(self.cidr_block.into()).chain(ipv6)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Gateway {
    pub vpc_id: Option<String>,
}
named!(Gateway, "internetGateway", "InvalidInternetGatewayID.NotFound");

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct RouteTable {
    pub vpc_id: String,
    pub main: bool,
}
named!(RouteTable, "routeTable", "InvalidRouteTableID.NotFound");

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Route {
    pub route_table_id: String,
    pub destination_cidr_block: Option<String>,
    pub destination_ipv6_cidr_block: Option<String>,
    pub gateway_id: Option<String>,
    pub nat_gateway_id: Option<String>,
    pub egress_only_internet_gateway_id: Option<String>,
    pub transit_gateway_id: Option<String>,
}
named!(Route, "route", "InvalidRoute.NotFound");

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Association {
    pub route_table_id: String,
    pub subnet_id: String,
}
named!(Association, "association", "InvalidAssociationID.NotFound");

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Address {
    pub allocation_id: String,
    pub public_ip: String,
}
named!(Address, "allocation", "InvalidAllocationID.NotFound");

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct NatGateway {
    pub subnet_id: String,
    pub vpc_id: String,
    pub allocation_id: Option<String>,
    pub available_at: Time,
}
named!(NatGateway, "natGateway", "NatGatewayNotFound");

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Group {
    pub vpc_id: String,
    pub group_name: String,
    pub group_description: String,
    /// The rules that its own template declares, as written there.
    pub security_group_ingress: Vec<Value>,
    pub security_group_egress: Vec<Value>,
}
named!(Group, "security group", "InvalidGroup.NotFound");

impl Group {
    pub fn is_default(&self) -> bool {
        self.group_name == "default"
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Rule {
    pub group_id: String,
    #[serde(flatten)]
    pub traffic: Traffic,
    pub description: Option<String>,
    /// Declared within its group, and so not a resource of its own.
    pub inline: bool,
}
named!(Rule, "security group rule", "InvalidSecurityGroupRuleId.NotFound");

impl Rule {
    pub fn resource_type(&self) -> Option<&'static str> {
        let kind = if self.traffic.egress { "SecurityGroupEgress" } else { "SecurityGroupIngress" };
        (!self.inline).then_some(kind)
    }
}

/// What makes two rules of a group the same.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Traffic {
    pub egress: bool,
    pub ip_protocol: String,
    pub from_port: Option<i64>,
    pub to_port: Option<i64>,
    pub cidr_ip: Option<String>,
    pub cidr_ipv6: Option<String>,
    pub prefix_list_id: Option<String>,
    pub source_security_group_id: Option<String>,
    pub destination_security_group_id: Option<String>,
}

impl Traffic {
    pub fn read(input: &Value, egress: bool) -> Result<Traffic> {
        let ip_protocol = input.need("IpProtocol")?;
        let port = |key| input.int(key).filter(|_| ip_protocol != "-1");
        Ok(Traffic {
            egress,
            from_port: port("FromPort"),
            to_port: port("ToPort"),
            ip_protocol,
            cidr_ip: input.text("CidrIp"),
            cidr_ipv6: input.text("CidrIpv6"),
            prefix_list_id: input
                .text("SourcePrefixListId")
                .or_else(|| input.text("DestinationPrefixListId")),
            source_security_group_id: input.text("SourceSecurityGroupId"),
            destination_security_group_id: input.text("DestinationSecurityGroupId"),
        })
    }

    pub fn peer_group(&self) -> Option<&str> {
        self.source_security_group_id.as_deref().or(self.destination_security_group_id.as_deref())
    }
}
