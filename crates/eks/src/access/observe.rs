//! Access entries, the OIDC provider, and what Karpenter looks for and leaves in EC2.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::types::Tag;
use futures::future::try_join_all;
use keelctl_aws::Service::{Ec2, Eks, Iam};
use keelctl_aws::{Aws, AwsError, Found};
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};

use super::model::{Entry, Scopes};
use super::spec::EntryType;
use crate::attached::observe::Object;
use crate::attached::observe_objects::each;
use crate::live::eks::ControlPlane;
use crate::names::tag;
use crate::sdk::filter;

/// The IAM OIDC provider for a cluster's issuer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Oidc {
    pub arn: String,
    /// Without its scheme.
    pub issuer: String,
    pub tags: Tags,
}

/// The ARN that the provider of an issuer has, or would have.
async fn provider_arn(aws: &Aws, issuer: &str) -> Result<String, AwsError> {
    let (partition, account) =
        (keelctl_aws::partition(aws.region()), &aws.identity().await?.account);
    Ok(format!("arn:{partition}:iam::{account}:oidc-provider/{issuer}"))
}

impl Oidc {
    pub async fn read(aws: &Aws, cluster: &ControlPlane) -> Result<Option<Self>, AwsError> {
        let Some(issuer) = &cluster.issuer else { return Ok(None) };
        Self::at(aws, provider_arn(aws, issuer).await?).await
    }

    async fn at(aws: &Aws, arn: String) -> Result<Option<Self>, AwsError> {
        let request = aws.iam().get_open_id_connect_provider().open_id_connect_provider_arn(&arn);
        let reply = aws.call(Iam, "GetOpenIDConnectProvider", request.send()).await.found()?;
        Ok(reply.map(|reply| Self {
            issuer: arn.split_once('/').map_or("", |(_, issuer)| issuer).to_owned(),
            tags: reply.tags().iter().map(|it| (it.key.clone(), it.value.clone())).collect(),
            arn,
        }))
    }

    /// The ARNs of the providers that were made for a cluster of this region, which is gone.
    pub async fn orphans(aws: &Aws, cluster: &str) -> Result<Vec<String>, AwsError> {
        let request = aws.iam().list_open_id_connect_providers().send();
        let all = aws.call(Iam, "ListOpenIDConnectProviders", request).await?;
        let of_region = format!("eks.{}.", aws.region());
        let arns = all.open_id_connect_provider_list.into_iter().flatten().filter_map(|it| it.arn);
        let reads = arns.filter(|arn| arn.contains(&of_region)).map(|arn| Self::at(aws, arn));
        let providers = try_join_all(reads).await?.into_iter().flatten();
        let ours = providers.filter(|it| it.tags.get(tag::CLUSTER).is_some_and(|it| it == cluster));
        Ok(ours.map(|it| it.arn).collect())
    }
}

pub async fn entry(
    aws: &Aws,
    cluster: &str,
    principal: &str,
) -> Result<Option<Object<Entry>>, AwsError> {
    let request = aws.eks().describe_access_entry().cluster_name(cluster).principal_arn(principal);
    let reply = aws.call(Eks, "DescribeAccessEntry", request.send()).await.found()?;
    let Some(reply) = reply else { return Ok(None) };
    let missing = |what| AwsError::incomplete(Eks, "DescribeAccessEntry", what);
    let live = reply.access_entry.ok_or_else(|| missing("entry"))?;
    // A type that is newer than keelctl is for some kind of node.
    let entry_type = serde_json::from_value(live.r#type.into()).unwrap_or(EntryType::Ec2Linux);
    let mut policies = Scopes::new();
    if entry_type.takes_policies() {
        let request = aws.eks().list_associated_access_policies().cluster_name(cluster);
        let request =
            request.principal_arn(principal).into_paginator().items().send().try_collect();
        let associated = aws.call(Eks, "ListAssociatedAccessPolicies", request).await.found()?;
        policies.extend(associated.into_iter().flatten().filter_map(|it| {
            let namespaces = it.access_scope.and_then(|scope| scope.namespaces);
            Some((it.policy_arn?, namespaces.into_iter().flatten().collect()))
        }));
    }
    let groups: BTreeSet<String> = live.kubernetes_groups.into_iter().flatten().collect();
    let groups = Some(groups).filter(|groups| !groups.is_empty());
    Ok(Some(Object {
        arn: live.access_entry_arn.ok_or_else(|| missing("ARN"))?,
        tags: live.tags.into_iter().flatten().collect(),
        model: Entry { entry_type, username: live.username, groups, policies },
        ..Object::default()
    }))
}

pub async fn entries(
    aws: &Aws,
    cluster: &str,
) -> Result<BTreeMap<String, Object<Entry>>, AwsError> {
    let request = aws.eks().list_access_entries().cluster_name(cluster).into_paginator().items();
    let principals = aws.call(Eks, "ListAccessEntries", request.send().try_collect()).await?;
    each(principals, |principal| async move { entry(aws, cluster, &principal).await }).await
}

pub async fn network_tags(
    aws: &Aws,
    cluster: &ControlPlane,
) -> Result<BTreeMap<String, Tags>, AwsError> {
    let in_vpc = || filter("vpc-id", [cluster.vpc_id.as_deref().unwrap_or_default()]);
    let subnets = aws.ec2().describe_subnets().filters(in_vpc()).into_paginator().items();
    let groups = aws.ec2().describe_security_groups().filters(in_vpc()).into_paginator().items();
    let (subnets, groups) = tokio::try_join!(
        aws.call(Ec2, "DescribeSubnets", subnets.send().try_collect()),
        aws.call(Ec2, "DescribeSecurityGroups", groups.send().try_collect()),
    )?;
    let tagged = subnets.into_iter().map(|it| (it.subnet_id, it.tags));
    let tagged = tagged.chain(groups.into_iter().map(|it| (it.group_id, it.tags)));
    let pair = |tag: Tag| Some((tag.key?, tag.value.unwrap_or_default()));
    let by_id = tagged.filter_map(|(id, tags)| {
        Some((id?, tags.into_iter().flatten().filter_map(pair).collect()))
    });
    Ok(by_id.collect())
}

/// The IDs of the instances that Karpenter launched for the cluster, and that are not on their way out.
pub async fn karpenter_instances(aws: &Aws, cluster: &str) -> Result<Vec<String>, AwsError> {
    let owned = filter(&format!("tag:kubernetes.io/cluster/{cluster}"), ["owned"]);
    let request = aws.ec2().describe_instances().filters(owned).into_paginator().items();
    let reservations = aws.call(Ec2, "DescribeInstances", request.send().try_collect()).await?;
    let instances = reservations.into_iter().flat_map(|it| it.instances.unwrap_or_default());
    let its_own = instances.filter(|instance| {
        let state = instance.state().and_then(|state| state.name()).map(|name| name.as_str());
        let has = |key| instance.tags().iter().any(|tag| tag.key() == Some(key));
        // Auto Mode's are tagged alike, and go with the control plane.
        let is_of_eks = instance.operator().is_some_and(|it| it.managed() == Some(true));
        !is_of_eks
            && !matches!(state, Some("terminated" | "shutting-down"))
            && (has("karpenter.sh/nodepool") || has("karpenter.sh/provisioner-name"))
    });
    Ok(its_own.filter_map(|instance| instance.instance_id).collect())
}
