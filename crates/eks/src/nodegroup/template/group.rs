//! A node group's stack: what both kinds have, and the touches that a patched one needs.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_asg::Tag;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::launch::{PLACEMENT_GROUP, launch_template_id};
use super::managed::{GROUP, record_launch_version};
use super::node_role::{ACCESS_ENTRY, NODE_PROFILE, NODE_ROLE};
use super::security::{EFA_GROUP, NODE_SECURITY_GROUP, SSH_GROUP, drop_unused_ssh_group};
use super::self_managed::SCALING_GROUP;
use crate::names::tag;
use crate::network::layout::Layout;
use crate::nodegroup::image::AmiFamily;
use crate::nodegroup::model::group::{GroupMemo, GroupModel};
use crate::nodegroup::spec::group::NodeGroup;
use crate::nodegroup::spec::kind::GroupKind;
use crate::nodegroup::spec::nested::UpdateConfig;
use crate::nodegroup::spec::selector::InstanceSelector;
use crate::nodegroup::user_data::{Identity, Join};
use crate::template::{Builder, Unreadable, recall};

/// The cluster, as a group's template refers to it.
pub struct Site<'a> {
    pub layout: &'a Layout,
    pub join: Join,
}

/// All that keelctl records on the group's resource.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    #[serde(flatten)]
    pub memo: GroupMemo,
    pub family: Option<AmiFamily>,
    pub main_device: Option<String>,
    pub chose_image: bool,
    pub selector: Option<InstanceSelector>,
    pub suspended: BTreeSet<String>,
    /// The tags that were put on a managed group's Auto Scaling group.
    pub propagated: BTreeMap<String, String>,
    /// A self-managed group's.
    pub update: Option<UpdateConfig>,
}

/// The resource that is the group.
fn core(kind: GroupKind) -> &'static str {
    if kind == GroupKind::Managed { GROUP } else { SCALING_GROUP }
}

pub fn kind_of(template: &Value) -> GroupKind {
    if template["Resources"][SCALING_GROUP].is_null() {
        GroupKind::Managed
    } else {
        GroupKind::SelfManaged
    }
}

/// Whether a resource is simply part of the group, so that removing the group covers it.
pub fn is_own_group_resource(id: &str) -> bool {
    let parts = [
        NODE_ROLE,
        NODE_PROFILE,
        ACCESS_ENTRY,
        SSH_GROUP,
        NODE_SECURITY_GROUP,
        EFA_GROUP,
        PLACEMENT_GROUP,
    ];
    parts.contains(&id)
        || GroupKind::BOTH
            .into_iter()
            .any(|kind| [core(kind), launch_template_id(kind)].contains(&id))
}

/// Takes from `rendered` whole what a patch would merge, at a pointer below the group's resource.
pub fn take_over(template: &mut Value, rendered: &Value, pointer: &str) {
    let pointer = format!("/Resources/{}{pointer}", core(kind_of(template)));
    let Some((parent, key)) = pointer.rsplit_once('/') else { return };
    let Some(parent) = template.pointer_mut(parent).and_then(Value::as_object_mut) else { return };
    match rendered.pointer(&pointer) {
        Some(value) => parent.insert(key.to_owned(), value.clone()),
        None => parent.shift_remove(key),
    };
}

/// Makes a group's patched template fit for a successor: nothing pinned to the old group's nodes
/// stays. `rendered` is the successor's template as keelctl alone would write it.
pub fn start_afresh(template: &mut Value, rendered: &Value) {
    drop_unused_ssh_group(template);
    let properties: &[&str] = match kind_of(template) {
        GroupKind::Managed => {
            &["LaunchTemplate", "ScalingConfig", "InstanceTypes", "Version", "ReleaseVersion"]
        }
        GroupKind::SelfManaged => {
            &["MinSize", "MaxSize", "DesiredCapacity", "MixedInstancesPolicy"]
        }
    };
    properties.iter().for_each(|key| take_over(template, rendered, &format!("/Properties/{key}")));
    disarm(template, rendered);
    record_launch_version(template);
}

/// Whether CloudFormation would replace the nodes by itself, which it does with no drain.
pub fn is_armed(template: &Value) -> bool {
    !template["Resources"][SCALING_GROUP]["UpdatePolicy"].is_null()
}

/// Drops the update policy. CloudFormation takes that only with another change, which the record is.
pub fn disarm(template: &mut Value, rendered: &Value) {
    take_over(template, rendered, "/UpdatePolicy");
    if let Some(group) = template.pointer_mut(&format!("/Resources/{}", core(kind_of(rendered)))) {
        group["Metadata"]["keelctl"] =
            rendered["Resources"][core(kind_of(rendered))]["Metadata"]["keelctl"].clone();
    }
}

impl GroupModel {
    /// The template of a new stack.
    pub fn render(&self, site: &Site<'_>) -> Value {
        self.render_after(site, None)
    }

    /// The template as an edit of `was`, which decides what defaults have to be spelt out.
    pub fn render_after(&self, site: &Site<'_>, was: Option<&GroupModel>) -> Value {
        let mut template = Builder::default();
        self.render_role(&mut template, site.layout);
        if let Some(launch) = &self.launch {
            self.render_launch(launch, &mut template, site);
        }
        let description = if self.fixed.is_managed() {
            self.render_managed(&mut template, site.layout, was);
            "EKS managed node group [made by keelctl]"
        } else {
            self.render_self_managed(&mut template, site.layout);
            "EKS self-managed node group [made by keelctl]"
        };
        template.remember(core(self.fixed.kind), &self.record());
        let mut template = template.finish(description);
        record_launch_version(&mut template);
        template
    }

    fn record(&self) -> Record {
        let is_managed = self.fixed.is_managed();
        let tags = self.fleet.tags.iter().filter(|_| is_managed);
        Record {
            memo: self.memo.clone(),
            family: self.family(),
            main_device: self.launch.as_ref().map(|launch| launch.main_device.clone()),
            chose_image: self.launch.as_ref().is_some_and(|launch| launch.is_image_chosen),
            selector: self.selector.clone(),
            suspended: self.fleet.suspended_processes.clone(),
            propagated: tags.map(|(key, tag)| (key.clone(), tag.value.clone())).collect(),
            update: (!is_managed).then_some(self.config.update),
        }
    }

    /// The labels and taints of its nodes.
    pub fn identity(&self, cluster: &str) -> Identity {
        let mut labels = self.config.labels.clone();
        labels.extend([
            (tag::CLUSTER.into(), cluster.to_owned()),
            (tag::GROUP.into(), self.name.clone()),
        ]);
        Identity { labels, taints: self.config.taints.clone() }
    }

    /// What a deployed template says of a declared group. Where eksctl's cannot tell, the file is
    /// taken at its word.
    pub fn read(
        template: &Value,
        site: &Site<'_>,
        spec: &NodeGroup,
        actual_name: &str,
    ) -> Result<Self, Unreadable> {
        let kind = kind_of(template);
        let recorded: Option<Record> = recall(template, core(kind))?;
        let is_ours = recorded.is_some();
        let record = recorded.unwrap_or_else(|| Record {
            family: described_family(template).or(spec.ami_family()),
            chose_image: spec.image().is_some(),
            selector: spec.selector().cloned(),
            suspended: crate::nodegroup::template::self_managed::suspended_by_eksctl(template),
            update: spec.update_config,
            ..Record::default()
        });
        let mut group = match kind {
            GroupKind::Managed => Self::read_managed(template, site, &record)?,
            GroupKind::SelfManaged => Self::read_self_managed(template, site, &record)?,
        };
        (group.name, group.actual_name) = (spec.name.clone(), actual_name.to_owned());
        group.config.labels.retain(|key, _| ![tag::CLUSTER, tag::GROUP].contains(&key.as_str()));
        group.tags.retain(|key, _| !tag::is_reserved(key));
        let propagated = record
            .propagated
            .into_iter()
            .map(|(key, value)| (key, Tag { value, propagates: false }));
        group.fleet.tags.extend(propagated);
        group.fleet.suspended_processes = record.suspended;
        group.selector = record.selector;
        group.memo = if is_ours {
            record.memo
        } else {
            GroupMemo { sizes: group.config.scaling, ..record.memo }
        };
        Ok(group)
    }
}

pub fn recorded_family(template: &Value) -> Option<AmiFamily> {
    recall::<Record>(template, core(kind_of(template))).ok()??.family
}

/// eksctl describes a self-managed group's stack as "EKS nodes (AMI family: Bottlerocket, …".
fn described_family(template: &Value) -> Option<AmiFamily> {
    let (_, rest) = template["Description"].as_str()?.split_once("AMI family: ")?;
    AmiFamily::parse(rest.split([',', ')']).next()?)
}

/// Whether keelctl has set anything on a managed group's Auto Scaling group.
pub fn tunes_scaling_group(template: &Value) -> bool {
    let record = recall::<Record>(template, GROUP).ok().flatten();
    record.is_some_and(|record| !record.suspended.is_empty() || !record.propagated.is_empty())
}
