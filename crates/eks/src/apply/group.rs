//! Changing a managed group through the EKS API.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use aws_sdk_eks::operation::update_nodegroup_config::builders::UpdateNodegroupConfigFluentBuilder as Request;
use aws_sdk_eks::types::{
    self as sdk, LaunchTemplateSpecification, NodegroupScalingConfig, NodegroupUpdateConfig,
    UpdateLabelsPayload, UpdateTaintsPayload,
};
use keelctl_aws::Aws;
use keelctl_aws::Service::Eks;
use keelctl_plan::{Failure, Input, StepContext};
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};

use super::update::Subject;
use crate::observe::EksGroup;
use crate::spec::{Sizes, Taint, UpdateConfig};
use crate::version::Version;

/// A rolling replacement of a group's nodes. EKS drains each, and stops at a disruption budget.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Roll {
    pub cluster: String,
    pub group: String,
    /// The Kubernetes version. EKS takes none to mean the control plane's.
    pub version: Option<Version>,
    /// The AMI release to stay on.
    pub release: Option<String>,
    /// The launch template's ID and new version.
    pub launch_template: Option<(String, Input)>,
}

pub(super) fn number(value: u32) -> i32 {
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
                    && (release.is_none() || live.release == *release)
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

/// Settings that go to a group through the EKS API. Only what it lacks is sent; nothing is removed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Adjustment {
    /// With no `desired`, the size stays what it is by then, as far as the bounds allow.
    pub scaling: Option<Sizes>,
    pub update: Option<UpdateConfig>,
    pub labels: BTreeMap<String, String>,
    pub taints: BTreeSet<Taint>,
    pub tags: Tags,
}

impl Adjustment {
    pub(super) async fn run(
        &self,
        aws: &Aws,
        cluster: &str,
        group: &str,
        step: &StepContext,
    ) -> Result<(), Failure> {
        let start = || async move {
            let Some(live) = EksGroup::read(aws, cluster, group).await? else { return Ok(None) };
            if self.tags.iter().any(|(key, value)| live.tags.get(key) != Some(value)) {
                super::tag(aws, &live.arn, self.tags.clone()).await?;
            }
            let request =
                aws.eks().update_nodegroup_config().cluster_name(cluster).nodegroup_name(group);
            match self.what_is_lacking(&live, request) {
                Some(request) => {
                    Ok(aws.call(Eks, "UpdateNodegroupConfig", request.send()).await?.update)
                }
                None => Ok(None),
            }
        };
        Subject { group: Some(group), ..Subject::cluster(cluster) }.update(aws, step, start).await
    }

    fn what_is_lacking(&self, live: &EksGroup, request: Request) -> Option<Request> {
        let now = &live.config;
        let scaling = self.scaling.and_then(|Sizes { min, max, desired }| {
            let size = desired.unwrap_or(live.size().max(min).min(max));
            let scaling =
                NodegroupScalingConfig::builder().min_size(number(min)).max_size(number(max));
            let scaling =
                scaling.set_desired_size((size != live.size()).then(|| number(size))).build();
            (Sizes { min, max, desired: Some(size) } != now.scaling).then_some(scaling)
        });
        let update = self.update.filter(|update| *update != now.update).map(|update| {
            let config = NodegroupUpdateConfig::builder()
                .set_max_unavailable(update.max_unavailable.map(number));
            config
                .set_max_unavailable_percentage(update.max_unavailable_percentage.map(number))
                .build()
        });
        let labels = self.labels.iter().filter(|(key, value)| now.labels.get(*key) != Some(value));
        let labels: HashMap<_, _> =
            labels.map(|(key, value)| (key.clone(), value.clone())).collect();
        let labels = (!labels.is_empty())
            .then(|| UpdateLabelsPayload::builder().set_add_or_update_labels(Some(labels)).build());
        let taints = self.taints.difference(&now.taints).map(|taint| {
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
        (scaling.is_some() || update.is_some() || labels.is_some() || taints.is_some()).then(|| {
            request
                .set_scaling_config(scaling)
                .set_update_config(update)
                .set_labels(labels)
                .set_taints(taints)
        })
    }
}
