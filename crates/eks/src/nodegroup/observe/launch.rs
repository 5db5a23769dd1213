//! Whether a self-managed group still launches what its stack says.

use aws_sdk_ec2::types::LaunchTemplateVersion;
use keelctl_asg::LaunchTemplate;
use keelctl_aws::Service::Ec2;
use keelctl_aws::{Aws, AwsError, Found};

use super::group::{LiveGroup, LiveKind};
use crate::nodegroup::spec::GroupKind;
use crate::nodegroup::template::ids::launch_template_id;
use crate::nodegroup::template::launch::LaunchData;

/// CloudFormation does not say which version it made, so that is told by what the template spells out.
fn is_declared(version: &LaunchTemplateVersion, declared: &LaunchData) -> bool {
    let Some(data) = version.launch_template_data() else { return false };
    let agrees = |text: &Option<String>, live: Option<&str>| {
        text.as_deref().is_none_or(|text| text.contains("resolve:") || live == Some(text))
    };
    let mut sizes = declared.volumes().into_iter().flatten().filter_map(|(_, it)| it.size);
    let live = || data.block_device_mappings().iter().filter_map(|it| it.ebs()?.volume_size());
    agrees(&declared.instance_type, data.instance_type().map(|it| it.as_str()))
        && agrees(&declared.image_id, data.image_id())
        && agrees(&declared.user_data, data.user_data())
        && agrees(&declared.key_name, data.key_name())
        && sizes.all(|size| live().any(|it| u32::try_from(it) == Ok(size)))
}

impl LiveGroup {
    /// Fills in [`LiveGroup::declared_launch`] from what its stack's template declares.
    pub async fn read_launch(&mut self, aws: &Aws, declared: LaunchData) -> Result<(), AwsError> {
        let id = self.resources.get(launch_template_id(GroupKind::SelfManaged));
        let Some((id, group)) = id.zip(self.scaling_group.as_ref()) else { return Ok(()) };
        let request = aws.ec2().describe_launch_template_versions().launch_template_id(id);
        let request = request.into_paginator().items().send().try_collect();
        let versions = aws.call(Ec2, "DescribeLaunchTemplateVersions", request).await.found()?;
        let mut versions = versions.unwrap_or_default();
        versions.retain(|it| is_declared(it, &declared));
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
            self.by_kind = LiveKind::SelfManaged { declared_launch: fitting.next_back() };
        }
        Ok(())
    }
}
