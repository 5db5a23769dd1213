//! A live group and its instances.

use std::collections::BTreeMap;

use aws_sdk_autoscaling::types::ScalingActivityStatusCode;
use keelctl_aws::Service::AutoScaling;
use keelctl_aws::{Aws, AwsError, Found};

use super::reply;
use crate::{LaunchTemplate, Settings};

/// A group as AWS has it now.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LiveGroup {
    /// Its name.
    pub name: String,
    /// Its ARN, which differs for each group that ever had the name.
    pub arn: String,
    /// Its settings.
    pub settings: Settings,
    /// The size that it is heading for.
    pub desired_capacity: u32,
    /// Its instances, less those in the warm pool.
    pub instances: Vec<Instance>,
    /// Whether it is being deleted.
    pub is_deleting: bool,
    /// Whether its warm pool is being deleted. The settings then have none.
    pub is_pool_deleting: bool,
    /// The launch configuration, if it has one in place of a launch template.
    pub launch_configuration: Option<String>,
    /// The tags that AWS put on it, such as its stack's name.
    pub aws_tags: BTreeMap<String, String>,
    /// What its mixed policy has that [`Settings`] cannot hold, in a few words each.
    pub unmodelled: Vec<&'static str>,
    /// Whether its sizes count something other than instances.
    pub is_weighted: bool,
    /// Whether AWS refuses to delete it with its instances.
    pub is_deletion_protected: bool,
    /// The service that alone may change it.
    pub operator: Option<String>,
}

/// One instance of a group.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Instance {
    /// Its ID.
    pub id: String,
    /// Its lifecycle state in AWS's words, such as `Pending:Wait`.
    pub state: String,
    /// Whether Auto Scaling holds it to be healthy.
    pub is_healthy: bool,
    /// Whether it is protected from scale-in.
    pub is_protected: bool,
    /// Its type.
    pub instance_type: String,
    /// Its availability zone.
    pub zone: String,
    /// What it launched from. The version is a number.
    pub launch_template: Option<LaunchTemplate>,
}

impl Instance {
    /// Whether it has launched and is not set aside.
    pub fn is_in_service(&self) -> bool {
        self.state == "InService"
    }

    /// Whether it is on its way out of the group.
    pub fn is_leaving(&self) -> bool {
        ["Terminat", "Detach", "Warmed"].iter().any(|start| self.state.starts_with(start))
    }

    /// Whether it launched from this very version of `template`.
    pub fn is_from(&self, template: &LaunchTemplate) -> bool {
        (self.launch_template.as_ref())
            .is_some_and(|own| own.id == template.id && own.version == template.version)
    }
}

impl LiveGroup {
    /// The group, in one call. Its settings lack the hooks: see [`Self::read_with_hooks`].
    pub async fn read(aws: &Aws, name: &str) -> Result<Option<Self>, AwsError> {
        const ACTION: &str = "DescribeAutoScalingGroups";
        let request = aws.autoscaling().describe_auto_scaling_groups();
        let reply = aws.call(AutoScaling, ACTION, request.auto_scaling_group_names(name).send());
        let reply = reply.await?;
        let mut groups = reply.auto_scaling_groups().iter();
        let group = groups.find(|group| group.auto_scaling_group_name() == Some(name));
        let unreadable = |part| AwsError::incomplete(AutoScaling, ACTION, part);
        group.map(reply::group).transpose().map_err(unreadable)
    }

    /// The group and its lifecycle hooks.
    pub async fn read_with_hooks(aws: &Aws, name: &str) -> Result<Option<Self>, AwsError> {
        const ACTION: &str = "DescribeLifecycleHooks";
        let Some(mut group) = Self::read(aws, name).await? else { return Ok(None) };
        let request = aws.autoscaling().describe_lifecycle_hooks().auto_scaling_group_name(name);
        let Some(reply) = aws.call(AutoScaling, ACTION, request.send()).await.found()? else {
            return Ok(None);
        };
        let hooks: Result<_, _> = reply.lifecycle_hooks().iter().map(reply::hook).collect();
        group.settings.hooks =
            hooks.map_err(|part| AwsError::incomplete(AutoScaling, ACTION, part))?;
        Ok(Some(group))
    }

    /// The instances that are not on their way out.
    pub fn members(&self) -> impl Iterator<Item = &Instance> {
        self.instances.iter().filter(|instance| !instance.is_leaving())
    }
}

/// AWS's reason, if the group's latest attempt to launch an instance failed.
pub async fn failed_launch(aws: &Aws, name: &str) -> Result<Option<String>, AwsError> {
    let request = aws.autoscaling().describe_scaling_activities().auto_scaling_group_name(name);
    let reply = aws.call(AutoScaling, "DescribeScalingActivities", request.max_records(20).send());
    let reply = reply.await?;
    let mut activities = reply.activities().iter();
    let latest = activities.find(|it| it.description().is_some_and(|it| it.starts_with("Launch")));
    let failed = latest.filter(|activity| {
        use ScalingActivityStatusCode::{Cancelled, Failed};
        matches!(activity.status_code(), Some(Failed | Cancelled))
    });
    Ok(failed.map(|it| it.status_message().unwrap_or("AWS gave no reason").to_owned()))
}
