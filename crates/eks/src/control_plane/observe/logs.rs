//! The log group of a control plane.

use std::time::{Duration, SystemTime};

use keelctl_aws::Service::Logs;
use keelctl_aws::{Aws, AwsError};
use serde::{Deserialize, Serialize};

use crate::names::tag;
use crate::{Cluster, Live, names};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LogGroup {
    pub retention: Option<u16>,
    pub age: Duration,
}

impl LogGroup {
    /// Read only if the file sets a retention, or has dropped one that keelctl set.
    pub async fn read(aws: &Aws, cluster: &Cluster, live: &Live) -> Result<Option<Self>, AwsError> {
        let was_set =
            live.control_plane.as_ref().is_some_and(|it| it.tags.contains_key(tag::LOG_RETENTION));
        let section = cluster.config.cloud_watch.as_ref();
        if !section.is_some_and(|it| was_set || it.retention().is_some()) {
            return Ok(None);
        }
        let name = names::log_group(cluster.name());
        let request = aws.logs().describe_log_groups().log_group_name_prefix(&name);
        let groups = aws
            .call(Logs, "DescribeLogGroups", request.into_paginator().items().send().try_collect())
            .await?;
        Ok(groups.into_iter().find(|group| group.log_group_name() == Some(&name)).map(|group| {
            let made = Duration::from_millis(
                group.creation_time.and_then(|it| it.try_into().ok()).unwrap_or(0),
            );
            Self {
                retention: group.retention_in_days.and_then(|days| days.try_into().ok()),
                age: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(made),
            }
        }))
    }
}
