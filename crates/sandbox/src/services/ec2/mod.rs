//! EC2: networks, security groups, launch templates, key pairs and instances.
//!
//! Objects serialise under CloudFormation's property names, which is how the inventory shows them.

mod api;
pub mod catalogue;
pub mod compute;
mod describe;
pub mod instances;
mod interfaces;
pub mod links;
pub mod network;
pub mod routing;
pub mod security;
pub mod user_data;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use self::compute::{KeyPair, LaunchTemplate, PlacementGroup};
use self::instances::Instance;
use self::interfaces::{Interface, Volume};
use self::links::{Endpoint, Link};
use self::network::{CidrBlock, Subnet, Vpc};
use self::routing::{Address, Association, Gateway, NatGateway, Route, RouteTable};
use self::security::{Group, Rule};
use super::{Item, Service};
use crate::error::{ApiError, Result, refuse};
use crate::fields::{Fields, Tags, tag_list};
use crate::wire::Protocol;
use crate::world::Cx;

pub const SERVICE: Service = Service {
    name: "ec2",
    protocol: Protocol::Ec2,
    handle: api::handle,
    tick: instances::tick,
    inventory,
};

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
    terminated: Table<Instance>,
    network_interfaces: Table<Interface>,
    volumes: Table<Volume>,
    /// The subnets and security groups in which other services hold network interfaces, by holder.
    pub interfaces: BTreeMap<String, Vec<String>>,
    /// How many addresses have been handed out.
    addresses_used: u32,
}

/// What EC2 calls a kind of object.
pub trait Named {
    const NOUN: &str;
    const NOT_FOUND: &str;
}

macro_rules! named {
    ($type:ty, $noun:literal, $code:literal) => {
        impl $crate::services::ec2::Named for $type {
            const NOUN: &str = $noun;
            const NOT_FOUND: &str = $code;
        }
    };
}
use named;

/// The objects of one kind, and their tags, by ID.
#[derive(Serialize, Deserialize)]
pub struct Table<T> {
    rows: BTreeMap<String, T>,
    tags: BTreeMap<String, Tags>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Table { rows: BTreeMap::new(), tags: BTreeMap::new() }
    }
}

impl<T: Named> Table<T> {
    fn missing(id: &str) -> ApiError {
        ApiError::new(T::NOT_FOUND, format!("The {} ID '{id}' does not exist", T::NOUN))
    }

    pub fn get(&self, id: &str) -> Result<&T> {
        self.rows.get(id).ok_or_else(|| Self::missing(id))
    }

    pub fn get_mut(&mut self, id: &str) -> Result<&mut T> {
        self.rows.get_mut(id).ok_or_else(|| Self::missing(id))
    }

    pub fn add(&mut self, id: String, row: T, tags: Tags) -> String {
        self.rows.insert(id.clone(), row);
        self.tags.insert(id.clone(), tags);
        id
    }

    pub fn remove(&mut self, id: &str) -> Result<()> {
        self.tags.remove(id);
        self.rows.remove(id).map(drop).ok_or_else(|| Self::missing(id))
    }

    pub fn remove_if(&mut self, doomed: impl Fn(&T) -> bool) {
        self.rows.retain(|_, row| !doomed(row));
        self.tags.retain(|id, _| self.rows.contains_key(id));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &T)> {
        self.rows.iter()
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.rows.values()
    }

    pub fn any(&self, test: impl Fn(&T) -> bool) -> bool {
        self.rows.values().any(test)
    }

    pub fn find(&self, test: impl Fn(&T) -> bool) -> Option<(&String, &T)> {
        self.rows.iter().find(|(_, row)| test(row))
    }

    pub fn tags(&self, id: &str) -> Tags {
        self.tags.get(id).cloned().unwrap_or_default()
    }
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
    fn has_interface(&self, id: &str) -> bool {
        self.interfaces.values().flatten().any(|held| held == id)
            || self.network_interfaces.any(|interface| interface.uses(id))
            || self.nat_gateways.any(|nat| nat.subnet_id == id)
            || self.is_linked(id)
            || self
                .instances
                .any(|i| i.subnet_id == id || i.security_group_ids.iter().any(|g| g == id))
    }

    fn next_address(&mut self) -> u32 {
        self.addresses_used = self.addresses_used.wrapping_add(1);
        self.addresses_used
    }
}

fn has_dependencies(noun: &str, id: &str) -> ApiError {
    ApiError::new(
        "DependencyViolation",
        format!("The {noun} '{id}' has dependencies and cannot be deleted."),
    )
}

/// `kind` gives a row's type, or nothing for what comes with its parent, such as a default group.
fn list<T: Named + Serialize>(
    table: &Table<T>,
    kind: impl Fn(&T) -> Option<&'static str>,
) -> Vec<Item> {
    let item = |(id, row): (&String, &T)| {
        let mut properties = json!(row);
        properties.set("Tags", tag_list(&table.tags(id)));
        Some(Item::new(&format!("AWS::EC2::{}", kind(row)?), id, properties))
    };
    table.iter().filter_map(item).collect()
}

fn inventory(cx: &Cx) -> Vec<Item> {
    let ec2 = &cx.ec2;
    let mut templates = list(&ec2.launch_templates, |_| Some("LaunchTemplate"));
    for item in &mut templates {
        let versions = item.properties.list("Versions").to_vec();
        item.properties.set("LatestVersionNumber", versions.len());
        item.properties
            .set("LaunchTemplateData", versions.last().map(|v| v["LaunchTemplateData"].clone()));
    }
    let mut key_pairs = list(&ec2.key_pairs, |_| Some("KeyPair"));
    for item in &mut key_pairs {
        item.id = item.properties.text_or("KeyName", "");
    }
    let attachments = ec2.gateways.iter().filter_map(|(id, gateway)| {
        let vpc = gateway.vpc_id.as_ref()?;
        let properties = json!({"VpcId": vpc, "InternetGatewayId": id});
        Some(Item::new("AWS::EC2::VPCGatewayAttachment", &format!("IGW|{vpc}"), properties))
    });
    let mut addresses = list(&ec2.addresses, |_| Some("EIP"));
    for item in &mut addresses {
        item.id = item.properties.text_or("PublicIp", "");
    }
    let all = [
        list(&ec2.vpcs, |_| Some("VPC")),
        list(&ec2.cidr_blocks, |b| {
            Some(if b.subnet_id.is_some() { "SubnetCidrBlock" } else { "VPCCidrBlock" })
        }),
        list(&ec2.subnets, |_| Some("Subnet")),
        list(&ec2.placement_groups, |_| Some("PlacementGroup")),
        list(&ec2.gateways, |_| Some("InternetGateway")),
        attachments.collect(),
        list(&ec2.route_tables, |table| (!table.main).then_some("RouteTable")),
        list(&ec2.routes, |_| Some("Route")),
        list(&ec2.associations, |_| Some("SubnetRouteTableAssociation")),
        addresses,
        list(&ec2.nat_gateways, |_| Some("NatGateway")),
        list(&ec2.groups, |group| (!group.is_default()).then_some("SecurityGroup")),
        list(&ec2.rules, Rule::resource_type),
        list(&ec2.endpoints, |_| Some("VPCEndpoint")),
        list(&ec2.links, |link| Some(link.kind.resource_type())),
        templates,
        key_pairs,
        list(&ec2.network_interfaces, |_| Some("NetworkInterface")),
        list(&ec2.volumes, |_| Some("Volume")),
        list(&ec2.instances, |instance| instance.ends_at.is_none().then_some("Instance")),
    ];
    all.into_iter().flatten().collect()
}
