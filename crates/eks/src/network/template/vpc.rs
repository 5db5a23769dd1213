//! The VPC's part of the cluster stack. eksctl names an IPv6 cluster's resources differently.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::Ipv4Net;
use keelctl_stack::Tags;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::network::link::{Link, ids};
use crate::network::model::{Ipv6, OwnVpc, VpcExports, is_local_zone};
use crate::network::spec::{HostnameType, NatMode};
use crate::network::topology::Topology;
use crate::template::read::{Expr, Unreadable};
use crate::template::{Builder, attribute, read, reference};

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

impl OwnVpc {
    pub fn subnet(&self, half: Topology, zone: &str) -> Link {
        Link::Own(subnet_id(self.is_ipv6_family(), half, zone))
    }

    fn links(&self, half: Topology, zones: &[String]) -> Vec<Link> {
        zones.iter().filter(|_| self.has(half)).map(|zone| self.subnet(half, zone)).collect()
    }

    pub fn exports(&self) -> VpcExports {
        let [public, private] = Topology::BOTH.map(|half| self.links(half, &self.zones));
        VpcExports { vpc: Link::own(VPC), public, private }
    }

    /// `was` is the network that this one is an edit of.
    pub fn render(&self, template: &mut Builder, was: Option<&OwnVpc>) {
        let vpc = json!({"CidrBlock": self.cidr.to_string(), "EnableDnsSupport": true, "EnableDnsHostnames": true});
        let vpc = template.add_named(VPC, "AWS::EC2::VPC", vpc);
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
        let in_vpc = json!({"VpcId": reference(VPC)});
        let gateway = template.add_named("InternetGateway", "AWS::EC2::InternetGateway", json!({}));
        let attachment = json!({"InternetGatewayId": gateway, "VpcId": reference(VPC)});
        template.add(ATTACHMENT, "AWS::EC2::VPCGatewayAttachment", attachment);
        let table = template.add_named("PublicRouteTable", "AWS::EC2::RouteTable", in_vpc.clone());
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
            template.add_tagged(&id, "AWS::EC2::Subnet", subnet, &Tags::from([(role, "1".into())]));
        let table = if is_public {
            reference("PublicRouteTable")
        } else {
            let id = format!("PrivateRouteTable{}", zone_id(zone));
            template.add_named(&id, "AWS::EC2::RouteTable", json!({"VpcId": reference(VPC)}))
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
                template.add_named(&address, "AWS::EC2::EIP", json!({"Domain": "vpc"}));
                let subnet = self.subnet(Topology::Public, zone).id();
                let nat = json!({"AllocationId": attribute(&address, "AllocationId"), "SubnetId": subnet});
                gateway = template.add_named(&id, "AWS::EC2::NatGateway", nat);
                // Without the internet gateway it can be neither made nor, in reverse, released.
                template.set(&id, "DependsOn", json!([ATTACHMENT]));
            }
            let table = private_route_table(zone).id();
            let way_out = json!({"RouteTableId": table, "DestinationCidrBlock": "0.0.0.0/0", "NatGatewayId": gateway});
            template.add(&format!("{route}{}", zone_id(zone)), ROUTE, way_out);
        }
    }

    /// `None` unless the template has a VPC whose subnets and route tables are named and written as
    /// eksctl does it. Any other is never edited.
    pub fn read(template: &Value) -> Result<Option<Self>, Unreadable> {
        let vpc = read::resource::<VpcProperties>(template, VPC)?;
        let Some(cidr) = vpc.and_then(|it| it.cidr_block?.literal()) else { return Ok(None) };
        let block = read::resource::<BlockProperties>(template, FAMILY_BLOCK)?;
        let (mut subnets, mut hostnames) = (BTreeMap::new(), BTreeMap::new());
        for id in read::ids_of_type(template, "AWS::EC2::Subnet") {
            let zone = read::required::<SubnetZone>(template, id)?.availability_zone;
            let zone = zone.and_then(Expr::literal).unwrap_or_default();
            // One that was added by hand has another name, and is left as it is.
            let is_its_id = |half: &Topology| id == subnet_id(block.is_some(), *half, &zone);
            let Some(half) = Topology::BOTH.into_iter().find(is_its_id) else { continue };
            let subnet: SubnetProperties = read::required(template, id)?;
            let Some(range) = subnet_cidr(cidr, &subnet.cidr_block) else { return Ok(None) };
            let options = subnet.private_dns_name_options_on_launch;
            hostnames.insert((half, zone.clone()), options.and_then(|it| it.hostname_type));
            subnets.insert((half, zone), range);
        }
        let Some(&(first_half, _)) = subnets.keys().next() else { return Ok(None) };
        let of_half = subnets.iter().filter(|((half, _), _)| *half == first_half);
        let zones: BTreeSet<_> = of_half.map(|((_, zone), cidr)| (*cidr, zone.clone())).collect();
        let is_whole = zones.iter().all(|(_, zone)| {
            subnets.contains_key(&(Topology::Private, zone.clone()))
                && read::has(template, &format!("PrivateRouteTable{}", zone_id(zone)))
        });
        let (local_zones, zones): (Vec<String>, Vec<String>) =
            zones.into_iter().map(|(_, zone)| zone).partition(|zone| is_local_zone(zone));
        let Some(first) = zones.first().filter(|_| is_whole) else { return Ok(None) };
        let nat = if read::has(template, "NATGateway") {
            NatMode::Single
        } else if read::has(template, &format!("NATGateway{}", zone_id(first))) {
            NatMode::HighlyAvailable
        } else {
            NatMode::Disable
        };
        let ipv6 = match block {
            Some(block) => Ipv6::Family(block.ipv6_cidr_block.zip(block.ipv6_pool)),
            None if read::has(template, EXTRA_BLOCK) => Ipv6::Extra,
            None => Ipv6::None,
        };
        let hostname_type =
            hostnames.remove(&(first_half, first.clone())).flatten().unwrap_or_default();
        Ok(Some(Self { cidr, zones, local_zones, subnets, nat, ipv6, hostname_type }))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct VpcProperties {
    cidr_block: Option<Expr<Ipv4Net>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct BlockProperties {
    ipv6_cidr_block: Option<String>,
    ipv6_pool: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct SubnetZone {
    availability_zone: Option<Expr>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct SubnetProperties {
    #[serde(default)]
    cidr_block: Value,
    private_dns_name_options_on_launch: Option<DnsOptions>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DnsOptions {
    hostname_type: Option<HostnameType>,
}

/// A range as it stands, or as one of the slices that `Fn::Cidr` cuts of the VPC's.
fn subnet_cidr(vpc: Ipv4Net, value: &Value) -> Option<Ipv4Net> {
    let Some(select) = value.get("Fn::Select") else { return value.as_str()?.parse().ok() };
    let number = |value| read::value::<u8>(value, VPC).ok();
    let host_bits = number(&select[1]["Fn::Cidr"][2])?;
    vpc.subnets(32u8.checked_sub(host_bits)?).ok()?.nth(number(&select[0])?.into())
}

impl VpcExports {
    pub fn render(&self, template: &mut Builder) {
        template.export(VPC, self.vpc.id());
        for half in [Topology::Private, Topology::Public]
            .into_iter()
            .filter(|it| !self.half(*it).is_empty())
        {
            template.export(&half.output(), json!({"Fn::Join": [",", ids(self.half(half))]}));
        }
    }

    pub fn read(template: &Value) -> Result<Self, Unreadable> {
        let vpc = Link::in_output(template, VPC).and_then(|mut links| links.pop());
        let vpc = vpc.ok_or("has no output that names its VPC")?;
        let subnets = |output: &str| {
            Link::in_output(template, output).ok_or(format!("has no plain list on {output}"))
        };
        let mut public = subnets(&Topology::Public.output())?;
        if public.is_empty() {
            public = subnets(Topology::OLD_PUBLIC_OUTPUT)?;
        }
        Ok(Self { vpc, public, private: subnets(&Topology::Private.output())? })
    }
}
