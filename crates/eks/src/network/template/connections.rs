//! What the cluster stack puts in the VPC: security groups, endpoints, and routes to remote nodes.

use std::collections::BTreeMap;

use ipnet::IpNet;
use serde::Deserialize;
use serde_json::{Value, json};

use super::vpc::{private_route_table, zone_id};
use crate::network::layout::Export;
use crate::network::link::{Link, LinkExpr, ids};
use crate::network::model::{
    OwnVpc, RemoteRoutes, Security, Slots, VpcEndpoint, VpcExports, VpcModel,
};
use crate::network::topology::Topology;
use crate::template::read::{Expr, Unreadable};
use crate::template::{Builder, CONTROL_PLANE, attribute, read};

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
const FULLY_PRIVATE_OUTPUT: &str = "ClusterFullyPrivate";
const INGRESS: &str = "AWS::EC2::SecurityGroupIngress";

impl VpcModel {
    /// Adds it to the cluster's template. `was` is the model that this one is an edit of.
    pub fn render(&self, template: &mut Builder, was: Option<&VpcModel>) {
        if let Some(own) = &self.own {
            own.render(template, was.and_then(|was| was.own.as_ref()));
        }
        self.exports.render(template);
        self.render_security_groups(template);
        self.render_endpoints(template);
        self.render_remote_routes(template);
    }

    /// What a deployed template says. `has_remote_nodes` is whether it gives such nodes a role.
    pub fn read(
        template: &Value,
        region: &str,
        has_remote_nodes: bool,
    ) -> Result<Self, Unreadable> {
        let own = OwnVpc::read(template)?;
        Ok(Self {
            exports: VpcExports::read(template)?,
            // eksctl leaves the output out for IPv6.
            is_fully_private: read::output(template, FULLY_PRIVATE_OUTPUT)? == Some(true)
                || own.as_ref().is_some_and(|it| !it.has(Topology::Public)),
            own,
            security: read_security(template)?,
            endpoints: read_endpoints(template, region)?,
            remote: has_remote_nodes.then(|| read_remote_routes(template)).transpose()?,
        })
    }

    fn render_security_groups(&self, template: &mut Builder) {
        let security = &self.security;
        for (link, description) in [
            (&security.control_plane, "Traffic between the control plane and nodes"),
            (&security.shared, "Traffic among all nodes"),
        ] {
            if let Link::Own(id) = link {
                let group =
                    json!({"GroupDescription": description, "VpcId": self.exports.vpc.id()});
                template.add_named(id, "AWS::EC2::SecurityGroup", group);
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
        let remote = self.remote.iter().filter(|_| security.control_plane.given().is_none());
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

    fn render_endpoints(&self, template: &mut Builder) {
        for (name, VpcEndpoint { service, is_gateway, places }) in &self.endpoints {
            let (kind, key) =
                if *is_gateway { ("Gateway", "RouteTableIds") } else { ("Interface", "SubnetIds") };
            let endpoint = json!({
                "ServiceName": service, "VpcId": self.exports.vpc.id(), "VpcEndpointType": kind, key: ids(places),
                "PrivateDnsEnabled": (!is_gateway).then_some(true),
                "SecurityGroupIds": (!is_gateway).then(|| [self.security.shared.id()]),
            });
            template.add_named(&endpoint_id(name), "AWS::EC2::VPCEndpoint", endpoint);
        }
        if self.is_fully_private {
            template.export(FULLY_PRIVATE_OUTPUT, "true".into());
        }
    }

    fn render_remote_routes(&self, template: &mut Builder) {
        let (Some(RemoteRoutes { networks, gateway: Some(gateway) }), Some(network)) =
            (&self.remote, &self.own)
        else {
            return;
        };
        let vpc = self.exports.vpc.id();
        let ([attachment, route], target) = if gateway.starts_with("tgw") {
            let attachment = json!({"TransitGatewayId": gateway, "VpcId": vpc, "SubnetIds": ids(&self.exports.private)});
            template.add_named(TRANSIT[0], "AWS::EC2::TransitGatewayAttachment", attachment);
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

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct EndpointProperties {
    service_name: Option<Expr>,
    vpc_endpoint_type: Option<String>,
    route_table_ids: Option<Vec<LinkExpr>>,
    subnet_ids: Option<Vec<LinkExpr>>,
}

fn read_endpoints(
    template: &Value,
    region: &str,
) -> Result<BTreeMap<String, VpcEndpoint>, Unreadable> {
    let mut endpoints = BTreeMap::new();
    // One that was added by hand has another name, and is left as it is.
    let ids = read::ids_of_type(template, "AWS::EC2::VPCEndpoint");
    for id in ids.filter(|id| id.starts_with(&endpoint_id(""))) {
        let it: EndpointProperties = read::required(template, id)?;
        let service = it.service_name.and_then(Expr::literal).unwrap_or_default();
        let name = service.split_once(&format!(".{region}.")).map(|(_, name)| name.to_owned());
        let Some(name) = name.filter(|name| id == endpoint_id(name)) else { continue };
        let is_gateway = it.vpc_endpoint_type.as_deref() != Some("Interface");
        let places = if is_gateway { it.route_table_ids } else { it.subnet_ids };
        let places = places.into_iter().flatten().map(|link| link.0).collect();
        endpoints.insert(name, VpcEndpoint { service, is_gateway, places });
    }
    Ok(endpoints)
}

fn read_security(template: &Value) -> Result<Security, Unreadable> {
    // eksctl's oldest stacks have the output as a list of one, joined.
    let exported = |export: Export, usual| {
        let links = Link::in_output(template, export.output());
        let links = links.ok_or_else(|| format!("has no plain value on {}", export.output()))?;
        Ok::<_, Unreadable>(links.into_iter().next().unwrap_or(Link::own(usual)))
    };
    Ok(Security {
        control_plane: exported(Export::ControlPlaneSecurityGroup, CONTROL_PLANE_GROUP)?,
        shared: exported(Export::SharedNodeSecurityGroup, SHARED_GROUP)?,
        joins_groups: JOINING_RULES.iter().any(|id| read::has(template, id)),
        extra: read_slots(template, &[EXTRA_RULE])?,
        extra_ipv6: read_slots(template, &[EXTRA_IPV6_RULE])?,
    })
}

fn read_remote_routes(template: &Value) -> Result<RemoteRoutes, Unreadable> {
    #[derive(Deserialize)]
    struct Attachment {
        #[serde(rename = "TransitGatewayId", alias = "VpnGatewayId")]
        gateway: String,
    }
    let transit = read::resource::<Attachment>(template, TRANSIT[0])?;
    Ok(RemoteRoutes {
        networks: read_slots(template, &[REMOTE_RULE, TRANSIT[1], VPN[1]])?,
        gateway: transit.or(read::resource(template, VPN[0])?).map(|it| it.gateway),
    })
}

/// The ranges in the rules and routes whose logical ID is one of `prefixes` and a number.
fn read_slots(template: &Value, prefixes: &[&str]) -> Result<Slots, Unreadable> {
    #[derive(Deserialize)]
    struct Rule {
        #[serde(rename = "CidrIp", alias = "CidrIpv6", alias = "DestinationCidrBlock")]
        range: Option<IpNet>,
    }
    let mut slots = BTreeMap::new();
    for id in
        [INGRESS, "AWS::EC2::Route"].into_iter().flat_map(|it| read::ids_of_type(template, it))
    {
        let rest = prefixes.iter().find_map(|prefix| id.strip_prefix(prefix));
        let digits = rest.and_then(|rest| rest.split(|c: char| !c.is_ascii_digit()).next());
        if let Some(slot) = digits.and_then(|digits| digits.parse::<usize>().ok()) {
            slots
                .extend(read::required::<Rule>(template, id)?.range.map(|net| (slot, net.trunc())));
        }
    }
    Ok(Slots(slots))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_security_groups_output_may_be_joined_but_not_computed() {
        let read = |value: Value| {
            let template = json!({"Outputs": {"SecurityGroup": {"Value": value}}});
            read_security(&template).map(|it| it.control_plane)
        };
        assert_eq!(read(json!({"Fn::Join": [",", [{"Ref": "Own"}]]})), Ok(Link::own("Own")));
        assert_eq!(read(json!("sg-1")), Ok(Link::Given("sg-1".into())));
        assert!(read(json!({"Fn::If": ["IsProd", "sg-1", "sg-2"]})).is_err());
    }
}
