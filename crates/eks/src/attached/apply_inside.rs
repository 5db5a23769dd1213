//! The operations that go through the Kubernetes API.

use std::collections::BTreeSet;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, ServiceAccount};
use k8s_openapi::api::rbac::v1::{PolicyRule, Role, RoleBinding, RoleRef, Subject};
use keelctl_nodes::{ApiError, ClusterApi, Connect, found};
use keelctl_plan::{Failure, Input};
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, ObjectMeta, Patch, PatchParams, PostParams};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::apply::On;
use super::model::{Meta, ROLE_ANNOTATION};
use super::part::Account;
use crate::access::aws_auth::AwsAuth;
use crate::access::model::Mapping;
use crate::inside::{AWS_AUTH, EMR, MADE_BY_TOOL, applied, edit, record};
use crate::kube_access::Access;

const RBAC: &str = "rbac.authorization.k8s.io";
const MANAGE: &str = "get list watch describe create edit delete annotate patch label";
/// What EMR on EKS documents that it needs in a namespace: API groups, resources and verbs.
const EMR_RULES: [(&str, &str, &str); 11] = [
    ("", "namespaces", "get"),
    ("", "serviceaccounts services configmaps events pods pods/log", MANAGE),
    ("", "serviceaccounts services configmaps events pods pods/log", "deletecollection"),
    ("", "secrets", "create patch delete watch"),
    ("", "persistentvolumeclaims", "create list delete deletecollection"),
    ("apps", "statefulsets deployments", MANAGE),
    ("batch", "jobs", MANAGE),
    ("extensions,networking.k8s.io", "ingresses", MANAGE),
    (RBAC, "roles rolebindings", MANAGE),
    (RBAC, "roles rolebindings", "deletecollection"),
    ("scheduling.volcano.sh", "podgroups", "get list watch create delete update"),
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum InsideOp {
    /// Sets and removes rows of aws-auth, and records `declared` as ours.
    EditAuth {
        put: Vec<Mapping>,
        remove: Vec<String>,
        declared: BTreeSet<String>,
    },
    /// Gives a node role its row in aws-auth.
    AdmitNodes {
        role: Input,
        is_windows: bool,
    },
    /// Makes a service account if there is none. What keelctl set before and `meta` lacks is removed.
    PutAccount {
        account: Account,
        meta: Meta,
        role: Option<Input>,
    },
    /// Takes the role, and whatever else keelctl set, off a service account that stays.
    ReleaseAccount(Account),
    DeleteAccount(Account),
    /// Lets EMR on EKS use a namespace.
    GrantEmr {
        namespace: String,
    },
    RevokeEmr {
        namespace: String,
    },
    /// Has coredns's pods made again, since only a new pod gets a Fargate profile.
    MoveDnsToFargate,
}

impl On<'_> {
    pub async fn inside(self, op: &InsideOp) -> Result<(), Failure> {
        let role = match op {
            InsideOp::AdmitNodes { role, .. } | InsideOp::PutAccount { role: Some(role), .. } => {
                Some(self.step.resolve(role)?)
            }
            _ => None,
        };
        let (access, role) = (Access::find(self.aws, self.cluster).await?, role.as_deref());
        Ok(access.door(self.aws).patiently(|api| async move { op.run(&api, role).await }).await?)
    }
}

impl InsideOp {
    async fn run(&self, api: &ClusterApi, role: Option<&str>) -> Result<(), ApiError> {
        match self {
            Self::EditAuth { put, remove, declared } => edit_auth(api, put, remove, declared).await,
            Self::AdmitNodes { is_windows, .. } => {
                let row = role.map(|role| Mapping::for_nodes(role, *is_windows));
                edit_auth(api, row.as_slice(), &[], &BTreeSet::new()).await
            }
            Self::PutAccount { account, meta, .. } => put_account(api, account, meta, role).await,
            Self::ReleaseAccount(account) => {
                edit(api, (&account.namespace, &account.name), |object: &mut ServiceAccount| {
                    set_meta(object, Meta::default());
                    object.annotations_mut().remove(ROLE_ANNOTATION);
                    Ok(())
                })
                .await
            }
            Self::DeleteAccount(Account { namespace, name }) => {
                let accounts: Api<ServiceAccount> = Api::namespaced(api.client(), namespace);
                found(accounts.delete(name, &DeleteParams::default()).await)?;
                Ok(())
            }
            Self::GrantEmr { namespace } => grant_emr(api, namespace).await,
            Self::RevokeEmr { namespace } => {
                let params = DeleteParams::default();
                found(Api::<Role>::namespaced(api.client(), namespace).delete(EMR, &params).await)?;
                found(
                    Api::<RoleBinding>::namespaced(api.client(), namespace)
                        .delete(EMR, &params)
                        .await,
                )?;
                Ok(())
            }
            Self::MoveDnsToFargate => {
                let annotations = json!({"eks.amazonaws.com/compute-type": "fargate"});
                let patch =
                    json!({"spec": {"template": {"metadata": {"annotations": annotations}}}});
                let deployments: Api<Deployment> = Api::namespaced(api.client(), "kube-system");
                deployments.patch("coredns", &PatchParams::default(), &Patch::Merge(patch)).await?;
                Ok(())
            }
        }
    }
}

async fn edit_auth(
    api: &ClusterApi,
    put: &[Mapping],
    remove: &[String],
    declared: &BTreeSet<String>,
) -> Result<(), ApiError> {
    edit(api, AWS_AUTH, |map: &mut ConfigMap| {
        AwsAuth::edit(map.data.get_or_insert_default(), put, remove).map_err(ApiError::Refused)?;
        let mut ours = &applied(&map.metadata) | declared;
        ours.retain(|subject| !remove.contains(subject));
        record(map, &ours);
        Ok(())
    })
    .await
}

async fn make_namespace(api: &ClusterApi, name: &str) -> Result<(), ApiError> {
    let namespaces: Api<Namespace> = Api::all(api.client());
    if namespaces.get_opt(name).await?.is_some() {
        return Ok(());
    }
    let metadata = ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() };
    let made = namespaces
        .create(&PostParams::default(), &Namespace { metadata, ..Namespace::default() })
        .await;
    match made.map_err(ApiError::from) {
        Ok(_) | Err(ApiError::Conflict(_)) => Ok(()),
        Err(error) => Err(error),
    }
}

async fn put_account(
    api: &ClusterApi,
    account: &Account,
    meta: &Meta,
    role: Option<&str>,
) -> Result<(), ApiError> {
    let mut meta = meta.clone();
    meta.annotations.extend(role.map(|role| (ROLE_ANNOTATION.to_owned(), role.to_owned())));
    make_namespace(api, &account.namespace).await?;
    edit(api, (&account.namespace, &account.name), |object: &mut ServiceAccount| {
        // Kubernetes and the CNI have these two, whoever gets there first.
        let is_built_in = account.name == "default" || *account == Account::of_cni();
        if object.metadata.resource_version.is_none() && !is_built_in {
            object.labels_mut().insert(MADE_BY_TOOL.0.to_owned(), MADE_BY_TOOL.1.to_owned());
        }
        set_meta(object, meta);
        Ok(())
    })
    .await
}

/// Puts `meta` in place of what keelctl set before.
fn set_meta(object: &mut ServiceAccount, meta: Meta) {
    let before = applied(&object.metadata);
    object.labels_mut().retain(|key, _| !before.contains(&format!("{}.{key}", Meta::LABELS)));
    object
        .annotations_mut()
        .retain(|key, _| !before.contains(&format!("{}.{key}", Meta::ANNOTATIONS)));
    record(object, &meta.fields().added().into_iter().map(|field| field.path).collect());
    object.labels_mut().extend(meta.labels);
    object.annotations_mut().extend(meta.annotations);
}

async fn grant_emr(api: &ClusterApi, namespace: &str) -> Result<(), ApiError> {
    let words = |text: &str, separator| text.split(separator).map(str::to_owned).collect();
    let rules = EMR_RULES.map(|(groups, resources, verbs)| PolicyRule {
        api_groups: Some(words(groups, ',')),
        resources: Some(words(resources, ' ')),
        verbs: words(verbs, ' '),
        ..PolicyRule::default()
    });
    make_namespace(api, namespace).await?;
    edit(api, (namespace, EMR), |binding: &mut RoleBinding| {
        let (api_group, name) = (RBAC.to_owned(), EMR.to_owned());
        let user = Subject {
            api_group: Some(api_group.clone()),
            kind: "User".to_owned(),
            name: name.clone(),
            namespace: None,
        };
        binding.subjects = Some(vec![user]);
        binding.role_ref = RoleRef { api_group, kind: "Role".to_owned(), name };
        record(binding, &BTreeSet::from(["subjects".to_owned()]));
        Ok(())
    })
    .await?;
    edit(api, (namespace, EMR), |role: &mut Role| {
        role.rules = Some(rules.into());
        Ok(())
    })
    .await
}
