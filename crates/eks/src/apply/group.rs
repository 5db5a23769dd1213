//! Changing a managed group through the EKS API.

use std::collections::HashMap;

use aws_sdk_eks::types::{
    self as sdk, LaunchTemplateSpecification, NodegroupScalingConfig, NodegroupUpdateConfig,
    UpdateLabelsPayload, UpdateTaintsPayload,
};
use keelctl_aws::Aws;
use keelctl_aws::Service::Eks;
use keelctl_plan::{Failure, Input, StepContext};
use serde::{Deserialize, Serialize};

use super::update::Subject;
use crate::model::Config;
use crate::observe::EksGroup;
use crate::version::Version;

/// A rolling replacement of a group's nodes. EKS drains each, and stops at a disruption budget.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Roll {
    pub cluster: String,
    pub group: String,
    /// A new Kubernetes version.
    pub version: Option<Version>,
    /// The AMI release to stay on.
    pub release: Option<String>,
    /// The launch template's ID and new version.
    pub launch_template: Option<(String, Input)>,
}

fn number(value: u32) -> i32 {
    value.try_into().unwrap_or(i32::MAX)
}

impl Roll {
    pub(super) async fn run(&self, aws: &Aws, step: &StepContext) -> Result<(), Failure> {
        let Roll { cluster, group, version, release, .. } = self;
        let launch_template = match &self.launch_template {
            Some((id, version)) => Some((id.clone(), step.resolve(version)?)),
            None => None,
        };
        let launch_template = &launch_template;
        let start = || async move {
            let is_done = EksGroup::read(aws, cluster, group).await?.is_some_and(|live| {
                let running = live.launch_template.map(|(id, version)| (id, version.to_string()));
                live.version >= *version
                    && (launch_template.is_none() || running == *launch_template)
            });
            if is_done {
                return Ok(None);
            }
            let template = launch_template.as_ref().map(|(id, version)| {
                LaunchTemplateSpecification::builder().id(id).version(version).build()
            });
            let request =
                aws.eks().update_nodegroup_version().cluster_name(cluster).nodegroup_name(group);
            let request =
                request.set_version(version.map(String::from)).set_release_version(release.clone());
            Ok(aws
                .call(Eks, "UpdateNodegroupVersion", request.set_launch_template(template).send())
                .await?
                .update)
        };
        Subject { group: Some(group), ..Subject::cluster(cluster) }.update(aws, step, start).await
    }
}

/// Sends those parts of `config` that the group does not have. It removes nothing.
pub(super) async fn restore(
    aws: &Aws,
    cluster: &str,
    group: &str,
    config: &Config,
    step: &StepContext,
) -> Result<(), Failure> {
    let start = || async move {
        let live = EksGroup::read(aws, cluster, group).await?.map(|live| live.config);
        let Some(live) = live else { return Ok(None) };
        let (sizes, now) = (config.scaling, live.scaling);
        let scaling = ((sizes.min, sizes.max, sizes.desired.or(now.desired))
            != (now.min, now.max, now.desired))
            .then(|| {
                let scaling = NodegroupScalingConfig::builder()
                    .min_size(number(sizes.min))
                    .max_size(number(sizes.max));
                scaling.set_desired_size(sizes.desired.map(number)).build()
            });
        let update = (config.update != live.update).then(|| {
            let update = NodegroupUpdateConfig::builder()
                .set_max_unavailable(config.update.max_unavailable.map(number));
            update
                .set_max_unavailable_percentage(
                    config.update.max_unavailable_percentage.map(number),
                )
                .build()
        });
        let labels =
            config.labels.iter().filter(|(key, value)| live.labels.get(*key) != Some(value));
        let labels: HashMap<_, _> =
            labels.map(|(key, value)| (key.clone(), value.clone())).collect();
        let labels = (!labels.is_empty())
            .then(|| UpdateLabelsPayload::builder().set_add_or_update_labels(Some(labels)).build());
        let taints = config.taints.difference(&live.taints).map(|taint| {
            let value = Some(taint.value.clone()).filter(|value| !value.is_empty());
            sdk::Taint::builder()
                .key(&taint.key)
                .set_value(value)
                .effect(taint.effect.in_eks().into())
                .build()
        });
        let taints: Vec<_> = taints.collect();
        let taints = (!taints.is_empty())
            .then(|| UpdateTaintsPayload::builder().set_add_or_update_taints(Some(taints)).build());
        if scaling.is_none() && update.is_none() && labels.is_none() && taints.is_none() {
            return Ok(None);
        }
        let request =
            aws.eks().update_nodegroup_config().cluster_name(cluster).nodegroup_name(group);
        let request = request
            .set_scaling_config(scaling)
            .set_update_config(update)
            .set_labels(labels)
            .set_taints(taints);
        Ok(aws.call(Eks, "UpdateNodegroupConfig", request.send()).await?.update)
    };
    Subject { group: Some(group), ..Subject::cluster(cluster) }.update(aws, step, start).await
}
