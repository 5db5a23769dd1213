//! The device plugins that keelctl installed: upgrading them, and removing them.

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, PostParams};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::prerequisite::{FORMAT_LABEL, NAMESPACE, TYPES_POINTER};
use crate::{ApiError, ClusterApi, NodePrerequisite, found};

/// A device plugin that keelctl installed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DevicePlugin {
    /// What it is.
    pub kind: NodePrerequisite,
    /// The name of its DaemonSet.
    pub name: String,
    /// The image that it runs.
    pub image: String,
    /// The instance types that it runs on.
    pub types: Vec<String>,
}

fn numbers(tag: &str) -> Option<Vec<u32>> {
    tag.trim_start_matches('v').split('.').map(|it| it.parse().ok()).collect()
}

impl DevicePlugin {
    /// The plugin of this kind, if the cluster has one of ours.
    pub async fn read(api: &ClusterApi, kind: NodePrerequisite) -> Result<Option<Self>, ApiError> {
        let Some((name, _)) = kind.plugin() else { return Ok(None) };
        let set = Api::<DaemonSet>::namespaced(api.client(), NAMESPACE).get_opt(name).await?;
        let Some(set) = set.filter(|it| it.labels().contains_key(FORMAT_LABEL)).map(|it| json!(it))
        else {
            return Ok(None);
        };
        let image = set["spec"]["template"]["spec"]["containers"][0]["image"].as_str();
        let types = set.pointer(TYPES_POINTER).and_then(|it| Vec::deserialize(it).ok());
        Ok(image.zip(types).map(|(image, types)| Self {
            kind,
            name: name.to_owned(),
            image: image.to_owned(),
            types,
        }))
    }

    /// The image that a new cluster would get, if that is a later one. A mirror's image, or a tag
    /// that is no version, was someone's choice.
    pub fn newer_image(&self) -> Option<String> {
        let (_, newest) = self.kind.plugin()?;
        let ((repository, tag), (usual, newest_tag)) =
            (self.image.rsplit_once(':')?, newest.rsplit_once(':')?);
        (repository == usual && numbers(tag)? < numbers(newest_tag)?).then_some(newest)
    }

    /// Has it run `image`, unless someone has given it another meanwhile.
    pub async fn upgrade(&self, api: &ClusterApi, image: &str) -> Result<(), ApiError> {
        let sets = Api::<DaemonSet>::namespaced(api.client(), NAMESPACE);
        let Some(mut set) = sets.get_opt(&self.name).await? else { return Ok(()) };
        let pod = set.spec.as_mut().and_then(|it| it.template.spec.as_mut());
        let container = pod.and_then(|it| it.containers.first_mut());
        if let Some(container) = container.filter(|it| it.image.as_ref() == Some(&self.image)) {
            container.image = Some(image.to_owned());
            sets.replace(&self.name, &PostParams::default(), &set).await?;
        }
        Ok(())
    }

    /// Deletes it with its rights. The DaemonSet goes last, since it is what tells of the rest.
    pub async fn remove(&self, api: &ClusterApi) -> Result<(), ApiError> {
        let (client, name) = (|| api.client(), &self.name);
        delete_if_ours(Api::<ClusterRoleBinding>::all(client()), name).await?;
        delete_if_ours(Api::<ClusterRole>::all(client()), name).await?;
        delete_if_ours(Api::<ServiceAccount>::namespaced(client(), NAMESPACE), name).await?;
        delete_if_ours(Api::<DaemonSet>::namespaced(client(), NAMESPACE), name).await
    }
}

async fn delete_if_ours<K>(api: Api<K>, name: &str) -> Result<(), ApiError>
where
    K: kube::Resource + Clone + std::fmt::Debug + DeserializeOwned,
{
    if api.get_opt(name).await?.is_some_and(|it| it.labels().contains_key(FORMAT_LABEL)) {
        found(api.delete(name, &DeleteParams::background()).await)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_older_version_of_the_usual_image_is_upgraded() {
        let newer = |image: &str| {
            let (name, types) = Default::default();
            DevicePlugin { kind: NodePrerequisite::Nvidia, name, image: image.into(), types }
                .newer_image()
        };
        assert!(newer("nvcr.io/nvidia/k8s-device-plugin:v0.9.0").is_some());
        for kept in [
            "nvcr.io/nvidia/k8s-device-plugin:v9.0.0",
            "nvcr.io/nvidia/k8s-device-plugin:edge",
            "mirror.example/k8s-device-plugin:v0.9.0",
        ] {
            assert_eq!(newer(kept), None, "{kept}");
        }
    }
}
