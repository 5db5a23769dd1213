//! A group's health, sizes and versions.

use keelctl_aws::Aws;
use keelctl_plan::{Failure, count};
use serde::Serialize;

use crate::{LaunchTemplate, LiveGroup, failed_launch};

/// One Auto Scaling group.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Status {
    /// Its name.
    pub name: String,
    /// Its region.
    pub region: String,
    /// Whether it exists, and has all its instances in service.
    pub healthy: bool,
    /// `ACTIVE`, `DELETING` or `ABSENT`.
    pub status: String,
    /// The fewest instances.
    pub min_size: Option<u32>,
    /// The most instances.
    pub max_size: Option<u32>,
    /// The size that it is heading for.
    pub desired_capacity: Option<u32>,
    /// How many instances are in service and healthy.
    pub in_service: usize,
    /// How many are of another launch template version or type than a new one would be.
    pub old_instances: usize,
    /// The name of its launch template.
    pub launch_template: Option<String>,
    /// That template's version.
    pub launch_template_version: Option<String>,
    /// What is wrong.
    pub issues: Vec<String>,
}

/// The state of the group of this name, whoever made it.
pub async fn status(aws: &Aws, name: &str) -> Result<Status, Failure> {
    let absent = Status {
        name: name.to_owned(),
        region: aws.region().to_owned(),
        status: "ABSENT".to_owned(),
        ..Status::default()
    };
    let Some(live) = LiveGroup::read(aws, name).await? else { return Ok(absent) };
    let in_service = live.members().filter(|it| it.is_in_service() && it.is_healthy).count();
    let mut issues = Vec::new();
    if live.is_short() {
        issues.extend(failed_launch(aws, name).await?);
    }
    let unhealthy = live.members().filter(|instance| !instance.is_healthy).count();
    issues.extend((unhealthy > 0).then(|| count(unhealthy, "unhealthy instance")));
    let template = live.settings.launch_template.clone();
    // `$Latest` and `$Default` do not say which version a new instance would get.
    let is_pinned = template.as_ref().is_some_and(|it| !it.version.starts_with('$'));
    let is_at_size = live.is_weighted || in_service >= live.desired_capacity as usize;
    let (launch_template, launch_template_version) =
        template.map(|LaunchTemplate { name, version, .. }| (name, version)).unzip();
    Ok(Status {
        healthy: !live.is_deleting && is_at_size && issues.is_empty(),
        status: if live.is_deleting { "DELETING" } else { "ACTIVE" }.to_owned(),
        min_size: Some(live.settings.min_size),
        max_size: Some(live.settings.max_size),
        desired_capacity: Some(live.desired_capacity),
        in_service,
        old_instances: live
            .members()
            .filter(|it| is_pinned && !it.fits(&live.settings, None))
            .count(),
        launch_template,
        launch_template_version,
        issues,
        ..absent
    })
}
