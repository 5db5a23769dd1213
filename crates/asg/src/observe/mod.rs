//! Reads what is there: the group, and all that its file names.

mod activity;
mod balancers;
mod describe;
mod group;
mod triggers;

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::types::{Filter, MarketType};
use keelctl_aws::Service::Ec2;
use keelctl_aws::{Aws, AwsError, Found};
use serde::Deserialize;

pub use self::activity::{FailedLaunch, RefreshState, failed_launch};
pub use self::balancers::Balancers;
pub use self::group::{Instance, LiveGroup};
pub use self::triggers::Triggers;
use crate::{Group, LaunchTemplate};

/// Everything that a group's plan depends on.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Observed {
    pub live: Option<LiveGroup>,
    /// The version that the file names, if it exists.
    pub template: Option<TemplateVersion>,
    /// The VPC of each subnet that exists, of the file's and the live group's.
    pub vpcs: BTreeMap<String, String>,
    pub balancers: Balancers,
    /// The instance refresh that is running. It is read only if the file asks for refreshes.
    pub refresh: Option<RefreshState>,
    /// Why the group is short of instances, if it is.
    pub failure: Option<FailedLaunch>,
}

#[derive(Debug, Deserialize)]
pub struct TemplateVersion {
    pub template: LaunchTemplate,
    pub instance_type: Option<String>,
    pub has_requirements: bool,
    pub is_spot: bool,
}

impl Observed {
    pub async fn read(aws: &Aws, group: &Group) -> Result<Self, AwsError> {
        let (name, spec) = (group.name(), group.spec());
        let (live, template) =
            tokio::try_join!(LiveGroup::read_with_hooks(aws, name), template_version(aws, group))?;
        let settings = live.as_ref().map(|live| &live.settings);
        let subnets = spec.subnets.iter().chain(settings.into_iter().flat_map(|it| &it.subnets));
        let subnets = subnets.cloned().collect();
        let refresh = async {
            match (&live, &spec.instance_refresh) {
                (Some(_), Some(_)) => RefreshState::read(aws, name, None).await,
                _ => Ok(None),
            }
        };
        let failure = async {
            match &live {
                Some(live) if live.is_short() => FailedLaunch::latest(aws, name).await,
                _ => Ok(None),
            }
        };
        let (vpcs, balancers, refresh, failure) = tokio::try_join!(
            vpcs_of(aws, subnets),
            Balancers::read(aws, spec, settings),
            refresh,
            failure
        )?;
        let refresh = refresh.filter(RefreshState::is_running);
        Ok(Self { live, template, vpcs, balancers, refresh, failure })
    }
}

async fn template_version(aws: &Aws, group: &Group) -> Result<Option<TemplateVersion>, AwsError> {
    const ACTION: &str = "DescribeLaunchTemplateVersions";
    let named = &group.spec().launch_template;
    let request = (aws.ec2().describe_launch_template_versions())
        .set_launch_template_name(named.name.clone())
        .set_launch_template_id(named.id.clone())
        .versions(named.version.map_or("$Latest".to_owned(), |number| number.to_string()));
    let reply = aws.call(Ec2, ACTION, request.send()).await.found()?;
    let Some(found) = reply.and_then(|reply| reply.launch_template_versions?.pop()) else {
        return Ok(None);
    };
    let lacking = |part| AwsError::incomplete(Ec2, ACTION, part);
    let data = found.launch_template_data.ok_or_else(|| lacking("data"))?;
    Ok(Some(TemplateVersion {
        template: LaunchTemplate {
            id: found.launch_template_id.ok_or_else(|| lacking("ID"))?,
            name: found.launch_template_name.ok_or_else(|| lacking("name"))?,
            version: found.version_number.ok_or_else(|| lacking("version"))?.to_string(),
        },
        instance_type: data.instance_type().map(|kind| kind.as_str().to_owned()),
        has_requirements: data.instance_requirements.is_some(),
        is_spot: data.instance_market_options().and_then(|it| it.market_type())
            == Some(&MarketType::Spot),
    }))
}

/// A filter, unlike a list of IDs, leaves out those that are missing instead of failing.
async fn vpcs_of(
    aws: &Aws,
    subnets: BTreeSet<String>,
) -> Result<BTreeMap<String, String>, AwsError> {
    let filter =
        Filter::builder().name("subnet-id").set_values(Some(subnets.into_iter().collect()));
    let request = aws.ec2().describe_subnets().filters(filter.build()).into_paginator().items();
    let found = aws.call(Ec2, "DescribeSubnets", request.send().try_collect()).await?;
    Ok(found.into_iter().filter_map(|subnet| subnet.subnet_id.zip(subnet.vpc_id)).collect())
}
