//! The VPC's part of the cluster stack. eksctl names an IPv6 cluster's resources differently.

use ipnet::Ipv4Net;
use keelctl_stack::Tags;
use serde_json::{Value, json};

use crate::control_plane::model::cluster::Link;
use crate::network::model::{Ipv6, Network, Site, is_local_zone};
use crate::network::spec::{HostnameType, NatMode};
use crate::network::topology::Topology;
use crate::template::link::ids;
use crate::template::{Builder, attribute, properties, reference, scalar, typed};

pub const VPC: &str = "VPC";
const ATTACHMENT: &str = "VPCGatewayAttachment";
const EXTRA_BLOCK: &str = "AutoAllocatedCIDRv6";
const FAMILY_BLOCK: &str = "IPv6CidrBlock";
const ROUTE: &str = "AWS::EC2::Route";

/// `us-west-2a` as in logical IDs: `USWEST2A`.
pub fn zone_id(zone: &str) -> String {
    zone.replace('-', "").to_uppercase()
}

fn subnet_id(is_ipv6_family: bool, half: Topology, zone: &str) -> String {
    let (half, zone) = (half.word(), zone_id(zone));
    if is_ipv6_family { format!("{half}Subnet{zone}") } else { format!("Subnet{half}{zone}") }
}

pub fn private_route_table(zone: &str) -> Link {
    Link::Own(format!("PrivateRouteTable{}", zone_id(zone)))
}

impl Network {
    pub fn subnet(&self, half: Topology, zone: &str) -> Link {
        Link::Own(subnet_id(self.is_ipv6_family(), half, zone))
    }

    fn links(&self, half: Topology, zones: &[String]) -> Vec<Link> {
        zones.iter().filter(|_| self.has(half)).map(|zone| self.subnet(half, zone)).collect()
    }

    pub fn site(&self) -> Site {
        let [public, private] = Topology::BOTH.map(|half| self.links(half, &self.zones));
        Site { vpc: Link::own(VPC), public, private }
    }

    /// `was` is the network that this one is an edit of.
    pub fn render(&self, template: &mut Builder, was: Option<&Network>) {
        let vpc = json!({"CidrBlock": self.cidr.to_string(), "EnableDnsSupport": true, "EnableDnsHostnames": true});
        let vpc = template.add_named(VPC, "AWS::EC2::VPC", vpc, &Tags::new());
        let from_amazon = json!({"VpcId": vpc, "AmazonProvidedIpv6CidrBlock": true});
        let block = match &self.ipv6 {
            Ipv6::None => None,
            Ipv6::Extra => Some((EXTRA_BLOCK, from_amazon)),
            Ipv6::Family(None) => Some((FAMILY_BLOCK, from_amazon)),
            Ipv6::Family(Some((cidr, pool))) => {
                Some((FAMILY_BLOCK, json!({"VpcId": vpc, "Ipv6CidrBlock": cidr, "Ipv6Pool": pool})))
            }
        };
        if let Some((id, block)) = block {
            template.add(id, "AWS::EC2::VPCCidrBlock", block);
        }
        if self.has(Topology::Public) {
            self.render_gateways(template);
        }

        // Leaving the option out does not reset it, so going back to the default spells it out.
        let spells_hostname = [Some(self), was]
            .into_iter()
            .flatten()
            .any(|n| n.hostname_type != HostnameType::default());
        for ((half, zone), cidr) in &self.subnets {
            self.render_subnet(template, (*half, zone), *cidr, spells_hostname);
        }
        self.render_nat(template);

        if !self.is_ipv6_family() {
            template.output("FeatureNATMode", json!(self.nat));
        }
        for half in Topology::BOTH.into_iter().filter(|_| !self.local_zones.is_empty()) {
            let subnets = ids(&self.links(half, &self.local_zones));
            template.export(&half.local_output(), json!({"Fn::Join": [",", subnets]}));
        }
    }

    fn render_gateways(&self, template: &mut Builder) {
        let (none, in_vpc) = (&Tags::new(), json!({"VpcId": reference(VPC)}));
        let gateway =
            template.add_named("InternetGateway", "AWS::EC2::InternetGateway", json!({}), none);
        let attachment = json!({"InternetGatewayId": gateway, "VpcId": reference(VPC)});
        template.add(ATTACHMENT, "AWS::EC2::VPCGatewayAttachment", attachment);
        let table =
            template.add_named("PublicRouteTable", "AWS::EC2::RouteTable", in_vpc.clone(), none);
        let mut route_out = |id, destination: &str, cidr| {
            template.add(
                id,
                ROUTE,
                json!({"RouteTableId": table, destination: cidr, "GatewayId": gateway}),
            );
            template.set(id, "DependsOn", json!([ATTACHMENT]));
        };
        let id =
            if self.is_ipv6_family() { "PublicSubnetDefaultRoute" } else { "PublicSubnetRoute" };
        route_out(id, "DestinationCidrBlock", "0.0.0.0/0");
        if self.ipv6 != Ipv6::None {
            route_out("PublicSubnetIPv6DefaultRoute", "DestinationIpv6CidrBlock", "::/0");
        }
        if self.is_ipv6_family() {
            let gateway = template.add(
                "EgressOnlyInternetGateway",
                "AWS::EC2::EgressOnlyInternetGateway",
                in_vpc,
            );
            for zone in &self.zones {
                let table = private_route_table(zone).id();
                let route = json!({"RouteTableId": table, "DestinationIpv6CidrBlock": "::/0", "EgressOnlyInternetGatewayId": gateway});
                template.add(
                    &format!("PrivateSubnetDefaultIpv6Route{}", zone_id(zone)),
                    ROUTE,
                    route,
                );
            }
        }
    }

    /// A subnet's part of the VPC's IPv6 range. A local zone would need a range of its own.
    fn ipv6_slice(&self, half: Topology, zone: &str) -> Option<Value> {
        let place =
            self.zones.iter().position(|it| it == zone).filter(|_| self.ipv6 != Ipv6::None)?;
        let index = place + if half == Topology::Public { 0 } else { self.zones.len() };
        let block = json!({"Fn::Select": [0, attribute(VPC, "Ipv6CidrBlocks")]});
        Some(json!({"Fn::Select": [index, {"Fn::Cidr": [block, self.zones.len() * 2 + 2, 64]}]}))
    }

    fn render_subnet(
        &self,
        template: &mut Builder,
        (half, zone): (Topology, &str),
        cidr: Ipv4Net,
        spells_hostname: bool,
    ) {
        let (is_public, is_family) = (half == Topology::Public, self.is_ipv6_family());
        let (id, suffix) =
            (subnet_id(is_family, half, zone), format!("{}{}", half.word(), zone_id(zone)));
        let role = format!("kubernetes.io/role/{}", if is_public { "elb" } else { "internal-elb" });
        let slice = self.ipv6_slice(half, zone);
        let subnet = json!({
            "AvailabilityZone": zone,
            "CidrBlock": cidr.to_string(),
            "VpcId": reference(VPC),
            "MapPublicIpOnLaunch": is_public.then_some(true),
            "PrivateDnsNameOptionsOnLaunch": spells_hostname.then(|| json!({"HostnameType": self.hostname_type})),
            "Ipv6CidrBlock": slice.as_ref().filter(|_| is_family),
            "AssignIpv6AddressOnCreation": is_family.then_some(true),
        });
        let subnet =
            template.add_named(&id, "AWS::EC2::Subnet", subnet, &Tags::from([(role, "1".into())]));
        let table = if is_public {
            reference("PublicRouteTable")
        } else {
            let id = format!("PrivateRouteTable{}", zone_id(zone));
            template.add_named(
                &id,
                "AWS::EC2::RouteTable",
                json!({"VpcId": reference(VPC)}),
                &Tags::new(),
            )
        };
        let association = json!({"SubnetId": subnet, "RouteTableId": table});
        template.add(
            &format!("RouteTableAssociation{suffix}"),
            "AWS::EC2::SubnetRouteTableAssociation",
            association,
        );
        if is_family {
            template.set(&id, "DependsOn", json!([FAMILY_BLOCK]));
        } else if let Some(slice) = slice {
            let id = format!("{suffix}CIDRv6");
            template.add(
                &id,
                "AWS::EC2::SubnetCidrBlock",
                json!({"SubnetId": subnet, "Ipv6CidrBlock": slice}),
            );
            template.set(&id, "DependsOn", json!([EXTRA_BLOCK]));
        }
    }

    fn render_nat(&self, template: &mut Builder) {
        let (address, route) = match self.is_ipv6_family() {
            true => ("EIP", "PrivateSubnetDefaultRoute"),
            false => ("NATIP", "NATPrivateSubnetRoute"),
        };
        let mut gateway = Value::Null;
        for zone in self.zones.iter().chain(&self.local_zones) {
            let new_gateway = match self.nat {
                NatMode::Disable => return,
                NatMode::Single => gateway.is_null().then(String::new),
                NatMode::HighlyAvailable => (!is_local_zone(zone)).then(|| zone_id(zone)),
            };
            if let Some(suffix) = new_gateway {
                let (address, id) = (format!("{address}{suffix}"), format!("NATGateway{suffix}"));
                template.add_named(
                    &address,
                    "AWS::EC2::EIP",
                    json!({"Domain": "vpc"}),
                    &Tags::new(),
                );
                let subnet = self.subnet(Topology::Public, zone).id();
                let nat = json!({"AllocationId": attribute(&address, "AllocationId"), "SubnetId": subnet});
                gateway = template.add_named(&id, "AWS::EC2::NatGateway", nat, &Tags::new());
                // Without the internet gateway it can be neither made nor, in reverse, released.
                template.set(&id, "DependsOn", json!([ATTACHMENT]));
            }
            let table = private_route_table(zone).id();
            let way_out = json!({"RouteTableId": table, "DestinationCidrBlock": "0.0.0.0/0", "NatGatewayId": gateway});
            template.add(&format!("{route}{}", zone_id(zone)), ROUTE, way_out);
        }
    }

    /// `None` unless the template has a VPC whose subnets and route tables are named as eksctl names them.
    pub fn read(template: &Value) -> Option<Self> {
        let resources = template["Resources"].as_object()?;
        let cidr: Ipv4Net = scalar(&properties(template, VPC)["CidrBlock"])?;
        let is_family = resources.contains_key(FAMILY_BLOCK);
        let mut subnets = std::collections::BTreeMap::new();
        for (id, resource) in resources.iter().filter(|(_, it)| it["Type"] == "AWS::EC2::Subnet") {
            let subnet = &resource["Properties"];
            let zone = subnet["AvailabilityZone"].as_str().unwrap_or_default();
            // One that was added by hand has another name, and is left as it is.
            if let Some(half) =
                Topology::BOTH.into_iter().find(|half| *id == subnet_id(is_family, *half, zone))
            {
                subnets.insert((half, zone.to_owned()), subnet_cidr(cidr, &subnet["CidrBlock"])?);
            }
        }
        let first_half = subnets.keys().next()?.0;
        let mut zones: Vec<(Ipv4Net, &String)> = subnets
            .iter()
            .filter(|((half, _), _)| *half == first_half)
            .map(|((_, zone), cidr)| (*cidr, zone))
            .collect();
        zones.sort();
        let is_whole = |zone: &String| {
            subnets.contains_key(&(Topology::Private, zone.clone()))
                && resources.contains_key(&format!("PrivateRouteTable{}", zone_id(zone)))
        };
        if !zones.iter().all(|(_, zone)| is_whole(zone)) {
            return None;
        }
        let (local_zones, zones): (Vec<String>, Vec<String>) =
            zones.into_iter().map(|(_, zone)| zone.clone()).partition(|zone| is_local_zone(zone));
        let first = zones.first()?;
        let options = &properties(template, &subnet_id(is_family, first_half, first))["PrivateDnsNameOptionsOnLaunch"];
        let block = properties(template, FAMILY_BLOCK);
        Some(Self {
            cidr,
            nat: match () {
                () if resources.contains_key("NATGateway") => NatMode::Single,
                () if resources.contains_key(&format!("NATGateway{}", zone_id(first))) => {
                    NatMode::HighlyAvailable
                }
                () => NatMode::Disable,
            },
            ipv6: match () {
                () if is_family => {
                    Ipv6::Family(typed(&block["Ipv6CidrBlock"]).zip(typed(&block["Ipv6Pool"])))
                }
                () if resources.contains_key(EXTRA_BLOCK) => Ipv6::Extra,
                () => Ipv6::None,
            },
            hostname_type: typed(&options["HostnameType"]).unwrap_or_default(),
            zones,
            local_zones,
            subnets,
        })
    }
}

/// A range as it stands, or as one of the slices that `Fn::Cidr` cuts of the VPC's.
fn subnet_cidr(vpc: Ipv4Net, value: &Value) -> Option<Ipv4Net> {
    let Some(select) = value.get("Fn::Select") else { return scalar(value) };
    let host_bits: u8 = scalar(&select[1]["Fn::Cidr"][2])?;
    vpc.subnets(32u8.checked_sub(host_bits)?).ok()?.nth(scalar(&select[0])?)
}

impl Site {
    pub fn render(&self, template: &mut Builder) {
        template.export(VPC, self.vpc.id());
        for half in [Topology::Private, Topology::Public]
            .into_iter()
            .filter(|it| !self.half(*it).is_empty())
        {
            template.export(&half.output(), json!({"Fn::Join": [",", ids(self.half(half))]}));
        }
    }

    pub fn read(template: &Value) -> Option<Self> {
        let listed = |output: &str| Link::in_output(&template["Outputs"][output]["Value"]);
        let [public, private] = Topology::BOTH.map(|half| listed(&half.output()));
        let public = if public.is_empty() { listed(Topology::OLD_PUBLIC_OUTPUT) } else { public };
        Some(Self { vpc: listed(VPC).pop()?, public, private })
    }
}
