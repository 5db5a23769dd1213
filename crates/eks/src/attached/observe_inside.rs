//! What only the Kubernetes API knows.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{ConfigMap, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use keelctl_aws::Aws;
use keelctl_nodes::{ApiError, ClusterApi, Connect, list_all};

use kube::ResourceExt;
use kube::api::{Api, ListParams};
use serde::{Deserialize, Serialize};

use super::model::Meta;
use super::part::Account;
use crate::access::aws_auth::AwsAuth;
use crate::inside;
use crate::inside::{AWS_AUTH, EMR, MADE_BY_TOOL};
use crate::kube_access::Access;
use crate::spec::Cluster;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inside {
    /// The error says why its text cannot be read.
    pub aws_auth: Result<AwsAuth, String>,
    #[serde(with = "crate::serde_pairs")]
    pub accounts: BTreeMap<Account, LiveAccount>,
    /// The namespaces that have a RoleBinding for EMR on EKS.
    pub emr_namespaces: BTreeMap<String, EmrGrant>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct EmrGrant {
    /// Whether keelctl made the binding.
    pub is_ours: bool,
    /// The binding is made first and deleted last, so a run that was cut short leaves it alone.
    pub has_role: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LiveAccount {
    pub meta: Meta,
    /// The fields that keelctl set.
    pub ours: BTreeSet<String>,
}

impl LiveAccount {
    /// Whether keelctl or eksctl made the object.
    pub fn is_made_by_tool(&self) -> bool {
        self.meta.labels.get(MADE_BY_TOOL.0).is_some_and(|tool| tool == MADE_BY_TOOL.1)
    }
}

impl Inside {
    pub async fn read(
        aws: &Aws,
        cluster: &Cluster,
        access: &Access,
        (reads_auth, has_moved_accounts): (bool, bool),
    ) -> Option<Result<Self, ApiError>> {
        let config = &cluster.config;
        let reads_accounts = config.service_accounts().is_given()
            || has_moved_accounts
            || config.karpenter.is_some()
            || config.pod_identities().iter().any(|it| it.create_service_account == Some(true));
        if !reads_auth && !reads_accounts {
            return None;
        }
        let read = |api: ClusterApi| async move {
            let aws_auth = if reads_auth { aws_auth(&api).await? } else { Ok(AwsAuth::default()) };
            let has_emr = config.mappings().is_given()
                || aws_auth
                    .iter()
                    .flat_map(|it| &it.rows)
                    .any(|row| row.username.as_deref() == Some(EMR));
            Ok(Self {
                aws_auth,
                accounts: if reads_accounts { accounts(&api).await? } else { BTreeMap::new() },
                emr_namespaces: if has_emr { emr_namespaces(&api).await? } else { BTreeMap::new() },
            })
        };
        Some(access.door(aws).briefly(read).await)
    }
}

async fn aws_auth(api: &ClusterApi) -> Result<Result<AwsAuth, String>, ApiError> {
    let maps: Api<ConfigMap> = Api::namespaced(api.client(), AWS_AUTH.0);
    let map = maps.get_opt(AWS_AUTH.1).await?.unwrap_or_default();
    Ok(AwsAuth::read(&map.data.unwrap_or_default(), inside::applied(&map.metadata)))
}

async fn accounts(api: &ClusterApi) -> Result<BTreeMap<Account, LiveAccount>, ApiError> {
    let all = list_all(Api::<ServiceAccount>::all(api.client()), ListParams::default()).await?;
    let read = |it: ServiceAccount| {
        let account = Account::new(&it.namespace().unwrap_or_default(), &it.name_any());
        let meta = Meta { labels: it.labels().clone(), annotations: it.annotations().clone() };
        (account, LiveAccount { meta, ours: inside::applied(&it.metadata) })
    };
    Ok(all.into_iter().map(read).collect())
}

async fn emr_namespaces(api: &ClusterApi) -> Result<BTreeMap<String, EmrGrant>, ApiError> {
    let named = ListParams::default().fields(&format!("metadata.name={EMR}"));
    let mut grants = BTreeMap::new();
    for binding in list_all(Api::<RoleBinding>::all(api.client()), named).await? {
        let Some(namespace) = binding.namespace() else { continue };
        let role = Api::<Role>::namespaced(api.client(), &namespace).get_opt(EMR).await?;
        let is_ours = !inside::applied(&binding.metadata).is_empty();
        grants.insert(namespace, EmrGrant { is_ours, has_role: role.is_some() });
    }
    Ok(grants)
}
