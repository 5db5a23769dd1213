//! The waits between a node's last pod and its end: for its pods to run elsewhere, and for traffic
//! to leave it.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Event, Pod, Service};
use k8s_openapi::api::networking::v1::Ingress;
use keelctl_plan::{Failure, Pace, StepContext};
use kube::ResourceExt;
use kube::api::{Api, ListParams};
use tokio::time::Instant;

use crate::api::list_all;
use crate::pod::pod_name;
use crate::workload::{Shortfall, Workload};
use crate::{ApiError, ClusterApi, Connect, Limits};

/// For the scheduler to place a pod, or an autoscaler to say that a node is coming for it.
const PLACEMENT: Duration = Duration::from_secs(60);
/// For evicted pods to start again on nodes that were given back.
const RETURN: Duration = Duration::from_secs(20);
/// For load balancer controllers to take a cordoned node out of their targets.
const DEREGISTRATION: Duration = Duration::from_secs(20);
/// The reasons of the events with which Cluster Autoscaler and Karpenter promise a pod a node.
const PROMISES: [&str; 2] = ["TriggeredScaleUp", "Nominated"];
const PODS_SHOWN: usize = 5;

fn has_no_node(pod: &Pod) -> bool {
    pod.spec.as_ref().is_none_or(|spec| spec.node_name.is_none())
}

impl Shortfall {
    /// A pod with no node, if those that have one are too few to make up for it.
    fn lacks_place_for(&self) -> Option<&Pod> {
        let starting = self.unready.iter().filter(|pod| !has_no_node(pod)).count();
        self.unready.iter().find(|pod| has_no_node(pod)).filter(|_| starting < self.missing)
    }

    fn reasons(&self) -> Vec<String> {
        let reason = |pod: &Pod| {
            let mut conditions = pod.status.iter().flat_map(|it| it.conditions.iter().flatten());
            let why = conditions.find(|it| it.type_ == "PodScheduled" && it.status == "False");
            let why = why.and_then(|it| it.message.as_ref()).map(|text| format!(" ({text})"));
            let state = if has_no_node(pod) { "has no place to run" } else { "is not ready" };
            format!("pod {} {state}{}", pod_name(pod), why.unwrap_or_default())
        };
        let Workload { kind, namespace, name, .. } = &self.workload;
        match self.unready.as_slice() {
            [] => vec![format!("{kind} {namespace}/{name} has not made its pod again")],
            pods => pods.iter().map(reason).collect(),
        }
    }
}

impl ClusterApi {
    /// Whether traffic may reach pods by way of a node's own ports.
    async fn has_load_balancers(&self) -> Result<bool, ApiError> {
        let services = list_all(Api::<Service>::all(self.client()), ListParams::default()).await?;
        let mut types = services.into_iter().filter_map(|service| service.spec?.type_);
        if types.any(|kind| kind == "LoadBalancer" || kind == "NodePort") {
            return Ok(true);
        }
        let ingresses = Api::<Ingress>::all(self.client());
        Ok(!ingresses.list(&ListParams::default().limit(1)).await?.items.is_empty())
    }

    async fn is_promised_a_node(&self, pod: &Pod) -> Result<bool, ApiError> {
        let events = Api::<Event>::namespaced(self.client(), &pod.namespace().unwrap_or_default());
        let about =
            ListParams::default().fields(&format!("involvedObject.name={}", pod.name_any()));
        let events = list_all(events, about).await?;
        Ok(events.iter().any(|it| it.reason.as_deref().is_some_and(|it| PROMISES.contains(&it))))
    }
}

pub(crate) fn not_running_again(reasons: &[String], lack_place: bool) -> Failure {
    let shown = reasons.iter().take(PODS_SHOWN).cloned().collect::<Vec<_>>().join("; ");
    let remedy = match lack_place {
        true => "Add room for them, or change what they ask of a node",
        false => "Mend them, or raise --drain-timeout if they are slow to start",
    };
    Failure::new(format!("evicted pods cannot run elsewhere: {shown}"))
        .hint(format!("No further node is taken away. {remedy}, and run this again."))
}

/// Waits until `workloads` have their pods back, and fails if they do not get them. Without that,
/// one with no disruption budget could lose one replica after the other.
pub(crate) async fn settle(
    cluster: &impl Connect,
    workloads: &[Workload],
    limits: &Limits,
    step: &StepContext,
) -> Result<(), Failure> {
    let (pace, mut all_placed) = (Pace::default(), Instant::now());
    loop {
        let short =
            cluster.with_retries(|api| async move { api.shortfalls(workloads).await }).await?;
        let reasons: Vec<String> = short.iter().flat_map(Shortfall::reasons).collect();
        let Some(first) = reasons.first() else { return Ok(()) };
        let unplaced = short.iter().find_map(Shortfall::lacks_place_for);
        let is_hopeless = match unplaced {
            Some(pod) if all_placed.elapsed() > PLACEMENT => {
                let ask = cluster
                    .with_brief_retries(|api| async move { api.is_promised_a_node(pod).await });
                ask.await == Ok(false)
            }
            Some(_) => false,
            None => {
                all_placed = Instant::now();
                false
            }
        };
        if is_hopeless || pace.quiet_for() > limits.drain_timeout {
            return Err(not_running_again(&reasons, unplaced.is_some()));
        }
        step.status(format!("waiting for evicted pods: {first}"));
        pace.wait().await;
    }
}

/// Gives the pods of a drain that was undone a moment to start. To the next drain, they would
/// otherwise look as if they had always been broken.
pub(crate) async fn let_pods_return(
    cluster: &impl Connect,
    workloads: &[Workload],
) -> Result<(), ApiError> {
    let look = |waited| async move {
        let short =
            cluster.with_retries(|api| async move { api.shortfalls(workloads).await }).await?;
        Ok((short.is_empty() || waited >= RETURN).then_some(()))
    };
    Pace::default().poll(look).await
}

/// Lets traffic leave nodes that were cordoned at `cordoned`.
pub(crate) async fn let_traffic_leave(
    cluster: &impl Connect,
    cordoned: Instant,
    step: &StepContext,
) -> Result<(), ApiError> {
    if cluster.with_retries(|api| async move { api.has_load_balancers().await }).await? {
        step.status("waiting for load balancers to let the node go");
        tokio::time::sleep_until(cordoned + DEREGISTRATION).await;
    }
    Ok(())
}
