//! Handing a group's work over to its successor, and removing what it leaves.

use keelctl_plan::{Action, Address, Change, FieldChange, Loss, StepId, count};
use keelctl_stack::Effect;
use serde_json::Value;

use super::group::Running;
use super::{Ground, Planner};
use crate::Op;
use crate::apply::Adjustment;
use crate::model::GroupModel;
use crate::names::tag;
use crate::observe::{EksGroup, LiveGroup};
use crate::template::{self, is_own_group_resource};

impl Running<'_> {
    /// The labels, taints and tags that others gave it.
    fn additions(&self) -> Adjustment {
        let (live, ours) = (self.eks, [&self.applied, &self.wanted]);
        let mut theirs = Adjustment {
            labels: live.config.labels.clone(),
            taints: live.config.taints.clone(),
            tags: live.tags.clone(),
            ..Adjustment::default()
        };
        theirs.labels.retain(|key, _| {
            !tag::is_reserved(key) && ours.iter().all(|it| !it.config.labels.contains_key(key))
        });
        theirs.taints.retain(|taint| {
            ours.iter()
                .flat_map(|it| &it.config.taints)
                .all(|it| (&it.key, it.effect) != (&taint.key, taint.effect))
        });
        theirs.tags.retain(|key, _| {
            !tag::is_reserved(key)
                && !key.starts_with("aws:")
                && ours.iter().all(|it| !it.tags.contains_key(key))
        });
        theirs
    }
}

impl<'a> Planner<'a> {
    /// A successor's template is the old one patched, so that what was added by hand carries over.
    pub(super) fn succession(
        &mut self,
        ground: &Ground,
        old: &Running<'a>,
        model: &GroupModel,
        lists_types: bool,
    ) -> (Change, Value) {
        let (address, layout) = (self.group_address(&model.name), &ground.layout);
        let mut template = self.patched(
            &address,
            &old.live.stack,
            &old.applied.render(layout),
            &model.render(layout),
        );
        template::start_afresh(&mut template, &model.render(layout));

        let mut now = old.applied.clone();
        now.config.scaling = old.eks.config.scaling;
        let nodes = count(old.eks.size() as usize, "node");
        let mut change = Change::new(address, Action::Replace)
            .with_fields(now.fields(layout, lists_types).diff(&model.fields(layout, lists_types)))
            .note(format!(
                "{} first, on the newest AMI; then {} and its {nodes} removed",
                model.actual_name, old.eks.name
            ))
            .note("the node role's ARN and the eks.amazonaws.com/nodegroup label change");
        let behind = old.eks.version.filter(|version| *version != ground.version);
        change.fields.extend(behind.map(|version| {
            FieldChange::new("version", version.to_string(), ground.version.to_string())
        }));
        if old.additions() != Adjustment::default() {
            change
                .notes
                .push("the labels, taints and tags that others added are copied over".to_owned());
        }
        (change, template)
    }

    /// Gives `heir` what others added to `old`.
    pub(super) fn pass_on_additions(
        &mut self,
        old: &Running<'a>,
        heir: &str,
        after: Option<StepId>,
    ) -> Option<StepId> {
        let adjustment = old.additions();
        if adjustment == Adjustment::default() {
            return after;
        }
        let op = Op::AdjustGroup {
            cluster: self.cluster.name().to_owned(),
            group: heir.to_owned(),
            adjustment,
        };
        Some(self.step(format!("copy others' settings from {}", old.eks.name), after, op))
    }

    /// What deleting a group's stack would lose of the resources that were added to it by hand.
    pub(super) fn foreign_losses(&self, group: &LiveGroup) -> Vec<Loss> {
        let stack = &group.stack.name;
        let remains = self
            .seen
            .remains
            .get(stack)
            .into_iter()
            .flatten()
            .filter(|it| !is_own_group_resource(&it.logical_id));
        let effects =
            Effect::between(self.seen.templates.get(stack).unwrap_or(&Value::Null), &Value::Null);
        let deployed = effects.iter().filter(|effect| !is_own_group_resource(&effect.path));
        remains
            .filter_map(|it| it.loss(stack))
            .chain(deployed.filter_map(|effect| effect.loss(stack)))
            .collect()
    }

    /// Removes a stack that no longer carries its group, once the one that does is Ready.
    pub(super) fn retire(
        &mut self,
        address: &Address,
        old: &LiveGroup,
        ready: &StepId,
        is_shown: bool,
    ) {
        if !is_shown {
            let nodes = count(old.eks.as_ref().map_or(0, EksGroup::size) as usize, "node");
            let note = format!(
                "{}, {}; {nodes} removed",
                old.actual_name,
                if old.stack.status.is_failed() {
                    format!("whose stack is {}", old.stack.status)
                } else {
                    "left from an unfinished replacement".to_owned()
                }
            );
            self.change(Change::new(address.clone(), Action::Delete).note(note));
        }
        let destroys = self.foreign_losses(old);
        if let Some(change) =
            self.draft.section.changes.iter_mut().rfind(|change| change.address == *address)
        {
            change.destroys.extend(destroys);
        }
        if old.eks.is_some() {
            self.draft.remove_nodes(address);
        }
        self.delete_stack(
            format!("delete node group {}", old.actual_name),
            vec![ready.clone()],
            &old.stack,
        );
    }
}
