//! EC2: networks, security groups, launch templates, key pairs and instances.
//!
//! Objects serialise under CloudFormation's property names, which is how the inventory shows them.

mod api;
pub mod catalogue;
pub mod cidr;
pub mod compute;
mod describe;
pub mod instances;
mod interfaces;
pub mod links;
pub mod network;
pub mod routing;
pub mod security;
pub mod state;
mod table;
pub mod user_data;

use serde::Serialize;
use serde_json::json;

use self::state::Rule;
use self::table::{Named, Table};
use super::item::Item;
use super::service::Service;
use crate::fields::{Fields, tag_list};
use crate::wire::Protocol;
use crate::world::Cx;

pub const SERVICE: Service = Service {
    name: "ec2",
    protocol: Protocol::Ec2,
    handle: api::handle,
    tick: instances::tick,
    inventory,
};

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
