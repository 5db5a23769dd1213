//! The ways out of a subnet: gateways, route tables and public addresses.

use std::net::Ipv4Addr;

use serde_json::Value;

use super::cidr::parse_cidr;
use super::state::{Address, Association, Ec2, NatGateway, Route};
use super::table::has_dependencies;
use crate::error::{Result, refuse};
use crate::fields::{Fields, Tags};
use crate::services::quotas;
use crate::world::Cx;

pub const NAT_GATEWAY_SECONDS: u32 = 100;

/// Returns the public IP address.
pub fn allocate_address(cx: &mut Cx, tags: Tags) -> Result<String> {
    quotas::ADDRESSES.check(cx, cx.ec2.addresses.values().count() + 1)?;
    // From a range that is reserved for tests, and so nobody's.
    let public_ip = Ipv4Addr::from(0xC612_0000 + cx.ec2.next_address() % 0x2_0000).to_string();
    let allocation_id = cx.ids.ec2("eipalloc");
    cx.ec2.addresses.add(
        allocation_id.clone(),
        Address { allocation_id, public_ip: public_ip.clone() },
        tags,
    );
    Ok(public_ip)
}

pub fn create_nat_gateway(cx: &mut Cx, input: &Value) -> Result<String> {
    let subnet_id = input.need("SubnetId")?;
    let vpc_id = cx.ec2.subnets.get(&subnet_id)?.vpc_id.clone();
    let zone = |id: &str| cx.ec2.subnets.get(id).ok().map(|subnet| &subnet.availability_zone);
    let beside =
        cx.ec2.nat_gateways.values().filter(|nat| zone(&nat.subnet_id) == zone(&subnet_id));
    quotas::NAT_GATEWAYS.check(cx, beside.count() + 1)?;
    let public = input.text_or("ConnectivityType", "public") == "public";
    let allocation_id = public.then(|| input.need("AllocationId")).transpose()?;
    if let Some(id) = &allocation_id {
        cx.ec2.addresses.get(id)?;
        if cx.ec2.nat_gateways.any(|nat| nat.allocation_id == allocation_id) {
            refuse!(
                "Resource.AlreadyAssociated",
                "Elastic IP address [{id}] is already associated"
            );
        }
    }
    let nat = NatGateway {
        subnet_id,
        vpc_id,
        allocation_id,
        available_at: cx.clock.after(NAT_GATEWAY_SECONDS),
    };
    Ok(cx.ec2.nat_gateways.add(cx.ids.ec2("nat"), nat, input.tags("Tags")))
}

pub fn associate(cx: &mut Cx, input: &Value) -> Result<String> {
    let (route_table_id, subnet_id) = (input.need("RouteTableId")?, input.need("SubnetId")?);
    if cx.ec2.route_tables.get(&route_table_id)?.vpc_id != cx.ec2.subnets.get(&subnet_id)?.vpc_id {
        refuse!(
            "InvalidParameterValue",
            "Route table {route_table_id} and subnet {subnet_id} belong to different networks"
        );
    }
    // A subnet has one table, so a replacement takes over from the association that it replaces.
    cx.ec2.associations.remove_if(|association| association.subnet_id == subnet_id);
    Ok(cx.ec2.associations.add(
        cx.ids.ec2("rtbassoc"),
        Association { route_table_id, subnet_id },
        Tags::new(),
    ))
}

impl Ec2 {
    pub fn attach_gateway(&mut self, id: &str, vpc_id: &str) -> Result<()> {
        self.vpcs.get(vpc_id)?;
        if self.gateways.get(id)?.vpc_id.is_some()
            || self.gateways.any(|g| g.vpc_id.as_deref() == Some(vpc_id))
        {
            refuse!(
                "Resource.AlreadyAssociated",
                "resource {id} or network {vpc_id} is already attached"
            );
        }
        self.gateways.get_mut(id)?.vpc_id = Some(vpc_id.to_owned());
        Ok(())
    }

    pub fn detach_gateway(&mut self, id: &str, vpc_id: &str) -> Result<()> {
        let public = |subnet| {
            self.subnets.get(subnet).is_ok_and(|s| s.vpc_id == vpc_id && s.map_public_ip_on_launch)
        };
        if self.nat_gateways.any(|nat| nat.vpc_id == vpc_id && nat.allocation_id.is_some())
            || self.instances.values().any(|instance| public(&instance.subnet_id))
        {
            refuse!(
                "DependencyViolation",
                "Network {vpc_id} has some mapped public address(es). Please unmap those public address(es) before detaching the gateway."
            );
        }
        self.gateways.get_mut(id)?.vpc_id.take_if(|attached| attached == vpc_id);
        Ok(())
    }

    pub fn delete_gateway(&mut self, id: &str) -> Result<()> {
        if self.gateways.get(id)?.vpc_id.is_some() {
            return Err(has_dependencies("internetGateway", id));
        }
        self.gateways.remove(id)
    }

    pub fn allocation_of(&self, public_ip: &str) -> String {
        let found = self.addresses.find(|address| address.public_ip == public_ip);
        found.map_or(public_ip, |(id, _)| id).to_owned()
    }

    pub fn release_address(&mut self, id: &str) -> Result<()> {
        if self.nat_gateways.any(|nat| nat.allocation_id.as_deref() == Some(id)) {
            refuse!("InvalidIPAddress.InUse", "Address {id} is in use.");
        }
        self.addresses.remove(id)
    }

    pub fn delete_route_table(&mut self, id: &str) -> Result<()> {
        if self.associations.any(|association| association.route_table_id == id) {
            return Err(has_dependencies("routeTable", id));
        }
        self.routes.remove_if(|route| route.route_table_id == id);
        self.route_tables.remove(id)
    }

    pub fn put_route(&mut self, input: &Value, replace: bool) -> Result<String> {
        let route = Route {
            route_table_id: input.need("RouteTableId")?,
            destination_cidr_block: input.text("DestinationCidrBlock"),
            destination_ipv6_cidr_block: input.text("DestinationIpv6CidrBlock"),
            gateway_id: input.text("GatewayId"),
            nat_gateway_id: input.text("NatGatewayId"),
            egress_only_internet_gateway_id: input.text("EgressOnlyInternetGatewayId"),
            transit_gateway_id: input.text("TransitGatewayId"),
        };
        let table = &route.route_table_id;
        let network = &self.route_tables.get(table)?.vpc_id;
        let targets = [
            &route.gateway_id,
            &route.nat_gateway_id,
            &route.egress_only_internet_gateway_id,
            &route.transit_gateway_id,
        ];
        let [target] = targets.into_iter().flatten().collect::<Vec<_>>()[..] else {
            refuse!(
                "InvalidParameterCombination",
                "A route in the sandbox needs exactly one gateway"
            );
        };
        let is_attached = match target.split('-').next() {
            Some("igw") => self.gateways.get(target)?.vpc_id.as_ref() == Some(network),
            Some("nat") => self.nat_gateways.get(target)?.vpc_id == *network,
            _ => self.links.get(target)?.reaches(network),
        };
        if !is_attached {
            refuse!(
                "InvalidParameterValue",
                "route table {table} and network gateway {target} belong to different networks"
            );
        }
        let destination =
            route.destination_cidr_block.as_ref().or(route.destination_ipv6_cidr_block.as_ref());
        let destination = parse_cidr(destination.map_or("", String::as_str))?;
        let id = format!("{table}|{destination}");
        if !replace && self.routes.get(&id).is_ok() {
            refuse!("RouteAlreadyExists", "The route identified by {destination} already exists.");
        }
        Ok(self.routes.add(id, route, Tags::new()))
    }

    pub(super) fn table_of(&self, subnet_id: &str) -> Option<&String> {
        let vpc_id = &self.subnets.get(subnet_id).ok()?.vpc_id;
        match self.associations.find(|association| association.subnet_id == subnet_id) {
            Some((_, association)) => Some(&association.route_table_id),
            None => Some(self.route_tables.find(|table| table.main && table.vpc_id == *vpc_id)?.0),
        }
    }

    fn default_route(&self, subnet_id: &str) -> Option<&Route> {
        self.routes.get(&format!("{}|0.0.0.0/0", self.table_of(subnet_id)?)).ok()
    }

    pub fn is_public(&self, subnet_id: &str) -> bool {
        let gateway = self.default_route(subnet_id).and_then(|route| route.gateway_id.as_ref());
        gateway
            .is_some_and(|id| self.gateways.get(id).is_ok_and(|gateway| gateway.vpc_id.is_some()))
    }

    pub fn reaches_internet(&self, subnet_id: &str) -> bool {
        let nat = self.default_route(subnet_id).and_then(|route| route.nat_gateway_id.as_ref());
        let nat = nat.and_then(|id| self.nat_gateways.get(id).ok());
        self.is_public(nat.map_or(subnet_id, |nat| &nat.subnet_id))
    }
}
