//! What resizes a group by itself. keelctl never changes these, but they go with the group.

use keelctl_aws::Service::AutoScaling;
use keelctl_aws::{Aws, AwsError, Found};
use serde::{Deserialize, Serialize};

/// The names of a group's scaling policies and scheduled actions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Triggers {
    /// Its scaling policies.
    pub policies: Vec<String>,
    /// Its scheduled actions.
    pub schedules: Vec<String>,
}

impl Triggers {
    /// A group that has gone has none.
    pub async fn read(aws: &Aws, group: &str) -> Result<Self, AwsError> {
        let client = aws.autoscaling();
        let policies = client.describe_policies().auto_scaling_group_name(group);
        let schedules = client.describe_scheduled_actions().auto_scaling_group_name(group);
        let policies = policies.into_paginator().items().send();
        let schedules = schedules.into_paginator().items().send();
        let (policies, schedules) = tokio::join!(
            aws.call(AutoScaling, "DescribePolicies", policies.try_collect()),
            aws.call(AutoScaling, "DescribeScheduledActions", schedules.try_collect()),
        );
        let policies = policies.found()?.into_iter().flatten();
        let schedules = schedules.found()?.into_iter().flatten();
        Ok(Self {
            policies: policies.filter_map(|it| it.policy_name).collect(),
            schedules: schedules.filter_map(|it| it.scheduled_action_name).collect(),
        })
    }
}
