//! Load balancers of both generations, and target groups. They carry no traffic.

mod classic;
mod v2;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Item, Service};
use crate::clock::Time;
use crate::error::{ApiError, Result, invalid, refuse};
use crate::fields::{Fields, Tags, page, page_size, tag_list};
use crate::wire::Protocol;
use crate::world::Cx;

/// How long a deleted load balancer's network interfaces stay.
const RELEASE_SECONDS: u32 = 60;
const MOST_NAMES: usize = 20;
pub const CLASSIC: &str = "classic";

pub const SERVICE: Service = Service {
    name: "elasticloadbalancing",
    protocol: Protocol::Query,
    // The two APIs share a name, and many of their actions' names.
    handle: |cx, action, input| match input.need("Version")?.as_str() {
        "2012-06-01" => classic::handle(cx, action, input),
        _ => v2::handle(cx, action, input),
    },
    tick,
    inventory,
};

#[derive(Default, Serialize, Deserialize)]
pub struct Elb {
    /// Classic ones by name, others by ARN.
    pub balancers: BTreeMap<String, Balancer>,
    /// By ARN.
    pub target_groups: BTreeMap<String, TargetGroup>,
    /// When the interfaces of each deleted load balancer go.
    releases: Vec<(String, Time)>,
}

#[derive(Serialize, Deserialize)]
pub struct Balancer {
    pub name: String,
    /// `classic`, `network` or `application`.
    pub kind: String,
    pub dns_name: String,
    pub tags: Tags,
    pub security_groups: Vec<String>,
    pub is_protected: bool,
    /// The target group of each listener, by the listener's ARN.
    pub listeners: BTreeMap<String, String>,
    vpc_id: String,
    subnets: Vec<String>,
    created: Time,
}

#[derive(Serialize, Deserialize)]
pub struct TargetGroup {
    pub name: String,
    pub tags: Tags,
    vpc_id: String,
    port: Option<i64>,
    protocol: Option<String>,
}

fn check_name(name: &str) -> Result<()> {
    let is_legal = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    if !is_legal || !(1..=32).contains(&name.len()) || name.starts_with('-') || name.ends_with('-')
    {
        invalid!("The name '{name}' must have up to 32 letters, digits and inner hyphens");
    }
    Ok(())
}

fn arn(cx: &mut Cx, path: &str) -> String {
    let id = cx.ids.suffix(16).to_lowercase();
    cx.region.arn("elasticloadbalancing", &format!("{path}/{id}"))
}

/// Makes a load balancer from its `Subnets`, `SecurityGroups` and `Tags`, and gives its key.
pub fn create(cx: &mut Cx, kind: &str, name: &str, input: &Value) -> Result<String> {
    check_name(name)?;
    let is_rival = |it: &Balancer| it.name == name && (it.kind == CLASSIC) == (kind == CLASSIC);
    if cx.elb.balancers.values().any(is_rival) {
        refuse!(
            "DuplicateLoadBalancerName",
            "A load balancer with the name '{name}' already exists"
        );
    }
    let (subnets, security_groups) = (input.texts("Subnets"), input.texts("SecurityGroups"));
    let mut vpc_id = String::new();
    for id in &subnets {
        let unknown = |error: ApiError| ApiError::new("SubnetNotFound", error.message);
        vpc_id = cx.ec2.subnets.get(id).map_err(unknown)?.vpc_id.clone();
    }
    if subnets.len() < if kind == "application" { 2 } else { 1 } {
        invalid!("At least one subnet must be specified, and two for an application load balancer");
    }
    if security_groups.iter().any(|id| !cx.ec2.groups.get(id).is_ok_and(|it| it.vpc_id == vpc_id)) {
        refuse!("InvalidSecurityGroup", "One or more security groups are invalid");
    }
    let key = match kind {
        CLASSIC => name.to_owned(),
        "network" | "application" => arn(cx, &format!("loadbalancer/{}/{name}", &kind[..3])),
        _ => invalid!("The load balancer type '{kind}' is not valid"),
    };
    let balancer = Balancer {
        name: name.to_owned(),
        kind: kind.to_owned(),
        dns_name: format!(
            "{name}-{}.{}.elb.invalid",
            cx.ids.suffix(8).to_lowercase(),
            cx.region.name
        ),
        tags: input.tags("Tags"),
        security_groups,
        is_protected: false,
        listeners: BTreeMap::new(),
        vpc_id,
        subnets,
        created: cx.clock.now,
    };
    let held = [&balancer.subnets[..], &balancer.security_groups].concat();
    cx.ec2.interfaces.insert(balancer.holder(&key), held);
    cx.elb.balancers.insert(key.clone(), balancer);
    Ok(key)
}

/// Deleting one that is not there succeeds.
pub fn delete(cx: &mut Cx, key: &str) -> Result<()> {
    if cx.elb.balancers.get(key).is_some_and(|balancer| balancer.is_protected) {
        refuse!(
            "OperationNotPermitted",
            "Load balancer '{key}' cannot be deleted because deletion protection is enabled"
        );
    }
    if let Some(balancer) = cx.elb.balancers.remove(key) {
        cx.elb.releases.push((balancer.holder(key), cx.clock.after(RELEASE_SECONDS)));
    }
    Ok(())
}

pub fn create_target_group(cx: &mut Cx, name: &str, input: &Value) -> Result<String> {
    check_name(name)?;
    if cx.elb.target_groups.values().any(|group| group.name == name) {
        refuse!("DuplicateTargetGroupName", "A target group with the name '{name}' already exists");
    }
    let vpc_id = input.need("VpcId")?;
    cx.ec2.vpcs.get(&vpc_id).map_err(|error| ApiError::validation(error.message))?;
    let (tags, port, protocol) = (input.tags("Tags"), input.int("Port"), input.text("Protocol"));
    let arn = arn(cx, &format!("targetgroup/{name}"));
    let group = TargetGroup { name: name.to_owned(), tags, vpc_id, port, protocol };
    cx.elb.target_groups.insert(arn.clone(), group);
    Ok(arn)
}

/// Makes a listener from its `LoadBalancerArn` and `DefaultActions`.
pub fn create_listener(cx: &mut Cx, input: &Value) -> Result<String> {
    let (key, target) =
        (input.need("LoadBalancerArn")?, input["DefaultActions"][0].need("TargetGroupArn")?);
    cx.elb.target_group(&target)?;
    let arn = arn(cx, "listener");
    cx.elb.balancer_mut(&key)?.listeners.insert(arn.clone(), target);
    Ok(arn)
}

impl Balancer {
    /// The description of its network interfaces.
    fn holder(&self, key: &str) -> String {
        format!("ELB {}", key.split_once("loadbalancer/").map_or(key, |(_, path)| path))
    }
}

fn no_balancer(key: &str) -> ApiError {
    ApiError::new("LoadBalancerNotFound", format!("There is no ACTIVE Load Balancer named '{key}'"))
}

impl Elb {
    pub fn classic(&self, name: &str) -> Result<&Balancer> {
        self.balancers.get(name).filter(|it| it.kind == CLASSIC).ok_or_else(|| no_balancer(name))
    }

    pub fn balancer_mut(&mut self, key: &str) -> Result<&mut Balancer> {
        self.balancers.get_mut(key).ok_or_else(|| no_balancer(key))
    }

    pub fn target_group(&mut self, arn: &str) -> Result<&mut TargetGroup> {
        let missing =
            || ApiError::new("TargetGroupNotFound", format!("Target group '{arn}' not found"));
        self.target_groups.get_mut(arn).ok_or_else(missing)
    }

    /// The load balancers that forward to a target group.
    fn users_of(&self, arn: &str) -> Vec<&String> {
        let users =
            self.balancers.iter().filter(|(_, it)| it.listeners.values().any(|to| to == arn));
        users.map(|(key, _)| key).collect()
    }

    pub fn delete_target_group(&mut self, arn: &str) -> Result<()> {
        if !self.users_of(arn).is_empty() {
            refuse!(
                "ResourceInUse",
                "Target group '{arn}' is currently in use by a listener or a rule"
            );
        }
        self.target_groups.remove(arn);
        Ok(())
    }
}

fn names(input: &Value, key: &str) -> Result<Vec<String>> {
    match input.texts(key) {
        names if (1..=MOST_NAMES).contains(&names.len()) => Ok(names),
        _ => invalid!("{key} must have 1 to {MOST_NAMES} members"),
    }
}

fn paged(input: &Value, key: &str, rows: Vec<Value>) -> Result<Value> {
    let (rows, next) = page(rows, input.text("Marker"), page_size(input, "PageSize", 400))?;
    Ok(json!({key: rows, "NextMarker": next}))
}

fn tick(cx: &mut Cx) -> bool {
    let released = cx.elb.releases.extract_if(.., |(_, due)| cx.clock.reached(*due));
    released.map(|(holder, _)| cx.ec2.interfaces.remove(&holder)).count() > 0
}

fn inventory(cx: &Cx) -> Vec<Item> {
    let balancers = cx.elb.balancers.iter().map(|(key, it)| {
        let api = if it.kind == CLASSIC { "ElasticLoadBalancing" } else { "ElasticLoadBalancingV2" };
        let properties = json!({
            "Name": it.name, "Type": it.kind, "Subnets": it.subnets, "SecurityGroups": it.security_groups,
            "Tags": tag_list(&it.tags),
        });
        Item::new(&format!("AWS::{api}::LoadBalancer"), key, properties)
    });
    let groups = cx.elb.target_groups.iter().map(|(arn, it)| {
        let properties = json!({"Name": it.name, "VpcId": it.vpc_id, "Tags": tag_list(&it.tags)});
        Item::new("AWS::ElasticLoadBalancingV2::TargetGroup", arn, properties)
    });
    balancers.chain(groups).collect()
}
