//! The ways out of a VPC that avoid the internet gateway: endpoints, and gateways to other networks.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::describe;
use super::state::{Ec2, Endpoint, Link, LinkKind};
use super::table::has_dependencies;
use crate::error::{Result, refuse};
use crate::fields::{Fields, Tags};
use crate::regions::Region;
use crate::world::Cx;

const SERVICES: &str = "autoscaling cloudformation ec2 ec2messages ecr.api ecr.dkr eks eks-auth \
    elasticloadbalancing guardduty-data kms logs s3 secretsmanager ssm ssmmessages sts xray";

/// In China, the names of these start with `cn.`.
const PREFIXED_IN_CHINA: [&str; 5] = ["cloudformation", "ec2", "ecr.api", "ecr.dkr", "sts"];

/// Each service's name, once for each type of endpoint that it has.
fn offers(region: &Region) -> impl Iterator<Item = (String, &'static str)> {
    let name = |service: &str| {
        let is_prefixed = region.partition() == "aws-cn" && PREFIXED_IN_CHINA.contains(&service);
        format!("{}com.amazonaws.{}.{service}", if is_prefixed { "cn." } else { "" }, region.name)
    };
    let gateway = (name("s3"), "Gateway");
    SERVICES.split_whitespace().map(move |service| (name(service), "Interface")).chain([gateway])
}

pub fn describe_services(cx: &Cx, _: &Value) -> Result<Vec<Value>> {
    let row = |(name, kind)| {
        json!({
            "serviceName": name, "serviceType": [{"serviceType": kind}], "owner": "amazon",
            "availabilityZoneSet": cx.region.zone_names(),
        })
    };
    Ok(offers(cx.region).map(row).collect())
}

pub fn describe_endpoints(cx: &Cx, _: &Value) -> Result<Vec<Value>> {
    describe::rows(&cx.ec2.endpoints, |id, endpoint| {
        json!({
            "vpcEndpointId": id, "vpcId": endpoint.vpc_id, "serviceName": endpoint.service_name,
            "vpcEndpointType": endpoint.vpc_endpoint_type, "state": "available",
            "privateDnsEnabled": endpoint.private_dns_enabled, "subnetIdSet": endpoint.subnet_ids,
            "routeTableIdSet": endpoint.route_table_ids,
        })
    })
}

/// The endpoint that `input` describes, if it can stand beside all but the one at `id`.
pub fn endpoint(cx: &Cx, id: &str, input: &Value) -> Result<Endpoint> {
    let new = Endpoint {
        vpc_id: input.need("VpcId")?,
        service_name: input.need("ServiceName")?,
        vpc_endpoint_type: input.text_or("VpcEndpointType", "Gateway"),
        private_dns_enabled: input.is("PrivateDnsEnabled"),
        subnet_ids: input.texts("SubnetIds"),
        security_group_ids: input.texts("SecurityGroupIds"),
        route_table_ids: input.texts("RouteTableIds"),
    };
    let (ec2, service, vpc_id) = (&cx.ec2, &new.service_name, &new.vpc_id);
    if !offers(cx.region).any(|(name, kind)| name == *service && kind == new.vpc_endpoint_type) {
        refuse!("InvalidServiceName", "The Vpc Endpoint Service '{service}' does not exist");
    }
    let vpc = ec2.vpcs.get(vpc_id)?;
    if new.private_dns_enabled && !(vpc.enable_dns_support && vpc.enable_dns_hostnames) {
        refuse!(
            "InvalidParameter",
            "Enabling private DNS requires both enableDnsSupport and enableDnsHostnames VPC attributes set to true for {vpc_id}"
        );
    }
    let (mut networks, mut zones) = (BTreeSet::from([vpc_id]), BTreeSet::new());
    for id in &new.subnet_ids {
        let subnet = ec2.subnets.get(id)?;
        networks.insert(&subnet.vpc_id);
        if !zones.insert(&subnet.availability_zone) {
            refuse!(
                "DuplicateSubnetsInSameZone",
                "Found another VPC endpoint subnet in the availability zone of {id}."
            );
        }
    }
    for id in &new.security_group_ids {
        networks.insert(&ec2.groups.get(id)?.vpc_id);
    }
    for id in &new.route_table_ids {
        networks.insert(&ec2.route_tables.get(id)?.vpc_id);
    }
    if networks.len() > 1 {
        refuse!("InvalidParameter", "The resources specified do not all belong to {vpc_id}");
    }
    let rivals = ec2.endpoints.iter().filter(|(other, _)| *other != id).map(|(_, other)| other);
    for other in rivals.filter(|other| (&other.vpc_id, &other.service_name) == (vpc_id, service)) {
        if other.private_dns_enabled && new.private_dns_enabled {
            refuse!(
                "InvalidParameter",
                "private-dns-enabled cannot be set because there is already a conflicting DNS domain for {service} in the VPC {vpc_id}"
            );
        }
        if let Some(table) =
            new.route_table_ids.iter().find(|id| other.route_table_ids.contains(id))
        {
            refuse!("RouteAlreadyExists", "route table {table} already has a route for {service}");
        }
    }
    Ok(new)
}

pub fn create_endpoint(cx: &mut Cx, input: &Value, tags: Tags) -> Result<Value> {
    let mut properties = input.clone();
    for list in ["SubnetId", "SecurityGroupId", "RouteTableId"] {
        properties.set(&format!("{list}s"), json!(input.texts(list)));
    }
    let endpoint = endpoint(cx, "", &properties)?;
    let id = cx.ec2.endpoints.add(cx.ids.ec2("vpce"), endpoint, tags);
    let rows = describe_endpoints(cx, input)?;
    Ok(json!({"vpcEndpoint": rows.iter().find(|row| row["vpcEndpointId"] == id)}))
}

/// The call succeeds even if a deletion does not.
pub fn delete_endpoints(cx: &mut Cx, input: &Value) -> Value {
    let failed = input.texts("VpcEndpointId").into_iter().filter_map(|id| {
        let error = cx.ec2.endpoints.remove(&id).err()?;
        Some(json!({"resourceId": id, "error": {"code": error.code, "message": error.message}}))
    });
    json!({"unsuccessful": failed.collect::<Value>()})
}

pub fn create_link(cx: &mut Cx, kind: LinkKind, tags: Tags) -> String {
    let prefix = match kind {
        LinkKind::EgressOnly => "eigw",
        LinkKind::Vpn => "vgw",
        LinkKind::Transit => "tgw",
    };
    let link = Link { kind, attachments: Vec::new(), transits: BTreeMap::new() };
    cx.ec2.links.add(cx.ids.ec2(prefix), link, tags)
}

/// The gateways of one kind, each with its ID under `key`.
pub fn describe_links(cx: &Cx, kind: LinkKind, (key, set): (&str, &str)) -> Result<Vec<Value>> {
    let mut rows = describe::rows(&cx.ec2.links, |id, link| {
        let vpcs =
            link.attachments.iter().map(|(vpc, _)| json!({"vpcId": vpc, "state": "attached"}));
        json!({key: id, set: vpcs.collect::<Value>()})
    })?;
    rows.retain(|row| cx.ec2.links.get(&row.text_or(key, "")).is_ok_and(|it| it.kind == kind));
    Ok(rows)
}

pub fn describe_transits(cx: &Cx, _: &Value) -> Result<Vec<Value>> {
    let mut rows = Vec::new();
    for (gateway, link) in cx.ec2.links.iter() {
        for (vpc, (id, tags)) in link.transits.iter().filter(|(vpc, _)| link.reaches(vpc)) {
            let tags = tags.iter().map(|(key, value)| json!({"key": key, "value": value}));
            rows.push(json!({
                "transitGatewayAttachmentId": id, "transitGatewayId": gateway, "vpcId": vpc,
                "state": "available", "tagSet": tags.collect::<Value>(),
            }));
        }
    }
    Ok(rows)
}

impl Ec2 {
    pub fn attach_link(&mut self, id: &str, vpc_id: &str, subnets: Vec<String>) -> Result<()> {
        self.vpcs.get(vpc_id)?;
        subnets.iter().try_for_each(|subnet| self.subnets.get(subnet).map(drop))?;
        let link = self.links.get_mut(id)?;
        if link.reaches(vpc_id) || (link.kind != LinkKind::Transit && !link.attachments.is_empty())
        {
            refuse!("Resource.AlreadyAssociated", "resource {id} is already attached");
        }
        link.attachments.push((vpc_id.to_owned(), subnets));
        Ok(())
    }

    pub fn detach_link(&mut self, id: &str, vpc_id: &str) -> Result<()> {
        self.links.get_mut(id)?.attachments.retain(|(vpc, _)| vpc != vpc_id);
        Ok(())
    }

    pub fn delete_link(&mut self, id: &str) -> Result<()> {
        let link = self.links.get(id)?;
        if link.kind != LinkKind::EgressOnly && !link.attachments.is_empty() {
            return Err(has_dependencies("gateway", id));
        }
        self.links.remove(id)
    }

    /// Whether an endpoint or an attachment is in this VPC, subnet or security group.
    pub(super) fn is_linked(&self, id: &str) -> bool {
        let holds = |vpc: &String, parts: &[&Vec<String>]| {
            vpc == id || parts.iter().copied().flatten().any(|part| part == id)
        };
        self.endpoints.any(|it| holds(&it.vpc_id, &[&it.subnet_ids, &it.security_group_ids]))
            || self
                .links
                .any(|it| it.attachments.iter().any(|(vpc, subnets)| holds(vpc, &[subnets])))
    }

    pub fn has_endpoint(&self, vpc_id: &str, service: &str) -> bool {
        self.endpoints.any(|it| it.vpc_id == vpc_id && it.service_name.ends_with(service))
    }

    /// Whether a subnet has endpoints for all that a node needs in order to join a cluster.
    pub fn has_node_endpoints(&self, subnet_id: &str) -> bool {
        let Ok(subnet) = self.subnets.get(subnet_id) else { return false };
        let table = self.table_of(subnet_id);
        [".ec2", ".ecr.api", ".ecr.dkr", ".s3"].iter().all(|service| {
            self.endpoints.any(|it| {
                it.vpc_id == subnet.vpc_id
                    && it.service_name.ends_with(service)
                    && (it.private_dns_enabled
                        || table.is_some_and(|id| it.route_table_ids.contains(id)))
            })
        })
    }
}
