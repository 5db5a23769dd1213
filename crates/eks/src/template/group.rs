//! A managed node group's stack.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::launch::{LAUNCH_TEMPLATE, SSH_GROUP, drop_unused_ssh_group};
use super::role::NODE_ROLE;
use super::{Builder, Unreadable, attribute, items, properties, recall, reference, scalar, typed};
use crate::model::{Config, Fixed, GroupMemo, GroupModel, Launch, Layout, Role};
use crate::names::tag;
use crate::spec::{Sizes, Taint, TaintEffect, UpdateConfig};

pub const GROUP: &str = "ManagedNodeGroup";
/// The launch template's version as the last update left it. Nodes on an older one are due to roll.
pub const LAUNCH_VERSION_OUTPUT: &str = "LaunchTemplateVersion";

/// Whether a resource is simply part of the group, so that removing the group covers it.
pub fn is_own_group_resource(id: &str) -> bool {
    // The last four are in the stacks of self-managed groups.
    [
        GROUP,
        LAUNCH_TEMPLATE,
        NODE_ROLE,
        SSH_GROUP,
        "NodeInstanceProfile",
        "NodeGroup",
        "SG",
        "AccessEntry",
    ]
    .contains(&id)
}

/// Makes a group's patched template fit for a successor: nothing pinned to the old group's nodes
/// stays. `rendered` is the successor's template as keelctl alone would write it.
pub fn start_afresh(template: &mut Value, rendered: &Value) {
    drop_unused_ssh_group(template);
    record_launch_version(template);
    for pointer in ["/Properties/LaunchTemplate", "/Properties/ScalingConfig"] {
        let pointer = format!("/Resources/{GROUP}{pointer}");
        if let Some((ours, theirs)) = rendered.pointer(&pointer).zip(template.pointer_mut(&pointer))
        {
            theirs.clone_from(ours);
        }
    }
    if let Some(group) = template
        .pointer_mut(&format!("/Resources/{GROUP}/Properties"))
        .and_then(Value::as_object_mut)
    {
        group.retain(|key, _| !["Version", "ReleaseVersion"].contains(&key.as_str()));
    }
}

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
fn record_launch_version(template: &mut Value) {
    template["Outputs"][LAUNCH_VERSION_OUTPUT] =
        json!({"Value": attribute(LAUNCH_TEMPLATE, "LatestVersionNumber")});
}

impl GroupModel {
    /// The template of a new stack.
    pub fn render(&self, layout: &Layout) -> Value {
        self.render_after(layout, None)
    }

    /// The template as an edit of `was`, which decides what defaults have to be spelt out.
    pub fn render_after(&self, layout: &Layout, was: Option<&GroupModel>) -> Value {
        let Config { scaling, labels, taints, update } = &self.config;
        let mut labels = labels.clone();
        labels.extend([
            (tag::CLUSTER.into(), layout.cluster.clone()),
            (tag::GROUP.into(), self.name.clone()),
        ]);
        let mut tags = self.tags.clone();
        tags.extend([
            (tag::GROUP.into(), self.actual_name.clone()),
            (tag::GROUP_TYPE.into(), "managed".into()),
        ]);
        let taints: Vec<Value> = taints
            .iter()
            .map(|taint| json!({"Key": taint.key, "Value": taint.value, "Effect": taint.effect.in_eks()}))
            .collect();
        let spells_update = [Some(self), was]
            .into_iter()
            .flatten()
            .any(|group| group.config.update != UpdateConfig::default());

        let mut template = Builder::default();
        self.role.render(&mut template, layout.partition);
        self.render_launch(&mut template, layout, &tags);
        let group = json!({
            "ClusterName": layout.cluster,
            "NodegroupName": self.actual_name,
            "NodeRole": attribute(NODE_ROLE, "Arn"),
            "Subnets": layout.render_subnets(&self.fixed.subnets),
            "InstanceTypes": self.fixed.instance_types,
            "CapacityType": self.fixed.spot.then_some("SPOT"),
            "AmiType": self.fixed.ami_type,
            // With no version, editing the launch template rolls no node until keelctl asks for it.
            "LaunchTemplate": {"Id": reference(LAUNCH_TEMPLATE)},
            "ScalingConfig": {"MinSize": scaling.min, "MaxSize": scaling.max, "DesiredSize": scaling.desired},
            "UpdateConfig": spells_update.then(|| json!({
                "MaxUnavailable": update.max_unavailable,
                "MaxUnavailablePercentage": update.max_unavailable_percentage,
            })),
            "Labels": labels,
            "Taints": (!taints.is_empty()).then_some(taints),
            "Tags": tags,
        });
        template.add(GROUP, "AWS::EKS::Nodegroup", group);
        template.remember(GROUP, &self.memo);
        let mut template = template.finish("EKS managed node group [made by keelctl]");
        record_launch_version(&mut template);
        template
    }

    /// What a deployed template says of the group that the file calls `name`.
    pub fn read(template: &Value, layout: &Layout, name: &str) -> Result<Self, Unreadable> {
        let group = properties(template, GROUP);
        let lacks = |what: &str| format!("has no plain {what} on {GROUP}");
        let size = |key: &str| scalar::<u32>(&group["ScalingConfig"][key]);
        let actual_name = typed(&group["NodegroupName"]).ok_or_else(|| lacks("NodegroupName"))?;
        let (min, max) =
            size("MinSize").zip(size("MaxSize")).ok_or_else(|| lacks("ScalingConfig"))?;
        let scaling = Sizes { min, max, desired: size("DesiredSize") };
        let fixed = Fixed {
            instance_types: typed(&group["InstanceTypes"]).ok_or_else(|| lacks("InstanceTypes"))?,
            spot: group["CapacityType"] == "SPOT",
            ami_type: typed(&group["AmiType"])
                .ok_or("uses a custom AMI, which is not supported yet")?,
            subnets: layout.read_subnets(&group["Subnets"]).ok_or_else(|| lacks("Subnets"))?,
        };
        let users_entries = |key: &str, is_ours: fn(&str) -> bool| -> BTreeMap<String, String> {
            let entries =
                group[key].as_object().into_iter().flatten().filter(|(key, _)| !is_ours(key));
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
        let update = match (
            scalar(&group["UpdateConfig"]["MaxUnavailable"]),
            scalar(&group["UpdateConfig"]["MaxUnavailablePercentage"]),
        ) {
            (None, None) => UpdateConfig::default(),
            (max_unavailable, max_unavailable_percentage) => {
                UpdateConfig { max_unavailable, max_unavailable_percentage }
            }
        };
        let labels = users_entries("Labels", |key| [tag::CLUSTER, tag::GROUP].contains(&key));
        Ok(Self {
            name: name.to_owned(),
            actual_name,
            config: Config { scaling, labels, taints: taints.collect(), update },
            tags: users_entries("Tags", tag::is_reserved),
            launch: Launch::read(template, &fixed)?,
            fixed,
            role: Role::read(template)?,
            memo: recall(template, GROUP)?.unwrap_or(GroupMemo {
                sizes: scaling,
                chose_subnets: false,
                chose_policies: false,
            }),
        })
    }
}
