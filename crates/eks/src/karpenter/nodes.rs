//! The steps on Karpenter's nodes. Karpenter itself replaces and ends them.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use keelctl_nodes::{ApiError, ClusterApi, Connect, Kubelet, found, list_all};
use keelctl_plan::{Failure, Impact, Pace, count, listed};
use kube::ResourceExt;
use kube::api::{Api, ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams};
use serde::{Deserialize, Serialize};

use super::observe::karpenter_instances;
use crate::item::apply::ClusterStep;
use crate::{Access, Version};

/// The kinds that make nodes, by group, kind and plural, in today's API and in the first.
const POOLS: [(&str, &str, &str); 2] =
    [("karpenter.sh", "NodePool", "nodepools"), ("karpenter.sh", "Provisioner", "provisioners")];
const CLAIMS: (&str, &str, &str) = ("karpenter.sh", "NodeClaim", "nodeclaims");
const CLASSES: (&str, &str, &str) = ("karpenter.k8s.aws", "EC2NodeClass", "ec2nodeclasses");
const POOL_LABELS: [&str; 2] = ["karpenter.sh/nodepool", "karpenter.sh/provisioner-name"];
/// For the controller to delete the instance profiles and launch templates of its node classes.
const CLEANUP: Duration = Duration::from_secs(2 * 60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum KarpenterNodes {
    /// Wait until they run `version`. `notice` is how long Karpenter may take to see that they do
    /// not, and `patience` how long it may then take for each.
    Follow { version: Version, notice: Duration, patience: Duration },
    /// Delete the NodePools, and wait for their instances. With `ends_pods`, no budget holds that up.
    Remove { ends_pods: bool, patience: Duration },
}

/// Auto Mode's nodes have the same label, and are EKS's own business.
pub fn is_karpenters(node: &Kubelet) -> bool {
    POOL_LABELS.iter().any(|it| node.labels.contains_key(*it))
        && node.labels.get("eks.amazonaws.com/compute-type").is_none_or(|it| it != "auto")
}

/// The names of Karpenter's nodes that run something older than `version`.
pub fn lagging(nodes: &[Kubelet], version: Version) -> Vec<String> {
    let lags = |it: &&Kubelet| {
        Version::in_release(it.version.trim_start_matches('v')).is_some_and(|it| it < version)
    };
    nodes.iter().filter(|it| is_karpenters(it)).filter(lags).map(|it| it.node.clone()).collect()
}

/// The objects of a kind, if the cluster has it, and the API to delete them with.
async fn objects(
    api: &ClusterApi,
    (group, kind, plural): (&str, &str, &str),
) -> Result<Vec<(Api<DynamicObject>, DynamicObject)>, ApiError> {
    for version in ["v1", "v1beta1", "v1alpha5"] {
        let resource =
            ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural);
        let objects = Api::<DynamicObject>::all_with(api.client(), &resource);
        if let Some(list) = found(objects.list(&ListParams::default()).await)? {
            let is_of_auto_mode = |it: &DynamicObject| {
                let spec = &it.data["spec"];
                [spec, &spec["template"]["spec"]]
                    .iter()
                    .any(|it| it["nodeClassRef"]["group"] == "eks.amazonaws.com")
            };
            let own = list.items.into_iter().filter(|it| !is_of_auto_mode(it));
            return Ok(own.map(|it| (objects.clone(), it)).collect());
        }
    }
    Ok(Vec::new())
}

/// Gives how many there were.
async fn delete_all(api: &ClusterApi, kind: (&str, &str, &str)) -> Result<usize, ApiError> {
    let all = objects(api, kind).await?;
    for (objects, it) in all.iter().filter(|(_, it)| it.metadata.deletion_timestamp.is_none()) {
        found(objects.delete(&it.name_any(), &DeleteParams::background()).await)?;
    }
    Ok(all.len())
}

/// Deletes, and does not evict, the pods that would hold up the drain of Karpenter's nodes.
async fn end_pods(api: &ClusterApi) -> Result<(), ApiError> {
    let nodes = api.kubelets().await?.into_iter().filter(is_karpenters);
    let nodes: BTreeSet<_> = nodes.map(|it| it.node).collect();
    for pod in list_all(Api::<Pod>::all(api.client()), ListParams::default()).await? {
        let is_there = pod
            .spec
            .as_ref()
            .and_then(|it| it.node_name.as_ref())
            .is_some_and(|it| nodes.contains(it));
        let stays =
            pod.owner_references().iter().any(|it| it.kind == "DaemonSet" || it.kind == "Node");
        if is_there && !stays && pod.metadata.deletion_timestamp.is_none() {
            let pods = Api::<Pod>::namespaced(api.client(), &pod.namespace().unwrap_or_default());
            found(pods.delete(&pod.name_any(), &DeleteParams::default()).await)?;
        }
    }
    Ok(())
}

impl KarpenterNodes {
    pub fn impact(&self) -> Impact {
        match self {
            Self::Follow { .. } => Impact::Reads,
            Self::Remove { .. } => Impact::Deletes("AWS::EC2::Instance"),
        }
    }

    pub async fn run(&self, on: ClusterStep<'_>) -> Result<(), Failure> {
        let connection = Access::find(on.aws, on.cluster).await?.connect(on.aws);
        match *self {
            Self::Follow { version, notice, patience } => {
                follow(on, &connection, version, (notice, patience)).await
            }
            Self::Remove { ends_pods, patience } => {
                remove(on, &connection, ends_pods, patience).await
            }
        }
    }
}

async fn follow(
    on: ClusterStep<'_>,
    connection: &impl Connect,
    version: Version,
    (notice, patience): (Duration, Duration),
) -> Result<(), Failure> {
    let look = |api: ClusterApi| async move {
        let is_drifted = |claim: &DynamicObject| {
            let mut conditions =
                claim.data["status"]["conditions"].as_array().into_iter().flatten();
            conditions.any(|it| it["type"] == "Drifted" && it["status"] == "True")
        };
        let is_at_work = objects(&api, CLAIMS).await?.iter().any(|(_, it)| is_drifted(it));
        Ok((lagging(&api.kubelets().await?, version), is_at_work))
    };
    let (mut pace, mut fewest) = (Pace::default(), usize::MAX);
    loop {
        let (nodes, is_at_work) = connection.with_retries(look).await?;
        if nodes.len() < fewest {
            fewest = nodes.len();
            pace.progress();
        }
        let behind = format!(
            "{} behind {version}, such as {}",
            count(nodes.len(), "node"),
            listed(nodes.iter().take(3))
        );
        match (nodes.is_empty(), is_at_work) {
            (true, _) => return Ok(()),
            (_, false) if pace.quiet_for() > notice => {
                on.step.warn(format!(
                    "Karpenter sees no reason to replace {behind}; their image may be pinned"
                ));
                return Ok(());
            }
            (_, true) if pace.quiet_for() > patience => {
                let hint = "A disruption budget, of the NodePool or of a pod, may hold them. See `kubectl describe nodeclaims`, then run this again.";
                return Err(Failure::new(format!("Karpenter has not replaced {behind}")).hint(hint));
            }
            _ => on.step.status(behind),
        }
        pace.wait().await;
    }
}

async fn remove(
    on: ClusterStep<'_>,
    connection: &impl Connect,
    ends_pods: bool,
    patience: Duration,
) -> Result<(), Failure> {
    // At each look, since Flux or Argo CD may make a pool again.
    let delete = |api: ClusterApi| async move {
        for kind in POOLS.into_iter().chain([CLAIMS]) {
            delete_all(&api, kind).await?;
        }
        if ends_pods { end_pods(&api).await } else { Ok(()) }
    };
    let look = |waited| async move {
        connection.with_retries(delete).await?;
        let instances = karpenter_instances(on.aws, on.cluster).await?;
        let left = count(instances.len(), "instance");
        if waited > patience && !instances.is_empty() {
            let message =
                format!("Karpenter has not ended {left}: {}", listed(instances.iter().take(5)));
            return Err(Failure::new(message)
                .hint("Its log says why. Or terminate them, then run this again."));
        }
        on.step.status(format!("waiting for {left} to end"));
        Ok(instances.is_empty().then_some(()))
    };
    Pace::default().poll(look).await?;
    // What the controller leaves of a node class is deleted with its role.
    let look = |waited| async move {
        let left =
            connection.with_retries(|api| async move { delete_all(&api, CLASSES).await }).await?;
        Ok((left == 0 || waited > CLEANUP).then_some(()))
    };
    Pace::default().poll(look).await
}
