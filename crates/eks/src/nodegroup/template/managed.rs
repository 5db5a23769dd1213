//! A managed group's resource.

use keelctl_asg::Settings;
use keelctl_stack::Tags;
use serde_json::{Value, json};

use super::group::{Record, Site};
use super::launch::launch_template_id;
use super::node_role::NODE_ROLE;
use super::security::SSH_GROUP;
use crate::names::tag;
use crate::network::layout::Layout;
use crate::nodegroup::image::Flavor;
use crate::nodegroup::model::group::{Capacity, Config, Fixed, GroupMemo, GroupModel, Pins};
use crate::nodegroup::model::launch::Launch;
use crate::nodegroup::model::node_role::{NodeRoleSource, Role};
use crate::nodegroup::spec::group::Sizes;
use crate::nodegroup::spec::kind::GroupKind;
use crate::nodegroup::spec::nested::{NodeRepair, RepairOverride, UpdateConfig};
use crate::nodegroup::spec::taint::{Taint, TaintEffect};
use crate::nodegroup::user_data::Joiner;
use crate::template::{
    Builder, Unreadable, attribute, items, properties, reference, scalar, typed,
};

pub const GROUP: &str = "ManagedNodeGroup";
/// The launch template's version as the last update left it. Nodes on an older one are due to roll.
pub const LAUNCH_VERSION_OUTPUT: &str = "LaunchTemplateVersion";
const LAUNCH_TEMPLATE: &str = launch_template_id(GroupKind::Managed);

/// Readies a patched template for an edit of its launch template. The edit itself must roll no
/// node, and must leave running nodes the security group that they have.
pub fn hold_nodes(template: &mut Value, deployed: &Value, live_version: u64) {
    record_launch_version(template);
    let version =
        template.pointer_mut(&format!("/Resources/{GROUP}/Properties/LaunchTemplate/Version"));
    if let Some(version) = version.filter(|version| version.is_object()) {
        *version = live_version.to_string().into();
    }
    if let Some(group) =
        deployed["Resources"].get(SSH_GROUP).filter(|_| template["Resources"][SSH_GROUP].is_null())
    {
        template["Resources"][SSH_GROUP] = group.clone();
    }
}

/// eksctl's templates lack this output.
pub fn record_launch_version(template: &mut Value) {
    if !properties(template, LAUNCH_TEMPLATE).is_null() {
        template["Outputs"][LAUNCH_VERSION_OUTPUT] =
            json!({"Value": attribute(LAUNCH_TEMPLATE, "LatestVersionNumber")});
    }
}

fn render_repair(repair: &NodeRepair) -> Value {
    let one = |it: &RepairOverride| {
        json!({
            "NodeMonitoringCondition": it.node_monitoring_condition,
            "NodeUnhealthyReason": it.node_unhealthy_reason,
            "MinRepairWaitTimeMins": it.min_repair_wait_time_mins,
            "RepairAction": it.repair_action,
        })
    };
    json!({
        "Enabled": repair.enabled.unwrap_or_default(),
        "MaxUnhealthyNodeThresholdCount": repair.max_unhealthy_node_threshold_count,
        "MaxUnhealthyNodeThresholdPercentage": repair.max_unhealthy_node_threshold_percentage,
        "MaxParallelNodesRepairedCount": repair.max_parallel_nodes_repaired_count,
        "MaxParallelNodesRepairedPercentage": repair.max_parallel_nodes_repaired_percentage,
        "NodeRepairConfigOverrides": repair.node_repair_config_overrides.as_ref().map(|all| all.iter().map(one).collect::<Value>()),
    })
}

fn read_repair(config: &Value) -> Option<NodeRepair> {
    let one = |it: &Value| {
        Some(RepairOverride {
            node_monitoring_condition: typed(&it["NodeMonitoringCondition"])?,
            node_unhealthy_reason: typed(&it["NodeUnhealthyReason"])?,
            min_repair_wait_time_mins: scalar(&it["MinRepairWaitTimeMins"])?,
            repair_action: typed(&it["RepairAction"])?,
        })
    };
    NodeRepair {
        enabled: scalar(&config["Enabled"]),
        max_unhealthy_node_threshold_count: scalar(&config["MaxUnhealthyNodeThresholdCount"]),
        max_unhealthy_node_threshold_percentage: scalar(
            &config["MaxUnhealthyNodeThresholdPercentage"],
        ),
        max_parallel_nodes_repaired_count: scalar(&config["MaxParallelNodesRepairedCount"]),
        max_parallel_nodes_repaired_percentage: scalar(
            &config["MaxParallelNodesRepairedPercentage"],
        ),
        node_repair_config_overrides: Some(
            items(&config["NodeRepairConfigOverrides"]).iter().filter_map(one).collect(),
        ),
    }
    .tidied()
}

impl GroupModel {
    /// Its tags, with those by which eksctl knows a managed group.
    pub fn managed_tags(&self) -> Tags {
        let mut tags = self.tags.clone();
        tags.insert(tag::GROUP.into(), self.actual_name.clone());
        tags.insert(tag::GROUP_TYPE.into(), GroupKind::Managed.in_tag().into());
        tags
    }

    pub fn render_managed(
        &self,
        template: &mut Builder,
        layout: &Layout,
        was: Option<&GroupModel>,
    ) {
        let (Config { scaling, taints, update, .. }, fixed) = (&self.config, &self.fixed);
        let taints: Vec<Value> = taints
            .iter()
            .map(|taint| json!({"Key": taint.key, "Value": taint.value, "Effect": taint.effect.in_eks()}))
            .collect();
        // Dropping either from a template would leave EKS's setting as it is.
        let either = || [Some(self), was].into_iter().flatten();
        let spells_update = either().any(|group| group.config.update != UpdateConfig::default());
        let spells_repair = either().any(|group| group.repair.is_some());
        let launch_template = match &fixed.launch_template {
            Some(id) => {
                json!({"Id": id, "Version": self.pins.launch_version.map(|it| it.to_string())})
            }
            // With no version, editing the launch template rolls no node until keelctl asks for it.
            None => json!({"Id": reference(LAUNCH_TEMPLATE)}),
        };
        let is_type_in_launch = self.launch.as_ref().is_some_and(|it| it.instance_type.is_some());
        let group = json!({
            "ClusterName": layout.cluster,
            "NodegroupName": self.actual_name,
            "NodeRole": match &fixed.role {
                NodeRoleSource::Role(arn) => json!(arn),
                _ => attribute(NODE_ROLE, "Arn"),
            },
            "Subnets": layout.render_subnets(&fixed.subnets),
            "InstanceTypes": Some(&fixed.instance_types).filter(|types| !types.is_empty() && !is_type_in_launch),
            "CapacityType": match fixed.capacity {
                Capacity::Spot => Some("SPOT"),
                Capacity::Block => Some("CAPACITY_BLOCK"),
                _ => None,
            },
            "AmiType": fixed.ami_type,
            "ReleaseVersion": self.pins.release,
            "LaunchTemplate": launch_template,
            "ScalingConfig": {"MinSize": scaling.min, "MaxSize": scaling.max, "DesiredSize": scaling.desired},
            "UpdateConfig": spells_update.then(|| json!({
                "MaxUnavailable": update.max_unavailable,
                "MaxUnavailablePercentage": update.max_unavailable_percentage,
            })),
            "NodeRepairConfig": spells_repair.then(|| render_repair(&self.repair.clone().unwrap_or_default())),
            "Labels": self.identity(&layout.cluster).labels,
            "Taints": (!taints.is_empty()).then_some(taints),
            "Tags": self.managed_tags(),
        });
        template.add(GROUP, "AWS::EKS::Nodegroup", group);
    }

    /// Less its names, and what only the record tells.
    pub fn read_managed(
        template: &Value,
        site: &Site<'_>,
        record: &Record,
    ) -> Result<Self, Unreadable> {
        let group = properties(template, GROUP);
        let lacks = |what: &str| format!("has no plain {what} on {GROUP}");
        let size = |key: &str| scalar::<u32>(&group["ScalingConfig"][key]);
        let (min, max) =
            size("MinSize").zip(size("MaxSize")).ok_or_else(|| lacks("ScalingConfig"))?;
        let ami_type = typed::<String>(&group["AmiType"]).filter(|name| name != "CUSTOM");
        let flavor = match &ami_type {
            Some(name) => Some(
                Flavor::of_ami_type(name)
                    .ok_or_else(|| format!("has the unknown AmiType {name}"))?,
            ),
            None => None,
        };
        let users_template: Option<String> = typed(&group["LaunchTemplate"]["Id"]);
        let family = flavor.map(|it| it.family).or(record.family).unwrap_or_default();
        let joiner = if flavor.is_some() { Joiner::Eks } else { Joiner::CustomImage };
        let launch = match users_template {
            Some(_) => None,
            None => Some(Launch::read(template, site, record, (family, joiner))?.0),
        };
        let in_launch = || Some(vec![launch.as_ref()?.instance_type.clone()?]);
        let fixed = Fixed {
            instance_types: typed(&group["InstanceTypes"]).or_else(in_launch).unwrap_or_default(),
            capacity: match group["CapacityType"].as_str() {
                Some("SPOT") => Capacity::Spot,
                Some("CAPACITY_BLOCK") => Capacity::Block,
                _ => Capacity::OnDemand,
            },
            ami_type,
            subnets: site.layout.read_subnets(&group["Subnets"]).ok_or_else(|| lacks("Subnets"))?,
            role: typed(&group["NodeRole"])
                .map_or_else(|| NodeRoleSource::read(template), NodeRoleSource::Role),
            has_efa: launch.as_ref().is_some_and(|launch| launch.efa.is_some()),
            launch_template: users_template,
            ..Fixed::default()
        };
        let entries = |key: &str| -> Tags {
            let entries = group[key].as_object().into_iter().flatten();
            entries.filter_map(|(key, value)| Some((key.clone(), typed(value)?))).collect()
        };
        let taints = items(&group["Taints"]).iter().filter_map(|taint| {
            let effect = TaintEffect::from_eks(taint["Effect"].as_str()?)?;
            Some(Taint {
                key: typed(&taint["Key"])?,
                value: typed(&taint["Value"]).unwrap_or_default(),
                effect,
            })
        });
        let update = UpdateConfig {
            max_unavailable: scalar(&group["UpdateConfig"]["MaxUnavailable"]),
            max_unavailable_percentage: scalar(&group["UpdateConfig"]["MaxUnavailablePercentage"]),
        };
        Ok(Self {
            name: String::new(),
            actual_name: String::new(),
            config: Config {
                scaling: Sizes { min, max, desired: size("DesiredSize") },
                labels: entries("Labels"),
                taints: taints.collect(),
                update: if update == UpdateConfig::UNSET {
                    UpdateConfig::default()
                } else {
                    update
                },
            },
            tags: entries("Tags"),
            role: Role::read(template),
            fleet: Settings::default(),
            selector: None,
            repair: read_repair(&group["NodeRepairConfig"]),
            pins: Pins {
                launch_version: scalar(&group["LaunchTemplate"]["Version"])
                    .filter(|_| launch.is_none()),
                release: typed(&group["ReleaseVersion"]),
            },
            has_access_entry: false,
            memo: GroupMemo::default(),
            fixed,
            launch,
        })
    }
}
