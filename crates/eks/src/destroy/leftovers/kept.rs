//! What is meant to outlive a cluster.

use keelctl_aws::Service::{Ec2, Logs};
use keelctl_aws::{Aws, AwsError, ErrorClass};
use keelctl_stack::LiveResource;

use super::network::tags_of;
use super::scope::Scope;
use crate::sdk::filter;

/// The tags by which the EBS drivers name a volume's cluster, beside `kubernetes.io/cluster/NAME`.
const VOLUME_CLUSTER: [&str; 3] =
    ["KubernetesCluster", "ebs.csi.aws.com/cluster-name", "eks:eks-cluster-name"];
const CLAIM: &str = "kubernetes.io/created-for/pvc/name";

pub(super) async fn read(
    aws: &Aws,
    scope: &Scope,
    resources: &[LiveResource],
) -> Result<Vec<String>, AwsError> {
    let cluster = &scope.cluster;
    let (volumes, logs) = tokio::join!(volumes(aws, cluster), log_groups(aws, cluster));
    let mut kept = Vec::new();
    for (what, found) in [("volumes", volumes), ("log groups", logs)] {
        match found {
            // The list only informs, so it is no reason to keep a cluster running.
            Err(error) if error.class == ErrorClass::Denied => {
                kept.push(format!("any {what}; the caller may not list them"))
            }
            found => kept.extend(found?),
        }
    }
    let retained = resources.iter().filter(|it| it.is_retained);
    kept.extend(
        retained
            .filter_map(|it| Some(format!("{} {}", it.resource_type, it.physical_id.as_ref()?))),
    );
    let is_own = |it: &LiveResource| it.physical_id.as_ref() == Some(&scope.vpc_id);
    kept.extend((!resources.iter().any(is_own)).then(|| format!("your VPC {}", scope.vpc_id)));
    Ok(kept)
}

async fn volumes(aws: &Aws, cluster: &str) -> Result<Vec<String>, AwsError> {
    let request = aws.ec2().describe_volumes().filters(filter("tag-key", [CLAIM])).max_results(500);
    let all = aws
        .call(Ec2, "DescribeVolumes", request.into_paginator().items().send().try_collect())
        .await?;
    let own = all.iter().filter_map(|volume| {
        let tags = tags_of(volume.tags());
        let is_own = tags.contains_key(&format!("kubernetes.io/cluster/{cluster}"))
            || VOLUME_CLUSTER.iter().any(|key| tags.get(*key).is_some_and(|name| name == cluster));
        let (id, size, claim) = (volume.volume_id()?, volume.size?, tags.get(CLAIM)?);
        is_own.then(|| format!("volume {id} ({size} GiB, claim {claim})"))
    });
    Ok(own.collect())
}

async fn log_groups(aws: &Aws, cluster: &str) -> Result<Vec<String>, AwsError> {
    let mut names = Vec::new();
    for service in ["eks", "containerinsights"] {
        let request = aws
            .logs()
            .describe_log_groups()
            .log_group_name_prefix(format!("/aws/{service}/{cluster}/"));
        let all = aws
            .call(Logs, "DescribeLogGroups", request.into_paginator().items().send().try_collect())
            .await?;
        names.extend(
            all.into_iter().filter_map(|it| Some(format!("log group {}", it.log_group_name?))),
        );
    }
    Ok(names)
}
