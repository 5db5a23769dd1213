//! What EKS lets change in a control plane, and how.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::cluster_config::{AUTHENTICATION_MODES, check_key};
use super::errors::bad_parameter;
use super::state::{Change, Cluster, Config, Status, Target};
use super::{insights, versions};
use crate::error::{Result, refuse};
use crate::fields::Fields;
use crate::world::Cx;

pub const ONE_KIND: &str = "Only one type of update can be allowed.";

fn check_ready(cluster: &Cluster) -> Result<()> {
    cluster.check_idle(&Target::Cluster)?;
    if !cluster.is_up() {
        refuse!(409 "ResourceInUseException", "Cluster '{}' is not in ACTIVE status", cluster.name);
    }
    Ok(())
}

pub fn version(cx: &mut Cx, cluster: &mut Cluster, input: &Value) -> Result<Value> {
    check_ready(cluster)?;
    let (version, now) = (input.need("version")?, versions::name(cluster.minor));
    let minor = match versions::minor(&version).filter(|minor| versions::SUPPORTED.contains(minor))
    {
        None => bad_parameter!("unsupported Kubernetes version {version}"),
        Some(minor) if minor == cluster.minor => {
            bad_parameter!("Cluster is already at the desired version {version}")
        }
        Some(minor) if minor != cluster.minor + 1 => {
            bad_parameter!("Unsupported Kubernetes minor version update from {now} to {version}")
        }
        Some(minor) => minor,
    };
    if let Some(group) =
        cluster.nodegroups.values().find(|group| group.release.minor != cluster.minor)
    {
        bad_parameter!(
            "Nodegroups {} must be updated to match cluster version {now} before updating cluster version.",
            group.name
        );
    }
    let failing = json!({"filter": {"statuses": ["ERROR"], "kubernetesVersions": [version]}});
    if !input.is("force") && !insights::list(cx, cluster, &failing).is_empty() {
        refuse!(
            "InvalidRequestException",
            "The cluster has upgrade insights in ERROR. Resolve them, or use force."
        );
    }
    if input["rollbackConfig"].int("timeoutMinutes").is_some_and(|it| !(120..=10080).contains(&it))
    {
        bad_parameter!("timeoutMinutes must be between 120 and 10080");
    }
    cluster.status = Status::Updating;
    Ok(cluster.start_update(
        cx,
        "VersionUpdate",
        480,
        Change::Version(minor),
        &[("Version", version)],
    ))
}

/// The kinds of update that a request is, each with its duration.
pub fn kinds(input: &Value) -> Vec<(&'static str, u32)> {
    let vpc = &input["resourcesVpcConfig"];
    let endpoint = vpc.has("endpointPublicAccess")
        || vpc.has("endpointPrivateAccess")
        || !vpc.list("publicAccessCidrs").is_empty();
    let all = [
        ("EndpointAccessUpdate", 240, endpoint),
        (
            "VpcConfigUpdate",
            300,
            !vpc.list("subnetIds").is_empty() || !vpc.list("securityGroupIds").is_empty(),
        ),
        ("LoggingUpdate", 45, input.has("logging")),
        ("AccessConfigUpdate", 45, input.has("accessConfig")),
        ("UpgradePolicyUpdate", 10, input.has("upgradePolicy")),
        ("DeletionProtectionUpdate", 10, input.has("deletionProtection")),
        ("ZonalShiftConfigUpdate", 30, input.has("zonalShiftConfig")),
        ("AutoModeUpdate", 120, input.has("computeConfig") || input.has("storageConfig")),
        ("RemoteNetworkConfigUpdate", 120, input.has("remoteNetworkConfig")),
        ("ControlPlaneScalingConfigUpdate", 120, input.has("controlPlaneScalingConfig")),
        ("ControlPlaneEgressUpdate", 240, vpc.has("controlPlaneEgressMode")),
        (
            "ControlPlaneComponentConfigUpdate",
            240,
            input
                .entries()
                .any(|(key, _)| key.starts_with("kube") && key != "kubernetesNetworkConfig"),
        ),
    ];
    all.into_iter().filter(|(.., asked)| *asked).map(|(kind, seconds, _)| (kind, seconds)).collect()
}

pub fn config(cx: &mut Cx, cluster: &mut Cluster, input: &Value) -> Result<Value> {
    let (kind, seconds) = match kinds(input)[..] {
        [] => bad_parameter!("The type for cluster update was not provided."),
        [one] => one,
        _ => bad_parameter!("{ONE_KIND}"),
    };
    check_ready(cluster)?;
    let (old, new) = (&cluster.config, cluster.config.with(input)?);
    if new == *old {
        match kind {
            "LoggingUpdate" => bad_parameter!("No changes needed for the logging config provided"),
            _ => bad_parameter!("Cluster is already at the desired configuration"),
        }
    }
    if new.check(cx, cluster.minor)? != cluster.vpc_id {
        bad_parameter!("Subnets specified must belong to the VPC {}", cluster.vpc_id);
    }
    check_transition(cx, cluster, &new)?;
    let step = |config: &Config| {
        AUTHENTICATION_MODES.iter().take_while(|mode| **mode != config.authentication_mode).count()
    };
    if ![step(old), step(old) + 1].contains(&step(&new)) {
        bad_parameter!(
            "Unsupported authentication mode update from {} to {}",
            old.authentication_mode,
            new.authentication_mode
        );
    }
    // The status stays ACTIVE, so only DescribeUpdate tells a caller when the next update may start.
    Ok(cluster.start_update(cx, kind, seconds, Change::Config(new), &[]))
}

fn check_transition(cx: &Cx, cluster: &Cluster, new: &Config) -> Result<()> {
    let old = &cluster.config;
    let zones = |config: &Config| -> BTreeSet<&String> {
        let subnets = config.subnet_ids.iter().filter_map(|id| cx.ec2.subnets.get(id).ok());
        subnets.map(|subnet| &subnet.availability_zone).collect()
    };
    if zones(old) != zones(new) {
        bad_parameter!(
            "Provided subnets belong to other AZs than the exact set provided during cluster creation"
        );
    }
    if old.egress_mode.as_deref() == Some("CUSTOMER_ROUTED") && new.egress_mode != old.egress_mode {
        bad_parameter!("The control plane egress mode cannot be changed from CUSTOMER_ROUTED");
    }
    let role = |config: &Config| config.inert["computeConfig"].text("nodeRoleArn");
    if role(old).zip(role(new)).is_some_and(|(old, new)| old != new) {
        bad_parameter!("The nodeRoleArn cannot be changed after the compute capability is enabled");
    }
    Ok(())
}

pub fn encrypt(cx: &mut Cx, cluster: &mut Cluster, input: &Value) -> Result<Value> {
    check_ready(cluster)?;
    if cluster.config.inert.has("encryptionConfig") {
        bad_parameter!("Encryption is already enabled for cluster {}", cluster.name);
    }
    check_key(cx, &input["encryptionConfig"])?;
    let mut new = cluster.config.clone();
    new.inert.set("encryptionConfig", input["encryptionConfig"].clone());
    Ok(cluster.start_update(cx, "AssociateEncryptionConfig", 900, Change::Config(new), &[]))
}
