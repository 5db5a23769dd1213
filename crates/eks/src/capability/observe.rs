//! Reads a cluster's capabilities.

use aws_sdk_eks::types as sdk;
use keelctl_aws::Service::Eks;
use keelctl_aws::{Aws, AwsError, Found};
use keelctl_plan::from_word;

use super::model::CapabilitySettings;
use super::spec::SsoIdentity;
use crate::item::object::{EksObject, EksObjects, read_each};

pub async fn capability_names(aws: &Aws, cluster: &str) -> Result<Vec<String>, AwsError> {
    let request = aws.eks().list_capabilities().cluster_name(cluster).into_paginator().items();
    let listed = aws.call(Eks, "ListCapabilities", request.send().try_collect()).await;
    Ok(listed.found()?.into_iter().flatten().filter_map(|it| it.capability_name).collect())
}

fn capability_settings(it: &sdk::Capability) -> CapabilitySettings {
    let argo = it.configuration().and_then(|it| it.argo_cd());
    let endpoints = argo.and_then(|it| it.network_access()).map(|it| it.vpce_ids());
    let mappings = argo.map(|it| it.rbac_role_mappings()).unwrap_or_default();
    // A role or a type that no file can name is someone else's.
    let grants = mappings.iter().flat_map(|mapping| {
        mapping.identities().iter().filter_map(|it| {
            let identity = SsoIdentity { id: it.id.clone(), kind: from_word(it.r#type.as_str())? };
            Some((from_word(mapping.role.as_str())?, identity))
        })
    });
    CapabilitySettings {
        role: it.role_arn.clone(),
        endpoints: endpoints.unwrap_or_default().iter().cloned().collect(),
        grants: grants.collect(),
    }
}

pub async fn read_capability(
    aws: &Aws,
    cluster: &str,
    name: &str,
) -> Result<Option<EksObject<CapabilitySettings>>, AwsError> {
    let request = aws.eks().describe_capability().cluster_name(cluster).capability_name(name);
    let reply = aws.call(Eks, "DescribeCapability", request.send()).await.found()?;
    Ok(reply.and_then(|reply| reply.capability).map(|it| {
        let settings = capability_settings(&it);
        let issues = it.health.into_iter().flat_map(|health| health.issues.unwrap_or_default());
        let object = EksObject::new(it.arn, it.tags, settings).with_status(it.status);
        EksObject { issues: issues.filter_map(|issue| issue.message).collect(), ..object }
    }))
}

pub async fn read_capabilities(
    aws: &Aws,
    cluster: &str,
) -> Result<EksObjects<CapabilitySettings>, AwsError> {
    let names = capability_names(aws, cluster).await?;
    read_each(names, |name| async move { read_capability(aws, cluster, &name).await }).await
}
