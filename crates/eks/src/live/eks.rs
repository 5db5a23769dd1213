//! The EKS API's view of a cluster.

use aws_sdk_eks::types as sdk;
use keelctl_aws::Service::Eks;
use keelctl_aws::{Aws, AwsError, Found};
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};

use crate::Version;
use crate::control_plane::model::settings::Settings;
use crate::network::IpFamily;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ControlPlane {
    pub name: String,
    pub arn: String,
    pub status: String,
    pub version: Version,
    pub server: Option<String>,
    pub authority: Option<String>,
    pub vpc_id: Option<String>,
    /// Of its service accounts' tokens, without the scheme.
    pub issuer: Option<String>,
    pub service_cidr: Option<String>,
    pub ip_family: IpFamily,
    pub role_arn: Option<String>,
    /// The KMS key that its secrets are encrypted with.
    pub key_arn: Option<String>,
    /// The ID of the security group that EKS made for it.
    #[serde(default, skip_serializing_if = "crate::values::is_default")]
    pub security_group: Option<String>,
    pub settings: Settings,
    pub tags: Tags,
    pub issues: Vec<String>,
}

/// An issuer's URL with neither scheme nor port.
fn as_iam_knows(url: &str) -> String {
    let rest = url.trim_start_matches("https://");
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    format!("{}{path}", authority.split(':').next().unwrap_or(authority))
}

pub fn is_passing(status: &str) -> bool {
    matches!(status, "CREATING" | "UPDATING" | "DELETING" | "PENDING")
}

pub fn issue(code: Option<&str>, message: Option<&str>) -> String {
    format!("{}: {}", code.unwrap_or("Unknown"), message.unwrap_or("EKS gave no reason"))
}

impl ControlPlane {
    pub async fn read(aws: &Aws, name: &str) -> Result<Option<Self>, AwsError> {
        let request = aws.eks().describe_cluster().name(name).send();
        let Some(reply) = aws.call(Eks, "DescribeCluster", request).await.found()? else {
            return Ok(None);
        };
        let missing = |what| AwsError::incomplete(Eks, "DescribeCluster", what);
        let cluster = reply.cluster.ok_or_else(|| missing("cluster"))?;
        let vpc = cluster.resources_vpc_config().ok_or_else(|| missing("VPC settings"))?;
        let issues = cluster.health().into_iter().flat_map(sdk::ClusterHealth::issues);
        Ok(Some(Self {
            name: name.to_owned(),
            arn: cluster.arn.clone().ok_or_else(|| missing("ARN"))?,
            status: cluster.status().ok_or_else(|| missing("status"))?.to_string(),
            version: cluster
                .version()
                .and_then(Version::parse)
                .ok_or_else(|| missing("version"))?,
            server: cluster.endpoint.clone(),
            authority: cluster.certificate_authority().and_then(|authority| authority.data.clone()),
            vpc_id: vpc.vpc_id.clone(),
            issuer: cluster.identity().and_then(|it| Some(as_iam_knows(it.oidc()?.issuer()?))),
            service_cidr: cluster
                .kubernetes_network_config()
                .and_then(|it| it.service_ipv6_cidr.clone().or(it.service_ipv4_cidr.clone())),
            ip_family: match cluster.kubernetes_network_config().and_then(|it| it.ip_family()) {
                Some(sdk::IpFamily::Ipv6) => IpFamily::V6,
                _ => IpFamily::V4,
            },
            role_arn: cluster.role_arn.clone(),
            key_arn: cluster
                .encryption_config()
                .iter()
                .find_map(|it| it.provider()?.key_arn.clone()),
            security_group: vpc.cluster_security_group_id.clone(),
            settings: Settings::of(&cluster, vpc),
            tags: cluster.tags.clone().into_iter().flatten().collect(),
            issues: issues
                .map(|i| issue(i.code().map(|code| code.as_str()), i.message()))
                .collect(),
        }))
    }

    pub fn is_busy(&self) -> bool {
        is_passing(&self.status)
    }
}

pub async fn cluster_names(aws: &Aws) -> Result<Vec<String>, AwsError> {
    let request = aws.eks().list_clusters().into_paginator().items();
    aws.call(Eks, "ListClusters", request.send().try_collect()).await
}

/// Empty if the cluster has just gone.
pub async fn group_names(aws: &Aws, cluster: &str) -> Result<Vec<String>, AwsError> {
    let request = aws.eks().list_nodegroups().cluster_name(cluster).into_paginator().items();
    let names = aws.call(Eks, "ListNodegroups", request.send().try_collect()).await;
    Ok(names.found()?.unwrap_or_default())
}
