//! The controllers whose pods a drain evicts, and whether each has got its pods back.
//!
//! Pods are counted, not followed: a workload must get back to as many Ready pods as it had. So a
//! pod that was broken before holds nothing up, and it does not matter which pod takes whose place.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::apps::v1::{ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{Api, ListParams};
use serde::{Deserialize, Serialize};

use crate::api::{found, list_all};
use crate::pod::{controller, has_ended, is_ending, is_ready};
use crate::{ApiError, ClusterApi};

/// A controller, and how many Ready pods it had before any was evicted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Workload {
    pub namespace: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub ready: usize,
}

/// A workload that has fewer Ready pods than it had.
pub(crate) struct Shortfall {
    pub workload: Workload,
    /// By how many.
    pub missing: usize,
    /// Those of its pods that are not Ready. With none, it has not made one.
    pub unready: Vec<Pod>,
}

/// Each workload once, with the highest count that it has in `all`.
pub(crate) fn merged(all: impl IntoIterator<Item = Workload>) -> Vec<Workload> {
    let mut all = Vec::from_iter(all);
    all.sort_by_key(|it| it.ready);
    let by_identity: BTreeMap<_, _> = all
        .into_iter()
        .map(|it| ((it.namespace.clone(), it.name.clone(), it.uid.clone()), it))
        .collect();
    by_identity.into_values().collect()
}

impl Workload {
    fn of(pod: &Pod) -> Option<Self> {
        let owner = controller(pod)?;
        Some(Self {
            namespace: pod.namespace()?,
            kind: owner.kind.clone(),
            name: owner.name.clone(),
            uid: owner.uid.clone(),
            ready: 0,
        })
    }

    pub(crate) fn owns(&self, pod: &Pod) -> bool {
        Self::of(pod).is_some_and(|it| Self { ready: self.ready, ..it } == *self)
    }
}

impl ClusterApi {
    /// The pods that have not begun to end, in the namespaces of `workloads`.
    async fn pods_in_namespaces_of(&self, workloads: &[Workload]) -> Result<Vec<Pod>, ApiError> {
        let namespaces: BTreeSet<String> =
            workloads.iter().map(|it| it.namespace.clone()).collect();
        let mut pods = Vec::new();
        for namespace in namespaces {
            let api = Api::<Pod>::namespaced(self.client(), &namespace);
            pods.extend(list_all(api, ListParams::default()).await?);
        }
        pods.retain(|pod| !is_ending(pod) && !has_ended(pod));
        Ok(pods)
    }

    /// The workloads of those of `pods` that are Ready, as they are now.
    pub(crate) async fn workloads_of(&self, pods: &[Pod]) -> Result<Vec<Workload>, ApiError> {
        let mut workloads =
            merged(pods.iter().filter(|pod| is_ready(pod)).filter_map(Workload::of));
        let all = self.pods_in_namespaces_of(&workloads).await?;
        for workload in &mut workloads {
            workload.ready = all.iter().filter(|pod| workload.owns(pod) && is_ready(pod)).count();
        }
        Ok(workloads)
    }

    /// How many pods it is meant to have, if it is of a kind that says so.
    async fn replicas(&self, workload: &Workload) -> Result<Option<usize>, ApiError> {
        let Workload { namespace, kind, name, .. } = workload;
        let replicas = match kind.as_str() {
            "ReplicaSet" => {
                let sets = Api::<ReplicaSet>::namespaced(self.client(), namespace);
                found(sets.get(name).await)?.and_then(|set| set.spec?.replicas)
            }
            "StatefulSet" => {
                let sets = Api::<StatefulSet>::namespaced(self.client(), namespace);
                found(sets.get(name).await)?.and_then(|set| set.spec?.replicas)
            }
            _ => None,
        };
        Ok(replicas.and_then(|replicas| replicas.try_into().ok()))
    }

    /// Those of `workloads` that are short. One that was scaled down meanwhile needs only its new size.
    pub(crate) async fn shortfalls(
        &self,
        workloads: &[Workload],
    ) -> Result<Vec<Shortfall>, ApiError> {
        let (pods, mut short) = (self.pods_in_namespaces_of(workloads).await?, Vec::new());
        for workload in workloads {
            let (ready, unready): (Vec<Pod>, Vec<Pod>) =
                pods.iter().filter(|pod| workload.owns(pod)).cloned().partition(is_ready);
            if ready.len() >= workload.ready {
                continue;
            }
            let wanted = self.replicas(workload).await?.unwrap_or(ready.len() + unready.len());
            let missing = wanted.min(workload.ready).saturating_sub(ready.len());
            if missing > 0 {
                short.push(Shortfall { workload: workload.clone(), missing, unready });
            }
        }
        Ok(short)
    }
}
