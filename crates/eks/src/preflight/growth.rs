//! How many instances a plan launches in each group, for good and for a while.

use keelctl_manifest::FieldPath;
use keelctl_nodes::Goal;
use keelctl_plan::Address;

use crate::nodegroup::apply::{GroupOp, NodeOp, Roll};
use crate::nodegroup::model::GroupModel;
use crate::nodegroup::observe::LiveGroup;
use crate::nodegroup::plan::planned::{PlannedGroup, PlannedGroups};
use crate::nodegroup::spec::{NodeGroup, UpdateStrategy};
use crate::{Context, Draft, Op, names};

/// A group that the plan changes.
pub struct Growth<'a> {
    pub address: Address,
    pub path: FieldPath,
    pub spec: &'a NodeGroup,
    pub model: &'a GroupModel,
    /// Unset for a new group, and for a successor.
    pub live: Option<&'a LiveGroup>,
    /// How many nodes it ends with.
    pub size: u32,
    /// How many of those it does not have now.
    pub added: u32,
    /// Whether its nodes are replaced.
    pub is_rolled: bool,
    /// The fewest extra nodes with which that can be done. Groups are rolled one at a time.
    pub surge: u32,
    pub by_eks: Option<&'a Roll>,
}

impl<'a> Growth<'a> {
    pub fn of_all(cx: Context<'a>, draft: &'a Draft, groups: &'a PlannedGroups) -> Vec<Self> {
        let changed = groups.declared.iter().filter(|group| group.is_changed);
        changed.filter_map(|group| Self::of(cx, draft, group)).collect()
    }

    fn of(cx: Context<'a>, draft: &'a Draft, group: &'a PlannedGroup) -> Option<Self> {
        let PlannedGroup { model, size, .. } = group;
        let (path, spec) = cx.cluster.groups().find(|(_, spec)| spec.name == model.name)?;
        let mut running = cx.live.groups.iter().filter(|it| it.sizes().is_some());
        let live = running.find(|it| it.actual_name == model.actual_name);
        let (mut surge, mut by_eks) = (None, None);
        for step in draft.steps() {
            match &step.op {
                Op::Group(GroupOp::On(on, _)) if on.name != model.actual_name => {}
                // EKS takes no node away until each zone has a new one.
                Op::Group(GroupOp::On(_, NodeOp::EksRoll(roll))) => {
                    let zones = group.zones.as_ref().map_or(1, |zones| zones.len());
                    let is_minimal =
                        model.config.update.update_strategy == Some(UpdateStrategy::Minimal);
                    (surge, by_eks) =
                        (if is_minimal { Some(0) } else { u32::try_from(zones).ok() }, Some(roll));
                }
                Op::Group(GroupOp::On(_, NodeOp::Roll { goal: Goal::Renew, terms })) => {
                    let has_it = live.is_some_and(LiveGroup::has_surge);
                    surge = Some(if has_it { 0 } else { terms.limits.surge_of(*size) });
                }
                _ => {}
            }
        }
        Some(Self {
            address: names::group_address(cx.name(), &model.name),
            size: *size,
            added: size.saturating_sub(live.map_or(0, LiveGroup::size)),
            is_rolled: surge.is_some(),
            surge: surge.unwrap_or(0).min(*size),
            path,
            spec,
            model,
            live,
            by_eks,
        })
    }

    pub fn launches(&self) -> bool {
        self.added > 0 || (self.is_rolled && self.size > 0)
    }
}
