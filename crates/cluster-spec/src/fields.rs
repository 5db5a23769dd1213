//! The fields of a `Cluster` document.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use keelctl_plan::Fields;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Version;

/// Keys and their values.
pub type Labels = BTreeMap<String, String>;

/// A GKE, AKS or Gardener cluster, or one that a module describes.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub metadata: Metadata,
    pub spec: Spec,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Metadata {
    /// The cluster's name in its cloud.
    pub name: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Spec {
    /// The Kubernetes version, such as "1.34".
    #[schemars(with = "Option<String>")]
    pub version: Option<Version>,
    /// The region, or on GKE a region or a zone.
    pub location: Option<String>,
    /// Makes it a GKE cluster.
    pub gke: Option<Gke>,
    /// Makes it an AKS cluster.
    pub aks: Option<Aks>,
    /// Makes it a Gardener Shoot.
    pub gardener: Option<Gardener>,
    /// Has an OpenTofu module of your own make it.
    pub module: Option<Module>,
    pub node_pools: Option<Vec<NodePool>>,
    pub network: Option<Network>,
    /// Whether the Kubernetes API has only a private address.
    pub private_endpoint: Option<bool>,
    /// The cluster's labels, or on AKS its tags.
    pub labels: Option<Labels>,
    /// Where OpenTofu keeps the state, in place of the state folder.
    pub backend: Option<Backend>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Gke {
    /// The project's ID.
    pub project: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Aks {
    /// A resource group that exists.
    pub resource_group: String,
    /// The subscription's ID. Default: the provider's.
    pub subscription: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Gardener {
    /// The Gardener project.
    pub project: String,
    /// The project's namespace. Default: `garden-PROJECT`.
    pub namespace: Option<String>,
    /// The garden's kubeconfig, relative to this file. Default: kubectl's.
    pub kubeconfig: Option<PathBuf>,
    /// The context in that kubeconfig. Default: its current one.
    pub context: Option<String>,
    /// The infrastructure's type, such as `aws`.
    pub provider: String,
    /// The CloudProfile. Default for a new cluster: the one named as `provider`.
    pub cloud_profile: Option<String>,
    /// The CredentialsBinding that gives access to the infrastructure.
    pub credentials_binding: Option<String>,
    /// The SecretBinding that does so, in place of a CredentialsBinding.
    pub secret_binding: Option<String>,
    /// The network plugin. Default for a new cluster: `calico`.
    pub network_type: Option<String>,
    /// Passed to the provider's extension as it is.
    pub infrastructure_config: Option<Map<String, Value>>,
    /// Passed to the provider's extension as it is.
    pub control_plane_config: Option<Map<String, Value>>,
    /// Whether the nodes and the control plane are scaled to zero.
    pub hibernated: Option<bool>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Module {
    /// Any module source. A path is relative to this file.
    pub source: String,
    /// The module's input variables.
    #[serde(default)]
    #[schemars(extend("x-verbatim" = true))]
    pub variables: Map<String, Value>,
    /// The address of the cluster's resource in the module.
    pub address: Option<String>,
    /// The ID by which that resource is imported.
    #[serde(rename = "importID")]
    pub import_id: Option<String>,
}

// Not derived: the source and the variables may hold credentials.
impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module").field("address", &self.address).finish_non_exhaustive()
    }
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Backend {
    /// The backend's type, such as `gcs`.
    #[serde(rename = "type")]
    pub kind: String,
    /// The backend's settings.
    #[serde(default)]
    pub config: Map<String, Value>,
}

// Not derived: the settings may hold credentials.
impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backend").field("kind", &self.kind).finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Network {
    /// GKE: the VPC network.
    pub name: Option<String>,
    /// GKE: the subnetwork. AKS: the subnet's resource ID.
    pub subnet: Option<String>,
    /// Gardener: the nodes' range.
    #[serde(rename = "nodeCIDR")]
    pub node_cidr: Option<String>,
    /// The pods' range.
    #[serde(rename = "podCIDR")]
    pub pod_cidr: Option<String>,
    /// The Services' range.
    #[serde(rename = "serviceCIDR")]
    pub service_cidr: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct NodePool {
    pub name: String,
    /// The cloud's name for the nodes' machine type.
    pub machine_type: String,
    /// The fewest nodes; on GKE, in each zone.
    pub min_size: u32,
    /// The most nodes. If it equals `minSize`, the pool is not autoscaled.
    pub max_size: u32,
    /// The size of each node's disk.
    #[serde(rename = "diskSizeGB")]
    pub disk_size_gb: Option<u32>,
    /// The cloud's name for that disk's type.
    pub disk_type: Option<String>,
    /// The zones that the nodes are in.
    pub zones: Option<Vec<String>>,
    /// The nodes' Kubernetes labels.
    #[serde(default)]
    pub labels: Labels,
    /// The nodes' Kubernetes taints.
    #[serde(default)]
    pub taints: Vec<Taint>,
    /// Whether the nodes are spot machines.
    pub spot: Option<bool>,
}

impl NodePool {
    /// Whether an autoscaler chooses its size.
    pub fn is_autoscaled(&self) -> bool {
        self.min_size != self.max_size
    }

    /// Its fields as a plan shows them.
    pub fn fields(&self) -> Fields {
        let mut fields = Fields::default();
        fields.set("machineType", self.machine_type.as_str());
        fields.set("minSize", self.min_size);
        fields.set("maxSize", self.max_size);
        fields.set("diskSizeGB", self.disk_size_gb);
        fields.set("diskType", self.disk_type.clone());
        fields.set("zones", self.zones.clone());
        fields.set("spot", self.spot.filter(|spot| *spot));
        fields.set_each("labels", &self.labels);
        let taints: Vec<String> = self.taints.iter().map(Taint::to_string).collect();
        fields.set("taints", (!taints.is_empty()).then_some(taints));
        fields
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Taint {
    pub key: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    pub effect: Effect,
}

/// `key=value:Effect`, as kubectl and AKS write it.
impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}:{:?}", self.key, self.value, self.effect)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}
