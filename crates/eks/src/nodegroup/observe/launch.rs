//! Whether a self-managed group still launches what its stack says.

use aws_sdk_ec2::types::LaunchTemplateVersion;
use keelctl_asg::LaunchTemplate;
use keelctl_aws::Service::Ec2;
use keelctl_aws::{Aws, AwsError, Found};
use serde_json::Value;

use crate::live::cluster::LiveGroup;
use crate::nodegroup::spec::kind::GroupKind;
use crate::nodegroup::template::launch::{launch_data, launch_template_id};

/// CloudFormation does not say which version it made, so that is told by what the template spells out.
fn is_declared(version: &LaunchTemplateVersion, declared: &Value) -> bool {
    let Some(data) = version.launch_template_data() else { return false };
    let agrees = |key: &str, live: Option<&str>| {
        let text = declared[key].as_str().filter(|it| !it.contains("resolve:"));
        text.is_none_or(|text| live == Some(text))
    };
    let sizes = declared["BlockDeviceMappings"].as_array().into_iter().flatten();
    let mut sizes = sizes.filter_map(|it| it["Ebs"]["VolumeSize"].as_i64());
    let live = || data.block_device_mappings().iter().filter_map(|it| it.ebs()?.volume_size());
    agrees("InstanceType", data.instance_type().map(|it| it.as_str()))
        && agrees("ImageId", data.image_id())
        && agrees("UserData", data.user_data())
        && agrees("KeyName", data.key_name())
        && sizes.all(|size| live().any(|it| i64::from(it) == size))
}

impl LiveGroup {
    /// Fills in [`LiveGroup::lost_launch`]. `template` is its stack's.
    pub async fn read_launch(&mut self, aws: &Aws, template: &Value) -> Result<(), AwsError> {
        let id = self.parts.get(launch_template_id(GroupKind::SelfManaged));
        let Some((id, group)) = id.zip(self.scaling_group.as_ref()) else { return Ok(()) };
        let request = aws.ec2().describe_launch_template_versions().launch_template_id(id);
        let request = request.into_paginator().items().send().try_collect();
        let versions = aws.call(Ec2, "DescribeLaunchTemplateVersions", request).await.found()?;
        let mut versions = versions.unwrap_or_default();
        versions.retain(|it| is_declared(it, launch_data(template)));
        versions.sort_by_key(LaunchTemplateVersion::version_number);
        let mut fitting = versions.into_iter().filter_map(|it| {
            let version = it.version_number?.to_string();
            Some(LaunchTemplate { id: id.clone(), name: it.launch_template_name?, version })
        });
        let is_used = |it: LaunchTemplate| {
            let live = group.settings.launch_template.as_ref();
            live.is_some_and(|live| (&live.id, &live.version) == (&it.id, &it.version))
        };
        if !fitting.clone().any(is_used) {
            self.lost_launch = fitting.next_back();
        }
        Ok(())
    }
}
