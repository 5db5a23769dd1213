//! The sizes, labels, taints and update limits of a group that is edited. Others change these too,
//! the autoscaler above all, so keelctl sends only what the file has changed or has lost to drift.

use keelctl_plan::{Change, FieldChange};

use super::running::RunningGroup;
use crate::nodegroup::apply::{EksUpdate, NewSizes};
use crate::nodegroup::model::GroupConfig;
use crate::nodegroup::spec::{NodeGroup, Sizes, UpdateConfig};
use crate::stacks::drifted_tags;

/// The sizes that a live group should have, if the file's were `last` and the group's are `now`.
/// `desired` is set only if it has to be sent.
pub fn wanted_sizes(spec: &NodeGroup, last: Sizes, now: Sizes) -> Sizes {
    let file = spec.sizes();
    let edited = file.desired.filter(|_| file.desired != last.desired);
    // A bound that the file omits follows the file only when its default moves, and yields to the size.
    let size = edited.unwrap_or(now.size());
    let min =
        spec.min_size.unwrap_or(if file.min == last.min { now.min } else { file.min }.min(size));
    let max = spec
        .max_size
        .unwrap_or(if file.max == last.max { now.max } else { file.max }.max(size).max(min));
    let min = min.min(max);
    let bounded = now.size().clamp(min, max);
    Sizes { min, max, desired: edited.or((bounded != now.size()).then_some(bounded)) }
}

/// A group's in-place settings, three ways.
pub struct Configs {
    /// As the cloud has them, less the labels and taints that others added.
    pub now: GroupConfig,
    /// As the cloud will have them.
    pub result: GroupConfig,
    /// As the template will say them.
    pub template: GroupConfig,
    /// Whether the file's `desiredCapacity` is not the one last applied.
    pub is_size_edited: bool,
    /// Whether a killed run may have left the group at a size that no file asks for now.
    pub is_size_unsettled: bool,
}

/// Marks what in `change` hangs on the live size, which the autoscaler may move at any time.
pub fn with_sizes(mut change: Change, before: Sizes, after: Sizes) -> Change {
    let mark = |field: FieldChange| match field.path.as_str() {
        "desiredCapacity" => field.from_live_count(),
        _ => field,
    };
    change.fields = change.fields.into_iter().map(mark).collect();
    Change { capacity_lost: before.size().saturating_sub(after.size()), ..change }
}

impl Configs {
    pub fn of(group: &RunningGroup) -> Self {
        let spec = group.declared.spec;
        let (applied, wanted) = (&group.applied.config, &group.wanted.config);
        // A self-managed group's other settings are in its template alone.
        let live = group.live.eks().map_or(applied, |eks| &eks.config);
        let (last, settled) = (group.applied.memo.sizes, group.settled_sizes());
        let template = GroupConfig { scaling: wanted_sizes(spec, last, settled), ..wanted.clone() };

        let mut now = GroupConfig { scaling: group.sizes, ..live.clone() };
        now.labels
            .retain(|key, _| applied.labels.contains_key(key) || wanted.labels.contains_key(key));

        now.taints.retain(|taint| {
            applied.taints.iter().chain(&wanted.taints).any(|ours| ours.replaces(taint))
        });

        let never_set = spec.is_managed()
            && spec.update_config.is_none()
            && applied.update == UpdateConfig::default();
        let mut update = if never_set { live.update } else { wanted.update };
        // A strategy that no file ever named is someone else's.
        if spec
            .update_config
            .and_then(|it| it.update_strategy)
            .or(applied.update.update_strategy)
            .is_none()
        {
            update.update_strategy = live.update.update_strategy;
        }
        let result = GroupConfig {
            scaling: Sizes {
                desired: template.scaling.desired.or(settled.desired),
                ..template.scaling
            },
            update,
            ..wanted.clone()
        };
        let is_size_edited = group.is_size_edited();
        let template =
            GroupConfig { scaling: Sizes { desired: None, ..template.scaling }, ..template };
        let is_size_unsettled = group.unfinished_resize().is_some();
        Self { now, result, template, is_size_edited, is_size_unsettled }
    }

    /// Whether the template has to record something.
    pub fn need_template(&self, applied: &GroupConfig) -> bool {
        let applied =
            GroupConfig { scaling: Sizes { desired: None, ..applied.scaling }, ..applied.clone() };
        self.is_size_edited || (self.now != self.result && applied != self.template)
    }

    /// The sizes that have to be sent, if any do.
    pub fn new_sizes(&self) -> Option<NewSizes> {
        let (now, result) = (self.now.scaling, self.result.scaling);
        (now != result || self.is_size_unsettled).then(|| NewSizes {
            min: Some(result.min).filter(|min| *min != now.min),
            max: Some(result.max).filter(|max| *max != now.max),
            size: result.desired.filter(|_| self.is_size_edited || self.is_size_unsettled),
        })
    }

    pub fn nodes_lost(&self) -> u32 {
        self.now.scaling.size().saturating_sub(self.result.scaling.size())
    }

    /// What puts back the settings that have drifted. CloudFormation sends only what its template changes.
    pub fn drift(&self, applied: &GroupConfig) -> EksUpdate {
        let (now, result) = (&self.now, &self.result);
        EksUpdate {
            update: (now.update != result.update && applied.update == self.template.update)
                .then_some(result.update),
            labels: drifted_tags(&result.labels, &applied.labels, &now.labels),
            taints: &(&result.taints & &applied.taints) - &now.taints,
            ..EksUpdate::default()
        }
    }
}
