//! The settings that go straight to a node group's Auto Scaling group, since no stack would send them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use aws_sdk_autoscaling::types as sdk;
use keelctl_asg::{Tag, Update};
use keelctl_aws::Service::AutoScaling;
use keelctl_aws::{Aws, AwsError, ErrorClass};
use keelctl_plan::{Failure, Pace};
use serde::{Deserialize, Serialize};

const TAGS_A_CALL: usize = 25;
const ATTACHMENTS_A_CALL: usize = 10;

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

pub async fn retag(
    aws: &Aws,
    group: &str,
    tags: &BTreeMap<String, Option<Tag>>,
) -> Result<(), AwsError> {
    let one = |(key, tag): (&String, &Option<Tag>)| {
        let named =
            sdk::Tag::builder().resource_id(group).resource_type("auto-scaling-group").key(key);
        let valued = named.set_value(tag.as_ref().map(|tag| tag.value.clone()));
        valued.set_propagate_at_launch(tag.as_ref().map(|tag| tag.propagates)).build()
    };
    let (set, removed): (Vec<_>, Vec<_>) =
        tags.iter().map(one).partition(|tag| tag.value.is_some());
    for batch in removed.chunks(TAGS_A_CALL) {
        let request = aws.autoscaling().delete_tags().set_tags(Some(batch.to_vec()));
        when_free(|| aws.call(AutoScaling, "DeleteTags", request.clone().send())).await?;
    }
    for batch in set.chunks(TAGS_A_CALL) {
        let request = aws.autoscaling().create_or_update_tags().set_tags(Some(batch.to_vec()));
        when_free(|| aws.call(AutoScaling, "CreateOrUpdateTags", request.clone().send())).await?;
    }
    Ok(())
}

impl AsgUpdate {
    /// Sends it to each of the Auto Scaling `groups`.
    pub async fn run(&self, aws: &Aws, groups: &[String]) -> Result<(), Failure> {
        let client = aws.autoscaling();
        let batches = |names: &BTreeSet<String>, size| -> Vec<Vec<String>> {
            Vec::from_iter(names.iter().cloned()).chunks(size).map(<[String]>::to_vec).collect()
        };
        for group in groups {
            retag(aws, group, &self.tags).await?;
            if *self.update != Update::default() {
                when_free(|| self.update.send(aws, group)).await?;
            }
            // An empty list would mean every process, and has no batch.
            for names in batches(&self.resume, usize::MAX) {
                let request = client
                    .resume_processes()
                    .auto_scaling_group_name(group)
                    .set_scaling_processes(Some(names));
                when_free(|| aws.call(AutoScaling, "ResumeProcesses", request.clone().send()))
                    .await?;
            }
            for names in batches(&self.suspend, usize::MAX) {
                let request = client
                    .suspend_processes()
                    .auto_scaling_group_name(group)
                    .set_scaling_processes(Some(names));
                when_free(|| aws.call(AutoScaling, "SuspendProcesses", request.clone().send()))
                    .await?;
            }
            for names in batches(&self.metrics, usize::MAX) {
                let request = client.enable_metrics_collection().auto_scaling_group_name(group);
                let request = request.granularity("1Minute").set_metrics(Some(names));
                when_free(|| {
                    aws.call(AutoScaling, "EnableMetricsCollection", request.clone().send())
                })
                .await?;
            }
            for names in batches(&self.load_balancers, ATTACHMENTS_A_CALL) {
                let request = client
                    .attach_load_balancers()
                    .auto_scaling_group_name(group)
                    .set_load_balancer_names(Some(names));
                when_free(|| aws.call(AutoScaling, "AttachLoadBalancers", request.clone().send()))
                    .await?;
            }
            for arns in batches(&self.target_groups, ATTACHMENTS_A_CALL) {
                let request = client
                    .attach_load_balancer_target_groups()
                    .auto_scaling_group_name(group)
                    .set_target_group_arns(Some(arns));
                when_free(|| {
                    aws.call(AutoScaling, "AttachLoadBalancerTargetGroups", request.clone().send())
                })
                .await?;
            }
        }
        Ok(())
    }
}
