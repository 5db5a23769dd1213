//! Reads Nodes, and matches each to its instance by ID. Labels would not do, since a replacement
//! group's nodes have the same ones.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Node, Pod};
use keelctl_plan::Failure;
use kube::ResourceExt;
use kube::api::{Api, ListParams};

use crate::api::list_all;
use crate::placement::taints;
use crate::pod::{has_ended, is_ready, pod_name};
use crate::workload::Workload;
use crate::{ApiError, ClusterApi, NodeTraits};

/// The taint on every node that is due to go, so that an evicted pod prefers a node that stays.
pub(crate) const LEAVING_TAINT: &str = "keelctl/leaving";
/// The annotation on a node that is being drained. It lists the workloads of the node's pods as they
/// were before any eviction.
pub(crate) const WORKLOADS_ANNOTATION: &str = "keelctl/workloads-v1";

/// The parts of a Node that a drain or a roll goes by.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct NodeState {
    pub name: String,
    /// Why it is not Ready.
    pub not_ready_reason: Option<String>,
    pub is_cordoned: bool,
    /// Whether it has [`LEAVING_TAINT`].
    pub is_marked: bool,
    /// The text of [`WORKLOADS_ANNOTATION`].
    record: Option<String>,
}

/// Nodes by the ID of their instance.
pub(crate) type NodesByInstance = BTreeMap<String, NodeState>;

impl NodeState {
    pub(crate) fn of(node: &Node) -> Self {
        let mut conditions = node.status.iter().flat_map(|it| it.conditions.iter().flatten());
        let not_ready_reason = match conditions.find(|condition| condition.type_ == "Ready") {
            Some(ready) if ready.status == "True" => None,
            Some(ready) => {
                ready.message.as_deref().or(ready.reason.as_deref()).or(Some("NotReady"))
            }
            None => Some("its kubelet has not reported yet"),
        };
        Self {
            name: node.name_any(),
            not_ready_reason: not_ready_reason.map(str::to_owned),
            is_cordoned: node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true)),
            is_marked: taints(node).any(|taint| taint.key == LEAVING_TAINT),
            record: node.annotations().get(WORKLOADS_ANNOTATION).cloned(),
        }
    }

    /// The workloads that an unfinished drain of it found, before it evicted anything.
    pub(crate) fn recorded_workloads(&self) -> Result<Vec<Workload>, Failure> {
        serde_json::from_str(self.record.as_deref().unwrap_or("[]")).map_err(|error| {
            let name = &self.name;
            Failure::new(format!("cannot read {WORKLOADS_ANNOTATION} on node {name}: {error}"))
                .hint("Check that the pods which were evicted from it run, then run this again.")
        })
    }
}

/// The last part of a node's `providerID`, which is the ID of its instance.
pub(crate) fn instance_id(node: &Node) -> Option<String> {
    node.spec.as_ref()?.provider_id.as_ref()?.rsplit('/').next().map(str::to_owned)
}

/// The ID of a node's instance, or the node's own name if it names no instance.
pub(crate) fn instance_of(node: &Node) -> String {
    instance_id(node).unwrap_or_else(|| node.name_any())
}

impl ClusterApi {
    /// The Nodes that match a label selector. An empty selector matches all.
    pub(crate) async fn list_nodes(&self, selector: &str) -> Result<Vec<Node>, ApiError> {
        let params = ListParams::default();
        let params = if selector.is_empty() { params } else { params.labels(selector) };
        list_all(Api::all(self.client()), params).await
    }

    /// The nodes that match a label selector.
    pub(crate) async fn nodes_with(&self, selector: &str) -> Result<Vec<NodeState>, ApiError> {
        Ok(self.list_nodes(selector).await?.iter().map(NodeState::of).collect())
    }

    /// All nodes, by instance.
    pub(crate) async fn nodes(&self) -> Result<NodesByInstance, ApiError> {
        let nodes = self.list_nodes("").await?;
        Ok(nodes.iter().map(|node| (instance_of(node), NodeState::of(node))).collect())
    }

    /// The labels and taints of the nodes that are not cordoned.
    pub(crate) async fn schedulable_nodes(&self) -> Result<Vec<NodeTraits>, ApiError> {
        let nodes = self.list_nodes("").await?;
        Ok(nodes
            .iter()
            .filter(|node| !NodeState::of(node).is_cordoned)
            .map(NodeTraits::of)
            .collect())
    }

    pub(crate) async fn pods_on(&self, node: &str) -> Result<Vec<Pod>, ApiError> {
        let params = ListParams::default().fields(&format!("spec.nodeName={node}"));
        list_all(Api::all(self.client()), params).await
    }

    /// A pod that the node cannot work without and that is not ready, such as its CNI's.
    pub(crate) async fn unready_system_pod(&self, node: &str) -> Result<Option<String>, ApiError> {
        let is_critical = |pod: &&Pod| {
            let class = pod.spec.as_ref().and_then(|spec| spec.priority_class_name.as_deref());
            class == Some("system-node-critical") && !has_ended(pod)
        };
        let pods = self.pods_on(node).await?;
        Ok(pods.iter().filter(is_critical).find(|pod| !is_ready(pod)).map(pod_name))
    }
}
