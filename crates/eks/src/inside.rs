//! The objects that keelctl keeps inside a cluster, and how it edits ones that others write to.

use std::collections::BTreeSet;
use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use keelctl_nodes::{ApiError, ClusterApi};
use kube::api::{Api, ObjectMeta, PostParams};
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The namespace and name of aws-auth.
pub const AWS_AUTH: (&str, &str) = ("kube-system", "aws-auth");
/// The user, Role and RoleBinding through which EMR on EKS uses a namespace.
pub const EMR: &str = "emr-containers";
/// eksctl deletes only the service accounts that have this label.
pub const MADE_BY_TOOL: (&str, &str) = ("app.kubernetes.io/managed-by", "eksctl");
/// An annotation: the JSON list of what keelctl set in the object.
pub const APPLIED: &str = "keelctl/applied-v1";

pub fn applied(metadata: &ObjectMeta) -> BTreeSet<String> {
    let text = metadata.annotations.as_ref().and_then(|all| all.get(APPLIED));
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

pub fn record(object: &mut impl Resource, applied: &BTreeSet<String>) {
    if !applied.is_empty() {
        object.annotations_mut().insert(APPLIED.to_owned(), serde_json::json!(applied).to_string());
    } else if let Some(annotations) = &mut object.meta_mut().annotations {
        annotations.remove(APPLIED);
    }
}

/// Reads an object, or starts from an empty one, and writes what `change` makes of it. The write
/// is a conflict if anyone else wrote in between.
pub async fn edit<K>(
    api: &ClusterApi,
    (namespace, name): (&str, &str),
    change: impl FnOnce(&mut K) -> Result<(), ApiError>,
) -> Result<(), ApiError>
where
    K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
    K: Clone + Debug + Default + PartialEq + Serialize + DeserializeOwned,
{
    let objects: Api<K> = Api::namespaced(api.client(), namespace);
    let before = objects.get_opt(name).await?;
    let mut object = before.clone().unwrap_or_default();
    object.meta_mut().name = Some(name.to_owned());
    change(&mut object)?;
    match before {
        None => objects.create(&PostParams::default(), &object).await?,
        Some(before) if before == object => before,
        Some(_) => objects.replace(name, &PostParams::default(), &object).await?,
    };
    Ok(())
}
