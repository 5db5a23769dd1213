//! A managed group as the EKS API describes it.

use aws_sdk_eks::types as sdk;
use keelctl_aws::Service::Eks;
use keelctl_aws::{Aws, AwsError, Found};
use keelctl_plan::from_word;
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};

use crate::Version;
use crate::live::eks::{is_passing, issue};
use crate::nodegroup::image::Flavor;
use crate::nodegroup::model::{Capacity, GroupConfig};
use crate::nodegroup::spec::{
    NodeRepair, RepairOverride, Sizes, Ssh, Taint, TaintEffect, UpdateConfig,
};
use crate::values::texts;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EksGroup {
    pub name: String,
    pub arn: String,
    pub status: String,
    pub version: Option<Version>,
    pub release: Option<String>,
    pub ami_type: Option<String>,
    #[serde(default, skip_serializing_if = "crate::values::is_default")]
    pub capacity: Capacity,
    /// In GiB. Only a group with no launch template has this, and the next.
    #[serde(default, skip_serializing_if = "crate::values::is_default")]
    pub disk_size: Option<u32>,
    #[serde(default, skip_serializing_if = "crate::values::is_default")]
    pub remote_access: Option<RemoteAccess>,
    pub instance_types: Vec<String>,
    pub subnets: Vec<String>,
    /// The ARN of its nodes' role.
    pub role: String,
    /// The names of its Auto Scaling groups.
    pub scaling_groups: Vec<String>,
    /// The ID and version of the launch template that its nodes come from.
    pub launch_template: Option<(String, u64)>,
    pub config: GroupConfig,
    pub repair: Option<NodeRepair>,
    pub tags: Tags,
    pub issues: Vec<String>,
}

/// Who may use SSH, and with which key pair.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RemoteAccess {
    pub key_name: String,
    pub source_groups: Vec<String>,
}

fn repair(config: &sdk::NodeRepairConfig) -> Option<NodeRepair> {
    let overrides = config.node_repair_config_overrides().iter().filter_map(|it| {
        Some(RepairOverride {
            node_monitoring_condition: it.node_monitoring_condition.clone()?,
            node_unhealthy_reason: it.node_unhealthy_reason.clone()?,
            min_repair_wait_time_mins: count(it.min_repair_wait_time_mins)?,
            repair_action: from_word(it.repair_action()?.as_str())?,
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

fn count(number: Option<i32>) -> Option<u32> {
    number.and_then(|number| number.try_into().ok())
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
        let update = group.update_config().map(|update| {
            UpdateConfig {
                max_unavailable: count(update.max_unavailable),
                max_unavailable_percentage: count(update.max_unavailable_percentage),
                update_strategy: update.update_strategy().and_then(|it| from_word(it.as_str())),
            }
            .tidied()
        });
        let issues = group.health().into_iter().flat_map(sdk::NodegroupHealth::issues);
        Ok(Some(Self {
            name: name.to_owned(),
            arn: group.nodegroup_arn.clone().ok_or_else(|| missing("ARN"))?,
            status: group.status().ok_or_else(|| missing("status"))?.to_string(),
            version: group.version().and_then(Version::parse),
            release: group.release_version.clone(),
            ami_type: group.ami_type().map(ToString::to_string),
            capacity: group
                .capacity_type()
                .and_then(|it| from_word(it.as_str()))
                .unwrap_or_default(),
            disk_size: count(group.disk_size),
            remote_access: group.remote_access().and_then(|it| {
                Some(RemoteAccess {
                    key_name: it.ec2_ssh_key.clone()?,
                    source_groups: it.source_security_groups().to_vec(),
                })
            }),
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
            config: GroupConfig {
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

    /// The line of EKS's images that it is on, unless it has an image of its own.
    pub fn flavor(&self) -> Result<Option<Flavor>, String> {
        let name = self.ami_type.as_deref().filter(|name| *name != "CUSTOM");
        name.map(|it| {
            Flavor::of_ami_type(it)
                .ok_or_else(|| format!("keelctl does not know its AMI type, {it}"))
        })
        .transpose()
    }

    /// Its remote access, as a file says it.
    pub fn ssh(&self) -> Option<Ssh> {
        self.remote_access.as_ref().map(|it| Ssh {
            allow: Some(true),
            public_key_name: Some(it.key_name.clone()),
            source_security_group_ids: texts(&it.source_groups),
            ..Ssh::default()
        })
    }

    pub fn is_busy(&self) -> bool {
        is_passing(&self.status)
    }

    /// How many nodes it is meant to have now.
    pub fn size(&self) -> u32 {
        self.config.scaling.size()
    }
}
