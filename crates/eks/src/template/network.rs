//! The VPC's part of the cluster stack.

use ipnet::Ipv4Net;
use keelctl_stack::Tags;
use serde_json::{Value, json};

use super::{Builder, attribute, properties, reference, typed};
use crate::model::{Network, Topology};
use crate::spec::{HostnameType, NatMode};

const ATTACHMENT: &str = "VPCGatewayAttachment";
const IPV6_BLOCK: &str = "AutoAllocatedCIDRv6";

/// `us-west-2a` as in logical IDs: `USWEST2A`.
fn zone_id(zone: &str) -> String {
    zone.replace('-', "").to_uppercase()
}

fn subnet_id(topology: Topology, zone: &str) -> String {
    format!("Subnet{}{}", topology.word(), zone_id(zone))
}

impl Network {
    pub(super) fn subnets(&self, topology: Topology) -> Vec<Value> {
        self.zones.iter().map(|zone| reference(&subnet_id(topology, zone))).collect()
    }

    /// `was` is the network that this one is an edit of.
    pub(super) fn render(&self, template: &mut Builder, was: Option<&Network>) {
        let none = &Tags::new();
        let vpc = json!({"CidrBlock": self.cidr.to_string(), "EnableDnsSupport": true, "EnableDnsHostnames": true});
        let vpc = template.add_named("VPC", "AWS::EC2::VPC", vpc, none);
        let gateway =
            template.add_named("InternetGateway", "AWS::EC2::InternetGateway", json!({}), none);
        template.add(
            ATTACHMENT,
            "AWS::EC2::VPCGatewayAttachment",
            json!({"InternetGatewayId": gateway, "VpcId": vpc}),
        );
        let table = template.add_named(
            "PublicRouteTable",
            "AWS::EC2::RouteTable",
            json!({"VpcId": vpc}),
            none,
        );
        let route_out = |template: &mut Builder, id, destination: &str, cidr| {
            template.add(
                id,
                "AWS::EC2::Route",
                json!({"RouteTableId": table, destination: cidr, "GatewayId": gateway}),
            );
            template.set(id, "DependsOn", json!([ATTACHMENT]));
        };
        route_out(template, "PublicSubnetRoute", "DestinationCidrBlock", "0.0.0.0/0");
        if self.ipv6 {
            template.add(
                IPV6_BLOCK,
                "AWS::EC2::VPCCidrBlock",
                json!({"VpcId": vpc, "AmazonProvidedIpv6CidrBlock": true}),
            );
            route_out(template, "PublicSubnetIPv6DefaultRoute", "DestinationIpv6CidrBlock", "::/0");
        }

        // Leaving the option out does not reset it, so going back to the default spells it out.
        let spells_hostname = [Some(self), was]
            .into_iter()
            .flatten()
            .any(|n| n.hostname_type != HostnameType::default());
        self.render_subnets(template, spells_hostname);
        self.render_nat(template);

        template.export("VPC", vpc);
        template.output("FeatureNATMode", json!(self.nat));
        for topology in [Topology::Private, Topology::Public] {
            template.export(&topology.output(), json!({"Fn::Join": [",", self.subnets(topology)]}));
        }
    }

    /// The VPC is cut in 8, or in 16 for more than four zones. Public subnets come first.
    fn render_subnets(&self, template: &mut Builder, spells_hostname: bool) {
        let extra_bits = if self.zones.len() > 4 { 4 } else { 3 };
        let cidrs = self.cidr.subnets(self.cidr.prefix_len() + extra_bits).into_iter().flatten();
        let places = [Topology::Public, Topology::Private]
            .into_iter()
            .flat_map(|t| self.zones.iter().map(move |zone| (t, zone)));
        for (index, ((topology, zone), cidr)) in places.zip(cidrs).enumerate() {
            let is_public = topology == Topology::Public;
            let suffix = format!("{}{}", topology.word(), zone_id(zone));
            let role =
                format!("kubernetes.io/role/{}", if is_public { "elb" } else { "internal-elb" });
            let subnet = json!({
                "AvailabilityZone": zone,
                "CidrBlock": cidr.to_string(),
                "VpcId": reference("VPC"),
                "MapPublicIpOnLaunch": is_public.then_some(true),
                "PrivateDnsNameOptionsOnLaunch": spells_hostname.then(|| json!({"HostnameType": self.hostname_type})),
            });
            let subnet = template.add_named(
                &subnet_id(topology, zone),
                "AWS::EC2::Subnet",
                subnet,
                &Tags::from([(role, "1".into())]),
            );
            let table = if is_public {
                reference("PublicRouteTable")
            } else {
                let id = format!("PrivateRouteTable{}", zone_id(zone));
                template.add_named(
                    &id,
                    "AWS::EC2::RouteTable",
                    json!({"VpcId": reference("VPC")}),
                    &Tags::new(),
                )
            };
            let association = json!({"SubnetId": subnet, "RouteTableId": table});
            template.add(
                &format!("RouteTableAssociation{suffix}"),
                "AWS::EC2::SubnetRouteTableAssociation",
                association,
            );
            if self.ipv6 {
                let id = format!("{suffix}CIDRv6");
                let block = json!({"Fn::Select": [0, attribute("VPC", "Ipv6CidrBlocks")]});
                let slice = json!({"Fn::Select": [index, {"Fn::Cidr": [block, self.zones.len() * 2 + 2, 64]}]});
                template.add(
                    &id,
                    "AWS::EC2::SubnetCidrBlock",
                    json!({"SubnetId": subnet, "Ipv6CidrBlock": slice}),
                );
                template.set(&id, "DependsOn", json!([IPV6_BLOCK]));
            }
        }
    }

    fn render_nat(&self, template: &mut Builder) {
        let mut gateway = Value::Null;
        for zone in &self.zones {
            let new_gateway = match self.nat {
                NatMode::Disable => return,
                NatMode::Single => gateway.is_null().then(String::new),
                NatMode::HighlyAvailable => Some(zone_id(zone)),
            };
            if let Some(suffix) = new_gateway {
                let (address, id) = (format!("NATIP{suffix}"), format!("NATGateway{suffix}"));
                template.add_named(
                    &address,
                    "AWS::EC2::EIP",
                    json!({"Domain": "vpc"}),
                    &Tags::new(),
                );
                let subnet = reference(&subnet_id(Topology::Public, zone));
                let nat = json!({"AllocationId": attribute(&address, "AllocationId"), "SubnetId": subnet});
                gateway = template.add_named(&id, "AWS::EC2::NatGateway", nat, &Tags::new());
                // Without the internet gateway it can be neither made nor, in reverse, released.
                template.set(&id, "DependsOn", json!([ATTACHMENT]));
            }
            let table = reference(&format!("PrivateRouteTable{}", zone_id(zone)));
            let route = json!({"RouteTableId": table, "DestinationCidrBlock": "0.0.0.0/0", "NatGatewayId": gateway});
            template.add(
                &format!("NATPrivateSubnetRoute{}", zone_id(zone)),
                "AWS::EC2::Route",
                route,
            );
        }
    }

    /// `None` unless the template has a VPC with a public and a private subnet in each plain zone.
    pub(super) fn read(template: &Value) -> Option<Self> {
        let resources = template["Resources"].as_object()?;
        let cidr_of =
            |id: &str| properties(template, id)["CidrBlock"].as_str()?.parse::<Ipv4Net>().ok();
        let mut zones = Vec::new();
        for id in resources.keys().filter(|id| id.starts_with("SubnetPublic")) {
            let zone = properties(template, id)["AvailabilityZone"].as_str()?;
            let is_local_zone = zone.chars().filter(char::is_ascii_digit).count() > 1;
            if is_local_zone
                || *id != subnet_id(Topology::Public, zone)
                || !resources.contains_key(&subnet_id(Topology::Private, zone))
            {
                return None;
            }
            zones.push((cidr_of(id)?, zone.to_owned()));
        }
        zones.sort();
        let (_, first) = zones.first()?;
        let options = &properties(template, &subnet_id(Topology::Public, first))["PrivateDnsNameOptionsOnLaunch"];
        Some(Self {
            cidr: cidr_of("VPC")?,
            nat: match () {
                () if resources.contains_key("NATGateway") => NatMode::Single,
                () if resources.contains_key(&format!("NATGateway{}", zone_id(first))) => {
                    NatMode::HighlyAvailable
                }
                () => NatMode::Disable,
            },
            ipv6: resources.contains_key(IPV6_BLOCK),
            hostname_type: typed(&options["HostnameType"]).unwrap_or_default(),
            zones: zones.into_iter().map(|(_, zone)| zone).collect(),
        })
    }
}
