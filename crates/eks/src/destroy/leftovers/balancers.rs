//! The load balancers and target groups that the cluster's Services and Ingresses made.

use futures::future::try_join_all;
use keelctl_aws::Service::Elb;
use keelctl_aws::{Aws, AwsError, Found};
use keelctl_stack::Tags;

use super::scope::{Obstacle, Scope};

#[derive(Debug, Default)]
pub struct Balancers {
    pub balancers: Vec<Balancer>,
    /// The other load balancers in the VPC.
    pub(super) foreign: Vec<Obstacle>,
    /// The name and ARN of each.
    pub target_groups: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Balancer {
    pub name: String,
    /// `classic`, `network` or `application`.
    pub kind: String,
    /// The Service or Ingress that it is for.
    pub serves: String,
    pub is_protected: bool,
    /// A classic one has none.
    arn: Option<String>,
}

enum Ownership {
    Own(Balancer),
    Foreign(Obstacle),
}

impl Ownership {
    fn foreign(name: &str, tags: &Tags) -> Self {
        Self::Foreign(Obstacle::tagged(name, format!("load balancer {name}"), tags))
    }
}

impl Balancers {
    pub async fn read(aws: &Aws, scope: &Scope) -> Result<Self, AwsError> {
        let (classic, newer, target_groups) =
            tokio::try_join!(classic(aws, scope), newer(aws, scope), target_groups(aws, scope))?;
        let mut all = Self { target_groups, ..Self::default() };
        for found in classic.into_iter().chain(newer) {
            match found {
                Ownership::Own(balancer) => all.balancers.push(balancer),
                Ownership::Foreign(obstacle) => all.foreign.push(obstacle),
            }
        }
        Ok(all)
    }
}

impl Balancer {
    pub(super) async fn delete(&self, aws: &Aws) -> Result<(), AwsError> {
        const ACTION: &str = "DeleteLoadBalancer";
        let sent = if let Some(arn) = &self.arn {
            let request = aws.elbv2().delete_load_balancer().load_balancer_arn(arn);
            aws.call(Elb, ACTION, request.send()).await.map(drop)
        } else {
            let request = aws.elb().delete_load_balancer().load_balancer_name(&self.name);
            aws.call(Elb, ACTION, request.send()).await.map(drop)
        };
        sent.found().map(drop)
    }
}

async fn classic(aws: &Aws, scope: &Scope) -> Result<Vec<Ownership>, AwsError> {
    let mut all = aws.classic_balancers().await?;
    all.retain(|balancer| balancer.vpc_id.as_ref() == Some(&scope.vpc_id));
    let found =
        aws.with_classic_tags(all).await?.into_iter().map(|it| match scope.served(&it.tags) {
            Some(serves) => Ownership::Own(Balancer {
                serves: serves.clone(),
                name: it.name,
                kind: "classic".to_owned(),
                is_protected: false,
                arn: None,
            }),
            None => Ownership::foreign(&it.name, &it.tags),
        });
    Ok(found.collect())
}

/// One at a time, since a batch fails whole if one of it has just gone.
async fn tags_of(aws: &Aws, arn: &str) -> Result<Option<Tags>, AwsError> {
    let request = aws.elbv2().describe_tags().resource_arns(arn);
    let Some(reply) = aws.call(Elb, "DescribeTags", request.send()).await.found()? else {
        return Ok(None);
    };
    let tags = reply.tag_descriptions().iter().flat_map(|it| it.tags());
    let tags: Tags = tags
        .filter_map(|tag| Some((tag.key.clone()?, tag.value.clone().unwrap_or_default())))
        .collect();
    Ok(Some(tags))
}

async fn newer(aws: &Aws, scope: &Scope) -> Result<Vec<Ownership>, AwsError> {
    let request = aws.elbv2().describe_load_balancers().into_paginator().items();
    let all = aws.call(Elb, "DescribeLoadBalancers", request.send().try_collect()).await?;
    let near = all.into_iter().filter(|it| it.vpc_id.as_ref() == Some(&scope.vpc_id));
    let reads = near.map(|it| async move {
        let Some((arn, name)) = it.load_balancer_arn.zip(it.load_balancer_name) else {
            return Ok(None);
        };
        let Some(tags) = tags_of(aws, &arn).await? else { return Ok(None) };
        let Some(serves) = scope.served(&tags).cloned() else {
            return Ok(Some(Ownership::foreign(&name, &tags)));
        };
        let request = aws.elbv2().describe_load_balancer_attributes().load_balancer_arn(&arn);
        let reply =
            aws.call(Elb, "DescribeLoadBalancerAttributes", request.send()).await.found()?;
        Ok::<_, AwsError>(reply.map(|reply| {
            Ownership::Own(Balancer {
                is_protected: (reply.attributes().iter()).any(|it| {
                    it.key() == Some("deletion_protection.enabled") && it.value() == Some("true")
                }),
                kind: it.r#type.map(|kind| kind.to_string()).unwrap_or_default(),
                arn: Some(arn),
                name,
                serves,
            })
        }))
    });
    Ok(try_join_all(reads.collect::<Vec<_>>()).await?.into_iter().flatten().collect())
}

async fn target_groups(aws: &Aws, scope: &Scope) -> Result<Vec<(String, String)>, AwsError> {
    let request = aws.elbv2().describe_target_groups().into_paginator().items();
    let all = aws.call(Elb, "DescribeTargetGroups", request.send().try_collect()).await?;
    let near = all.into_iter().filter(|it| it.vpc_id.as_ref() == Some(&scope.vpc_id));
    let reads: Vec<_> = (near.filter_map(|it| it.target_group_name.zip(it.target_group_arn)))
        .map(|(name, arn)| async move {
            let tags = tags_of(aws, &arn).await?;
            Ok::<_, AwsError>(tags.filter(|it| scope.served(it).is_some()).and(Some((name, arn))))
        })
        .collect();
    Ok(try_join_all(reads).await?.into_iter().flatten().collect())
}
