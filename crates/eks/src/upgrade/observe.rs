//! What speaks against an upgrade. Nothing is read unless the file asks for one.

use keelctl_aws::Aws;
use keelctl_nodes::{ApiError, Connect, Kubelet};
use keelctl_plan::Failure;
use serde::{Deserialize, Serialize};

use super::insights::Insight;
use crate::spec::cluster::VersionChoice;
use crate::{Access, Cluster, Live, Version};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct UpgradeReadiness {
    /// EKS's findings about the versions on the way, less those that pass.
    pub insights: Vec<Insight>,
    pub kubelets: Vec<Kubelet>,
    /// Why the kubelets could not be asked, if they could not.
    pub kubelets_unknown: Option<ApiError>,
}

impl UpgradeReadiness {
    pub async fn read(aws: &Aws, cluster: &Cluster, live: &Live) -> Result<Self, Failure> {
        let (Some(now), Some(VersionChoice::Exactly(goal))) =
            (&live.control_plane, cluster.config.metadata.version())
        else {
            return Ok(Self::default());
        };
        if goal <= now.version || now.status != "ACTIVE" {
            return Ok(Self::default());
        }
        let access = Access::of(now)?;
        let connection = access.connect(aws);
        let (insights, kubelets) = tokio::join!(
            Insight::list(aws, &now.name, now.version),
            connection.with_brief_retries(|api| async move { api.kubelets().await })
        );
        let mut insights = insights?;
        insights.retain(|it| it.version <= goal);
        for insight in insights.iter_mut().filter(|it| it.blocks) {
            insight.read_addons(aws, &now.name).await?;
        }
        Ok(Self {
            insights,
            kubelets_unknown: kubelets.as_ref().err().cloned(),
            kubelets: kubelets.unwrap_or_default(),
        })
    }
}

/// A kubelet's minor version.
pub fn version_of(kubelet: &Kubelet) -> Option<Version> {
    Version::in_release(kubelet.version.trim_start_matches('v'))
}
