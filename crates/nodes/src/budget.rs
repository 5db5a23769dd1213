//! The disruption budgets that would hold up a drain that began now.

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use kube::api::{Api, ListParams};
use kube::core::{Selector, SelectorExt};

use crate::api::list_all;
use crate::{ApiError, ClusterApi, EvictablePod};

/// A PodDisruptionBudget that allows no eviction.
#[derive(Clone, Debug)]
pub struct SpentBudget {
    /// `NAMESPACE/NAME`.
    pub name: String,
    namespace: String,
    selector: Selector,
}

impl SpentBudget {
    fn of(budget: PodDisruptionBudget) -> Option<Self> {
        let namespace = budget.namespace()?;
        let name = format!("{namespace}/{}", budget.name_any());
        let allowed: Option<i32> = budget.status.and_then(|it| it.disruptions_allowed.into());
        let selector = budget.spec?.selector?.try_into().ok()?;
        (allowed.unwrap_or(0) <= 0).then_some(Self { name, namespace, selector })
    }

    /// Whether it keeps this pod from being evicted.
    pub fn covers(&self, pod: &EvictablePod) -> bool {
        pod.namespace() == self.namespace && self.selector.matches(&pod.labels)
    }
}

impl ClusterApi {
    /// Those of all namespaces.
    pub async fn spent_budgets(&self) -> Result<Vec<SpentBudget>, ApiError> {
        let budgets = list_all(Api::all(self.client()), ListParams::default()).await?;
        Ok(budgets.into_iter().filter_map(SpentBudget::of).collect())
    }
}
