//! The settings that go straight to a node group's Auto Scaling group, since no stack would send them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use keelctl_asg::{Call, Tag, Update, within_limits};
use keelctl_aws::{Aws, AwsError, ErrorClass};
use keelctl_plan::{Failure, Pace};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AsgUpdate {
    /// With no value, the tag is removed.
    pub tags: BTreeMap<String, Option<Tag>>,
    pub suspend: BTreeSet<String>,
    pub resume: BTreeSet<String>,
    /// To attach.
    pub load_balancers: BTreeSet<String>,
    /// To attach.
    pub target_groups: BTreeSet<String>,
    /// To collect.
    pub metrics: BTreeSet<String>,
    pub update: Box<Update>,
}

/// Makes a call again, for up to a minute, while the group is busy with another.
pub async fn when_free<T, F: Future<Output = Result<T, AwsError>>>(
    call: impl Fn() -> F,
) -> Result<T, AwsError> {
    let is_busy = |error: &AwsError| error.class == ErrorClass::InUse;
    Pace::default().retry(Duration::from_secs(60), is_busy, call).await
}

impl AsgUpdate {
    /// Sends it to each of the Auto Scaling `groups`.
    pub async fn run(&self, aws: &Aws, groups: &[String]) -> Result<(), Failure> {
        let Self { tags, suspend, resume, load_balancers, target_groups, metrics, update } =
            self.clone();
        let removed = tags.iter().filter(|(_, tag)| tag.is_none()).map(|(key, _)| key.clone());
        let calls = within_limits([
            Call::Untag(removed.collect()),
            Call::Tag(tags.into_iter().filter_map(|(key, tag)| Some((key, tag?))).collect()),
            Call::Update(update),
            Call::Resume(Vec::from_iter(resume)),
            Call::Suspend(Vec::from_iter(suspend)),
            Call::EnableMetrics(Vec::from_iter(metrics)),
            Call::AttachBalancers(Vec::from_iter(load_balancers)),
            Call::AttachTargets(Vec::from_iter(target_groups)),
        ]);
        for group in groups {
            for call in &calls {
                when_free(|| call.send(aws, group)).await?;
            }
        }
        Ok(())
    }
}
