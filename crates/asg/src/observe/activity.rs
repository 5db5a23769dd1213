//! What Auto Scaling has been doing to a group: launches and instance refreshes.

use aws_sdk_autoscaling::types::{InstanceRefreshStatus, ScalingActivityStatusCode};
use keelctl_aws::Service::AutoScaling;
use keelctl_aws::{Aws, AwsError, is_launch_activity};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub struct FailedLaunch {
    /// The scaling activity's ID.
    pub id: String,
    pub reason: String,
}

impl FailedLaunch {
    /// The group's latest attempt to launch an instance, if it failed.
    pub async fn latest(aws: &Aws, name: &str) -> Result<Option<Self>, AwsError> {
        use ScalingActivityStatusCode::{Cancelled, Failed};
        let request = aws.autoscaling().describe_scaling_activities().auto_scaling_group_name(name);
        let reply =
            aws.call(AutoScaling, "DescribeScalingActivities", request.max_records(20).send());
        let mut activities = reply.await?.activities.unwrap_or_default().into_iter();
        let latest = activities.find(|it| it.description().is_some_and(is_launch_activity));
        Ok(latest.filter(|it| matches!(it.status_code, Some(Failed | Cancelled))).map(|it| Self {
            id: it.activity_id.unwrap_or_default(),
            reason: it.status_message.unwrap_or_else(|| keelctl_aws::NO_REASON.to_owned()),
        }))
    }
}

/// AWS's reason, if the group's latest attempt to launch an instance failed.
pub async fn failed_launch(aws: &Aws, name: &str) -> Result<Option<String>, AwsError> {
    Ok(FailedLaunch::latest(aws, name).await?.map(|failure| failure.reason))
}

#[derive(Debug, Deserialize)]
pub struct RefreshState {
    pub id: String,
    /// AWS's word for its state, such as `InProgress`.
    pub status: String,
    pub reason: Option<String>,
    pub percentage: i32,
}

impl RefreshState {
    /// The refresh with this ID, or else the latest.
    pub async fn read(aws: &Aws, name: &str, id: Option<&str>) -> Result<Option<Self>, AwsError> {
        let request = (aws.autoscaling().describe_instance_refreshes())
            .auto_scaling_group_name(name)
            .set_instance_refresh_ids(id.map(|id| vec![id.to_owned()]));
        let reply =
            aws.call(AutoScaling, "DescribeInstanceRefreshes", request.max_records(1).send());
        Ok(reply.await?.instance_refreshes.unwrap_or_default().into_iter().find_map(|it| {
            Some(Self {
                id: it.instance_refresh_id?,
                status: it.status?.as_str().to_owned(),
                reason: it.status_reason,
                percentage: it.percentage_complete.unwrap_or_default(),
            })
        }))
    }

    pub fn has_succeeded(&self) -> bool {
        InstanceRefreshStatus::from(&*self.status) == InstanceRefreshStatus::Successful
    }

    pub fn is_running(&self) -> bool {
        use InstanceRefreshStatus::*;
        !matches!(
            InstanceRefreshStatus::from(&*self.status),
            Successful | Failed | Cancelled | RollbackFailed | RollbackSuccessful
        )
    }
}
