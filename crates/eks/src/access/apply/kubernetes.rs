//! Writes to aws-auth, and to the Role and RoleBinding that EMR on EKS needs.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::rbac::v1::{PolicyRule, Role, RoleBinding, RoleRef, Subject};
use keelctl_nodes::{ApiError, ClusterApi, found};
use kube::api::{Api, DeleteParams};
use serde::{Deserialize, Serialize};

use crate::access::aws_auth::{AWS_AUTH, AwsAuth};
use crate::access::model::{EMR, Mapping};
use crate::kube_objects::{applied, edit_object, make_namespace, record};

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

/// An edit of aws-auth. It leaves the rows of other subjects as they are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RowEdit {
    pub put: Vec<Mapping>,
    pub remove: Vec<String>,
    /// The subjects to record as ours.
    pub declared: BTreeSet<String>,
}

impl RowEdit {
    pub async fn run(&self, api: ClusterApi) -> Result<(), ApiError> {
        let Self { put, remove, declared } = self;
        let edit = |map: &mut ConfigMap| {
            AwsAuth::edit(map.data.get_or_insert_default(), put, remove)
                .map_err(ApiError::Refused)?;
            let mut ours = &applied(&map.metadata) | declared;
            ours.retain(|subject| !remove.contains(subject));
            record(map, &ours);
            Ok(())
        };
        edit_object(&api, AWS_AUTH, edit).await
    }
}

pub async fn grant_emr(api: ClusterApi, namespace: &str) -> Result<(), ApiError> {
    let words = |text: &str, separator| text.split(separator).map(str::to_owned).collect();
    let rules = EMR_RULES.map(|(groups, resources, verbs)| PolicyRule {
        api_groups: Some(words(groups, ',')),
        resources: Some(words(resources, ' ')),
        verbs: words(verbs, ' '),
        ..PolicyRule::default()
    });
    make_namespace(&api, namespace).await?;
    edit_object(&api, (namespace, EMR), |binding: &mut RoleBinding| {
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
    edit_object(&api, (namespace, EMR), |role: &mut Role| {
        role.rules = Some(rules.into());
        Ok(())
    })
    .await
}

pub async fn revoke_emr(api: ClusterApi, namespace: &str) -> Result<(), ApiError> {
    let params = DeleteParams::default();
    found(Api::<Role>::namespaced(api.client(), namespace).delete(EMR, &params).await)?;
    found(Api::<RoleBinding>::namespaced(api.client(), namespace).delete(EMR, &params).await)?;
    Ok(())
}
