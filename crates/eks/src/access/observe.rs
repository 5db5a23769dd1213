//! Reads who may use the cluster, from EKS and from the Kubernetes API.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_eks::types as sdk;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use keelctl_aws::Service::{Eks, Iam};
use keelctl_aws::{Aws, AwsError, Found, Identity};
use keelctl_nodes::{ApiError, ClusterApi, list_all};
use kube::ResourceExt;
use kube::api::{Api, ListParams};
use serde::{Deserialize, Serialize};

use super::aws_auth::{AWS_AUTH, AwsAuth};
use super::model::{EMR, Entry, Mapping, Provider, Scopes};
use super::spec::EntryType;
use crate::iam::{Arn, name_in_arn, principal};
use crate::item::object::{EksObject, EksObjects, read_each, unless_blank};
use crate::kube_objects::applied;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LiveAccess {
    pub caller: Option<Identity>,
    /// By principal.
    pub entries: EksObjects<Entry>,
    pub providers: EksObjects<Provider>,
    /// Why the Kubernetes API is out of the caller's reach, if it was needed and is. Nothing is then
    /// known of the objects in the cluster.
    pub kubernetes_error: Option<ApiError>,
    /// Unset if it was not read. The error says why its text cannot be understood.
    pub aws_auth: Option<Result<AwsAuth, String>>,
    /// By the namespaces that have a RoleBinding for EMR on EKS.
    pub emr_grants: BTreeMap<String, EmrGrant>,
    /// For the roles in aws-auth, which has no paths, the ARN that an entry needs, or `None` if IAM
    /// lacks the role. Read only when the files move the authentication mode on.
    #[serde(default, skip_serializing_if = "crate::values::is_default")]
    pub whole_arns: BTreeMap<String, Option<String>>,
}

impl LiveAccess {
    /// The row of aws-auth that is known to count for a subject.
    pub fn row(&self, subject: &str) -> Option<&Mapping> {
        self.aws_auth.as_ref()?.as_ref().ok()?.row(subject)
    }

    /// The entry of a user or role, however its ARN is spelled, with EKS's spelling.
    pub fn entry(&self, arn: &str) -> Option<(&String, &EksObject<Entry>)> {
        self.entries.iter().find(|(other, _)| principal(other) == principal(arn))
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct EmrGrant {
    /// Whether keelctl made the binding.
    pub is_ours: bool,
    /// The binding is made first and deleted last, so a run that was cut short leaves it alone.
    pub has_role: bool,
}

pub async fn read_entry(
    aws: &Aws,
    cluster: &str,
    principal: &str,
) -> Result<Option<EksObject<Entry>>, AwsError> {
    let request = aws.eks().describe_access_entry().cluster_name(cluster).principal_arn(principal);
    let reply = aws.call(Eks, "DescribeAccessEntry", request.send()).await.found()?;
    let Some(reply) = reply else { return Ok(None) };
    let missing = |what| AwsError::incomplete(Eks, "DescribeAccessEntry", what);
    let live = reply.access_entry.ok_or_else(|| missing("entry"))?;
    // A type that is newer than keelctl is for some kind of node.
    let entry_type = serde_json::from_value(live.r#type.into()).unwrap_or(EntryType::Ec2Linux);
    let mut policies = Scopes::new();
    if entry_type.takes_policies() {
        let request = aws.eks().list_associated_access_policies().cluster_name(cluster);
        let request =
            request.principal_arn(principal).into_paginator().items().send().try_collect();
        let associated = aws.call(Eks, "ListAssociatedAccessPolicies", request).await.found()?;
        policies.extend(associated.into_iter().flatten().filter_map(|it| {
            let namespaces = it.access_scope.and_then(|scope| scope.namespaces);
            Some((it.policy_arn?, namespaces.into_iter().flatten().collect()))
        }));
    }
    let groups: BTreeSet<String> = live.kubernetes_groups.into_iter().flatten().collect();
    let groups = Some(groups).filter(|groups| !groups.is_empty());
    let arn = live.access_entry_arn.ok_or_else(|| missing("ARN"))?;
    let entry = Entry { entry_type, username: live.username, groups, policies };
    Ok(Some(EksObject::new(Some(arn), live.tags, entry)))
}

pub async fn read_entries(aws: &Aws, cluster: &str) -> Result<EksObjects<Entry>, AwsError> {
    let request = aws.eks().list_access_entries().cluster_name(cluster).into_paginator().items();
    let principals = aws.call(Eks, "ListAccessEntries", request.send().try_collect()).await?;
    read_each(principals, |arn| async move { read_entry(aws, cluster, &arn).await }).await
}

/// How EKS's calls name an OIDC identity provider.
pub fn provider_config(name: &str) -> Option<sdk::IdentityProviderConfig> {
    sdk::IdentityProviderConfig::builder().r#type("oidc").name(name).build().ok()
}

pub async fn read_provider(
    aws: &Aws,
    cluster: &str,
    name: &str,
) -> Result<Option<EksObject<Provider>>, AwsError> {
    let request = aws.eks().describe_identity_provider_config().cluster_name(cluster);
    let request = request.set_identity_provider_config(provider_config(name)).send();
    let reply = aws.call(Eks, "DescribeIdentityProviderConfig", request).await.found()?;
    Ok(reply.and_then(|reply| reply.identity_provider_config?.oidc).map(|it| {
        let provider = Provider {
            issuer_url: it.issuer_url.unwrap_or_default(),
            client_id: it.client_id.unwrap_or_default(),
            username_claim: unless_blank(it.username_claim),
            username_prefix: unless_blank(it.username_prefix),
            groups_claim: unless_blank(it.groups_claim),
            groups_prefix: unless_blank(it.groups_prefix),
            required_claims: it.required_claims.into_iter().flatten().collect(),
        };
        EksObject::new(it.identity_provider_config_arn, it.tags, provider).with_status(it.status)
    }))
}

pub async fn read_providers(aws: &Aws, cluster: &str) -> Result<EksObjects<Provider>, AwsError> {
    let request = aws.eks().list_identity_provider_configs().cluster_name(cluster);
    let request = request.into_paginator().items().send().try_collect();
    let all = aws.call(Eks, "ListIdentityProviderConfigs", request).await?;
    let names = all.into_iter().map(|it| it.name).collect();
    read_each(names, |name| async move { read_provider(aws, cluster, &name).await }).await
}

/// The inner error says why its text cannot be understood.
pub async fn read_aws_auth(api: &ClusterApi) -> Result<Result<AwsAuth, String>, ApiError> {
    let maps: Api<ConfigMap> = Api::namespaced(api.client(), AWS_AUTH.0);
    let map = maps.get_opt(AWS_AUTH.1).await?.unwrap_or_default();
    Ok(AwsAuth::read(&map.data.unwrap_or_default(), applied(&map.metadata)))
}

pub async fn read_emr_grants(api: &ClusterApi) -> Result<BTreeMap<String, EmrGrant>, ApiError> {
    let named = ListParams::default().fields(&format!("metadata.name={EMR}"));
    let mut grants = BTreeMap::new();
    for binding in list_all(Api::<RoleBinding>::all(api.client()), named).await? {
        let Some(namespace) = binding.namespace() else { continue };
        let role = Api::<Role>::namespaced(api.client(), &namespace).get_opt(EMR).await?;
        let is_ours = !applied(&binding.metadata).is_empty();
        grants.insert(namespace, EmrGrant { is_ours, has_role: role.is_some() });
    }
    Ok(grants)
}

/// Looks up the roles of the caller's own account among these rows.
pub async fn read_whole_arns(
    aws: &Aws,
    rows: Vec<&Mapping>,
) -> Result<BTreeMap<String, Option<String>>, AwsError> {
    let mut reads = Vec::new();
    for row in rows {
        let Some(arn) = Arn::parse(&row.subject).filter(|it| it.kind == "role") else { continue };
        if arn.account == aws.identity().await?.account {
            reads.push(async move {
                let request = aws.iam().get_role().role_name(name_in_arn(&row.subject)).send();
                let reply = aws.call(Iam, "GetRole", request).await.found()?;
                Ok::<_, AwsError>((row.subject.clone(), reply.and_then(|it| Some(it.role?.arn))))
            });
        }
    }
    Ok(try_join_all(reads).await?.into_iter().collect())
}
