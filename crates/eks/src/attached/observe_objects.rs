//! Pod identity associations, Fargate profiles, identity providers and capabilities.

use std::collections::BTreeMap;

use aws_sdk_eks::types as sdk;
use futures::future::try_join_all;
use keelctl_aws::Service::Eks;
use keelctl_aws::{Aws, AwsError, Found};
use keelctl_plan::{Input, from_word};
use serde::{Deserialize, Serialize};

use super::model::{Association, Profile, Provider};
use super::observe::Object;
use super::part::Account;
use super::side_stacks::CapabilitySettings;
use crate::capability::spec::SsoIdentity;
use crate::fargate::spec::Selector;

type All<K, T> = Result<BTreeMap<K, Object<T>>, AwsError>;

/// Reads each of the named objects. One that has just gone is left out.
pub async fn each<T, F: Future<Output = Result<Option<T>, AwsError>>>(
    names: Vec<String>,
    read: impl Fn(String) -> F,
) -> Result<BTreeMap<String, T>, AwsError> {
    let found = try_join_all(names.iter().cloned().map(read)).await?;
    Ok(names.into_iter().zip(found).filter_map(|(name, it)| Some((name, it?))).collect())
}

fn filled(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

fn status(status: Option<impl ToString>) -> String {
    status.map(|status| status.to_string()).unwrap_or_default()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LiveAssociation {
    pub id: String,
    pub account: Account,
    /// Whether an add-on holds it.
    pub is_of_addon: bool,
    pub settings: Association,
}

pub async fn association(
    aws: &Aws,
    cluster: &str,
    id: &str,
) -> Result<Option<Object<LiveAssociation>>, AwsError> {
    const ACTION: &str = "DescribePodIdentityAssociation";
    let request = aws.eks().describe_pod_identity_association().cluster_name(cluster);
    let Some(reply) = aws.call(Eks, ACTION, request.association_id(id).send()).await.found()?
    else {
        return Ok(None);
    };
    let read = |it: sdk::PodIdentityAssociation| {
        let settings = Association {
            role: Input::Known(it.role_arn?),
            target_role: filled(it.target_role_arn),
            omits_session_tags: it.disable_session_tags == Some(true),
            policy: filled(it.policy),
        };
        let account = Account { namespace: it.namespace?, name: it.service_account? };
        let is_of_addon = filled(it.owner_arn).is_some();
        Some(Object {
            arn: it.association_arn?,
            status: String::new(),
            issues: Vec::new(),
            tags: it.tags.into_iter().flatten().collect(),
            model: LiveAssociation { id: id.to_owned(), account, is_of_addon, settings },
        })
    };
    reply
        .association
        .and_then(read)
        .map(Some)
        .ok_or_else(|| AwsError::incomplete(Eks, ACTION, "association"))
}

pub async fn associations(aws: &Aws, cluster: &str) -> All<Account, LiveAssociation> {
    let request = aws.eks().list_pod_identity_associations().cluster_name(cluster);
    let request = request.into_paginator().items().send().try_collect();
    let listed = aws.call(Eks, "ListPodIdentityAssociations", request).await?;
    let ids = listed.into_iter().filter_map(|it| it.association_id).collect();
    let all = each(ids, |id| async move { association(aws, cluster, &id).await }).await?;
    Ok(all.into_values().map(|it| (it.model.account.clone(), it)).collect())
}

pub async fn profile(
    aws: &Aws,
    cluster: &str,
    name: &str,
) -> Result<Option<Object<Profile>>, AwsError> {
    const ACTION: &str = "DescribeFargateProfile";
    let request = aws.eks().describe_fargate_profile().cluster_name(cluster);
    let Some(reply) =
        aws.call(Eks, ACTION, request.fargate_profile_name(name).send()).await.found()?
    else {
        return Ok(None);
    };
    let it = reply.fargate_profile.ok_or_else(|| AwsError::incomplete(Eks, ACTION, "profile"))?;
    let selectors = it.selectors.into_iter().flatten().map(|selector| Selector {
        namespace: selector.namespace.unwrap_or_default(),
        labels: selector.labels.into_iter().flatten().collect(),
    });
    let issues = it.health.into_iter().flat_map(|health| health.issues.unwrap_or_default());
    Ok(Some(Object {
        arn: it.fargate_profile_arn.unwrap_or_default(),
        status: status(it.status),
        issues: issues.filter_map(|issue| issue.message).collect(),
        tags: it.tags.into_iter().flatten().collect(),
        model: Profile {
            selectors: selectors.collect(),
            role: it.pod_execution_role_arn,
            subnets: it.subnets.map(|ids| ids.into_iter().collect()),
        },
    }))
}

pub async fn profile_names(aws: &Aws, cluster: &str) -> Result<Vec<String>, AwsError> {
    let request = aws.eks().list_fargate_profiles().cluster_name(cluster).into_paginator().items();
    let names = aws.call(Eks, "ListFargateProfiles", request.send().try_collect()).await;
    Ok(names.found()?.unwrap_or_default())
}

pub async fn profiles(aws: &Aws, cluster: &str) -> All<String, Profile> {
    let names = profile_names(aws, cluster).await?;
    each(names, |name| async move { profile(aws, cluster, &name).await }).await
}

pub async fn providers(aws: &Aws, cluster: &str) -> All<String, Provider> {
    let request = aws.eks().list_identity_provider_configs().cluster_name(cluster);
    let request = request.into_paginator().items().send().try_collect();
    let listed = aws.call(Eks, "ListIdentityProviderConfigs", request).await?;
    let describe = |config: sdk::IdentityProviderConfig| async move {
        let request = aws.eks().describe_identity_provider_config().cluster_name(cluster);
        let request = request.identity_provider_config(config).send();
        let reply = aws.call(Eks, "DescribeIdentityProviderConfig", request).await.found()?;
        Ok::<_, AwsError>(reply.and_then(|reply| reply.identity_provider_config?.oidc))
    };
    let all = try_join_all(listed.into_iter().map(describe)).await?.into_iter().flatten();
    let read = |it: sdk::OidcIdentityProviderConfig| {
        let object = Object {
            arn: it.identity_provider_config_arn.unwrap_or_default(),
            status: status(it.status),
            issues: Vec::new(),
            tags: it.tags.into_iter().flatten().collect(),
            model: Provider {
                issuer_url: it.issuer_url.unwrap_or_default(),
                client_id: it.client_id.unwrap_or_default(),
                username_claim: filled(it.username_claim),
                username_prefix: filled(it.username_prefix),
                groups_claim: filled(it.groups_claim),
                groups_prefix: filled(it.groups_prefix),
                required_claims: it.required_claims.into_iter().flatten().collect(),
            },
        };
        (it.identity_provider_config_name.unwrap_or_default(), object)
    };
    Ok(all.map(read).collect())
}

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

pub async fn capability(
    aws: &Aws,
    cluster: &str,
    name: &str,
) -> Result<Option<Object<CapabilitySettings>>, AwsError> {
    let request = aws.eks().describe_capability().cluster_name(cluster).capability_name(name);
    let reply = aws.call(Eks, "DescribeCapability", request.send()).await.found()?;
    Ok(reply.and_then(|reply| reply.capability).map(|it| {
        let model = capability_settings(&it);
        let issues = it.health.into_iter().flat_map(|health| health.issues.unwrap_or_default());
        Object {
            arn: it.arn.unwrap_or_default(),
            status: status(it.status),
            issues: issues.filter_map(|issue| issue.message).collect(),
            tags: it.tags.into_iter().flatten().collect(),
            model,
        }
    }))
}

pub async fn capabilities(aws: &Aws, cluster: &str) -> All<String, CapabilitySettings> {
    let describe = |name: String| async move { capability(aws, cluster, &name).await };
    each(capability_names(aws, cluster).await?, describe).await
}
