//! What some nodes need in the cluster before they are of use: device plugins, and Windows addressing.

use std::collections::BTreeSet;

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{ConfigMap, ServiceAccount};
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use kube::api::{Api, ListParams, Patch, PatchParams, PostParams};
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{ApiError, ClusterApi, list_all};

pub(crate) const NAMESPACE: &str = "kube-system";
/// On the objects that keelctl made, with the version of their shape.
pub(crate) const FORMAT_LABEL: &str = "keelctl/format";
const NVIDIA_IMAGE: &str = "nvcr.io/nvidia/k8s-device-plugin:v0.20.0";
const NEURON_IMAGE: &str = "public.ecr.aws/neuron/neuron-device-plugin:2.23.30.0";
const EFA_IMAGE: &str = "eks/aws-efa-k8s-device-plugin:v0.5.4";
const CNI_SETTINGS: &str = "amazon-vpc-cni";
const WINDOWS_IPAM: &str = "enable-windows-ipam";
const PLUGIN_FOLDER: &str = "/var/lib/kubelet/device-plugins";
pub(crate) const TYPES_POINTER: &str = "/spec/template/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/0/matchExpressions/0/values";

/// Something that a kind of node needs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NodePrerequisite {
    /// NVIDIA's device plugin.
    Nvidia,
    /// The device plugin for Inferentia and Trainium.
    Neuron,
    /// The device plugin for Elastic Fabric Adapters.
    Efa {
        /// The host of the region's registry of EKS images.
        registry: String,
    },
    /// Pod addresses for Windows nodes.
    Windows,
}

impl NodePrerequisite {
    /// Its name in a plan.
    pub fn title(&self) -> &'static str {
        match self {
            Self::Nvidia => "the NVIDIA device plugin",
            Self::Neuron => "the Neuron device plugin",
            Self::Efa { .. } => "the EFA device plugin",
            Self::Windows => "Windows pod addressing",
        }
    }

    /// The name and image of its DaemonSet. The names are eksctl's, so that a cluster never runs one
    /// plugin twice.
    pub(crate) fn plugin(&self) -> Option<(&'static str, String)> {
        Some(match self {
            Self::Nvidia => ("nvidia-device-plugin-daemonset", NVIDIA_IMAGE.to_owned()),
            Self::Neuron => ("neuron-device-plugin", NEURON_IMAGE.to_owned()),
            Self::Efa { registry } => {
                ("aws-efa-k8s-device-plugin", format!("{registry}/{EFA_IMAGE}"))
            }
            Self::Windows => return None,
        })
    }

    /// Whether the cluster has it for these instance types. Someone else's plugin for the same
    /// device counts, under any name and in any namespace.
    pub async fn is_in(&self, api: &ClusterApi, types: &[String]) -> Result<bool, ApiError> {
        let device = match self {
            Self::Nvidia => "nvidia",
            Self::Neuron => "neuron",
            Self::Efa { .. } => "efa",
            Self::Windows => {
                let maps = Api::<ConfigMap>::namespaced(api.client(), NAMESPACE);
                let data = maps.get_opt(CNI_SETTINGS).await?.and_then(|it| it.data);
                return Ok(
                    data.is_some_and(|it| it.get(WINDOWS_IPAM).is_some_and(|it| it == "true"))
                );
            }
        };
        let sets = list_all(Api::<DaemonSet>::all(api.client()), ListParams::default()).await?;
        Ok(sets.iter().any(|set| {
            let pod = set.spec.iter().flat_map(|it| &it.template.spec);
            let images = pod.flat_map(|it| &it.containers).filter_map(|it| it.image.clone());
            let is_plugin = images.chain([set.name_any()]).any(|text| {
                text.split(['-', '/', '.']).any(|word| word == device)
                    && ["device-plugin", "dra-driver"].iter().any(|kind| text.contains(kind))
            });
            let ours = set.labels().contains_key(FORMAT_LABEL).then(|| json!(set));
            let served = ours.as_ref().and_then(|it| it.pointer(TYPES_POINTER)?.as_array());
            is_plugin && served.is_none_or(|all| types.iter().all(|it| all.contains(&json!(it))))
        }))
    }

    /// Makes sure of it for these instance types. A plugin that someone else installed is left as it is.
    pub async fn install(&self, api: &ClusterApi, types: &[String]) -> Result<(), ApiError> {
        let Some((name, image)) = self.plugin() else { return enable_windows(api).await };
        let (folders, mut pod): (&[&str], _) = match self {
            Self::Efa { .. } => (&["/dev/infiniband"], json!({"hostNetwork": true})),
            Self::Neuron => {
                let_read_nodes(api, name).await?;
                (&["/run", "/opt/aws"], json!({"serviceAccountName": name}))
            }
            Self::Nvidia | Self::Windows => (&[], json!({})),
        };
        let folders = || [PLUGIN_FOLDER].into_iter().chain(folders.iter().copied()).enumerate();
        let security = match self {
            Self::Efa { .. } => json!({"privileged": true}),
            _ => json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}),
        };
        let on_types =
            json!({"key": "node.kubernetes.io/instance-type", "operator": "In", "values": types});
        pod["priorityClassName"] = "system-node-critical".into();
        pod["tolerations"] = json!([{"operator": "Exists"}]);
        pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
            json!({"nodeSelectorTerms": [{"matchExpressions": [on_types]}]});
        pod["volumes"] = folders()
            .map(|(at, path)| json!({"name": format!("host{at}"), "hostPath": {"path": path}}))
            .collect();
        pod["containers"] = json!([{
            "name": "plugin",
            "image": image,
            "securityContext": security,
            "env": [
                // A group may mix types with and without the device.
                {"name": "FAIL_ON_INIT_ERROR", "value": "false"},
                {"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
            ],
            "volumeMounts": folders().map(|(at, path)| json!({"name": format!("host{at}"), "mountPath": path})).collect::<Value>(),
        }]);
        let labels = json!({"name": name});
        let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        let sets = Api::<DaemonSet>::namespaced(api.client(), NAMESPACE);
        match create_if_absent(&sets, name, json!({"spec": spec})).await? {
            Some(set) if set.labels().contains_key(FORMAT_LABEL) => {
                add_types(&sets, set, types).await
            }
            _ => Ok(()),
        }
    }
}

fn typed<K: DeserializeOwned>(object: Value) -> Result<K, ApiError> {
    serde_json::from_value(object).map_err(|error| ApiError::Refused(error.to_string()))
}

/// Gives the object that was there already, if one was.
async fn create_if_absent<K>(
    api: &Api<K>,
    name: &str,
    mut object: Value,
) -> Result<Option<K>, ApiError>
where
    K: Resource + Clone + std::fmt::Debug + Serialize + DeserializeOwned,
{
    let existing = api.get_opt(name).await?;
    if existing.is_none() {
        object["metadata"] = json!({"name": name, "labels": {FORMAT_LABEL: "1"}});
        api.create(&PostParams::default(), &typed(object)?).await?;
    }
    Ok(existing)
}

async fn add_types(
    sets: &Api<DaemonSet>,
    set: DaemonSet,
    types: &[String],
) -> Result<(), ApiError> {
    let mut object = json!(set);
    let Some(values) = object.pointer_mut(TYPES_POINTER) else { return Ok(()) };
    let had: BTreeSet<String> = typed(values.take())?;
    if types.iter().any(|name| !had.contains(name)) {
        *values = json!(had.iter().chain(types).collect::<BTreeSet<_>>());
        sets.replace(&set.name_any(), &PostParams::default(), &typed(object)?).await?;
    }
    Ok(())
}

/// The Neuron plugin writes each node's devices into its status, and each pod's into its annotations.
async fn let_read_nodes(api: &ClusterApi, name: &str) -> Result<(), ApiError> {
    let rule = |resource: &str, verbs: &[&str]| json!({"apiGroups": [""], "resources": [resource], "verbs": verbs});
    let rules = [
        rule("nodes", &["get", "list", "watch"]),
        rule("nodes/status", &["patch", "update"]),
        rule("pods", &["get", "list", "watch", "patch", "update"]),
        rule("events", &["create", "patch"]),
    ];
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "namespace": NAMESPACE, "name": name}],
    });
    create_if_absent(&Api::<ServiceAccount>::namespaced(api.client(), NAMESPACE), name, json!({}))
        .await?;
    create_if_absent(&Api::<ClusterRole>::all(api.client()), name, json!({"rules": rules})).await?;
    create_if_absent(&Api::<ClusterRoleBinding>::all(api.client()), name, binding).await?;
    Ok(())
}

async fn enable_windows(api: &ClusterApi) -> Result<(), ApiError> {
    let maps = Api::<ConfigMap>::namespaced(api.client(), NAMESPACE);
    let setting = json!({"data": {WINDOWS_IPAM: "true"}});
    if create_if_absent(&maps, CNI_SETTINGS, setting.clone()).await?.is_some() {
        maps.patch(CNI_SETTINGS, &PatchParams::default(), &Patch::Merge(setting)).await?;
    }
    Ok(())
}
