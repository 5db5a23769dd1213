//! Where a GKE or AKS cluster lives, and what its parts are called there.

use std::env;

use keelctl_cluster_spec::{Cluster, Provider};
use keelctl_plan::digest;
use serde::Serialize;

/// All that identifies a cluster in its cloud. As JSON, it is the built-in modules' variable `site`.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum ClusterId {
    Gke { project: String, location: String, name: String },
    Aks { subscription: Option<String>, resource_group: String, name: String },
}

impl ClusterId {
    pub fn of(cluster: &Cluster) -> Option<Self> {
        let (name, location) = (cluster.name().to_owned(), cluster.location().to_owned());
        match cluster.provider() {
            Provider::Gke(gke) => Some(Self::Gke { project: gke.project.clone(), location, name }),
            Provider::Aks(aks) => Some(Self::Aks {
                subscription: (aks.subscription.clone())
                    .or_else(|| env::var("ARM_SUBSCRIPTION_ID").ok().filter(|id| !id.is_empty())),
                resource_group: aks.resource_group.clone(),
                name,
            }),
            Provider::Gardener(_) | Provider::Module(_) => None,
        }
    }

    pub fn name(&self) -> &str {
        let (Self::Gke { name, .. } | Self::Aks { name, .. }) = self;
        name
    }

    /// Same-named clusters elsewhere get other folders, so none is taken for another.
    pub fn folder_name(&self) -> String {
        match self {
            Self::Gke { project, location, name } => {
                format!("gke-{name}-{}", digest([project, location], 8))
            }
            Self::Aks { subscription, resource_group, name } => {
                let place = [subscription.as_deref().unwrap_or_default(), resource_group];
                format!("aks-{name}-{}", digest(place.map(str::to_lowercase), 8))
            }
        }
    }

    /// The cluster's address in the root module.
    pub fn cluster_resource(&self) -> &'static str {
        match self {
            Self::Gke { .. } => "google_container_cluster.this",
            Self::Aks { .. } => "azurerm_kubernetes_cluster.this",
        }
    }

    pub fn pool_resource(&self, pool: &str) -> String {
        match self {
            Self::Gke { .. } => format!("google_container_node_pool.pool_{pool}"),
            Self::Aks { .. } => format!("azurerm_kubernetes_cluster_node_pool.pool_{pool}"),
        }
    }

    /// The ID by which a pool is imported.
    pub fn pool_id(&self, cluster_id: &str, pool: &str) -> String {
        match self {
            Self::Gke { .. } => format!("{cluster_id}/nodePools/{pool}"),
            Self::Aks { .. } => format!("{cluster_id}/agentPools/{pool}"),
        }
    }
}
