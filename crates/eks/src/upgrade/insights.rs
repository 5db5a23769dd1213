//! EKS's upgrade insights: reading them, and having EKS look again.

use std::collections::BTreeSet;
use std::time::Duration;

use aws_sdk_eks::types::{Category, InsightStatusValue, InsightsFilter, InsightsRefreshStatus};
use keelctl_aws::Service::Eks;
use keelctl_aws::{Aws, AwsError, ErrorClass};
use keelctl_plan::{Failure, Pace, StepContext, listed};
use serde::{Deserialize, Serialize};

use crate::Version;

const PATIENCE: Duration = Duration::from_secs(20 * 60);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Insight {
    /// Its name, and EKS's reason.
    pub text: String,
    pub version: Version,
    /// An error, as opposed to a warning.
    pub blocks: bool,
    /// The add-ons whose versions are all that an error is about.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub addons: BTreeSet<String>,
    #[serde(skip)]
    id: String,
}

impl Insight {
    /// The findings about versions after `now`, less those that pass.
    pub async fn list(aws: &Aws, cluster: &str, now: Version) -> Result<Vec<Self>, AwsError> {
        let filter = InsightsFilter::builder().categories(Category::UpgradeReadiness).build();
        let request =
            aws.eks().list_insights().cluster_name(cluster).filter(filter).into_paginator();
        let insights = aws.call(Eks, "ListInsights", request.items().send().try_collect()).await?;
        let insights = insights.into_iter().filter_map(|insight| {
            let state = insight.insight_status()?;
            let blocks = match state.status()? {
                InsightStatusValue::Error => true,
                InsightStatusValue::Warning => false,
                _ => return None,
            };
            let version =
                insight.kubernetes_version().and_then(Version::parse).unwrap_or(now.next());
            let text =
                insight.name().into_iter().chain(state.reason()).collect::<Vec<_>>().join(": ");
            let id = insight.id.clone().unwrap_or_default();
            (now < version).then_some(Self { text, version, blocks, addons: BTreeSet::new(), id })
        });
        Ok(insights.collect())
    }

    /// Fills in its add-ons. For a caller that may not ask, it stays an error like any other.
    pub async fn read_addons(&mut self, aws: &Aws, cluster: &str) -> Result<(), AwsError> {
        if keelctl_aws::is_kube_proxy_insight(&self.text) {
            self.addons.insert("kube-proxy".to_owned());
            return Ok(());
        }
        let request = aws.eks().describe_insight().cluster_name(cluster).id(&self.id).send();
        let insight = match aws.call(Eks, "DescribeInsight", request).await {
            Err(error) if error.class == ErrorClass::Denied => None,
            reply => reply?.insight,
        };
        let details =
            insight.and_then(|it| it.category_specific_summary?.addon_compatibility_details);
        self.addons.extend(details.into_iter().flatten().filter_map(|it| it.name));
        Ok(())
    }
}

/// Has EKS check the cluster again, which it otherwise does once a day, and fails if an insight still
/// stands in the way from `now` to the next version.
pub async fn refresh(
    aws: &Aws,
    cluster: &str,
    now: Version,
    step: &StepContext,
) -> Result<(), Failure> {
    let describe = || async {
        let request = aws.eks().describe_insights_refresh().cluster_name(cluster).send();
        aws.call(Eks, "DescribeInsightsRefresh", request).await
    };
    let request = aws.eks().start_insights_refresh().cluster_name(cluster).send();
    // An earlier run may have started one, which does as well.
    if let Err(error) = aws.call(Eks, "StartInsightsRefresh", request).await
        && !describe().await.is_ok_and(|it| it.status == Some(InsightsRefreshStatus::InProgress))
    {
        return Err(error.into());
    }
    step.status("EKS is checking");
    let look = |waited| async move {
        let reply = describe().await?;
        match reply.status() {
            Some(InsightsRefreshStatus::Completed) => Ok(Some(())),
            Some(InsightsRefreshStatus::InProgress) if waited < PATIENCE => Ok(None),
            _ => {
                let reason = reply.message().unwrap_or(keelctl_aws::NO_REASON);
                Err(Failure::new(format!("EKS did not refresh its insights: {reason}"))
                    .hint("Run this again."))
            }
        }
    };
    Pace::default().poll(look).await?;
    let mut failing = Insight::list(aws, cluster, now).await?;
    failing.retain(|it| it.blocks && it.version == now.next());
    if failing.is_empty() {
        step.status("none fails");
        return Ok(());
    }
    let texts = listed(failing.iter().map(|it| &it.text));
    let hint = "The control plane has not moved. Fix that, and run this again.";
    Err(Failure::new(format!("an EKS upgrade insight still fails for {}: {texts}", now.next()))
        .hint(hint))
}
