//! The wait between a node's last pod and its end.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Pod, Service};
use keelctl_aws::Pace;
use keelctl_plan::{StepContext, listed};
use kube::ResourceExt;
use kube::api::{Api, ListParams};
use tokio::time::Instant;

use crate::api::list_all;
use crate::node::{controller, has_ended, is_ready, pod_name};
use crate::{ApiError, ClusterApi, Connect};

/// A pod may be unable to start until this very node has gone, so the wait ends in a warning.
const RECOVERY: Duration = Duration::from_secs(120);
/// For the Service controller to take a cordoned node out of its load balancers.
const DEREGISTRATION: Duration = Duration::from_secs(20);

impl ClusterApi {
    async fn has_load_balancers(&self) -> Result<bool, ApiError> {
        let services = list_all(Api::<Service>::all(self.client()), ListParams::default()).await?;
        let mut types = services.into_iter().filter_map(|service| service.spec?.type_);
        Ok(types.any(|kind| kind == "LoadBalancer"))
    }

    /// The pods that take the place of `evicted` ones, and are not ready yet.
    async fn starting_in_place_of(&self, evicted: &[Pod]) -> Result<Vec<String>, ApiError> {
        let takes_over = |pod: &Pod| {
            evicted.iter().any(|old| {
                controller(old).is_some_and(|owner| controller(pod) == Some(owner))
                    && pod.creation_timestamp() >= old.creation_timestamp()
            })
        };
        let namespaces: BTreeSet<String> = evicted.iter().filter_map(Pod::namespace).collect();
        let mut starting = Vec::new();
        for namespace in namespaces {
            let api = Api::<Pod>::namespaced(self.client(), &namespace);
            let mut pods = list_all(api, ListParams::default()).await?;
            pods.retain(|pod| pod.metadata.deletion_timestamp.is_none() && !has_ended(pod));
            starting.extend(pods.iter().filter(|it| takes_over(it) && !is_ready(it)).map(pod_name));
        }
        Ok(starting)
    }
}

/// Lets traffic leave a node that was cordoned at `cordoned`, and its pods start elsewhere. Without
/// that, a workload with no disruption budget could lose one replica after the other.
pub(crate) async fn settle(
    cluster: &impl Connect,
    evicted: &[Pod],
    cordoned: Instant,
    step: &StepContext,
) -> Result<(), ApiError> {
    let pace = Pace::default();
    loop {
        let starting =
            cluster.patiently(|api| async move { api.starting_in_place_of(evicted).await }).await?;
        let Some(first) = starting.first() else { break };
        if pace.quiet_for() > RECOVERY {
            step.warn(format!("evicted pods are not ready again: {}", listed(starting)));
            break;
        }
        step.status(format!("waiting for pod {first} to be ready"));
        pace.wait().await;
    }
    if cluster.patiently(|api| async move { api.has_load_balancers().await }).await? {
        step.status("waiting for load balancers to let the node go");
        tokio::time::sleep_until(cordoned + DEREGISTRATION).await;
    }
    Ok(())
}
