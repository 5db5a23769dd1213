//! Planning the edits that a group takes in place.

use keelctl_nodes::{Goal, Terms};
use keelctl_plan::{
    Action, Address, Change, Fate, FieldChange, Input, Loss, StepId, count, listed,
};
use keelctl_stack::Tags;
use serde_json::Value;

use super::group::{Carried, Running};
use super::pods::{Members, Reach};
use super::renewal::Renewal;
use super::resolve::{Declared, wanted_scaling};
use crate::apply::Op;
use crate::control_plane::planned::PlannedCluster;
use crate::names;
use crate::nodegroup::apply::group::Adjustment;
use crate::nodegroup::apply::node_op::NodeOp;
use crate::nodegroup::apply::resize::{NewSizes, Resize};
use crate::nodegroup::apply::tuning::Tuning;
use crate::nodegroup::model::group::{Config, GroupModel, Pins};
use crate::nodegroup::model::resize::ResizeIntent;
use crate::nodegroup::spec::group::{NodeGroup, Sizes};
use crate::nodegroup::spec::nested::UpdateConfig;
use crate::nodegroup::spec::taint::{Taint, TaintEffect};
use crate::nodegroup::template::managed::LAUNCH_VERSION_OUTPUT;
use crate::plan::Planner;
use crate::stacks::{drifted_tags, is_ours, retagged, tags_now};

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
    /// Whether a killed run may have left the group at a size that no file asks for now.
    is_size_unsettled: bool,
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
    fn of(spec: &NodeGroup, group: &Running<'_>) -> Self {
        let (applied, wanted) = (&group.applied.config, &group.wanted.config);
        // A self-managed group's other settings are in its template alone.
        let live = group.live.eks.as_ref().map_or(applied, |eks| &eks.config);
        let (last, settled) = (group.applied.memo.sizes, group.settled_sizes());
        let template = Config { scaling: wanted_scaling(spec, last, settled), ..wanted.clone() };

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
                desired: template.scaling.desired.or(settled.desired),
                ..template.scaling
            },
            update: if never_set { live.update } else { wanted.update },
            ..wanted.clone()
        };
        let is_size_edited = spec.desired_capacity.is_some_and(|size| Some(size) != last.desired);
        let template = Config { scaling: Sizes { desired: None, ..template.scaling }, ..template };
        let is_size_unsettled = group.unfinished_resize().is_some();
        Self { now, result, template, is_size_edited, is_size_unsettled }
    }

    /// Whether the template has to record something.
    fn need_template(&self, applied: &Config) -> bool {
        let applied =
            Config { scaling: Sizes { desired: None, ..applied.scaling }, ..applied.clone() };
        self.is_size_edited || (self.now != self.result && applied != self.template)
    }

    /// The sizes that have to be sent, if any do.
    fn new_sizes(&self) -> Option<NewSizes> {
        let (now, result) = (self.now.scaling, self.result.scaling);
        (now != result || self.is_size_unsettled).then(|| NewSizes {
            min: Some(result.min).filter(|min| *min != now.min),
            max: Some(result.max).filter(|max| *max != now.max),
            size: result.desired.filter(|_| self.is_size_edited || self.is_size_unsettled),
        })
    }

    fn nodes_lost(&self) -> u32 {
        self.now.scaling.size().saturating_sub(self.result.scaling.size())
    }

    /// What has drifted: CloudFormation sends only what its template changes.
    fn adjustment(&self, applied: &Config, tags: Tags) -> Adjustment {
        let (now, result) = (&self.now, &self.result);
        Adjustment {
            sizes: NewSizes::default(),
            repair: None,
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
    /// What to record before the sizes are sent, if the template is then still owed.
    fn resize_intent(&self) -> Option<ResizeIntent> {
        let (group, Configs { now, result, .. }) = (self.group, &self.configs);
        let before = group.settled_sizes();
        let [a, b, c] = [before, now.scaling, result.scaling].map(Sizes::size);
        let span = (a.min(b).min(c), a.max(b).max(c));
        let resizes = now.scaling != result.scaling || group.live.is_left_resizing();
        (resizes && self.resized != group.applied).then_some(ResizeIntent {
            recorded: group.applied.memo.sizes,
            before,
            span,
        })
    }

    /// The taints that a managed group's running nodes get, and that throw pods off them.
    fn evicting_taints(&self) -> Vec<keelctl_nodes::Taint> {
        let Configs { now, result, .. } = &self.configs;
        let has_nodes = self.group.live.is_managed && now.scaling.size() > 0;
        let new = result.taints.difference(&now.taints);
        new.filter(|it| has_nodes && it.effect == TaintEffect::NoExecute).map(Into::into).collect()
    }

    /// What it does to the pods of which nodes.
    fn disruptions(&self) -> Vec<(Members, Reach)> {
        let Configs { now, result, .. } = &self.configs;
        let (live, taints) = (self.group.live, self.evicting_taints());
        let is_relabelled = (&now.labels, &now.taints) != (&result.labels, &result.taints);
        let on_all = [
            live.has_surge().then(|| Reach::Surge(now.scaling.size())),
            (self.configs.nodes_lost() > 0).then(|| Reach::Beyond(result.scaling.size())),
            (!taints.is_empty()).then_some(Reach::Taints(taints)),
            (is_relabelled && self.renewal.is_none()).then_some(Reach::Nothing),
        ];
        let rolled = self.renewal.iter().map(|it| (it.members.clone(), Reach::All));
        rolled.chain(on_all.into_iter().flatten().map(|it| (Members::of(live), it))).collect()
    }

    fn updates_stack(&self) -> bool {
        (GroupModel { memo: self.resized.memo.clone(), ..self.next.clone() }) != self.resized
            || self.is_adopted
    }
}

impl<'a> Planner<'a> {
    pub fn edit_group(
        &mut self,
        ground: &PlannedCluster,
        declared: Declared<'_>,
        group: &Running<'a>,
    ) -> Carried {
        let stack = &group.live.stack;
        self.draft.templates.insert(stack.name.clone(), self.draft.template_of(stack));
        let edit = self.decide_edit(ground, declared, group);
        let result = GroupModel { config: edit.configs.result.clone(), ..group.wanted.clone() };
        let change = self.describe_edit(ground, &edit, &result);
        let lost = listed(group.lost_subnets(&ground.layout));
        if !lost.is_empty() {
            let message = format!(
                "{lost} of its stack was taken from its Auto Scaling group; put that back, or give the file the subnets that it has"
            );
            self.draft.not_checked(&edit.address, message);
        }
        let key = self.import_key(&group.wanted);
        let last = if change.fields.is_empty() && change.notes.is_empty() {
            None
        } else {
            self.change(change);
            for (members, reach) in edit.disruptions() {
                self.draft.disrupt(&edit.address, members, reach);
            }
            self.edit_steps(ground, edit, key)
        };
        Carried { size: result.config.scaling.size(), model: result, last, role: None }
    }

    fn decide_edit<'e>(
        &mut self,
        ground: &PlannedCluster,
        declared: Declared<'_>,
        group: &'e Running<'a>,
    ) -> Edit<'e, 'a> {
        let Running { live, applied, wanted, .. } = group;
        let configs = Configs::of(declared.spec, group);
        let is_adopted = !is_ours(&live.stack, self.cluster.name());
        let is_armed =
            crate::nodegroup::template::group::is_armed(&self.draft.template_of(&live.stack));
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
        let edits_launch = crate::nodegroup::template::launch::launch_data(&resized.render(&site))
            != crate::nodegroup::template::launch::launch_data(&next.render(&site));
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

    fn describe_edit(
        &self,
        ground: &PlannedCluster,
        edit: &Edit<'_, '_>,
        result: &GroupModel,
    ) -> Change {
        let (Running { live, applied, wanted, .. }, configs) = (edit.group, &edit.configs);
        let mut now = GroupModel {
            config: configs.now.clone(),
            fleet: edit.group.fleet_drift().0,
            ..applied.clone()
        };
        if let Some(eks) = &live.eks {
            now.repair = edit.group.repair_drift().map_or(now.repair, |(live, _)| live);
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
        let change = Change::new(edit.address.clone(), Action::Update).with_fields(fields);
        let mut change = with_sizes(change, configs.now.scaling, configs.result.scaling);
        change.fields.extend(edit.group.launch_drift());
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
        let lost = count(configs.nodes_lost() as usize, "node");
        note(new_size < size, format!("{lost} drained and removed"));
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
        note(live.is_left_resizing(), "an unfinished resize is brought to an end".to_owned());
        let has_unused_group = !edit.edits_launch
            && crate::nodegroup::template::security::drop_unused_ssh_group(
                &mut self.draft.template_of(&live.stack),
            );
        note(has_unused_group, "the SSH security group of earlier nodes is removed".to_owned());
        note(
            !edit.evicting_taints().is_empty(),
            "pods that do not tolerate the NoExecute taint are drained first".to_owned(),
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
        ground: &PlannedCluster,
        mut edit: Edit<'_, 'a>,
        key: Option<StepId>,
    ) -> Option<StepId> {
        let (Running { live, applied, wanted, .. }, address) = (edit.group, edit.address.clone());
        let (name, stack, site) = (&live.actual_name, &live.stack, ground.site());
        let (pool, is_cleared) = (self.pool(live), !edit.evicting_taints().is_empty());
        let on_nodes = |op| Op::Nodes { pool: pool.clone(), op };
        let unrecorded = edit.tuning.split_off_unrecorded(&applied.fleet);
        let mut last = self.adjust_group(ground, &edit);
        // While the template holds a size, any rollback sends it and undoes the autoscaler's work. So
        // it goes first, in an update that changes nothing in the cloud and has no reason to fail.
        if edit.resized != *applied || edit.disarms {
            let rendered = edit.resized.render(&site);
            let mut template =
                self.draft.patched(&address, stack, &applied.render(&site), &rendered);
            crate::nodegroup::template::group::disarm(&mut template, &rendered);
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
        if edit.resize_intent().is_some() || live.is_left_resizing() {
            let op = on_nodes(NodeOp::MarkResize(None));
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
        // A roll takes the launch template's version from the update, so it must name that step.
        let updated = last.clone();
        if is_cleared {
            last = Some(self.step(format!("uncordon {name}"), last, on_nodes(NodeOp::Restore)));
        }
        if unrecorded != Tuning::default() {
            let title = format!("add to the Auto Scaling group of {name}");
            last = Some(self.step(title, last, on_nodes(NodeOp::Tune(unrecorded))));
        }
        if let Some(renewal) = edit.renewal {
            let earlier = updated.filter(|step| Some(step) != last.as_ref());
            let after =
                last.into_iter().chain(earlier).chain(self.admit_running(ground, edit.group));
            last = Some(self.step(
                format!("roll nodes of {name}"),
                after.collect::<Vec<_>>(),
                renewal.op,
            ));
        }
        let mut tidy = self.draft.template_of(stack);
        if crate::nodegroup::template::security::drop_unused_ssh_group(&mut tidy) {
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
    fn adjust_group(&mut self, ground: &PlannedCluster, edit: &Edit<'_, 'a>) -> Option<StepId> {
        let Running { live, applied, wanted, .. } = edit.group;
        let (name, pool, terms) =
            (&live.actual_name, self.pool(live), Terms::from(&self.limits(wanted)));
        let mut settings = edit.configs.adjustment(&applied.config, edit.drifted.clone());
        settings.repair = edit.group.repair_drift().map(|(_, wanted)| wanted);
        let (sizes, taints) = (edit.configs.new_sizes(), edit.evicting_taints());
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
        if live.has_surge() && (sizes.is_some() || edit.updates_stack() || edit.resized != *applied)
        {
            let op = NodeOp::Renew { goal: Goal::Trim { size: None }, terms: terms.clone() };
            ops.push(("end the unfinished roll of", on_nodes(op)));
        }
        if let Some(intent) = edit.resize_intent() {
            ops.push(("begin resizing", on_nodes(NodeOp::MarkResize(Some(intent.to_string())))));
        }
        if let Some(sizes) = sizes {
            let most_lost = edit.configs.nodes_lost();
            if most_lost > 0 {
                self.draft.needs_kubernetes(&edit.address, "some of its nodes would be drained");
            }
            let settings = if taints.is_empty() {
                std::mem::take(&mut settings)
            } else {
                Adjustment::default()
            };
            let resize = Resize { sizes, most_lost, settings, terms: terms.clone() };
            ops.push(("resize", on_nodes(NodeOp::Resize(Box::new(resize)))));
        }
        if !taints.is_empty() {
            self.draft.needs_kubernetes(&edit.address, "a taint would evict some of its pods");
            ops.push(("drain for the taint of", on_nodes(NodeOp::Drain { taints, terms })));
        }
        if settings != Adjustment::default() {
            let (cluster, group) = (pool.cluster.clone(), name.clone());
            ops.push((
                "restore settings of",
                Op::AdjustGroup { cluster, group, adjustment: settings },
            ));
        }
        ops.into_iter().fold(ground.ready.clone(), |last, (verb, op)| {
            Some(self.step(format!("{verb} {name}"), last, op))
        })
    }

    fn edited_template(&mut self, ground: &PlannedCluster, edit: &Edit<'_, 'a>) -> Value {
        let (Running { live, applied, .. }, site) = (edit.group, ground.site());
        let deployed = self.draft.template_of(&live.stack);
        let after = edit.next.render_after(&site, Some(applied));
        let mut template =
            self.draft.patched(&edit.address, &live.stack, &edit.resized.render(&site), &after);
        let ssh = |group: &GroupModel| group.launch.as_ref().and_then(|launch| launch.ssh.clone());
        if ssh(applied) != ssh(&edit.next) {
            crate::nodegroup::template::security::keep_other_rules(
                &mut template,
                &deployed,
                ssh(&edit.next).as_ref(),
            );
        }
        if applied.instance_types() != edit.next.instance_types() {
            crate::nodegroup::template::self_managed::order_instance_types(&mut template, &after);
        }
        if let Some((_, version)) = live
            .eks
            .as_ref()
            .and_then(|eks| eks.launch_template.as_ref())
            .filter(|_| edit.edits_launch)
        {
            crate::nodegroup::template::managed::hold_nodes(&mut template, &deployed, *version);
        }
        template
    }
}
