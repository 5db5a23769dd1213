//! Reads a cluster's Fargate profiles.

use std::collections::BTreeSet;

use keelctl_aws::Service::Eks;
use keelctl_aws::{Aws, AwsError, Found};
use keelctl_plan::Fields;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::spec::Selector;
use crate::item::object::{EksObject, EksObjects, read_each};

/// What a Fargate profile can never change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub selectors: BTreeSet<Selector>,
    pub role: Option<String>,
    pub subnets: Option<BTreeSet<String>>,
}

impl Profile {
    pub fn fields(&self) -> Fields {
        let mut fields = Fields::default();
        fields.set("selectors", json!(self.selectors));
        fields.set("podExecutionRoleARN", self.role.clone());
        fields.set("subnets", json!(self.subnets));
        fields
    }
}

pub async fn read_profile(
    aws: &Aws,
    cluster: &str,
    name: &str,
) -> Result<Option<EksObject<Profile>>, AwsError> {
    const ACTION: &str = "DescribeFargateProfile";
    let request = aws.eks().describe_fargate_profile().cluster_name(cluster);
    let reply = aws.call(Eks, ACTION, request.fargate_profile_name(name).send()).await;
    let Some(reply) = reply.found()? else { return Ok(None) };
    let it = reply.fargate_profile.ok_or_else(|| AwsError::incomplete(Eks, ACTION, "profile"))?;
    let selectors = it.selectors.into_iter().flatten().map(|selector| Selector {
        namespace: selector.namespace.unwrap_or_default(),
        labels: selector.labels.into_iter().flatten().collect(),
    });
    let profile = Profile {
        selectors: selectors.collect(),
        role: it.pod_execution_role_arn,
        subnets: it.subnets.map(|ids| ids.into_iter().collect()),
    };
    let issues = it.health.into_iter().flat_map(|health| health.issues.unwrap_or_default());
    let object = EksObject::new(it.fargate_profile_arn, it.tags, profile).with_status(it.status);
    Ok(Some(EksObject { issues: issues.filter_map(|issue| issue.message).collect(), ..object }))
}

pub async fn profile_names(aws: &Aws, cluster: &str) -> Result<Vec<String>, AwsError> {
    let request = aws.eks().list_fargate_profiles().cluster_name(cluster).into_paginator().items();
    let names = aws.call(Eks, "ListFargateProfiles", request.send().try_collect()).await;
    Ok(names.found()?.unwrap_or_default())
}

pub async fn read_profiles(aws: &Aws, cluster: &str) -> Result<EksObjects<Profile>, AwsError> {
    let names = profile_names(aws, cluster).await?;
    read_each(names, |name| async move { read_profile(aws, cluster, &name).await }).await
}
