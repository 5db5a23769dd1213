//! The load balancers and target groups that a file names.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use keelctl_aws::Service::Elb;
use keelctl_aws::{Aws, AwsError, ClassicBalancer, Found};
use serde::Deserialize;

use crate::Settings;
use crate::spec::Spec;

/// What exists of them. One that is attached already is not looked up, unless a tag names it.
#[derive(Debug, Deserialize)]
pub struct Balancers {
    pub classic: Vec<ClassicBalancer>,
    /// The VPC of each target group, by its ARN.
    pub target_groups: BTreeMap<String, Option<String>>,
}

impl Balancers {
    pub async fn read(aws: &Aws, spec: &Spec, live: Option<&Settings>) -> Result<Self, AwsError> {
        let is_attached =
            |name: &String| live.is_some_and(|live| live.load_balancers.contains(name));
        let classic = async {
            if spec.load_balancers.iter().all(|it| it.name.as_ref().is_some_and(is_attached)) {
                return Ok(Vec::new());
            }
            let all = aws.classic_balancers().await?;
            let needs_tags = spec.load_balancers.iter().any(|it| it.name_tag.is_some());
            if needs_tags { aws.with_classic_tags(all).await } else { Ok(all) }
        };
        let new = spec.target_group_arns.iter();
        let new = new.filter(|arn| !live.is_some_and(|live| live.target_groups.contains(*arn)));
        let lookups: Vec<_> = new.map(|arn| target_group(aws, arn)).collect();
        let (classic, groups) = tokio::try_join!(classic, try_join_all(lookups))?;
        Ok(Self { classic, target_groups: groups.into_iter().flatten().collect() })
    }
}

/// One at a time, since AWS does not say which of several is missing.
async fn target_group(aws: &Aws, arn: &str) -> Result<Option<(String, Option<String>)>, AwsError> {
    if arn.split(':').nth(3) != Some(aws.region()) {
        return Ok(None);
    }
    let request = aws.elbv2().describe_target_groups().target_group_arns(arn);
    let reply = aws.call(Elb, "DescribeTargetGroups", request.send()).await.found()?;
    Ok(reply.and_then(|reply| reply.target_groups?.pop()).map(|it| (arn.to_owned(), it.vpc_id)))
}
