//! All that Elastic Load Balancing remembers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::clock::Time;
use crate::error::{ApiError, Result, refuse};
use crate::fields::Tags;

#[derive(Default, Serialize, Deserialize)]
pub struct Elb {
    /// Classic ones by name, others by ARN.
    pub balancers: BTreeMap<String, Balancer>,
    /// By ARN.
    pub target_groups: BTreeMap<String, TargetGroup>,
    /// When the interfaces of each deleted load balancer go.
    pub releases: Vec<(String, Time)>,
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
    pub vpc_id: String,
    pub subnets: Vec<String>,
    pub created: Time,
}

#[derive(Serialize, Deserialize)]
pub struct TargetGroup {
    pub name: String,
    pub tags: Tags,
    pub vpc_id: String,
    pub port: Option<i64>,
    pub protocol: Option<String>,
}

impl Balancer {
    /// The description of its network interfaces.
    pub fn holder(&self, key: &str) -> String {
        format!("ELB {}", key.split_once("loadbalancer/").map_or(key, |(_, path)| path))
    }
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
    pub fn users_of(&self, arn: &str) -> Vec<&String> {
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

pub const CLASSIC: &str = "classic";

pub fn no_balancer(key: &str) -> ApiError {
    ApiError::new("LoadBalancerNotFound", format!("There is no ACTIVE Load Balancer named '{key}'"))
}
