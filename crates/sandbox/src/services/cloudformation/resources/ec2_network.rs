//! VPCs, subnets and routing.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::handler::{BASE, Job, Kind};
use crate::error::Result;
use crate::fields::Fields;
use crate::services::ec2::state::{Gateway, RouteTable};
use crate::services::ec2::{network, routing};
use crate::services::quotas;
use crate::world::Cx;

pub(super) fn update_tags(cx: &mut Cx, job: &Job) -> Result<()> {
    job.retag(cx.ec2.tags_mut(job.id)?);
    Ok(())
}

pub static KINDS: &[Kind] = &[
    Kind {
        name: "AWS::EC2::VPC",
        properties: "CidrBlock* EnableDnsHostnames EnableDnsSupport InstanceTenancy Ipv4IpamPoolId* Ipv4NetmaskLength* VpcEncryptionControl* Tags[",
        attributes: "VpcId CidrBlock Ipv6CidrBlocks DefaultSecurityGroup",
        extensible: true,
        seconds: (12, 2, 2),
        create: |cx, job| network::create_vpc(cx, &job.stamped()),
        update: |cx, job| {
            let vpc = cx.ec2.vpcs.get_mut(job.id)?;
            vpc.enable_dns_hostnames = job.new.is("EnableDnsHostnames");
            vpc.enable_dns_support = job.new.flag("EnableDnsSupport").unwrap_or(true);
            update_tags(cx, job)
        },
        delete: |cx, job| cx.ec2.delete_vpc(job.id),
        read: read_vpc,
        ..BASE
    },
    Kind {
        name: "AWS::EC2::VPCCidrBlock",
        properties: "VpcId!* CidrBlock* AmazonProvidedIpv6CidrBlock* Ipv6CidrBlock* Ipv6Pool* Ipv6CidrBlockNetworkBorderGroup* Ipv4IpamPoolId* Ipv4NetmaskLength* Ipv6IpamPoolId* Ipv6NetmaskLength*",
        attributes: "Id",
        seconds: (15, 2, 15),
        create: |cx, job| network::add_vpc_range(cx, job.new),
        delete: |cx, job| cx.ec2.delete_range(job.id),
        read: |_, id, _| Ok(json!({"Id": id})),
        ..BASE
    },
    Kind {
        name: "AWS::EC2::Subnet",
        properties: "VpcId!* CidrBlock* AvailabilityZone* AvailabilityZoneId* MapPublicIpOnLaunch PrivateDnsNameOptionsOnLaunch{ AssignIpv6AddressOnCreation \
            Ipv6CidrBlock* EnableDns64 EnableLniAtDeviceIndex Ipv4IpamPoolId* Ipv4NetmaskLength* Ipv6IpamPoolId* Ipv6Native* Ipv6NetmaskLength* OutpostArn* Tags[",
        members: &[(
            "PrivateDnsNameOptionsOnLaunch",
            "HostnameType EnableResourceNameDnsARecord EnableResourceNameDnsAAAARecord",
        )],
        attributes: "SubnetId VpcId CidrBlock AvailabilityZone AvailabilityZoneId Ipv6CidrBlocks",
        extensible: true,
        drift: Some("Tags MapPublicIpOnLaunch"),
        seconds: (4, 2, 2),
        create: |cx, job| network::create_subnet(cx, &job.stamped()),
        update: update_subnet,
        delete: |cx, job| cx.ec2.delete_subnet(job.id),
        read: |cx, id, _| {
            let subnet = cx.ec2.subnets.get(id)?;
            let mut attributes = json!(subnet);
            attributes.set("SubnetId", id);
            attributes.set("Ipv6CidrBlocks", subnet.ipv6_cidr_block.as_slice());
            Ok(attributes)
        },
        ..BASE
    },
    Kind {
        name: "AWS::EC2::SubnetCidrBlock",
        properties: "SubnetId!* Ipv6CidrBlock* Ipv6IpamPoolId* Ipv6NetmaskLength*",
        attributes: "Id",
        create: |cx, job| network::add_subnet_range(cx, job.new),
        delete: |cx, job| cx.ec2.delete_range(job.id),
        read: |_, id, _| Ok(json!({"Id": id})),
        ..BASE
    },
    Kind {
        name: "AWS::EC2::InternetGateway",
        properties: "Tags[",
        attributes: "InternetGatewayId",
        seconds: (16, 2, 2),
        create: |cx, job| {
            quotas::GATEWAYS.check(cx, cx.ec2.gateways.values().count() + 1)?;
            Ok(cx.ec2.gateways.add(
                cx.ids.ec2("igw"),
                Gateway { vpc_id: None },
                job.stamped().tags("Tags"),
            ))
        },
        update: update_tags,
        delete: |cx, job| cx.ec2.delete_gateway(job.id),
        read: |_, id, _| Ok(json!({"InternetGatewayId": id})),
        ..BASE
    },
    Kind {
        name: "AWS::EC2::VPCGatewayAttachment",
        properties: "VpcId!* InternetGatewayId VpnGatewayId",
        create: |cx, job| {
            if let Some(gateway) = job.new.text("VpnGatewayId") {
                let vpc = job.new.need("VpcId")?;
                return cx
                    .ec2
                    .attach_link(&gateway, &vpc, Vec::new())
                    .map(|()| format!("VGW|{vpc}"));
            }
            let (gateway, vpc) = (job.new.need("InternetGatewayId")?, job.new.need("VpcId")?);
            // Where the VPC is being replaced, the gateway moves over from the old one.
            if job.stack.stable.is_some() {
                cx.ec2.gateways.get_mut(&gateway)?.vpc_id = None;
            }
            cx.ec2.attach_gateway(&gateway, &vpc).map(|()| format!("IGW|{vpc}"))
        },
        update: |cx, job| {
            detach(cx, job)?;
            let vpc = job.new.need("VpcId")?;
            match job.new.text("VpnGatewayId") {
                Some(gateway) => cx.ec2.attach_link(&gateway, &vpc, Vec::new()),
                None => cx.ec2.attach_gateway(&job.new.need("InternetGatewayId")?, &vpc),
            }
        },
        delete: detach,
        ..BASE
    },
    Kind {
        name: "AWS::EC2::RouteTable",
        properties: "VpcId!* Tags[",
        attributes: "RouteTableId",
        seconds: (11, 2, 2),
        create: |cx, job| {
            let vpc_id = job.new.need("VpcId")?;
            cx.ec2.vpcs.get(&vpc_id)?;
            Ok(cx.ec2.route_tables.add(
                cx.ids.ec2("rtb"),
                RouteTable { vpc_id, main: false },
                job.stamped().tags("Tags"),
            ))
        },
        update: update_tags,
        delete: |cx, job| cx.ec2.delete_route_table(job.id),
        read: |_, id, _| Ok(json!({"RouteTableId": id})),
        ..BASE
    },
    Kind {
        name: "AWS::EC2::Route",
        properties: "RouteTableId!* DestinationCidrBlock* DestinationIpv6CidrBlock* DestinationPrefixListId* GatewayId NatGatewayId CarrierGatewayId \
            CoreNetworkArn EgressOnlyInternetGatewayId InstanceId LocalGatewayId NetworkInterfaceId TransitGatewayId VpcEndpointId VpcPeeringConnectionId",
        create: |cx, job| cx.ec2.put_route(job.new, false),
        update: |cx, job| cx.ec2.put_route(job.new, true).map(drop),
        delete: |cx, job| cx.ec2.routes.remove(job.id),
        ..BASE
    },
    Kind {
        name: "AWS::EC2::SubnetRouteTableAssociation",
        properties: "RouteTableId!* SubnetId!*",
        attributes: "Id",
        create: |cx, job| routing::associate(cx, job.new),
        delete: |cx, job| cx.ec2.associations.remove(job.id),
        read: |_, id, _| Ok(json!({"Id": id})),
        ..BASE
    },
    Kind {
        name: "AWS::EC2::EIP",
        properties: "Domain InstanceId PublicIpv4Pool Address* IpamPoolId* NetworkBorderGroup* TransferAddress* Tags[",
        attributes: "AllocationId PublicIp",
        seconds: (16, 2, 2),
        create: |cx, job| routing::allocate_address(cx, job.stamped().tags("Tags")),
        update: |cx, job| update_tags(cx, &Job { id: &cx.ec2.allocation_of(job.id), ..*job }),
        delete: |cx, job| cx.ec2.release_address(&cx.ec2.allocation_of(job.id)),
        read: |cx, ip, _| Ok(json!({"PublicIp": ip, "AllocationId": cx.ec2.allocation_of(ip)})),
        ..BASE
    },
    Kind {
        name: "AWS::EC2::NatGateway",
        properties: "SubnetId* AllocationId* ConnectivityType* PrivateIpAddress* VpcId* AvailabilityMode* AvailabilityZoneAddresses[ MaxDrainDurationSeconds \
            SecondaryAllocationIds[ SecondaryPrivateIpAddressCount SecondaryPrivateIpAddresses[ Tags[",
        attributes: "NatGatewayId",
        seconds: (routing::NAT_GATEWAY_SECONDS, 2, 50),
        create: |cx, job| routing::create_nat_gateway(cx, &job.stamped()),
        update: update_tags,
        delete: |cx, job| cx.ec2.nat_gateways.remove(job.id),
        read: |_, id, _| Ok(json!({"NatGatewayId": id})),
        ..BASE
    },
];

fn detach(cx: &mut Cx, job: &Job) -> Result<()> {
    let vpc = job.old.need("VpcId")?;
    match job.old.text("VpnGatewayId") {
        Some(gateway) => cx.ec2.detach_link(&gateway, &vpc),
        None => cx.ec2.detach_gateway(&job.old.need("InternetGatewayId")?, &vpc),
    }
}

fn read_vpc(cx: &mut Cx, id: &str, _: &Value) -> Result<Value> {
    let ipv6: Vec<_> =
        cx.ec2.ranges(id).into_iter().filter(|range| matches!(range, IpNet::V6(_))).collect();
    let group =
        cx.ec2.groups.find(|group| group.vpc_id == id && group.is_default()).map(|(id, _)| id);
    Ok(json!({
        "VpcId": id, "CidrBlock": cx.ec2.vpcs.get(id)?.cidr_block, "DefaultSecurityGroup": group,
        "Ipv6CidrBlocks": (!ipv6.is_empty()).then_some(ipv6),
    }))
}

fn update_subnet(cx: &mut Cx, job: &Job) -> Result<()> {
    let subnet = cx.ec2.subnets.get_mut(job.id)?;
    if job.changed("MapPublicIpOnLaunch") {
        subnet.map_public_ip_on_launch = job.new.is("MapPublicIpOnLaunch");
    }
    if job.changed("AssignIpv6AddressOnCreation") {
        subnet.assign_ipv6_address_on_creation = job.new.is("AssignIpv6AddressOnCreation");
    }
    if job.changed("PrivateDnsNameOptionsOnLaunch") {
        subnet.private_dns_name_options_on_launch =
            job.new["PrivateDnsNameOptionsOnLaunch"].clone();
    }
    update_tags(cx, job)
}
