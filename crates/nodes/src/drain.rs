//! Emptying nodes through the Eviction API, so that disruption budgets hold.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use keelctl_aws::Pace;
use keelctl_plan::{Failure, StepContext, count, listed};
use kube::ResourceExt;
use kube::api::{Api, EvictParams, ListParams};
use kube::core::{Selector, SelectorExt};
use tokio::time::Instant;

use crate::api::{found, list_all};
use crate::cordon::{cordon, mark, restore};
use crate::node::{NodeState, controller, has_ended, is_ready, pod_name};
use crate::settle::settle;
use crate::{ApiError, ClusterApi, Connect, Fleet, Limits};

const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";
const PODS_SHOWN: usize = 3;

/// A DaemonSet's pod would only come back, and a mirror pod is not the API's to stop.
fn has_to_leave(pod: &Pod) -> bool {
    controller(pod).is_none_or(|owner| owner.kind != "DaemonSet")
        && !pod.annotations().contains_key(MIRROR_ANNOTATION)
        && !has_ended(pod)
}

impl ClusterApi {
    /// Asks for a pod's eviction. If that is refused, it gives the reason.
    async fn evict(&self, pod: &Pod) -> Result<Option<String>, ApiError> {
        let namespace = pod.namespace().unwrap_or_default();
        let pods = Api::<Pod>::namespaced(self.client(), &namespace);
        let status = match found(pods.evict(&pod.name_any(), &EvictParams::default()).await) {
            // A pod under two budgets gets a 500.
            Err(kube::Error::Api(status)) if matches!(status.code, 429 | 500) => status,
            other => return Ok(other.map(|_| None)?),
        };
        let budgets = Api::<PodDisruptionBudget>::namespaced(self.client(), &namespace);
        // The names only add detail, and the caller may not be allowed to list them.
        let budgets = list_all(budgets, ListParams::default()).await.unwrap_or_default();
        let covers = |budget: &&PodDisruptionBudget| {
            let selector = budget.spec.as_ref().and_then(|spec| spec.selector.clone());
            let selector = selector.and_then(|selector| Selector::try_from(selector).ok());
            selector.is_some_and(|selector| selector.matches(pod.labels()))
        };
        let names: Vec<String> = budgets.iter().filter(covers).map(ResourceExt::name_any).collect();
        Ok(Some(match names.as_slice() {
            [] => format!("cannot be evicted ({})", status.message),
            [name] => format!("is held by the disruption budget {name}"),
            _ => format!("is held by several disruption budgets, {}", listed(&names)),
        }))
    }
}

/// Cordons a node and evicts its pods. No pod is ever forced out.
pub(crate) async fn drain(
    cluster: &impl Connect,
    node: &NodeState,
    limits: &Limits,
    step: &StepContext,
) -> Result<(), Failure> {
    let name = node.name.as_str();
    cordon(cluster, name).await?;
    let (began, mut pace, mut told) = (Instant::now(), Pace::default(), BTreeSet::new());
    let mut evicted = Vec::new();
    loop {
        let mut pods = cluster.patiently(|api| async move { api.pods_on(name).await }).await?;
        // A kubelet that is down never reports that its pods have stopped.
        let is_ending = |pod: &Pod| pod.metadata.deletion_timestamp.is_some();
        pods.retain(|pod| has_to_leave(pod) && !(is_ending(pod) && node.trouble.is_some()));
        if pods.is_empty() {
            return Ok(settle(cluster, &evicted, began, step).await?);
        }
        let (mut held, mut has_evicted) = (Vec::new(), false);
        for pod in &pods {
            let subject = format!("pod {}", pod_name(pod));
            if is_ending(pod) {
                held.push(format!("{subject} is still shutting down"));
                continue;
            }
            match cluster.patiently(|api| async move { api.evict(pod).await }).await? {
                Some(reason) => {
                    let line = format!("{subject} {reason}");
                    if told.insert(line.clone()) {
                        step.warn(format!("draining {name} waits: {line}"));
                    }
                    held.insert(0, line);
                }
                None => {
                    has_evicted = true;
                    evicted.extend(is_ready(pod).then(|| pod.clone()));
                    if controller(pod).is_none() {
                        step.warn(format!(
                            "{subject} was evicted, and has no controller to remake it"
                        ));
                    }
                }
            }
        }
        if let Some(first) = held.first() {
            step.status(format!("draining {name}: {first}"));
            if began.elapsed() > limits.drain_timeout {
                let pods = count(held.len(), "pod");
                let why = held.iter().take(PODS_SHOWN).map(String::as_str).collect::<Vec<_>>();
                let message = format!(
                    "node {name} still has {pods} at the drain's timeout: {}",
                    why.join("; ")
                );
                return Err(Failure::new(message).hint(
                    "No pod was forced out. Make room under the budget, or raise --drain-timeout, and run this again.",
                ));
            }
        }
        if has_evicted {
            pace.news();
        }
        if !held.is_empty() || !has_evicted {
            pace.wait().await;
        }
    }
}

/// Gives a failed drain's nodes back to the scheduler, as the evicted pods may fit nowhere else.
pub(crate) async fn give_back(cluster: &impl Connect, instances: &[String], step: &StepContext) {
    if let Err(error) = restore(cluster, instances).await {
        step.warn(format!("nodes stay cordoned until the next apply: {error}"));
    }
}

/// Drains every node of a group that is about to be deleted, also those that it gains meanwhile.
pub async fn evacuate(
    cluster: &impl Connect,
    fleet: &impl Fleet,
    limits: &Limits,
    step: &StepContext,
) -> Result<(), Failure> {
    let mut drained = BTreeSet::new();
    loop {
        let census = fleet.census().await?;
        let nodes = cluster.patiently(|api| async move { api.nodes().await }).await?;
        let instances = census.ids();
        let joined = instances.iter().filter_map(|id| nodes.get(id));
        let mut left: Vec<&NodeState> =
            joined.filter(|node| !drained.contains(&node.name)).collect();
        if left.is_empty() {
            step.status(format!("{} drained", count(drained.len(), "node")));
            return Ok(());
        }
        mark(cluster, left.clone()).await?;
        left.sort_by_key(|node| !node.is_cordoned);
        for batch in left.chunks(limits.at_once(census.size).max(1)) {
            step.status(format!("{} of {} drained", drained.len(), count(instances.len(), "node")));
            let drains: Vec<_> =
                batch.iter().map(|node| drain(cluster, node, limits, step)).collect();
            if let Err(failure) = try_join_all(drains).await {
                give_back(cluster, &instances, step).await;
                return Err(failure);
            }
            drained.extend(batch.iter().map(|node| node.name.clone()));
        }
    }
}
