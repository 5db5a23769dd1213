//! What speaks against an upgrade. Nothing is read unless the file asks for one.

use aws_sdk_eks::types::{Category, InsightStatusValue, InsightsFilter};
use keelctl_aws::Aws;
use keelctl_aws::Service::Eks;
use keelctl_nodes::{ApiError, Connect, Kubelet};
use keelctl_plan::Failure;
use serde::{Deserialize, Serialize};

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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Insight {
    /// Its name, and EKS's reason.
    pub text: String,
    pub version: Version,
    /// An error, as opposed to a warning.
    pub blocks: bool,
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
        let filter = InsightsFilter::builder().categories(Category::UpgradeReadiness).build();
        let request = aws
            .eks()
            .list_insights()
            .cluster_name(&now.name)
            .filter(filter)
            .into_paginator()
            .items();
        let access = Access::of(now)?;
        let connection = access.connect(aws);
        let (insights, kubelets) = tokio::join!(
            aws.call(Eks, "ListInsights", request.send().try_collect()),
            connection.with_brief_retries(|api| async move { api.kubelets().await })
        );
        let insights = insights?.into_iter().filter_map(|insight| {
            let state = insight.insight_status()?;
            let blocks = match state.status()? {
                InsightStatusValue::Error => true,
                InsightStatusValue::Warning => false,
                _ => return None,
            };
            let version =
                insight.kubernetes_version().and_then(Version::parse).unwrap_or(now.version.next());
            let text =
                insight.name().into_iter().chain(state.reason()).collect::<Vec<_>>().join(": ");
            (now.version < version && version <= goal).then_some(Insight { text, version, blocks })
        });
        Ok(Self {
            insights: insights.collect(),
            kubelets_unknown: kubelets.as_ref().err().cloned(),
            kubelets: kubelets.unwrap_or_default(),
        })
    }
}

/// A kubelet's minor version.
pub fn version_of(kubelet: &Kubelet) -> Option<Version> {
    Version::in_release(kubelet.version.trim_start_matches('v'))
}
