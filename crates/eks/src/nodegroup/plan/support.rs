//! What a group's nodes need in the cluster: device plugins, and addressing for Windows.
//!
//! They are set up with the group. Only the cluster can say whether they are still there, so for a
//! group that exists the planner lists its needs, and a later pass asks about them.

use keelctl_nodes::{ApiError, NodePrerequisite};
use keelctl_plan::{Action, Address, Change, FieldChange, Shown, StepId};

use super::access::NodeAccess;
use super::inputs::Inputs;
use super::running::RunningGroup;
use crate::Draft;
use crate::names::tag;
use crate::nodegroup::apply::{GroupRef, NodeOp};
use crate::nodegroup::image::AmiFamily;
use crate::nodegroup::instance::{Accelerator, InstanceType};
use crate::nodegroup::model::GroupModel;

/// The account of EKS's images, in the regions that `registries.txt` does not list.
const USUAL_REGISTRY: &str = "602401143452";

/// One thing that a group's nodes need in the cluster.
#[derive(Clone, Debug)]
pub struct Need {
    address: Address,
    group: GroupRef,
    pub support: NodePrerequisite,
    pub instance_types: Vec<String>,
    /// Whether keelctl made the group. eksctl may have been told to set up nothing.
    is_ours: bool,
}

pub fn registry(region: &str) -> String {
    let mut accounts =
        include_str!("registries.txt").lines().filter_map(|line| line.split_once(' '));
    let account =
        accounts.find(|(name, _)| *name == region).map_or(USUAL_REGISTRY, |(_, account)| account);
    format!("{account}.dkr.ecr.{region}.{}", keelctl_aws::domain(region))
}

/// Each thing that `group` needs, with the instance types that need it.
fn supports(inputs: Inputs, group: &GroupModel) -> Vec<(NodePrerequisite, Vec<String>)> {
    let declared = inputs.cx.cluster.groups().find(|(_, spec)| spec.name == group.name);
    let in_template = declared.and_then(|(_, spec)| inputs.seen.machines.type_in_template(spec));
    let types: Vec<String> = group.instance_types().into_iter().chain(in_template).collect();
    let with = |accelerator| {
        let has_it = |name: &&String| {
            InstanceType::parse(name).and_then(InstanceType::accelerator) == Some(accelerator)
        };
        types.iter().filter(has_it).cloned().collect::<Vec<_>>()
    };
    let family = group.family().unwrap_or_default();
    let mut supports = vec![(NodePrerequisite::Neuron, with(Accelerator::Neuron))];
    // Bottlerocket has the plugin in its image, and the others have no drivers.
    if matches!(family, AmiFamily::AmazonLinux2023 | AmiFamily::AmazonLinux2) {
        supports.push((NodePrerequisite::Nvidia, with(Accelerator::Nvidia)));
    }
    if group.has_efa() {
        supports.push((
            NodePrerequisite::Efa { registry: registry(inputs.cx.cluster.region()) },
            types,
        ));
    }
    supports.retain(|(_, types)| !types.is_empty());
    supports.extend(family.is_windows().then_some((NodePrerequisite::Windows, Vec::new())));
    supports
}

/// Installs what `group` needs and `was` did not. The nodes wait for the steps that this gives, so
/// that no node is of no use for want of it.
pub fn install(
    inputs: Inputs,
    draft: &mut Draft,
    access: &dyn NodeAccess,
    shown: Shown,
    group: &GroupModel,
    was: Option<&GroupModel>,
) -> Vec<StepId> {
    let had = was.map(|was| supports(inputs, was)).unwrap_or_default();
    let target = inputs.target(&group.actual_name, group.kind());
    let new = supports(inputs, group).into_iter().filter(|needed| !had.contains(needed));
    let steps = new.map(|(support, instance_types): (NodePrerequisite, _)| {
        let what = support.title();
        draft[shown].notes.push(format!("{what} is set up, unless the cluster has it"));
        draft.needs_kubernetes(&inputs.address(&group.name), format!("{what} would be set up"));
        let after = inputs.cluster.ready.iter().cloned().chain(access.caller_ready());
        let op = NodeOp::Install { support, instance_types }.on(&target);
        draft.step(shown, format!("set up {what} for {}", group.name), after, op)
    });
    steps.collect()
}

/// What a group needed before this plan, and still does.
pub fn lasting_needs(inputs: Inputs, group: &RunningGroup) -> Vec<Need> {
    let had = supports(inputs, &group.applied);
    let lasting = supports(inputs, &group.wanted).into_iter().filter(|it| had.contains(it));
    let need = |(support, instance_types)| Need {
        address: inputs.address(&group.wanted.name).join("support"),
        group: inputs.live_target(group.live),
        support,
        instance_types,
        is_ours: group.live.stack.as_ref().is_some_and(|it| it.tag(tag::FORMAT).is_some()),
    };
    lasting.map(need).collect()
}

/// Sets up again what the cluster has lost. `found` says of each need whether it is met.
pub fn restore(draft: &mut Draft, needs: &[&Need], found: &Result<Vec<bool>, ApiError>) {
    let (others, mut first) = (draft.steps().len(), Vec::new());
    for (at, &need) in needs.iter().enumerate() {
        let Need { address, group, support, instance_types, is_ours } = need.clone();
        let what = support.title();
        match found {
            Ok(found) if found.get(at) == Some(&true) => {}
            Ok(_) if !is_ours => draft.notice(&address, format!("the cluster lacks {what}")),
            Ok(_) => {
                let field = FieldChange::new(what, "missing", "set up");
                let shown =
                    draft.amend(Change::new(address, Action::Update).with_fields(vec![field]));
                let op = NodeOp::Install { support, instance_types }.on(&group);
                first.push(draft.step(shown, format!("restore {what} for {}", group.name), [], op));
            }
            Err(error) => draft.not_checked(&address, format!("{what} is not checked: {error}")),
        }
    }
    for step in draft.steps_mut()[..others].iter_mut().filter(|it| it.after.is_empty()) {
        step.after.clone_from(&first);
    }
}
