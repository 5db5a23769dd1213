//! The versions that nodes run.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::node::instance_id;
use crate::{ApiError, ClusterApi};

/// A node, as far as version skew is concerned.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Kubelet {
    /// The node's name.
    pub node: String,
    /// What it reports, such as `v1.34.2-eks-1a2b3c`.
    pub version: String,
    /// The ID of its instance, if it names one.
    pub instance: Option<String>,
    /// The node's labels.
    pub labels: BTreeMap<String, String>,
}

impl ClusterApi {
    /// Every node that has reported, whoever made it.
    pub async fn kubelets(&self) -> Result<Vec<Kubelet>, ApiError> {
        let nodes = self.list_nodes("").await?;
        let kubelet = |node: Node| {
            Some(Kubelet {
                node: node.name_any(),
                instance: instance_id(&node),
                labels: node.labels().clone(),
                version: node.status?.node_info?.kubelet_version,
            })
        };
        Ok(nodes.into_iter().filter_map(kubelet).collect())
    }
}
