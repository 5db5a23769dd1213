//! Creating and deleting load balancers, target groups and listeners.

use std::collections::BTreeMap;

use serde_json::Value;

use super::state::{Balancer, CLASSIC, TargetGroup};
use crate::error::{ApiError, Result, invalid, refuse};
use crate::fields::Fields;
use crate::world::Cx;

/// How long a deleted load balancer's network interfaces stay.
pub const RELEASE_SECONDS: u32 = 60;

pub fn check_name(name: &str) -> Result<()> {
    let is_legal = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    if !is_legal || !(1..=32).contains(&name.len()) || name.starts_with('-') || name.ends_with('-')
    {
        invalid!("The name '{name}' must have up to 32 letters, digits and inner hyphens");
    }
    Ok(())
}

pub fn arn(cx: &mut Cx, path: &str) -> String {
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
