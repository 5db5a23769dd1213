//! Planning the edits that a group takes in place.

use keelctl_nodes::Goal;
use keelctl_plan::{Action, Address, Change, Fate, Input, Loss, StepId, count, listed};
use keelctl_stack::Tags;
use serde_json::Value;

use super::group::{Carried, Running};
use super::renewal::Renewal;
use super::resolve::{Declared, wanted_scaling};
use super::stacks::{drifted_tags, is_ours, retagged, tags_now};
use super::{Ground, Planner};
use crate::Op;
use crate::apply::{Adjustment, NodeOp, Tuning};
use crate::model::{Config, GroupModel, Pins};
use crate::names;
use crate::spec::{NodeGroup, Sizes, Taint, TaintEffect, UpdateConfig};
use crate::template::{self, LAUNCH_VERSION_OUTPUT};

/// A group's in-place settings, three ways.
struct Configs {
    /// As the cloud has them, less the labels and taints that others added.
    now: Config,
    /// As the cloud will have them.
    result: Config,
    /// As the template will say them.
    template: Config,
    /// Whether the file's `desiredCapacity` is not the one last applied.
    is_size_edited: bool,
}

impl Configs {
    fn of(spec: &NodeGroup, group: &Running<'_>) -> Self {
        let (applied, wanted) = (&group.applied.config, &group.wanted.config);
        // A self-managed group's other settings are in its template alone.
        let live = group.live.eks.as_ref().map_or(applied, |eks| &eks.config);
        let last = group.applied.memo.sizes;
        let template =
            Config { scaling: wanted_scaling(spec, last, group.sizes), ..wanted.clone() };

        let mut now = Config { scaling: group.sizes, ..live.clone() };
        now.labels
            .retain(|key, _| applied.labels.contains_key(key) || wanted.labels.contains_key(key));
        let is_same_slot = |a: &Taint, b: &Taint| (&a.key, a.effect) == (&b.key, b.effect);
        now.taints.retain(|taint| {
            applied.taints.iter().chain(&wanted.taints).any(|ours| is_same_slot(ours, taint))
        });

        let never_set = spec.is_managed()
            && spec.update_config.is_none()
            && applied.update == UpdateConfig::default();
        let result = Config {
            scaling: Sizes {
                desired: template.scaling.desired.or(group.sizes.desired),
                ..template.scaling
            },
            update: if never_set { live.update } else { wanted.update },
            ..wanted.clone()
        };
        let is_size_edited = spec.desired_capacity.is_some_and(|size| Some(size) != last.desired);
        let template = Config { scaling: Sizes { desired: None, ..template.scaling }, ..template };
        Self { now, result, template, is_size_edited }
    }

    /// Whether the template has to record something.
    fn need_template(&self, applied: &Config) -> bool {
        let applied =
            Config { scaling: Sizes { desired: None, ..applied.scaling }, ..applied.clone() };
        self.is_size_edited || (self.now != self.result && applied != self.template)
    }

    /// The sizes, and what has drifted: CloudFormation sends only what its template changes.
    fn adjustment(&self, applied: &Config, tags: Tags) -> Adjustment {
        let (now, result) = (&self.now, &self.result);
        let desired = result.scaling.desired.filter(|_| self.is_size_edited);
        Adjustment {
            scaling: (now.scaling != result.scaling).then_some(Sizes { desired, ..result.scaling }),
            update: (now.update != result.update && applied.update == self.template.update)
                .then_some(result.update),
            labels: drifted_tags(&result.labels, &applied.labels, &now.labels),
            taints: result
                .taints
                .intersection(&applied.taints)
                .filter(|taint| !now.taints.contains(taint))
                .cloned()
                .collect(),
            tags,
        }
    }
}

/// All that is decided of one group's edit.
struct Edit<'e, 'a> {
    group: &'e Running<'a>,
    address: Address,
    configs: Configs,
    /// What the template says once the sizes are recorded, and at the end.
    resized: GroupModel,
    next: GroupModel,
    edits_launch: bool,
    is_adopted: bool,
    /// Whether eksctl's update policy has to go.
    disarms: bool,
    drifted: Tags,
    tuning: Tuning,
    renewal: Option<Renewal>,
}

impl Edit<'_, '_> {
    /// New bounds reach the group before its template. Unlike a new `desiredCapacity`, they would
    /// then leave no sign that the template is still owed.
    fn marks_resize(&self) -> bool {
        let Configs { now, result, is_size_edited, .. } = &self.configs;
        now.scaling != result.scaling && !is_size_edited && self.resized != self.group.applied
    }

    fn updates_stack(&self) -> bool {
        (GroupModel { memo: self.resized.memo.clone(), ..self.next.clone() }) != self.resized
            || self.is_adopted
    }
}

impl<'a> Planner<'a> {
    pub(super) fn edit_group(
        &mut self,
        ground: &Ground,
        declared: Declared<'_>,
        group: &Running<'a>,
    ) -> Carried {
        let stack = &group.live.stack;
        self.draft.templates.insert(stack.name.clone(), self.template_of(stack));
        let edit = self.decide_edit(ground, declared, group);
        let result = GroupModel { config: edit.configs.result.clone(), ..group.wanted.clone() };
        let change = self.describe_edit(ground, &edit, &result);
        let key = self.import_key(&group.wanted);
        let last = if change.fields.is_empty() && change.notes.is_empty() {
            None
        } else {
            self.change(change);
            self.edit_steps(ground, edit, key)
        };
        Carried { size: result.config.scaling.size(), model: result, last, role: None }
    }

    fn decide_edit<'e>(
        &mut self,
        ground: &Ground,
        declared: Declared<'_>,
        group: &'e Running<'a>,
    ) -> Edit<'e, 'a> {
        let Running { live, applied, wanted, .. } = group;
        let configs = Configs::of(declared.spec, group);
        let is_adopted = !is_ours(&live.stack, self.cluster.name());
        let is_armed = template::is_armed(&self.template_of(&live.stack));
        let (fleet_now, tuning) = group.fleet_drift();
        let mut next = GroupModel {
            config: configs.template.clone(),
            pins: applied.pins.clone(),
            ..wanted.clone()
        };
        if fleet_now == wanted.fleet && applied.fixed.is_managed() {
            next.fleet = applied.fleet.clone();
        }
        let but_role = GroupModel {
            config: applied.config.clone(),
            role: applied.role.clone(),
            memo: applied.memo.clone(),
            ..next.clone()
        };
        let touches_group = configs.need_template(&applied.config)
            || live.is_left_resizing()
            || but_role != *applied
            || is_adopted
            || (is_armed && applied.role != wanted.role);
        // An edit of the role alone leaves the group as it is.
        if !touches_group {
            next.config = applied.config.clone();
            next.memo.sizes = applied.memo.sizes;
        }
        let mut resized = applied.clone();
        (resized.config.scaling, resized.memo.sizes) = (next.config.scaling, next.memo.sizes);
        let site = ground.site();
        let edits_launch = template::launch_data(&resized.render(&site))
            != template::launch_data(&next.render(&site));
        let size = configs.result.scaling.size();
        Edit {
            renewal: self.renewal(ground, declared, group, (edits_launch, size)),
            drifted: live
                .eks
                .as_ref()
                .map(|eks| drifted_tags(&wanted.tags, &applied.tags, &eks.tags))
                .unwrap_or_default(),
            address: self.group_address(&wanted.name),
            disarms: is_armed && touches_group,
            group,
            configs,
            resized,
            next,
            edits_launch,
            is_adopted,
            tuning,
        }
    }

    fn describe_edit(&self, ground: &Ground, edit: &Edit<'_, '_>, result: &GroupModel) -> Change {
        let (Running { live, applied, wanted, .. }, configs) = (edit.group, &edit.configs);
        let mut now = GroupModel {
            config: configs.now.clone(),
            fleet: edit.group.fleet_drift().0,
            ..applied.clone()
        };
        if let Some(eks) = &live.eks {
            now.tags = tags_now(&applied.tags, &edit.drifted, &eks.tags);
            now.pins = Pins {
                launch_version: wanted
                    .pins
                    .launch_version
                    .and(eks.launch_template.as_ref().map(|(_, version)| *version)),
                release: wanted.pins.release.as_ref().and(eks.release.clone()),
            };
        }
        let fields = now.fields(&ground.layout, true).diff(&result.fields(&ground.layout, true));
        let mut change = Change::new(edit.address.clone(), Action::Update).with_fields(fields);
        if let Some(renewal) = &edit.renewal {
            change.fields.extend(renewal.fields.clone());
            change.notes.push(renewal.note.clone());
        }
        let (size, new_size) = (configs.now.scaling.size(), configs.result.scaling.size());
        let mut note = |applies: bool, text: String| change.notes.extend(applies.then_some(text));
        note(
            configs.is_size_edited && size == new_size,
            format!("desiredCapacity {size} is recorded; the group has that size already"),
        );
        note(
            live.eks.is_none() && new_size < size,
            format!(
                "{} drained and removed",
                count(size.saturating_sub(new_size) as usize, "node")
            ),
        );
        note(
            live.eks.is_some() && new_size < size,
            format!(
                "EKS removes {}, and keeps to no disruption budget for that",
                count(size.saturating_sub(new_size) as usize, "node")
            ),
        );
        let lifetimes = [applied, wanted].map(|it| it.fleet.max_instance_lifetime);
        note(
            matches!(lifetimes, [old, Some(new)] if old.is_none_or(|old| new < old)),
            "AWS replaces nodes that reach the lifetime, with no drain".to_owned(),
        );
        note(edit.is_adopted, format!("stack {} is adopted, and gets our tags", live.stack.name));
        note(
            edit.disarms,
            "eksctl's rolling-update policy is removed first, as CloudFormation does not drain"
                .to_owned(),
        );
        note(
            live.is_left_draining(),
            "the nodes that an unfinished drain cordoned are put back".to_owned(),
        );
        note(live.is_left_resizing(), "the sizes of an unfinished edit are recorded".to_owned());
        let has_unused_group = !edit.edits_launch
            && template::drop_unused_ssh_group(&mut self.template_of(&live.stack));
        note(has_unused_group, "the SSH security group of earlier nodes is removed".to_owned());
        let mut new_taints = result.config.taints.difference(&now.config.taints);
        let evicts =
            live.eks.is_some() && new_taints.any(|taint| taint.effect == TaintEffect::NoExecute);
        note(
            evicts,
            "a NoExecute taint evicts the running pods that do not tolerate it".to_owned(),
        );
        let essentials = applied.role.essentials_lost_in(&wanted.role);
        if !essentials.is_empty() {
            note(true, "attachPolicyARNs takes the place of the default policies".to_owned());
            let what = format!("running nodes' access by {}", listed(essentials));
            change.destroys.push(Loss::new(edit.address.join("role"), what, Fate::Removed));
        }
        change
    }

    /// Gives the last of them.
    fn edit_steps(
        &mut self,
        ground: &Ground,
        mut edit: Edit<'_, 'a>,
        key: Option<StepId>,
    ) -> Option<StepId> {
        let (Running { live, applied, wanted, .. }, address) = (edit.group, edit.address.clone());
        let (name, stack, site) = (&live.actual_name, &live.stack, ground.site());
        let mut last = self.adjust_group(ground, &edit);
        // While the template holds a size, any rollback sends it and undoes the autoscaler's work. So
        // it goes first, in an update that changes nothing in the cloud and has no reason to fail.
        if edit.resized != *applied || edit.disarms {
            let rendered = edit.resized.render(&site);
            let mut template = self.patched(&address, stack, &applied.render(&site), &rendered);
            template::disarm(&mut template, &rendered);
            let title =
                if edit.disarms { "remove the update policy of" } else { "record sizes of" };
            last = Some(self.update_stack(
                format!("{title} {name}"),
                Vec::from_iter(last),
                (&address, stack),
                template,
                None,
            ));
        }
        if edit.marks_resize() || live.is_left_resizing() {
            let op = Op::Nodes { pool: self.pool(live), op: NodeOp::MarkResize(false) };
            last = Some(self.step(format!("finish resizing {name}"), last, op));
        }
        if edit.updates_stack() {
            let mut tags = retagged(stack.tags.clone(), &applied.tags, &edit.next.tags);
            if edit.is_adopted {
                tags.extend(names::group_stack_tags(self.cluster.name(), wanted));
            }
            let template = self.edited_template(ground, &edit);
            let after = last
                .into_iter()
                .chain(key)
                .chain(self.support(ground, wanted, Some(applied)))
                .collect();
            let step = self.update_stack(
                format!("update node group {name}"),
                after,
                (&address, stack),
                template,
                Some(tags),
            );
            if let Some(version) = edit
                .renewal
                .as_mut()
                .and_then(Renewal::launch_version)
                .filter(|_| wanted.launch.is_some())
            {
                *version =
                    Input::Output { step: step.clone(), name: LAUNCH_VERSION_OUTPUT.to_owned() };
            }
            last = Some(step);
        }
        if let Some(renewal) = edit.renewal {
            let after = last.into_iter().chain(self.admit_running(ground, edit.group));
            last = Some(self.step(
                format!("roll nodes of {name}"),
                after.collect::<Vec<_>>(),
                renewal.op,
            ));
        }
        let mut tidy = self.template_of(stack);
        if template::drop_unused_ssh_group(&mut tidy) {
            last = Some(self.update_stack(
                format!("remove old SSH access to {name}"),
                Vec::from_iter(last),
                (&address, stack),
                tidy,
                None,
            ));
        }
        last
    }

    /// The steps that go around the stack, and before it.
    fn adjust_group(&mut self, ground: &Ground, edit: &Edit<'_, 'a>) -> Option<StepId> {
        let Running { live, applied, wanted, .. } = edit.group;
        let (name, pool, limits) = (&live.actual_name, self.pool(live), self.limits(wanted));
        let adjustment = edit.configs.adjustment(&applied.config, edit.drifted.clone());
        let mut ops: Vec<(&str, Op)> = Vec::new();
        let on_nodes = |op| Op::Nodes { pool: pool.clone(), op };
        if live.is_left_draining() {
            self.draft.needs_kubernetes(&edit.address, "its nodes would be uncordoned");
            ops.push(("put back nodes of", on_nodes(NodeOp::Restore)));
        }
        if edit.tuning != Tuning::default() {
            ops.push((
                "tune the Auto Scaling group of",
                on_nodes(NodeOp::Tune(edit.tuning.clone())),
            ));
        }
        // A stack update sends the maximum, and Auto Scaling would then drop the surge undrained.
        if live.has_surge()
            && (adjustment.scaling.is_some() || edit.updates_stack() || edit.resized != *applied)
        {
            ops.push((
                "end the unfinished roll of",
                on_nodes(NodeOp::Renew { goal: Goal::Trim { size: None }, limits }),
            ));
        }
        if edit.marks_resize() {
            ops.push(("begin resizing", on_nodes(NodeOp::MarkResize(true))));
        }
        match adjustment.scaling {
            Some(sizes) if !live.is_managed => {
                if edit.configs.result.scaling.size() < edit.group.sizes.size() {
                    self.draft
                        .needs_kubernetes(&edit.address, "some of its nodes would be drained");
                }
                ops.push(("resize", on_nodes(NodeOp::Resize { sizes, limits })));
            }
            _ if adjustment == Adjustment::default() => {}
            scaling => {
                let op = Op::AdjustGroup {
                    cluster: pool.cluster.clone(),
                    group: name.clone(),
                    adjustment,
                };
                ops.push((if scaling.is_some() { "resize" } else { "restore settings of" }, op));
            }
        }
        ops.into_iter().fold(ground.ready.clone(), |last, (verb, op)| {
            Some(self.step(format!("{verb} {name}"), last, op))
        })
    }

    fn edited_template(&mut self, ground: &Ground, edit: &Edit<'_, 'a>) -> Value {
        let (Running { live, applied, .. }, site) = (edit.group, ground.site());
        let deployed = self.template_of(&live.stack);
        let after = edit.next.render_after(&site, Some(applied));
        let mut template =
            self.patched(&edit.address, &live.stack, &edit.resized.render(&site), &after);
        let ssh = |group: &GroupModel| group.launch.as_ref().and_then(|launch| launch.ssh.clone());
        if ssh(applied) != ssh(&edit.next) {
            template::keep_other_rules(&mut template, &deployed, ssh(&edit.next).as_ref());
        }
        if applied.instance_types() != edit.next.instance_types() {
            template::order_instance_types(&mut template, &after);
        }
        if let Some((_, version)) = live
            .eks
            .as_ref()
            .and_then(|eks| eks.launch_template.as_ref())
            .filter(|_| edit.edits_launch)
        {
            template::hold_nodes(&mut template, &deployed, *version);
        }
        template
    }
}
