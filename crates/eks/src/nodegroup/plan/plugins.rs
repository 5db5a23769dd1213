//! The device plugins after they are set up. One moves to a newer image when the nodes do, and goes
//! with the last group that needs it.

use keelctl_nodes::{ApiError, ClusterApi, DevicePlugin, Kubelet, NodePrerequisite};
use keelctl_plan::{Action, Address, Change, FieldChange, NoticeKind};

use super::lookup::{is_declared, is_pruned};
use super::planned::{PlannedGroup, PlannedGroups};
use super::support::registry;
use crate::kube_access::GROUP_LABEL;
use crate::nodegroup::apply::plugin::PluginOp;
use crate::nodegroup::instance::{Accelerator, InstanceType};
use crate::nodegroup::observe::{EksGroup, LiveGroup};
use crate::{Context, Draft};

const TYPE_LABEL: &str = "node.kubernetes.io/instance-type";

/// Our plugins in a cluster, and if there are any, its nodes.
#[derive(Default)]
pub struct LivePlugins {
    plugins: Vec<DevicePlugin>,
    nodes: Vec<Kubelet>,
}

impl LivePlugins {
    pub async fn read(api: &ClusterApi, region: &str) -> Result<Self, ApiError> {
        let (efa, mut live) =
            (NodePrerequisite::Efa { registry: registry(region) }, Self::default());
        for kind in [NodePrerequisite::Nvidia, NodePrerequisite::Neuron, efa] {
            live.plugins.extend(DevicePlugin::read(api, kind).await?);
        }
        if !live.plugins.is_empty() {
            live.nodes = api.kubelets().await?;
        }
        Ok(live)
    }
}

/// Whether the plan has a say in the plugins, so that they are worth reading.
pub fn are_concerned(cx: Context, draft: &Draft, groups: &PlannedGroups) -> bool {
    let is_whole = groups.declared.len() == cx.cluster.groups().count() && !draft.is_refused();
    is_whole && (groups.needs().next().is_some() || ends_nodes(cx, draft))
}

fn ends_nodes(cx: Context, draft: &Draft) -> bool {
    !draft.is_partial() && (cx.options.prune || !draft.evictions.is_empty())
}

pub fn plan(cx: Context, draft: &mut Draft, groups: &PlannedGroups, live: &LivePlugins) {
    let of_groups = cx.address().join("nodegroup");
    let is_of_group = |address: &Address| address.relative_to(&of_groups).is_some();
    let group_steps = draft.steps().iter().filter(|it| it.serves().iter().any(is_of_group));
    let group_steps: Vec<_> = group_steps.map(|it| it.id.clone()).collect();
    let moves_nodes = cx.options.update_ami || draft.steps().iter().any(|it| it.op.is_upgrade());
    for plugin in &live.plugins {
        let address = cx.item_address("deviceplugin", &plugin.name);
        if !is_needed(cx, plugin, groups, &live.nodes) {
            if !ends_nodes(cx, draft) {
                draft.notice_of(
                    NoticeKind::Undeclared,
                    &address,
                    "no group needs it; left alone (--prune removes it)",
                );
                continue;
            }
            let change =
                draft.show(Change::new(address, Action::Delete).note("no group needs it any more"));
            draft.item_step(
                change,
                "delete",
                group_steps.clone(),
                PluginOp::Remove(plugin.clone()),
            );
        } else if let Some(image) = plugin.newer_image() {
            if !moves_nodes {
                draft.notice(
                    &address,
                    format!("a newer image is {image}; --update-ami or an upgrade moves to it"),
                );
                continue;
            }
            let field = FieldChange::new("image", plugin.image.as_str(), image.as_str());
            let change = draft.show(Change::new(address, Action::Update).with_fields(vec![field]));
            draft.item_step(change, "upgrade", [], PluginOp::Upgrade(plugin.clone(), image));
        }
    }
}

/// Where it cannot be told whether a group needs the plugin, it does.
fn is_needed(
    cx: Context,
    plugin: &DevicePlugin,
    groups: &PlannedGroups,
    nodes: &[Kubelet],
) -> bool {
    let may_serve =
        |types: &[String]| types.is_empty() || types.iter().any(|it| plugin.types.contains(it));
    let by_declared = |group: &PlannedGroup| match plugin.kind {
        NodePrerequisite::Efa { .. } => group.model.has_efa(),
        _ => {
            may_serve(&group.model.instance_types())
                || group.model.instance_types().iter().any(|it| has_device(plugin, it))
        }
    };
    let staying = cx.live.groups.iter().filter(|it| !is_declared(cx, it) && !is_pruned(cx, it));
    let of_eks = staying.map(LiveGroup::eks).chain(cx.live.stackless_groups.iter().map(Some));
    let mut others = of_eks.map(|it| it.map_or(&[][..], |it: &EksGroup| &it.instance_types));
    let is_in_group = |node: &Kubelet| {
        let mut members =
            cx.live.groups.iter().flat_map(|it| &it.scaling_group).flat_map(|it| it.members());
        node.labels.contains_key(GROUP_LABEL)
            || members.any(|it| Some(&it.id) == node.instance.as_ref())
    };
    let mut loose =
        nodes.iter().filter(|it| !is_in_group(it)).filter_map(|it| it.labels.get(TYPE_LABEL));
    groups.declared.iter().any(by_declared)
        || others.any(may_serve)
        || loose.any(|it| plugin.types.contains(it))
}

fn has_device(plugin: &DevicePlugin, instance_type: &str) -> bool {
    let device = InstanceType::parse(instance_type).and_then(InstanceType::accelerator);
    matches!(
        (&plugin.kind, device),
        (NodePrerequisite::Nvidia, Some(Accelerator::Nvidia))
            | (NodePrerequisite::Neuron, Some(Accelerator::Neuron))
    )
}
