//! VPCs, their address ranges and their subnets.

use ipnet::IpNet;
use serde_json::Value;

use super::cidr::{ipv4_range, overlap, parse_cidr};
use super::security;
use super::state::{CidrBlock, Ec2, RouteTable, Subnet, Vpc};
use super::table::has_dependencies;
use crate::error::{Result, refuse};
use crate::fields::{Fields, Tags};
use crate::services::quotas;
use crate::world::Cx;

pub fn create_vpc(cx: &mut Cx, input: &Value) -> Result<String> {
    quotas::VPCS.check(cx, cx.ec2.vpcs.values().count() + 1)?;
    let vpc = Vpc {
        cidr_block: ipv4_range(input, "InvalidVpc.Range")?,
        enable_dns_support: input.flag("EnableDnsSupport").unwrap_or(true),
        enable_dns_hostnames: input.is("EnableDnsHostnames"),
    };
    let id = cx.ec2.vpcs.add(cx.ids.ec2("vpc"), vpc, input.tags("Tags"));
    cx.ec2.route_tables.add(
        cx.ids.ec2("rtb"),
        RouteTable { vpc_id: id.clone(), main: true },
        Tags::new(),
    );
    security::create_group(cx, &id, "default", "default VPC security group", Tags::new())?;
    Ok(id)
}

pub fn add_vpc_range(cx: &mut Cx, input: &Value) -> Result<String> {
    let vpc_id = input.need("VpcId")?;
    cx.ec2.vpcs.get(&vpc_id)?;
    let cidr_block = if input.is("AmazonProvidedIpv6CidrBlock") {
        parse_cidr(&format!("2001:db8:{:x}::/56", cx.ec2.next_address() % 0x10000))?
    } else if let Some(text) = input.text("Ipv6CidrBlock") {
        parse_cidr(&text)?
    } else {
        ipv4_range(input, "InvalidVpc.Range")?.into()
    };
    if cx.ec2.ranges(&vpc_id).into_iter().any(|range| overlap(range, cidr_block)) {
        refuse!("CidrConflict", "The CIDR '{cidr_block}' conflicts with another CIDR of the VPC");
    }
    let block = CidrBlock { vpc_id, subnet_id: None, cidr_block };
    Ok(cx.ec2.cidr_blocks.add(cx.ids.ec2("vpc-cidr-assoc"), block, Tags::new()))
}

pub fn add_subnet_range(cx: &mut Cx, input: &Value) -> Result<String> {
    let (subnet_id, cidr_block) =
        (input.need("SubnetId")?, parse_cidr(&input.need("Ipv6CidrBlock")?)?);
    let vpc_id = cx.ec2.subnets.get(&subnet_id)?.vpc_id.clone();
    cx.ec2.check_free(&vpc_id, cidr_block)?;
    cx.ec2.subnets.get_mut(&subnet_id)?.ipv6_cidr_block = Some(cidr_block.to_string());
    let block = CidrBlock { vpc_id, subnet_id: Some(subnet_id), cidr_block };
    Ok(cx.ec2.cidr_blocks.add(cx.ids.ec2("subnet-cidr-assoc"), block, Tags::new()))
}

pub fn create_subnet(cx: &mut Cx, input: &Value) -> Result<String> {
    let vpc_id = input.need("VpcId")?;
    cx.ec2.vpcs.get(&vpc_id)?;
    let (name, id) = (input.text("AvailabilityZone"), input.text("AvailabilityZoneId"));
    let zone = cx.region.zones().chain(cx.region.local_zones()).find(|zone| {
        name.as_ref().is_none_or(|name| *name == zone.name)
            && id.as_ref().is_none_or(|id| *id == zone.id)
    });
    let Some(zone) = zone else {
        let (asked, known) = (name.or(id).unwrap_or_default(), cx.region.zone_names().join(", "));
        refuse!(
            "InvalidParameterValue",
            "Value ({asked}) for parameter availabilityZone is invalid. Subnets can currently only be created in the following availability zones: {known}."
        );
    };
    let cidr_block = ipv4_range(input, "InvalidSubnet.Range")?;
    cx.ec2.check_free(&vpc_id, cidr_block.into())?;
    let ipv6_cidr_block = input.text("Ipv6CidrBlock");
    ipv6_cidr_block.iter().try_for_each(|text| cx.ec2.check_free(&vpc_id, parse_cidr(text)?))?;
    let subnet = Subnet {
        vpc_id,
        cidr_block,
        ipv6_cidr_block,
        availability_zone: zone.name,
        availability_zone_id: zone.id,
        map_public_ip_on_launch: input.is("MapPublicIpOnLaunch"),
        assign_ipv6_address_on_creation: input.is("AssignIpv6AddressOnCreation"),
        private_dns_name_options_on_launch: input["PrivateDnsNameOptionsOnLaunch"].clone(),
    };
    Ok(cx.ec2.subnets.add(cx.ids.ec2("subnet"), subnet, input.tags("Tags")))
}

impl Ec2 {
    pub fn ranges(&self, vpc_id: &str) -> Vec<IpNet> {
        let first = self.vpcs.get(vpc_id).ok().map(|vpc| vpc.cidr_block.into());
        let further =
            self.cidr_blocks.values().filter(|b| b.vpc_id == vpc_id && b.subnet_id.is_none());
        first.into_iter().chain(further.map(|block| block.cidr_block)).collect()
    }

    fn subnet_ranges(&self, vpc_id: &str) -> impl Iterator<Item = IpNet> {
        self.subnets.values().filter(move |subnet| subnet.vpc_id == vpc_id).flat_map(Subnet::ranges)
    }

    fn check_free(&self, vpc_id: &str, wanted: IpNet) -> Result<()> {
        if !self.ranges(vpc_id).iter().any(|range| range.contains(&wanted)) {
            refuse!("InvalidSubnet.Range", "The CIDR '{wanted}' is invalid.");
        }
        if self.subnet_ranges(vpc_id).any(|taken| overlap(taken, wanted)) {
            refuse!("InvalidSubnet.Conflict", "The CIDR '{wanted}' conflicts with another subnet");
        }
        Ok(())
    }

    pub fn delete_range(&mut self, id: &str) -> Result<()> {
        let block = self.cidr_blocks.get(id)?;
        match block.subnet_id.clone() {
            Some(subnet) => self.subnets.get_mut(&subnet)?.ipv6_cidr_block = None,
            None if self
                .subnet_ranges(&block.vpc_id)
                .any(|used| overlap(used, block.cidr_block)) =>
            {
                refuse!(
                    "InvalidCidrBlock.InUse",
                    "The vpc {} currently has a subnet within CIDR block {}",
                    block.vpc_id,
                    block.cidr_block
                );
            }
            None => {}
        }
        self.cidr_blocks.remove(id)
    }

    pub fn delete_subnet(&mut self, id: &str) -> Result<()> {
        if self.has_interface(id) {
            return Err(has_dependencies("subnet", id));
        }
        self.associations.remove_if(|association| association.subnet_id == id);
        self.cidr_blocks.remove_if(|block| block.subnet_id.as_deref() == Some(id));
        self.subnets.remove(id)
    }

    pub fn delete_vpc(&mut self, id: &str) -> Result<()> {
        if self.subnets.any(|subnet| subnet.vpc_id == id)
            || self.gateways.any(|gateway| gateway.vpc_id.as_deref() == Some(id))
            || self.is_linked(id)
            || self.route_tables.any(|table| table.vpc_id == id && !table.main)
            || self.groups.any(|group| group.vpc_id == id && !group.is_default())
        {
            return Err(has_dependencies("vpc", id));
        }
        self.route_tables.remove_if(|table| table.vpc_id == id);
        self.routes.remove_if(|route| self.route_tables.get(&route.route_table_id).is_err());
        self.groups.remove_if(|group| group.vpc_id == id);
        self.rules.remove_if(|rule| self.groups.get(&rule.group_id).is_err());
        self.cidr_blocks.remove_if(|block| block.vpc_id == id);
        self.vpcs.remove(id)
    }
}
