//! Changing a managed group through the EKS API.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use aws_sdk_eks::operation::update_nodegroup_config::builders::UpdateNodegroupConfigFluentBuilder as Request;
use aws_sdk_eks::types::{
    self as sdk, LaunchTemplateSpecification, NodegroupScalingConfig, NodegroupUpdateConfig,
    UpdateLabelsPayload, UpdateTaintsPayload,
};
use keelctl_aws::Service::Eks;
use keelctl_aws::{Aws, AwsError, Found};
use keelctl_nodes::DrainTerms;
use keelctl_plan::{Failure, Input};
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};

use super::machines::{GroupRef, Job, NewSizes, number};
use crate::Version;
use crate::eks_update::{Subject, await_deletion, when_idle};
use crate::kube_access::GROUP_LABEL;
use crate::nodegroup::observe::EksGroup;
use crate::nodegroup::spec::{NodeRepair, Taint, UpdateConfig};
use crate::values::{texts, unless_default};

/// A rolling replacement of a group's nodes. EKS drains each, and stops at a disruption budget.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Roll {
    /// The Kubernetes version to move to.
    pub version: Option<Version>,
    /// The AMI release to move to. With neither, the nodes stay on what they run by then.
    pub release: Option<String>,
    /// Whether the image is EKS's. If not, EKS takes no version or release.
    pub has_eks_image: bool,
    pub terms: DrainTerms,
    /// The launch template's ID and new version.
    pub launch_template: Option<(String, Input)>,
}

impl Roll {
    pub async fn run(&self, job: Job<'_>) -> Result<(), Failure> {
        let nodes = format!("{GROUP_LABEL}={}", job.group.name);
        let (api, update) = (job.api().await?, self.update(job));
        keelctl_nodes::guard_managed_roll(&api, (&nodes, &self.terms), job.step, update).await
    }

    async fn update(&self, job: Job<'_>) -> Result<(), Failure> {
        let Job { aws, group: GroupRef { cluster, name: group, .. }, step } = job;
        let launch_template = match &self.launch_template {
            Some((id, version)) => Some((id.clone(), step.resolve(version)?)),
            None => None,
        };
        let launch_template = &launch_template;
        let start = || async move {
            let live = job.eks().await?;
            let (runs, on, from) =
                live.map(|it| (it.version, it.release, it.launch_template)).unwrap_or_default();
            let from = from.map(|(id, version)| (id, version.to_string()));
            if runs >= self.version
                && (self.release.is_none() || on == self.release)
                && (launch_template.is_none() || from == *launch_template)
            {
                return Ok(None);
            }
            // Left to itself, EKS would move them to the control plane's version and its newest AMI.
            let version = runs.max(self.version).filter(|_| self.has_eks_image);
            let kept = on.filter(|_| self.has_eks_image && runs >= self.version);
            let release = self.release.clone().or(kept);
            let template = launch_template.as_ref().map(|(id, version)| {
                LaunchTemplateSpecification::builder().id(id).version(version).build()
            });
            let request =
                aws.eks().update_nodegroup_version().cluster_name(cluster).nodegroup_name(group);
            let request =
                request.set_version(version.map(String::from)).set_release_version(release);
            let request = request.set_launch_template(template);
            Ok(aws.call(Eks, "UpdateNodegroupVersion", request.send()).await?.update)
        };
        Subject { group: Some(group), ..Subject::cluster(cluster) }.update(aws, step, start).await
    }
}

/// Settings that go to a group through the EKS API. Only what differs by then is sent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EksUpdate {
    pub sizes: NewSizes,
    pub update: Option<UpdateConfig>,
    pub repair: Option<NodeRepair>,
    pub labels: BTreeMap<String, String>,
    pub taints: BTreeSet<Taint>,
    pub tags: Tags,
    /// The keys of the labels that go.
    pub dropped_labels: BTreeSet<String>,
    pub dropped_taints: BTreeSet<Taint>,
}

fn repair_config(it: &NodeRepair) -> sdk::NodeRepairConfig {
    let overrides = it.node_repair_config_overrides.iter().flatten().map(|it| {
        sdk::NodeRepairConfigOverrides::builder()
            .node_monitoring_condition(&it.node_monitoring_condition)
            .node_unhealthy_reason(&it.node_unhealthy_reason)
            .min_repair_wait_time_mins(number(it.min_repair_wait_time_mins))
            .repair_action(keelctl_plan::word(it.repair_action).as_str().into())
            .build()
    });
    sdk::NodeRepairConfig::builder()
        .enabled(it.enabled.unwrap_or_default())
        .set_max_unhealthy_node_threshold_count(it.max_unhealthy_node_threshold_count.map(number))
        .set_max_unhealthy_node_threshold_percentage(
            it.max_unhealthy_node_threshold_percentage.map(number),
        )
        .set_max_parallel_nodes_repaired_count(it.max_parallel_nodes_repaired_count.map(number))
        .set_max_parallel_nodes_repaired_percentage(
            it.max_parallel_nodes_repaired_percentage.map(number),
        )
        .set_node_repair_config_overrides(Some(overrides.collect()))
        .build()
}

impl EksUpdate {
    pub async fn run(&self, job: Job<'_>) -> Result<(), Failure> {
        let Job { aws, group: GroupRef { cluster, name: group, .. }, step } = job;
        let start = || async move {
            let Some(live) = job.eks().await? else { return Ok(None) };
            if self.tags.iter().any(|(key, value)| live.tags.get(key) != Some(value)) {
                crate::eks_update::tag(aws, &live.arn, self.tags.clone()).await?;
            }
            let request =
                aws.eks().update_nodegroup_config().cluster_name(cluster).nodegroup_name(group);
            let sizes = self.sizes_for(aws, &live).await?;
            match self.what_is_lacking(&live, sizes, request) {
                Some(request) => {
                    Ok(aws.call(Eks, "UpdateNodegroupConfig", request.send()).await?.update)
                }
                None => Ok(None),
            }
        };
        Subject { group: Some(group), ..Subject::cluster(cluster) }.update(aws, step, start).await
    }

    /// EKS would take nodes away with no drain, so it is never sent a size below the one that they have.
    async fn sizes_for(&self, aws: &Aws, live: &EksGroup) -> Result<NewSizes, AwsError> {
        let mut running = 0;
        if self.sizes.size.is_some_and(|size| size != live.size()) {
            for name in &live.scaling_groups {
                let group = keelctl_asg::LiveGroup::read(aws, name).await?;
                running += group.map_or(0, |it| it.desired_capacity);
            }
        }
        let now = live.config.scaling;
        Ok(NewSizes {
            min: self.sizes.min.filter(|min| *min != now.min),
            max: self.sizes.max.filter(|max| *max != now.max),
            size: self.sizes.size.filter(|size| *size != now.size() && *size >= running),
        })
    }

    fn what_is_lacking(
        &self,
        live: &EksGroup,
        sizes: NewSizes,
        request: Request,
    ) -> Option<Request> {
        let Self {
            sizes: _,
            update,
            repair,
            labels,
            taints,
            tags: _,
            dropped_labels,
            dropped_taints,
        } = self;
        let now = &live.config;
        let scaling = (sizes != NewSizes::default()).then(|| {
            NodegroupScalingConfig::builder()
                .set_min_size(sizes.min.map(number))
                .set_max_size(sizes.max.map(number))
                .set_desired_size(sizes.size.map(number))
                .build()
        });
        let update = update.filter(|update| *update != now.update).map(|update| {
            let UpdateConfig { max_unavailable, max_unavailable_percentage, update_strategy } =
                update;
            let strategy =
                update_strategy.or(now.update.update_strategy.and(Some(Default::default())));
            NodegroupUpdateConfig::builder()
                .set_update_strategy(strategy.map(|it| keelctl_plan::word(it).as_str().into()))
                .set_max_unavailable(max_unavailable.map(number))
                .set_max_unavailable_percentage(max_unavailable_percentage.map(number))
                .build()
        });
        let labels = labels.iter().filter(|(key, value)| now.labels.get(*key) != Some(value));
        let labels: HashMap<_, _> =
            labels.map(|(key, value)| (key.clone(), value.clone())).collect();
        let labels = unless_default(labels);
        let dropped = texts(dropped_labels.iter().filter(|key| now.labels.contains_key(*key)));
        let labels = (labels.is_some() || dropped.is_some()).then(|| {
            UpdateLabelsPayload::builder()
                .set_add_or_update_labels(labels)
                .set_remove_labels(dropped)
                .build()
        });
        let [taints, dropped] =
            [taints - &now.taints, dropped_taints & &now.taints].map(|taints| {
                let taints = taints.into_iter().map(|Taint { key, value, effect }| {
                    sdk::Taint::builder()
                        .key(key)
                        .set_value(unless_default(value))
                        .effect(effect.in_eks().into())
                        .build()
                });
                unless_default(taints.collect::<Vec<_>>())
            });
        let taints = (taints.is_some() || dropped.is_some()).then(|| {
            UpdateTaintsPayload::builder()
                .set_add_or_update_taints(taints)
                .set_remove_taints(dropped)
                .build()
        });
        let repair = repair.as_ref().filter(|_| *repair != live.repair).map(repair_config);
        let settings = [update.is_some(), repair.is_some(), labels.is_some(), taints.is_some()];
        (scaling.is_some() || settings.contains(&true)).then(|| {
            request
                .set_node_repair_config(repair)
                .set_scaling_config(scaling)
                .set_update_config(update)
                .set_labels(labels)
                .set_taints(taints)
        })
    }
}

/// Deletes a group that no stack holds, and waits until it is gone.
pub async fn delete(job: Job<'_>) -> Result<(), Failure> {
    let Job { aws, group: GroupRef { cluster, name, .. }, step } = job;
    let send = || async move {
        if job.eks().await?.is_some_and(|it| it.status != "DELETING") {
            let request = aws.eks().delete_nodegroup().cluster_name(cluster).nodegroup_name(name);
            aws.call(Eks, "DeleteNodegroup", request.send()).await.found()?;
        }
        Ok(())
    };
    when_idle(step, send).await?;
    let read = || async move { Ok(job.eks().await?.map(|it| (it.status, it.issues))) };
    await_deletion(step, &format!("node group {name}"), "DELETE_FAILED", read).await
}
