//! VPC endpoints, and gateways other than the internet's and NAT.

use serde_json::json;

use super::ec2_network::update_tags;
use super::handler::{BASE, Job, Kind};
use crate::error::Result;
use crate::fields::Fields;
use crate::services::ec2::links;
use crate::services::ec2::state::LinkKind;
use crate::world::Cx;

pub static KINDS: &[Kind] = &[
    Kind {
        name: "AWS::EC2::VPCEndpoint",
        properties: "VpcId!* ServiceName* VpcEndpointType* DnsOptions IpAddressType PolicyDocument PrivateDnsEnabled \
            RouteTableIds[ SecurityGroupIds[ SubnetIds[ Tags[",
        attributes: "Id",
        seconds: (70, 60, 120),
        create: |cx, job| {
            let endpoint = links::endpoint(cx, "", job.new)?;
            Ok(cx.ec2.endpoints.add(cx.ids.ec2("vpce"), endpoint, job.stamped().tags("Tags")))
        },
        update: |cx, job| {
            *cx.ec2.endpoints.get_mut(job.id)? = links::endpoint(cx, job.id, job.new)?;
            update_tags(cx, job)
        },
        delete: |cx, job| cx.ec2.endpoints.remove(job.id),
        read: |_, id, _| Ok(json!({"Id": id})),
        ..BASE
    },
    Kind {
        name: "AWS::EC2::EgressOnlyInternetGateway",
        properties: "VpcId!* Tags[",
        attributes: "Id",
        create: |cx, job| {
            let vpc = job.new.need("VpcId")?;
            cx.ec2.vpcs.get(&vpc)?;
            let id = create(cx, job, LinkKind::EgressOnly);
            cx.ec2.attach_link(&id, &vpc, Vec::new()).map(|()| id)
        },
        update: update_tags,
        delete: |cx, job| cx.ec2.delete_link(job.id),
        read: |_, id, _| Ok(json!({"Id": id})),
        ..BASE
    },
    Kind {
        name: "AWS::EC2::VPNGateway",
        properties: "Type!* AmazonSideAsn* Tags[",
        attributes: "VPNGatewayId",
        create: |cx, job| Ok(create(cx, job, LinkKind::Vpn)),
        update: update_tags,
        delete: |cx, job| cx.ec2.delete_link(job.id),
        read: |_, id, _| Ok(json!({"VPNGatewayId": id})),
        ..BASE
    },
    Kind {
        name: "AWS::EC2::TransitGateway",
        properties: "AmazonSideAsn* Description Tags[",
        attributes: "Id",
        seconds: (120, 2, 90),
        create: |cx, job| Ok(create(cx, job, LinkKind::Transit)),
        update: update_tags,
        delete: |cx, job| cx.ec2.delete_link(job.id),
        read: |_, id, _| Ok(json!({"Id": id})),
        ..BASE
    },
    Kind {
        name: "AWS::EC2::TransitGatewayAttachment",
        properties: "TransitGatewayId!* VpcId!* SubnetIds![ Options Tags[",
        attributes: "Id",
        drift: None,
        seconds: (60, 60, 60),
        create: |cx, job| {
            let id = cx.ids.ec2("tgw-attach");
            attach(cx, job, &id).map(|()| id)
        },
        update: |cx, job| detach(cx, job).and_then(|()| attach(cx, job, job.id)),
        delete: detach,
        read: |_, id, _| Ok(json!({"Id": id})),
        ..BASE
    },
];

fn create(cx: &mut Cx, job: &Job, kind: LinkKind) -> String {
    links::create_link(cx, kind, job.stamped().tags("Tags"))
}

fn attach(cx: &mut Cx, job: &Job, id: &str) -> Result<()> {
    let (gateway, vpc) = (job.new.need("TransitGatewayId")?, job.new.need("VpcId")?);
    cx.ec2.attach_link(&gateway, &vpc, job.new.texts("SubnetIds"))?;
    let tags = job.stamped().tags("Tags");
    cx.ec2.links.get_mut(&gateway)?.transits.insert(vpc, (id.to_owned(), tags));
    Ok(())
}

fn detach(cx: &mut Cx, job: &Job) -> Result<()> {
    cx.ec2.detach_link(&job.old.need("TransitGatewayId")?, &job.old.need("VpcId")?)
}
