//! Editing Kubernetes objects that others write to as well. An annotation on each lists what
//! keelctl set, so that only that is ever removed.

use std::collections::BTreeSet;
use std::fmt;
use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Namespace;
use keelctl_nodes::{ApiError, ClusterApi};
use kube::api::{Api, ObjectMeta, PostParams};
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// An annotation: the JSON list of what keelctl set in the object.
pub const APPLIED: &str = "keelctl/applied-v1";

/// The namespace and name of a Kubernetes service account.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ServiceAccountId {
    pub namespace: String,
    pub name: String,
}

impl ServiceAccountId {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    /// The one that the VPC CNI runs as.
    pub fn of_cni() -> Self {
        Self::new("kube-system", "aws-node")
    }

    pub fn of_karpenter() -> Self {
        Self::new("karpenter", "karpenter")
    }

    pub fn parse(text: &str) -> Option<Self> {
        text.split_once('/').map(|(namespace, name)| Self::new(namespace, name))
    }
}

impl fmt::Display for ServiceAccountId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// What keelctl set in an object.
pub fn applied(metadata: &ObjectMeta) -> BTreeSet<String> {
    let text = metadata.annotations.as_ref().and_then(|all| all.get(APPLIED));
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

/// Records that, in place of any earlier record.
pub fn record(object: &mut impl Resource, applied: &BTreeSet<String>) {
    if !applied.is_empty() {
        object.annotations_mut().insert(APPLIED.to_owned(), serde_json::json!(applied).to_string());
    } else if let Some(annotations) = &mut object.meta_mut().annotations {
        annotations.remove(APPLIED);
    }
}

/// Reads an object, or starts from an empty one, and writes what `change` makes of it. The write
/// is a conflict if anyone else wrote in between.
pub async fn edit_object<K>(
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

/// Makes a namespace, unless there is one.
pub async fn make_namespace(api: &ClusterApi, name: &str) -> Result<(), ApiError> {
    let namespaces: Api<Namespace> = Api::all(api.client());
    // Kubernetes lets nobody delete these two.
    if ["default", "kube-system"].contains(&name) || namespaces.get_opt(name).await?.is_some() {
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
