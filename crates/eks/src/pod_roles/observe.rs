//! Reads the IAM OIDC provider, the pod identity associations and the service accounts.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_eks::types as sdk;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use keelctl_aws::Service::{Eks, Iam};
use keelctl_aws::{Aws, AwsError, Found};
use keelctl_nodes::{ApiError, ClusterApi, list_all};
use keelctl_plan::Input;
use keelctl_stack::Tags;
use kube::ResourceExt;
use kube::api::{Api, ListParams};
use serde::{Deserialize, Serialize};

use super::model::{Association, MADE_BY_TOOL, Meta};
use crate::ControlPlane;
use crate::item::object::{EksObject, read_each, unless_blank};
use crate::kube_objects::{ServiceAccountId, applied};
use crate::names::tag;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LivePodRoles {
    pub oidc: Option<Oidc>,
    #[serde(with = "crate::serde_pairs")]
    pub associations: BTreeMap<ServiceAccountId, EksObject<LiveAssociation>>,
    /// Empty also if the Kubernetes API is out of reach.
    #[serde(with = "crate::serde_pairs")]
    pub accounts: BTreeMap<ServiceAccountId, LiveAccount>,
    /// For the service accounts whose role goes to a pod identity, the pods that still assume it
    /// through the OIDC provider.
    #[serde(default, skip_serializing_if = "crate::values::is_default")]
    pub oidc_pods: Vec<(ServiceAccountId, String)>,
}

/// The IAM OIDC provider for a cluster's issuer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Oidc {
    pub arn: String,
    /// Without its scheme.
    pub issuer: String,
    pub tags: Tags,
}

impl Oidc {
    pub async fn read(aws: &Aws, cluster: &ControlPlane) -> Result<Option<Self>, AwsError> {
        let Some(issuer) = &cluster.issuer else { return Ok(None) };
        let account = &aws.identity().await?.account;
        let partition = keelctl_aws::partition(aws.region());
        Self::at(aws, format!("arn:{partition}:iam::{account}:oidc-provider/{issuer}")).await
    }

    async fn at(aws: &Aws, arn: String) -> Result<Option<Self>, AwsError> {
        let request = aws.iam().get_open_id_connect_provider().open_id_connect_provider_arn(&arn);
        let reply = aws.call(Iam, "GetOpenIDConnectProvider", request.send()).await.found()?;
        Ok(reply.map(|reply| Self {
            issuer: arn.split_once('/').map_or("", |(_, issuer)| issuer).to_owned(),
            tags: reply.tags().iter().map(|it| (it.key.clone(), it.value.clone())).collect(),
            arn,
        }))
    }

    /// The ARNs of the providers that were made for a cluster of this region, which is gone.
    pub async fn orphans(aws: &Aws, cluster: &str) -> Result<Vec<String>, AwsError> {
        let request = aws.iam().list_open_id_connect_providers().send();
        let all = aws.call(Iam, "ListOpenIDConnectProviders", request).await?;
        let of_region = format!("eks.{}.", aws.region());
        let arns = all.open_id_connect_provider_list.into_iter().flatten().filter_map(|it| it.arn);
        let reads = arns.filter(|arn| arn.contains(&of_region)).map(|arn| Self::at(aws, arn));
        let providers = try_join_all(reads).await?.into_iter().flatten();
        let ours = providers.filter(|it| it.tags.get(tag::CLUSTER).is_some_and(|it| it == cluster));
        Ok(ours.map(|it| it.arn).collect())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LiveAssociation {
    pub id: String,
    pub account: ServiceAccountId,
    /// Whether an add-on holds it.
    pub is_of_addon: bool,
    pub settings: Association,
}

pub async fn read_association(
    aws: &Aws,
    cluster: &str,
    id: &str,
) -> Result<Option<EksObject<LiveAssociation>>, AwsError> {
    const ACTION: &str = "DescribePodIdentityAssociation";
    let request = aws.eks().describe_pod_identity_association().cluster_name(cluster);
    let reply = aws.call(Eks, ACTION, request.association_id(id).send()).await.found()?;
    let read = |it: sdk::PodIdentityAssociation| {
        let settings = Association {
            role: Input::Known(it.role_arn?),
            target_role: unless_blank(it.target_role_arn),
            omits_session_tags: it.disable_session_tags == Some(true),
            policy: unless_blank(it.policy),
        };
        let account = ServiceAccountId { namespace: it.namespace?, name: it.service_account? };
        let is_of_addon = unless_blank(it.owner_arn).is_some();
        let model = LiveAssociation { id: id.to_owned(), account, is_of_addon, settings };
        Some(EksObject::new(Some(it.association_arn?), it.tags, model))
    };
    let missing = || AwsError::incomplete(Eks, ACTION, "association");
    reply.map(|it| it.association.and_then(read).ok_or_else(missing)).transpose()
}

pub async fn read_associations(
    aws: &Aws,
    cluster: &str,
) -> Result<BTreeMap<ServiceAccountId, EksObject<LiveAssociation>>, AwsError> {
    let request = aws.eks().list_pod_identity_associations().cluster_name(cluster);
    let request = request.into_paginator().items().send().try_collect();
    let all = aws.call(Eks, "ListPodIdentityAssociations", request).await?;
    let ids = all.into_iter().filter_map(|it| it.association_id).collect();
    let all = read_each(ids, |id| async move { read_association(aws, cluster, &id).await }).await?;
    Ok(all.into_values().map(|it| (it.model.account.clone(), it)).collect())
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LiveAccount {
    pub meta: Meta,
    /// The fields that keelctl set.
    pub ours: BTreeSet<String>,
}

impl LiveAccount {
    /// Whether keelctl or eksctl made the object, or keelctl has set anything on it.
    pub fn is_ours(&self) -> bool {
        self.is_made_by_tool() || !self.ours.is_empty()
    }

    /// Whether keelctl or eksctl made the object.
    pub fn is_made_by_tool(&self) -> bool {
        self.meta.labels.get(MADE_BY_TOOL.0).is_some_and(|tool| tool == MADE_BY_TOOL.1)
    }
}

pub async fn read_accounts(
    api: &ClusterApi,
) -> Result<BTreeMap<ServiceAccountId, LiveAccount>, ApiError> {
    let all = list_all(Api::<ServiceAccount>::all(api.client()), ListParams::default()).await?;
    let read = |it: ServiceAccount| {
        let account = ServiceAccountId::new(&it.namespace().unwrap_or_default(), &it.name_any());
        let meta = Meta { labels: it.labels().clone(), annotations: it.annotations().clone() };
        (account, LiveAccount { meta, ours: applied(&it.metadata) })
    };
    Ok(all.into_iter().map(read).collect())
}

/// The pods of these service accounts that were given a token for the OIDC provider, and no pod
/// identity. EKS decides that once, when a pod is made.
pub async fn read_oidc_pods(
    api: &ClusterApi,
    accounts: &[ServiceAccountId],
) -> Result<Vec<(ServiceAccountId, String)>, ApiError> {
    let mut found = Vec::new();
    for namespace in BTreeSet::from_iter(accounts.iter().map(|it| &it.namespace)) {
        for pod in
            list_all(Api::<Pod>::namespaced(api.client(), namespace), ListParams::default()).await?
        {
            let Some(spec) = &pod.spec else { continue };
            let has = |name: &str| {
                spec.containers
                    .iter()
                    .flat_map(|it| it.env.iter().flatten())
                    .any(|it| it.name == name)
            };
            let account = ServiceAccountId::new(
                namespace,
                spec.service_account_name.as_deref().unwrap_or("default"),
            );
            let has_ended = matches!(
                pod.status.as_ref().and_then(|it| it.phase.as_deref()),
                Some("Succeeded" | "Failed")
            );
            if accounts.contains(&account)
                && !has_ended
                && has("AWS_WEB_IDENTITY_TOKEN_FILE")
                && !has("AWS_CONTAINER_CREDENTIALS_FULL_URI")
            {
                found.push((account, pod.name_any()));
            }
        }
    }
    Ok(found)
}
