//! What the cluster stack puts in the VPC: security groups, endpoints, and routes to remote nodes.

use std::collections::BTreeMap;

use ipnet::IpNet;
use keelctl_stack::Tags;
use serde_json::{Value, json};

use super::vpc::{private_route_table, zone_id};
use crate::control_plane::model::cluster::{ClusterModel, Link};
use crate::network::layout::Export;
use crate::network::model::{Hybrid, HybridIdentity, Security, Slots, VpcEndpoint};
use crate::template::link::ids;
use crate::template::{Builder, CONTROL_PLANE, attribute, properties, typed};

pub const CONTROL_PLANE_GROUP: &str = "ControlPlaneSecurityGroup";
pub const SHARED_GROUP: &str = "ClusterSharedNodeSecurityGroup";
pub const SHARED_GROUP_RULE: &str = "IngressInterNodeGroupSG";
/// The rules between the shared group and the one that EKS makes.
pub const JOINING_RULES: [&str; 2] =
    ["IngressDefaultClusterToNodeSG", "IngressNodeToDefaultClusterSG"];
const EXTRA_RULE: &str = "IngressControlPlaneExtraCIDR";
const EXTRA_IPV6_RULE: &str = "IngressControlPlaneExtraIPv6CIDR";
const REMOTE_RULE: &str = "IngressControlPlaneRemoteNetworks";
const TRANSIT: [&str; 2] = ["TransitGatewayAttachment", "TGWPrivateSubnetRoute"];
const VPN: [&str; 2] = ["VirtualPrivateGatewayAttachment", "VGWPrivateSubnetRoute"];
const INGRESS: &str = "AWS::EC2::SecurityGroupIngress";

impl ClusterModel {
    pub fn render_security_groups(&self, template: &mut Builder) {
        let security = &self.security;
        for (link, description) in [
            (&security.control_plane, "Traffic between the control plane and nodes"),
            (&security.shared, "Traffic among all nodes"),
        ] {
            if let Link::Own(id) = link {
                let group = json!({"GroupDescription": description, "VpcId": self.site.vpc.id()});
                template.add_named(id, "AWS::EC2::SecurityGroup", group, &Tags::new());
            }
        }
        let (shared, made_by_eks) =
            (security.shared.id(), attribute(CONTROL_PLANE, "ClusterSecurityGroupId"));
        for (is_wanted, id, to, from, description) in [
            (
                security.shared.given().is_none(),
                SHARED_GROUP_RULE,
                &shared,
                &shared,
                "From self-managed nodes to each other",
            ),
            (
                security.joins_groups,
                JOINING_RULES[0],
                &shared,
                &made_by_eks,
                "From managed to self-managed nodes",
            ),
            (
                security.joins_groups,
                JOINING_RULES[1],
                &made_by_eks,
                &shared,
                "From self-managed nodes to the cluster",
            ),
        ] {
            if is_wanted {
                let rule = json!({"GroupId": to, "SourceSecurityGroupId": from, "Description": description, "IpProtocol": "-1"});
                template.add(id, INGRESS, rule);
            }
        }
        let remote = self.hybrid.iter().filter(|_| security.control_plane.given().is_none());
        let extra = [(EXTRA_RULE, &security.extra), (EXTRA_IPV6_RULE, &security.extra_ipv6)];
        for (prefix, slots) in extra.into_iter().chain(remote.map(|it| (REMOTE_RULE, &it.networks)))
        {
            for (slot, net) in &slots.0 {
                let key = if matches!(net, IpNet::V4(_)) { "CidrIp" } else { "CidrIpv6" };
                let rule = json!({
                    "GroupId": security.control_plane.id(), key: net, "IpProtocol": "tcp", "FromPort": 443, "ToPort": 443,
                    "Description": "To the Kubernetes API",
                });
                template.add(&format!("{prefix}{slot}"), INGRESS, rule);
            }
        }
        template.export(Export::ControlPlaneSecurityGroup.output(), security.control_plane.id());
        template.export(Export::SharedNodeSecurityGroup.output(), shared);
    }

    pub fn render_endpoints(&self, template: &mut Builder) {
        for (name, VpcEndpoint { service, is_gateway, places }) in &self.endpoints {
            let (kind, key) =
                if *is_gateway { ("Gateway", "RouteTableIds") } else { ("Interface", "SubnetIds") };
            let endpoint = json!({
                "ServiceName": service, "VpcId": self.site.vpc.id(), "VpcEndpointType": kind, key: ids(places),
                "PrivateDnsEnabled": (!is_gateway).then_some(true),
                "SecurityGroupIds": (!is_gateway).then(|| [self.security.shared.id()]),
            });
            template.add_named(&endpoint_id(name), "AWS::EC2::VPCEndpoint", endpoint, &Tags::new());
        }
        if self.is_fully_private {
            template.export("ClusterFullyPrivate", "true".into());
        }
    }

    pub fn render_remote_routes(&self, template: &mut Builder) {
        let (Some(Hybrid { networks, gateway: Some(gateway), .. }), Some(network)) =
            (&self.hybrid, &self.network)
        else {
            return;
        };
        let vpc = self.site.vpc.id();
        let ([attachment, route], target) = if gateway.starts_with("tgw") {
            let attachment = json!({"TransitGatewayId": gateway, "VpcId": vpc, "SubnetIds": ids(&self.site.private)});
            template.add_named(
                TRANSIT[0],
                "AWS::EC2::TransitGatewayAttachment",
                attachment,
                &Tags::new(),
            );
            (TRANSIT, "TransitGatewayId")
        } else {
            template.add(
                VPN[0],
                "AWS::EC2::VPCGatewayAttachment",
                json!({"VpnGatewayId": gateway, "VpcId": vpc}),
            );
            (VPN, "GatewayId")
        };
        for zone in network.zones.iter().chain(&network.local_zones) {
            for (slot, net) in &networks.0 {
                let (id, table) =
                    (format!("{route}{slot}{}", zone_id(zone)), private_route_table(zone).id());
                template.add(
                    &id,
                    "AWS::EC2::Route",
                    json!({"RouteTableId": table, "DestinationCidrBlock": net, target: gateway}),
                );
                template.set(&id, "DependsOn", json!([attachment]));
            }
        }
    }
}

fn endpoint_id(name: &str) -> String {
    format!("VPCEndpoint{}", name.replace(['.', '-'], "").to_uppercase())
}

pub fn read_endpoints(template: &Value, region: &str) -> BTreeMap<String, VpcEndpoint> {
    let resources = template["Resources"].as_object().into_iter().flatten();
    let endpoints = resources.filter_map(|(id, resource)| {
        let endpoint = &resource["Properties"];
        let service = endpoint["ServiceName"].as_str()?;
        let name = service.split_once(&format!(".{region}."))?.1;
        let is_gateway = endpoint["VpcEndpointType"] != "Interface";
        let places =
            Link::read_all(&endpoint[if is_gateway { "RouteTableIds" } else { "SubnetIds" }]);
        (*id == endpoint_id(name)).then(|| {
            (name.to_owned(), VpcEndpoint { service: service.to_owned(), is_gateway, places })
        })
    });
    endpoints.collect()
}

impl Security {
    pub fn read(template: &Value) -> Self {
        let exported = |export: Export, usual| {
            Link::read(&template["Outputs"][export.output()]["Value"]).unwrap_or(Link::own(usual))
        };
        Self {
            control_plane: exported(Export::ControlPlaneSecurityGroup, CONTROL_PLANE_GROUP),
            shared: exported(Export::SharedNodeSecurityGroup, SHARED_GROUP),
            joins_groups: JOINING_RULES.iter().any(|id| !template["Resources"][id].is_null()),
            extra: Slots::read(template, &[EXTRA_RULE]),
            extra_ipv6: Slots::read(template, &[EXTRA_IPV6_RULE]),
        }
    }
}

impl Hybrid {
    pub fn read(template: &Value) -> Option<Self> {
        let transit = typed(&properties(template, TRANSIT[0])["TransitGatewayId"]);
        Some(Self {
            identity: HybridIdentity::read(template)?,
            networks: Slots::read(template, &[REMOTE_RULE, TRANSIT[1], VPN[1]]),
            gateway: transit.or(typed(&properties(template, VPN[0])["VpnGatewayId"])),
        })
    }
}
