//! The EKS control plane.

use serde_json::{Value, json};

use super::handler::{BASE, Job, Kind, not_stabilized};
use crate::clock::Time;
use crate::error::{Result, refuse};
use crate::faults::Verb;
use crate::fields::{Fields, camel, same};
use crate::services::eks::cluster::{self, with_cluster};
use crate::services::eks::cluster_config::{INERT_SETTINGS, LOG_TYPES};
use crate::services::eks::cluster_update::{self, ONE_KIND};
use crate::services::eks::state::{Cluster, Status, Target};
use crate::services::eks::versions;
use crate::world::Cx;

pub static KINDS: &[Kind] = &[Kind {
    name: "AWS::EKS::Cluster",
    properties: "Name* RoleArn!* ResourcesVpcConfig!{ Version Logging{ AccessConfig{ UpgradePolicy{ KubernetesNetworkConfig{ BootstrapSelfManagedAddons* \
        EncryptionConfig*[ OutpostConfig* DeletionProtection ComputeConfig StorageConfig ZonalShiftConfig RemoteNetworkConfig ControlPlaneScalingConfig \
        KubeApiServerConfig{ KubeSchedulerConfig{ KubeControllerManagerConfig{ RollbackConfig Force Tags[",
    members: &[
        (
            "ResourcesVpcConfig",
            "SubnetIds![ SecurityGroupIds[ EndpointPublicAccess EndpointPrivateAccess PublicAccessCidrs[ ControlPlaneEgressMode",
        ),
        ("AccessConfig", "AuthenticationMode BootstrapClusterCreatorAdminPermissions*"),
        ("KubernetesNetworkConfig", "IpFamily* ServiceIpv4Cidr* ElasticLoadBalancing"),
        ("UpgradePolicy", "SupportType"),
        ("Logging", "ClusterLogging{"),
        ("Logging.ClusterLogging", "EnabledTypes["),
        ("Logging.ClusterLogging.EnabledTypes", "Type"),
    ],
    attributes: "Arn Endpoint CertificateAuthorityData ClusterSecurityGroupId OpenIdConnectIssuerUrl EncryptionConfigKeyArn \
        KubernetesNetworkConfig.ServiceIpv6Cidr",
    named_by: "Name",
    drift: Some("Tags Version"),
    create: |cx, job| {
        let mut input = request(&job.stamped());
        input.set("name", job.name(cx, "Name", 100));
        cluster::create(cx, &input)
    },
    update: |cx, job| with_cluster(cx, job.id, |cx, cluster| update(cx, cluster, job)),
    delete: |cx, job| cluster::delete(cx, job.id),
    poll: |cx, name, verb, since| match (verb, cx.eks.cluster(name)) {
        (Verb::Delete, found) => Ok(found.is_err()),
        (Verb::Create, found) => Ok(found?.status != Status::Creating),
        (Verb::Update, found) => updated(found?, &Target::Cluster, since),
    },
    read: |cx, name, _| {
        let cluster = cx.eks.cluster(name)?.describe(cx);
        Ok(json!({
            "Arn": cluster["arn"], "Endpoint": cluster["endpoint"],
            "CertificateAuthorityData": cluster["certificateAuthority"]["data"],
            "ClusterSecurityGroupId": cluster["resourcesVpcConfig"]["clusterSecurityGroupId"],
            "KubernetesNetworkConfig.ServiceIpv6Cidr": cluster["kubernetesNetworkConfig"].text_or("serviceIpv6Cidr", ""),
            "OpenIdConnectIssuerUrl": cluster["identity"]["oidc"]["issuer"],
            "EncryptionConfigKeyArn": cluster["encryptionConfig"][0]["provider"].text_or("keyArn", ""),
        }))
    },
    ..BASE
}];

/// Whether the update that a handler started at `since`, if any, has ended well.
pub fn updated(cluster: &Cluster, target: &Target, since: Time) -> Result<bool> {
    let ours =
        cluster.updates.iter().find(|update| update.target == *target && update.created == since);
    match ours.map(|update| (update, &update.error)) {
        Some((_, Some(issue))) => {
            Err(not_stabilized(format!("Update failed. {}: {}", issue.code, issue.message)))
        }
        Some((update, None)) => {
            Ok(cluster.running_update(target).is_none_or(|running| running.id != update.id))
        }
        None => Ok(true),
    }
}

/// The properties as an API request, with the defaults that a dropped property goes back to.
fn request(properties: &Value) -> Value {
    let mut input = camel(properties);
    let enabled = properties["Logging"]["ClusterLogging"]
        .list("EnabledTypes")
        .iter()
        .filter_map(|entry| entry.text("Type"));
    let enabled: std::collections::BTreeSet<_> = enabled.collect();
    let disabled: Vec<_> = LOG_TYPES.into_iter().filter(|kind| !enabled.contains(*kind)).collect();
    input.set("logging", json!({"clusterLogging": [{"types": enabled, "enabled": true}, {"types": disabled, "enabled": false}]}));
    input.set("deletionProtection", properties.is("DeletionProtection"));
    input.set(
        "upgradePolicy",
        json!({"supportType": properties["UpgradePolicy"].text_or("SupportType", "EXTENDED")}),
    );
    let mut vpc = input["resourcesVpcConfig"].clone();
    vpc.set("endpointPublicAccess", vpc.flag("endpointPublicAccess").unwrap_or(true));
    vpc.set("endpointPrivateAccess", vpc.is("endpointPrivateAccess"));
    if vpc.list("publicAccessCidrs").is_empty() {
        vpc.set("publicAccessCidrs", json!(["0.0.0.0/0"]));
    }
    input.set("resourcesVpcConfig", vpc);
    input
}

fn update(cx: &mut Cx, cluster: &mut Cluster, job: &Job) -> Result<()> {
    let (old, new) = (request(job.old), request(job.new));
    let differing = |old: &Value, new: &Value, key: &str| {
        (new.has(key) && !same(&old[key], &new[key])).then(|| (key.to_owned(), new[key].clone()))
    };
    let keys = [
        "logging",
        "accessConfig",
        "upgradePolicy",
        "deletionProtection",
        "kubernetesNetworkConfig",
    ]
    .into_iter()
    .chain(INERT_SETTINGS);
    let mut input: Value = keys.filter_map(|key| differing(&old, &new, key)).collect();
    let (old_vpc, new_vpc) = (&old["resourcesVpcConfig"], &new["resourcesVpcConfig"]);
    input.set(
        "resourcesVpcConfig",
        new_vpc
            .entries()
            .filter_map(|(key, _)| differing(old_vpc, new_vpc, key))
            .collect::<Value>(),
    );
    let version = job.new.text("Version").filter(|_| job.changed("Version"));
    if cluster_update::kinds(&input).len() + usize::from(version.is_some()) > 1 {
        refuse!("InvalidParameterException", "{ONE_KIND}");
    }
    if version.is_some_and(|version| version != versions::name(cluster.minor)) {
        cluster_update::version(cx, cluster, &new)?;
    } else if cluster.config.with(&input)? != cluster.config {
        cluster_update::config(cx, cluster, &input)?;
    }
    job.retag(&mut cluster.tags);
    Ok(())
}
