//! The EKS API's view of a cluster.

use aws_sdk_eks::types as sdk;
use keelctl_aws::Service::Eks;
use keelctl_aws::{Aws, AwsError, Found};
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};

use crate::control_plane::model::settings::Settings;
use crate::network::spec::IpFamily;
use crate::nodegroup::model::group::Config;
use crate::nodegroup::spec::group::Sizes;
use crate::nodegroup::spec::nested::{NodeRepair, RepairOverride, UpdateConfig};
use crate::nodegroup::spec::taint::{Taint, TaintEffect};
use crate::version::Version;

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
    pub is_protected: bool,
    pub settings: Settings,
    pub tags: Tags,
    pub issues: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EksGroup {
    pub name: String,
    pub arn: String,
    pub status: String,
    pub version: Option<Version>,
    pub release: Option<String>,
    pub ami_type: Option<String>,
    pub instance_types: Vec<String>,
    pub subnets: Vec<String>,
    /// The ARN of its nodes' role.
    pub role: String,
    /// The names of its Auto Scaling groups.
    pub scaling_groups: Vec<String>,
    /// The ID and version of the launch template that its nodes come from.
    pub launch_template: Option<(String, u64)>,
    pub config: Config,
    pub repair: Option<NodeRepair>,
    pub tags: Tags,
    pub issues: Vec<String>,
}

/// An issuer's URL with neither scheme nor port.
fn as_iam_knows(url: &str) -> String {
    let rest = url.trim_start_matches("https://");
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    format!("{}{path}", authority.split(':').next().unwrap_or(authority))
}

fn repair(config: &sdk::NodeRepairConfig) -> Option<NodeRepair> {
    let overrides = config.node_repair_config_overrides().iter().filter_map(|it| {
        Some(RepairOverride {
            node_monitoring_condition: it.node_monitoring_condition.clone()?,
            node_unhealthy_reason: it.node_unhealthy_reason.clone()?,
            min_repair_wait_time_mins: count(it.min_repair_wait_time_mins)?,
            repair_action: keelctl_plan::from_word(it.repair_action()?.as_str())?,
        })
    });
    NodeRepair {
        enabled: config.enabled,
        max_unhealthy_node_threshold_count: count(config.max_unhealthy_node_threshold_count),
        max_unhealthy_node_threshold_percentage: count(
            config.max_unhealthy_node_threshold_percentage,
        ),
        max_parallel_nodes_repaired_count: count(config.max_parallel_nodes_repaired_count),
        max_parallel_nodes_repaired_percentage: count(
            config.max_parallel_nodes_repaired_percentage,
        ),
        node_repair_config_overrides: Some(overrides.collect()),
    }
    .tidied()
}

fn is_passing(status: &str) -> bool {
    matches!(status, "CREATING" | "UPDATING" | "DELETING" | "PENDING")
}

fn issue(code: Option<&str>, message: Option<&str>) -> String {
    format!("{}: {}", code.unwrap_or("Unknown"), message.unwrap_or("EKS gave no reason"))
}

fn count(number: Option<i32>) -> Option<u32> {
    number.and_then(|number| number.try_into().ok())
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
            is_protected: cluster.deletion_protection == Some(true),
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

impl EksGroup {
    pub async fn read(aws: &Aws, cluster: &str, name: &str) -> Result<Option<Self>, AwsError> {
        let request =
            aws.eks().describe_nodegroup().cluster_name(cluster).nodegroup_name(name).send();
        let Some(reply) = aws.call(Eks, "DescribeNodegroup", request).await.found()? else {
            return Ok(None);
        };
        let missing = |what| AwsError::incomplete(Eks, "DescribeNodegroup", what);
        let group = reply.nodegroup.ok_or_else(|| missing("node group"))?;
        let scaling = group.scaling_config().and_then(|scaling| {
            Some(Sizes {
                min: count(scaling.min_size)?,
                max: count(scaling.max_size)?,
                desired: Some(count(scaling.desired_size)?),
            })
        });
        let taints = group.taints().iter().filter_map(|taint| {
            let effect = TaintEffect::from_eks(taint.effect()?.as_str())?;
            Some(Taint {
                key: taint.key.clone()?,
                value: taint.value.clone().unwrap_or_default(),
                effect,
            })
        });
        let update = group.update_config().map(|update| UpdateConfig {
            max_unavailable: count(update.max_unavailable),
            max_unavailable_percentage: count(update.max_unavailable_percentage),
        });
        let issues = group.health().into_iter().flat_map(sdk::NodegroupHealth::issues);
        Ok(Some(Self {
            name: name.to_owned(),
            arn: group.nodegroup_arn.clone().ok_or_else(|| missing("ARN"))?,
            status: group.status().ok_or_else(|| missing("status"))?.to_string(),
            version: group.version().and_then(Version::parse),
            release: group.release_version.clone(),
            ami_type: group.ami_type().map(ToString::to_string),
            instance_types: group.instance_types().to_vec(),
            subnets: group.subnets().to_vec(),
            role: group.node_role.clone().unwrap_or_default(),
            scaling_groups: group
                .resources()
                .iter()
                .flat_map(|it| it.auto_scaling_groups())
                .filter_map(|it| it.name.clone())
                .collect(),
            launch_template: group
                .launch_template()
                .and_then(|template| template.id.clone().zip(template.version()?.parse().ok())),
            config: Config {
                scaling: scaling.ok_or_else(|| missing("sizes"))?,
                labels: group.labels.clone().into_iter().flatten().collect(),
                taints: taints.collect(),
                update: update.unwrap_or_default(),
            },
            repair: group.node_repair_config().and_then(repair),
            tags: group.tags.clone().into_iter().flatten().collect(),
            issues: issues
                .map(|i| issue(i.code().map(|code| code.as_str()), i.message()))
                .collect(),
        }))
    }

    pub fn is_busy(&self) -> bool {
        is_passing(&self.status)
    }

    /// How many nodes it is meant to have now.
    pub fn size(&self) -> u32 {
        self.config.scaling.size()
    }
}

pub async fn cluster_names(aws: &Aws) -> Result<Vec<String>, AwsError> {
    aws.call(
        Eks,
        "ListClusters",
        aws.eks().list_clusters().into_paginator().items().send().try_collect(),
    )
    .await
}

/// Empty if the cluster has just gone.
pub async fn group_names(aws: &Aws, cluster: &str) -> Result<Vec<String>, AwsError> {
    let request = aws
        .eks()
        .list_nodegroups()
        .cluster_name(cluster)
        .into_paginator()
        .items()
        .send()
        .try_collect();
    Ok(aws.call(Eks, "ListNodegroups", request).await.found()?.unwrap_or_default())
}
