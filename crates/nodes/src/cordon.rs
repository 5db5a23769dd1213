//! Cordons and taints the nodes that are going, so that no new pod lands on them.
//!
//! Each mark says that keelctl made it. So [`restore`] can undo a drain, even in a later run, and
//! leaves alone a cordon that someone else set.

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kube::api::{Api, Patch, PatchParams};
use serde_json::{Value, json};

use crate::api::found;
use crate::node::{LEAVING_TAINT, NodeState, WORKLOADS_ANNOTATION};
use crate::placement::taints;
use crate::settle::let_pods_return;
use crate::workload::{Workload, merged};
use crate::{ApiError, Connect};

/// On a node that keelctl cordoned. One that was cordoned already is never uncordoned.
const CORDONED: &str = "keelctl/cordoned";
/// Takes a node out of Services' load balancers.
const EXCLUDED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
/// The value of our taint and annotation, which is their format's version.
const FORMAT: &str = "1";
/// The value of [`EXCLUDED`] when keelctl set it.
const OURS: &str = "keelctl";
const PATCHES_AT_ONCE: usize = 8;

fn others_taints(node: &Node) -> Vec<Value> {
    taints(node).filter(|taint| taint.key != LEAVING_TAINT).map(|taint| json!(taint)).collect()
}

/// Patches a node, unless it has gone. The patch fails, and is made again, if the node changed after
/// it was read, because a patch replaces the whole list of taints.
async fn edit(
    cluster: &impl Connect,
    name: &str,
    patch: &(dyn Fn(&Node) -> Value + Sync),
) -> Result<(), ApiError> {
    cluster
        .with_retries(|api| async move {
            let nodes = Api::<Node>::all(api.client());
            let Some(node) = nodes.get_opt(name).await? else { return Ok(()) };
            let mut patch = patch(&node);
            patch["metadata"]["resourceVersion"] = json!(node.resource_version());
            found(nodes.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await)?;
            Ok(())
        })
        .await
}

async fn edit_all(
    cluster: &impl Connect,
    names: Vec<String>,
    patch: &(dyn Fn(&Node) -> Value + Sync),
) -> Result<(), ApiError> {
    let edits = stream::iter(names).map(|name| async move { edit(cluster, &name, patch).await });
    edits.buffer_unordered(PATCHES_AT_ONCE).try_collect().await
}

fn marked(node: &Node) -> Value {
    let mut taints = others_taints(node);
    taints.push(json!({"key": LEAVING_TAINT, "value": FORMAT, "effect": "PreferNoSchedule"}));
    json!({"spec": {"taints": taints}})
}

fn cordoned(node: &Node) -> Value {
    let mut patch = marked(node);
    if node.spec.as_ref().is_none_or(|spec| spec.unschedulable != Some(true)) {
        patch["spec"]["unschedulable"] = true.into();
        patch["metadata"]["annotations"][CORDONED] = FORMAT.into();
    }
    patch
}

fn cordoned_and_excluded(node: &Node) -> Value {
    let mut patch = cordoned(node);
    if !node.labels().contains_key(EXCLUDED) {
        patch["metadata"]["labels"][EXCLUDED] = OURS.into();
    }
    patch
}

fn restored(node: &Node) -> Value {
    let mut patch = json!({"spec": {"taints": others_taints(node)}});
    if node.annotations().contains_key(CORDONED) {
        patch["spec"]["unschedulable"] = Value::Null;
        patch["metadata"]["annotations"][CORDONED] = Value::Null;
    }
    if node.annotations().contains_key(WORKLOADS_ANNOTATION) {
        patch["metadata"]["annotations"][WORKLOADS_ANNOTATION] = Value::Null;
    }
    if node.labels().get(EXCLUDED).is_some_and(|value| value == OURS) {
        patch["metadata"]["labels"][EXCLUDED] = Value::Null;
    }
    patch
}

/// Gives the leaving taint to those of `nodes` that lack it.
pub(crate) async fn mark(cluster: &impl Connect, nodes: Vec<&NodeState>) -> Result<(), ApiError> {
    let names = nodes.iter().filter(|node| !node.is_marked).map(|node| node.name.clone()).collect();
    edit_all(cluster, names, &marked).await
}

/// Cordons nodes. Those that are going are also taken out of load balancers.
pub(crate) async fn cordon(
    cluster: &impl Connect,
    names: Vec<String>,
    are_going: bool,
) -> Result<(), ApiError> {
    let patch = if are_going { cordoned_and_excluded } else { cordoned };
    edit_all(cluster, names, &patch).await
}

/// Keeps `workloads` on the nodes, so that a run which takes over from a killed one waits for them too.
pub(crate) async fn record_workloads(
    cluster: &impl Connect,
    names: Vec<String>,
    workloads: &[Workload],
) -> Result<(), ApiError> {
    let patch =
        json!({"metadata": {"annotations": {WORKLOADS_ANNOTATION: json!(workloads).to_string()}}});
    edit_all(cluster, names, &|_| patch.clone()).await
}

/// Takes keelctl's taint and cordon off the nodes of these instances.
pub async fn restore(cluster: &impl Connect, instances: &[String]) -> Result<(), ApiError> {
    let mut nodes = cluster.with_retries(|api| async move { api.nodes().await }).await?;
    nodes.retain(|id, node| node.is_marked && instances.contains(id));
    let names = nodes.values().map(|node| node.name.clone()).collect();
    // A record that cannot be read is removed like any other, or it would stop every later drain.
    let workloads = merged(nodes.values().flat_map(NodeState::recorded_workloads).flatten());
    edit_all(cluster, names, &restored).await?;
    let_pods_return(cluster, &workloads).await
}
