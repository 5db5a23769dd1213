//! Empties nodes through the Eviction API, so that pod disruption budgets hold.
//!
//! A drain cordons its nodes, evicts their pods, and waits until those run elsewhere. No pod is
//! ever forced out. If it fails, the nodes are uncordoned.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use keelctl_plan::{Failure, Pace, StepContext, count, listed};
use kube::ResourceExt;
use kube::api::{Api, EvictParams, ListParams};
use kube::core::{Selector, SelectorExt};
use tokio::time::Instant;

use crate::api::{found, list_all};
use crate::cordon::{cordon, mark, record_workloads, restore};
use crate::node::NodeState;
use crate::placement::tolerates;
use crate::pod::{controller, has_to_leave, is_ending, pod_name, workload_name};
use crate::settle::{let_traffic_leave, not_running_again, settle};
use crate::workload::{Workload, merged};
use crate::{ApiError, ClusterApi, Connect, DrainTerms, Fleet, Taint};

const PODS_SHOWN: usize = 3;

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

/// Drains nodes. No pod is ever forced out.
pub(crate) struct Drainer<'a, C> {
    pub cluster: &'a C,
    pub terms: &'a DrainTerms,
    pub step: &'a StepContext,
    /// Set if the nodes stay and are about to get these taints. Pods that tolerate them stay too.
    pub taints: Option<&'a [Taint]>,
}

impl<C: Connect> Drainer<'_, C> {
    /// The pods that have to leave a node.
    pub(crate) async fn pods_on(&self, node: &NodeState) -> Result<Vec<Pod>, ApiError> {
        let name = node.name.as_str();
        let mut pods =
            self.cluster.with_retries(|api| async move { api.pods_on(name).await }).await?;
        let may_stay = |pod: &Pod| {
            self.taints.zip(pod.spec.as_ref()).is_some_and(|(taints, spec)| tolerates(spec, taints))
        };
        let is_abandoned = |pod: &Pod| {
            controller(pod).is_some()
                && self.terms.losses.abandons(&pod.namespace().unwrap_or_default())
        };
        pods.retain(|pod| has_to_leave(pod) && !may_stay(pod) && !is_abandoned(pod));
        Ok(pods)
    }

    /// The workloads that must outlive the eviction of `pods`. It fails if a pod would be lost that
    /// the user did not agree to lose.
    pub(crate) async fn workloads_at_risk(
        &self,
        mut pods: Vec<Pod>,
    ) -> Result<Vec<Workload>, Failure> {
        let losses = &self.terms.losses;
        pods.retain(|pod| !is_ending(pod));
        let bare = pods.iter().filter(|pod| controller(pod).is_none()).map(pod_name);
        let unasked = listed(bare.filter(|name| !losses.pods.contains(name)));
        if !unasked.is_empty() {
            return Err(Failure::outdated(format!(
                "pods with no controller would be lost, and the plan did not name them: {unasked}"
            )));
        }
        pods.retain(|pod| workload_name(pod).is_some_and(|it| !losses.workloads.contains(&it)));
        let pods = &pods;
        Ok(self.cluster.with_retries(|api| async move { api.workloads_of(pods).await }).await?)
    }

    /// Cordons `nodes` and evicts their pods. Returns the workloads that must get their pods back.
    pub(crate) async fn empty(&self, nodes: &[&NodeState]) -> Result<Vec<Workload>, Failure> {
        let names: Vec<String> = nodes.iter().map(|node| node.name.clone()).collect();
        cordon(self.cluster, names.clone(), self.taints.is_none()).await?;
        let mut pods = Vec::new();
        for node in nodes {
            pods.push(self.pods_on(node).await?);
        }
        let mut workloads = self.workloads_at_risk(pods.concat()).await?;
        for node in nodes {
            workloads.extend(node.recorded_workloads()?);
        }
        let workloads = merged(workloads);
        if !workloads.is_empty() {
            record_workloads(self.cluster, names, &workloads).await?;
        }
        let mut evictions = Vec::new();
        for (node, pods) in nodes.iter().zip(pods) {
            evictions.push(self.evict(node, pods));
        }
        try_join_all(evictions).await?;
        Ok(workloads)
    }

    /// Empties `nodes`, and waits until they can go.
    pub(crate) async fn drain(&self, nodes: &[&NodeState]) -> Result<(), Failure> {
        let began = Instant::now();
        let workloads = self.empty(nodes).await?;
        settle(self.cluster, &workloads, &self.terms.limits, self.step).await?;
        self.check_returned(nodes, &workloads).await?;
        if self.taints.is_none() && !nodes.is_empty() {
            let_traffic_leave(self.cluster, began, self.step).await?;
        }
        Ok(())
    }

    /// Fails if a pod came back to one of the cordoned `nodes` and fits no other. Its workload looks
    /// whole, but would lose that pod for good with the node.
    async fn check_returned(
        &self,
        nodes: &[&NodeState],
        workloads: &[Workload],
    ) -> Result<(), Failure> {
        let mut returned = Vec::new();
        for node in nodes {
            returned.extend(self.pods_on(node).await?);
        }
        returned.retain(|pod| !is_ending(pod) && workloads.iter().any(|it| it.owns(pod)));
        if returned.is_empty() {
            return Ok(());
        }
        let candidates =
            self.cluster.with_retries(|api| async move { api.schedulable_nodes().await }).await?;
        returned
            .retain(|pod| !pod.spec.iter().any(|spec| candidates.iter().any(|it| it.fits(spec))));
        let reason = |pod| format!("pod {} fits no node that stays", pod_name(pod));
        match returned.iter().map(reason).collect::<Vec<_>>().as_slice() {
            [] => Ok(()),
            reasons => Err(not_running_again(reasons, true)),
        }
    }

    /// Evicts each of `pods` once, and waits for it to end. A pod that arrives after the cordon is
    /// left alone: it tolerates the cordon, and so would only come back.
    async fn evict(&self, node: &NodeState, mut pods: Vec<Pod>) -> Result<(), Failure> {
        let (name, step) = (node.name.as_str(), self.step);
        let due: BTreeSet<Option<String>> = pods.iter().map(ResourceExt::uid).collect();
        let (began, mut pace) = (Instant::now(), Pace::default());
        let (mut told, mut evicted) = (BTreeSet::new(), BTreeSet::new());
        loop {
            let (mut held, mut has_evicted) = (Vec::new(), false);
            for pod in &pods {
                let subject = format!("pod {}", pod_name(pod));
                if !due.contains(&pod.uid()) {
                    if told.insert(subject.clone()) {
                        step.warn(format!("{subject} came to {name} despite its cordon"));
                    }
                } else if is_ending(pod) || evicted.contains(&pod.uid()) {
                    // A kubelet that is down never reports that its pods have stopped.
                    let is_awaited = node.not_ready_reason.is_none();
                    held.extend(is_awaited.then(|| format!("{subject} is still shutting down")));
                } else if let Some(reason) =
                    self.cluster.with_retries(|api| async move { api.evict(pod).await }).await?
                {
                    let line = format!("{subject} {reason}");
                    if told.insert(line.clone()) {
                        step.warn(format!("draining {name} waits: {line}"));
                    }
                    held.insert(0, line);
                } else {
                    has_evicted = evicted.insert(pod.uid());
                }
            }
            if has_evicted {
                pace.news();
            }
            match held.first() {
                None if has_evicted => {}
                None => return Ok(()),
                Some(_) if began.elapsed() > self.terms.limits.drain_timeout => {
                    return Err(timed_out(name, &held));
                }
                Some(first) => {
                    step.status(format!("draining {name}: {first}"));
                    pace.wait().await;
                }
            }
            pods = self.pods_on(node).await?;
        }
    }

    /// Gives a failed drain's nodes back to the scheduler, as the evicted pods may fit nowhere else.
    pub(crate) async fn uncordon(&self, instances: &[String]) {
        if let Err(error) = restore(self.cluster, instances).await {
            self.step.warn(format!("nodes stay cordoned until the next apply: {error}"));
        }
    }

    /// Drains every node of a group, also those that it gains meanwhile.
    async fn drain_all(&self, fleet: &impl Fleet) -> Result<(), Failure> {
        let (cluster, step, mut drained) = (self.cluster, self.step, BTreeSet::new());
        loop {
            let snapshot = fleet.snapshot().await?;
            let nodes = cluster.with_retries(|api| async move { api.nodes().await }).await?;
            let instances = snapshot.ids();
            let joined = instances.iter().filter_map(|id| nodes.get(id));
            let mut left: Vec<&NodeState> =
                joined.filter(|node| !drained.contains(&node.name)).collect();
            if left.is_empty() {
                step.status(format!("{} drained", count(drained.len(), "node")));
                return Ok(());
            }
            mark(cluster, left.clone()).await?;
            left.sort_by_key(|node| !node.is_cordoned);
            for batch in left.chunks(self.terms.limits.at_once(snapshot.size).max(1)) {
                let all = count(instances.len(), "node");
                step.status(format!("{} of {all} drained", drained.len()));
                if let Err(failure) = self.drain(batch).await {
                    self.uncordon(&instances).await;
                    return Err(failure);
                }
                drained.extend(batch.iter().map(|node| node.name.clone()));
            }
        }
    }
}

fn timed_out(node: &str, held: &[String]) -> Failure {
    let why = held.iter().take(PODS_SHOWN).map(String::as_str).collect::<Vec<_>>().join("; ");
    let pods = count(held.len(), "pod");
    Failure::new(format!("node {node} still has {pods} at the drain's timeout: {why}")).hint(
        "No pod was forced out. Make room under the budget, or raise --drain-timeout, and run this again.",
    )
}

/// Drains every node of a group that is about to be deleted.
///
/// With `taints`, the nodes stay and are about to get those. Only the pods that the taints would
/// throw off are evicted, since Kubernetes keeps to no budget for that, and the nodes stay cordoned
/// until [`restore`].
pub async fn drain_group(
    cluster: &impl Connect,
    fleet: &impl Fleet,
    taints: &[Taint],
    terms: &DrainTerms,
    step: &StepContext,
) -> Result<(), Failure> {
    let taints = (!taints.is_empty()).then_some(taints);
    Drainer { cluster, terms, step, taints }.drain_all(fleet).await
}

/// Runs `roll`, in which the cloud itself drains and replaces the nodes that match a label selector.
/// It is not started if it would lose a pod unasked, and fails if workloads do not get their pods
/// back. With the Kubernetes API out of reach, the cloud's word is taken.
pub async fn guard_managed_roll(
    cluster: &impl Connect,
    (selector, terms): (&str, &DrainTerms),
    step: &StepContext,
    roll: impl Future<Output = Result<(), Failure>>,
) -> Result<(), Failure> {
    let Ok(nodes) =
        cluster.with_brief_retries(|api| async move { api.nodes_with(selector).await }).await
    else {
        return roll.await;
    };
    let (drainer, mut pods) = (Drainer { cluster, terms, step, taints: None }, Vec::new());
    for node in &nodes {
        pods.extend(drainer.pods_on(node).await?);
    }
    let workloads = drainer.workloads_at_risk(pods).await?;
    roll.await?;
    settle(cluster, &workloads, &terms.limits, step).await
}
