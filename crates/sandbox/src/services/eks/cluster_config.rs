//! A control plane's settings, and what EKS demands of them.

use std::collections::BTreeSet;

use ipnet::IpNet;
use serde_json::{Value, json};

use super::errors::{bad_parameter, from_ec2};
use super::state::Config;
use super::versions;
use crate::error::{Result, refuse};
use crate::fields::Fields;
use crate::services::ec2::cidr::parse_cidr;
use crate::services::kms;
use crate::world::Cx;

const ZONES_WITHOUT_EKS: [&str; 3] = ["use1-az3", "usw1-az2", "cac1-az3"];
const TIERS: [&str; 5] = ["standard", "tier-xl", "tier-2xl", "tier-4xl", "tier-8xl"];
/// Settings that are checked, kept and described, and have no other effect.
pub const INERT_SETTINGS: [&str; 8] = [
    "zonalShiftConfig",
    "computeConfig",
    "storageConfig",
    "remoteNetworkConfig",
    "controlPlaneScalingConfig",
    "kubeApiServerConfig",
    "kubeSchedulerConfig",
    "kubeControllerManagerConfig",
];

/// What a cluster describes where its request said nothing.
pub fn inert_defaults() -> Value {
    let weights = ["cpu", "memory"].map(|name| json!({"name": name, "weight": 1}));
    json!({
        "controlPlaneScalingConfig": {"tier": "standard"},
        "kubeApiServerConfig": {"eventTtl": "60m", "serviceNodePortRange": {"minPort": 30000, "maxPort": 32767}},
        "kubeSchedulerConfig": {"nodeResourcesFit": {"scoringStrategy": {"type": "LeastAllocated", "resources": weights}}},
        "kubeControllerManagerConfig": {"horizontalPodAutoscalerControllerConfig": {"horizontalPodAutoscalerSyncPeriod": "15s"}},
    })
}

/// Members that an update leaves out stay. CloudFormation may spell numbers and booleans as text.
fn merge(kept: &mut Value, given: &Value) {
    match given {
        Value::Object(members) => {
            for (key, member) in members {
                let mut merged = kept[key].clone();
                merge(&mut merged, member);
                kept.set(key, merged);
            }
        }
        Value::Array(items) => {
            *kept = vec![Value::Null; items.len()].into();
            kept.as_array_mut()
                .into_iter()
                .flatten()
                .zip(items)
                .for_each(|(kept, item)| merge(kept, item));
        }
        Value::String(text) => {
            *kept = text
                .parse()
                .ok()
                .filter(|it: &Value| it.is_boolean() || it.is_u64())
                .unwrap_or(given.clone())
        }
        _ => *kept = given.clone(),
    }
}

/// A key of another account is taken on trust.
pub fn check_key(cx: &Cx, encryption: &Value) -> Result<()> {
    let arn = encryption[0]["provider"].need("keyArn")?;
    match arn.split(':').collect::<Vec<_>>()[..] {
        ["arn", _, "kms", region, _, _] if region == cx.region.name => {
            if !kms::is_usable(cx, &arn) {
                bad_parameter!(
                    "The KeyArn in encryptionConfig provider {arn} is not found, or cannot be used"
                );
            }
            Ok(())
        }
        _ => bad_parameter!("The KeyArn {arn} is not a KMS key of the cluster's region"),
    }
}

impl Config {
    /// This configuration with whatever a request sets.
    pub fn with(&self, input: &Value) -> Result<Config> {
        let (mut new, vpc) = (self.clone(), &input["resourcesVpcConfig"]);
        for (key, list) in [
            ("subnetIds", &mut new.subnet_ids),
            ("securityGroupIds", &mut new.security_group_ids),
            ("publicAccessCidrs", &mut new.public_cidrs),
        ] {
            if !vpc.list(key).is_empty() {
                *list = vpc.texts(key);
            }
        }
        new.public_access = vpc.flag("endpointPublicAccess").unwrap_or(new.public_access);
        new.private_access = vpc.flag("endpointPrivateAccess").unwrap_or(new.private_access);
        for setup in input["logging"].list("clusterLogging") {
            for kind in setup.texts("types") {
                if !LOG_TYPES.contains(&kind.as_str()) {
                    bad_parameter!("The log type '{kind}' is not one of {}", LOG_TYPES.join(", "));
                }
                if setup.is("enabled") {
                    new.logging.insert(kind)
                } else {
                    new.logging.remove(&kind)
                };
            }
        }
        new.authentication_mode =
            input["accessConfig"].text_or("authenticationMode", &new.authentication_mode);
        new.support_type = input["upgradePolicy"].text_or("supportType", &new.support_type);
        new.deletion_protection =
            input.flag("deletionProtection").unwrap_or(new.deletion_protection);
        for key in INERT_SETTINGS.into_iter().filter(|key| input.has(key)) {
            // These two are given whole.
            let is_whole = ["computeConfig", "storageConfig"].contains(&key);
            let mut value = if is_whole { Value::Null } else { new.inert[key].clone() };
            merge(&mut value, &input[key]);
            new.inert.set(key, value);
        }
        new.egress_mode = vpc.text("controlPlaneEgressMode").or(new.egress_mode);
        let balancing = &input["kubernetesNetworkConfig"]["elasticLoadBalancing"];
        new.load_balancing = balancing.flag("enabled").unwrap_or(new.load_balancing);
        Ok(new)
    }

    /// Returns the VPC that it is in.
    pub fn check(&self, cx: &Cx, minor: u32) -> Result<String> {
        if !self.public_access && !self.private_access {
            bad_parameter!("Private and public endpoint access cannot both be false");
        }
        for text in &self.public_cidrs {
            if matches!(parse_cidr(text).map_err(from_ec2)?, ipnet::IpNet::V4(net) if net.addr().is_private())
            {
                bad_parameter!(
                    "The following CIDRs are not allowed in publicAccessCidrs: [{text}]"
                );
            }
        }
        if !AUTHENTICATION_MODES.contains(&self.authentication_mode.as_str()) {
            bad_parameter!("The authentication mode {} is not valid", self.authentication_mode);
        }
        match self.support_type.as_str() {
            "STANDARD" if versions::is_extended(minor) => {
                bad_parameter!(
                    "Kubernetes version 1.{minor} is in extended support, so its support type cannot be STANDARD"
                )
            }
            "STANDARD" | "EXTENDED" => {}
            other => bad_parameter!("The support type {other} is not valid"),
        }
        let subnets = self.subnet_ids.iter().map(|id| cx.ec2.subnets.get(id).map_err(from_ec2));
        let subnets = subnets.collect::<Result<Vec<_>>>()?;
        if let Some(subnet) = subnets.iter().find(|s| {
            ZONES_WITHOUT_EKS.contains(&s.availability_zone_id.as_str())
                || cx.region.local_zones().any(|zone| zone.name == s.availability_zone)
        }) {
            refuse!(
                "UnsupportedAvailabilityZoneException",
                "Cannot create cluster because EKS does not support creating control plane instances in {}, the targeted availability zone.",
                subnet.availability_zone
            );
        }
        if subnets.iter().map(|subnet| &subnet.availability_zone).collect::<BTreeSet<_>>().len() < 2
        {
            bad_parameter!("Subnets specified must be in at least two different AZs");
        }
        let mut vpcs: BTreeSet<_> = subnets.iter().map(|subnet| &subnet.vpc_id).collect();
        for id in &self.security_group_ids {
            vpcs.insert(&cx.ec2.groups.get(id).map_err(from_ec2)?.vpc_id);
        }
        match vpcs.pop_first() {
            Some(vpc) if vpcs.is_empty() => self.check_features(cx, vpc).map(|()| vpc.clone()),
            _ => {
                bad_parameter!("Subnets and security groups specified must belong to the same VPC")
            }
        }
    }
}

impl Config {
    pub fn is_auto_mode(&self) -> bool {
        self.inert["computeConfig"].is("enabled")
    }

    fn check_features(&self, cx: &Cx, vpc_id: &str) -> Result<()> {
        let (compute, has_entries) =
            (&self.inert["computeConfig"], self.authentication_mode != "CONFIG_MAP");
        let is_on = self.is_auto_mode();
        if is_on != self.load_balancing
            || is_on != self.inert["storageConfig"]["blockStorage"].is("enabled")
        {
            bad_parameter!(
                "For EKS Auto Mode, please ensure that all required configs, including computeConfig, kubernetesNetworkConfig, and blockStorage are all either fully enabled or fully disabled."
            );
        }
        if is_on && compute.list("nodePools").is_empty() == compute.has("nodeRoleArn") {
            bad_parameter!(
                "When Compute Config nodeRoleArn is not null or empty, nodePool value(s) must be provided, and the reverse."
            );
        }
        if let Some(arn) =
            compute.text("nodeRoleArn").filter(|arn| cx.iam.role_by_arn(arn).is_none())
        {
            bad_parameter!("The node role {arn} does not exist");
        }
        let remote =
            self.inert["remoteNetworkConfig"].entries().flat_map(|(_, lists)| lists.as_array());
        let remote: Vec<String> =
            remote.flatten().flat_map(|network| network.texts("cidrs")).collect();
        if (is_on || !remote.is_empty()) && !has_entries {
            bad_parameter!(
                "This feature requires the API_AND_CONFIG_MAP or API authentication mode"
            );
        }
        for text in remote {
            let net = parse_cidr(&text).map_err(from_ec2)?;
            if cx
                .ec2
                .ranges(vpc_id)
                .iter()
                .any(|range: &IpNet| range.contains(&net) || net.contains(range))
            {
                bad_parameter!(
                    "Invalid remote network: CIDR {text} overlaps with a CIDR of the VPC"
                );
            }
        }
        if let Some(tier) = self.inert["controlPlaneScalingConfig"]
            .text("tier")
            .filter(|it| !TIERS.contains(&it.as_str()))
        {
            bad_parameter!("The tier {tier} is not one of {}", TIERS.join(", "));
        }
        Ok(())
    }
}

pub const LOG_TYPES: [&str; 5] =
    ["api", "audit", "authenticator", "controllerManager", "scheduler"];

/// In the one order in which a cluster can move through them.
pub const AUTHENTICATION_MODES: [&str; 3] = ["CONFIG_MAP", "API_AND_CONFIG_MAP", "API"];
