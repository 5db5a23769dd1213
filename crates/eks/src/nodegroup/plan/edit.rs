//! Plans the edits that a group takes in place.
//!
//! An edit is decided first, then described, and only then turned into steps. Sizes and repairs of
//! drift go through the EKS and Auto Scaling APIs, and everything else through the stack.

use keelctl_asg::Settings;
use keelctl_nodes::{DrainTerms, Goal};
use keelctl_plan::{Action, Address, Change, Fate, Input, Loss, Shown, StepId, count, listed};
use keelctl_stack::{LiveStack, Tags};
use serde_json::Value;

use super::access::{NodeAccess, admit_group};
use super::config::{Configs, with_sizes};
use super::evictions::{Evicted, Members};
use super::inputs::Inputs;
use super::lookup::role_of;
use super::roll::{self, PlannedRoll};
use super::running::{PlannedStack, RunningGroup};
use super::{keys, support, tags};
use crate::Draft;
use crate::network::Layout;
use crate::nodegroup::apply::retag::Retag;
use crate::nodegroup::apply::{AsgUpdate, EksUpdate, GroupRef, NodeOp, Resize};
use crate::nodegroup::model::{ByKind, GroupModel, Managed, Pins, ResizeIntent};
use crate::nodegroup::spec::{GroupKind, Sizes, TaintEffect};
use crate::nodegroup::template::ids::LAUNCH_VERSION_OUTPUT;
use crate::nodegroup::template::launch::launch_data;
use crate::nodegroup::template::patching::{
    drop_unused_ssh_group, has_update_policy, hold_nodes, order_instance_types,
    remove_update_policy,
};
use crate::nodegroup::template::record::ClusterInfo;
use crate::nodegroup::template::security::keep_other_rules;
use crate::stacks::{drifted_tags, is_ours, retagged, tags_now};

/// All that is decided of one group's edit.
pub(super) struct Edit<'e> {
    group: &'e RunningGroup<'e>,
    address: Address,
    pub configs: Configs,
    /// What the template says once the sizes are recorded, and at the end.
    resized: GroupModel,
    next: GroupModel,
    edits_launch: bool,
    is_adopted: bool,
    /// Whether eksctl's update policy has to go.
    drops_update_policy: bool,
    /// The tags that EKS no longer has as the template gave them.
    drifted: Tags,
    /// What goes to a managed group through the EKS API, beside its sizes.
    pub settings: EksUpdate,
    asg_repair: AsgUpdate,
    retag: Option<Retag>,
    pub roll: Option<PlannedRoll>,
}

impl<'e> Edit<'e> {
    /// The edit of a group that has no stack. Its `settings` are for the caller to fill in.
    pub fn stackless(inputs: Inputs, draft: &mut Draft, group: &'e RunningGroup) -> Self {
        let configs = Configs::of(group);
        Self {
            roll: roll::by_eks(inputs, draft, group, false, configs.result.scaling.size()),
            address: inputs.address(&group.wanted.name),
            resized: group.applied.clone(),
            next: group.applied.clone(),
            edits_launch: false,
            is_adopted: false,
            drops_update_policy: false,
            drifted: Tags::new(),
            settings: EksUpdate::default(),
            asg_repair: group.asg_drift().1,
            retag: None,
            configs,
            group,
        }
    }
}

impl Edit<'_> {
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
    pub fn evicting_taints(&self) -> Vec<keelctl_nodes::Taint> {
        let Configs { now, result, .. } = &self.configs;
        let has_nodes = self.group.live.is_managed() && now.scaling.size() > 0;
        let new = result.taints.difference(&now.taints);
        new.filter(|it| has_nodes && it.effect == TaintEffect::NoExecute).map(Into::into).collect()
    }

    /// What it does to the pods of which nodes.
    pub fn evictions(&self) -> Vec<(Members, Evicted)> {
        let Configs { now, result, .. } = &self.configs;
        let (live, taints) = (self.group.live, self.evicting_taints());
        let is_relabelled = (&now.labels, &now.taints) != (&result.labels, &result.taints);
        let on_all = [
            live.has_surge().then(|| Evicted::Surge(now.scaling.size())),
            (self.configs.nodes_lost() > 0).then(|| Evicted::Beyond(result.scaling.size())),
            (!taints.is_empty()).then_some(Evicted::Taints(taints)),
            (is_relabelled && self.roll.is_none()).then_some(Evicted::Nothing),
        ];
        let rolled = self.roll.iter().map(|it| (it.members.clone(), Evicted::All));
        rolled.chain(on_all.into_iter().flatten().map(|it| (Members::of(live), it))).collect()
    }

    fn updates_stack(&self) -> bool {
        (GroupModel { memo: self.resized.memo.clone(), ..self.next.clone() }) != self.resized
            || self.is_adopted
            || self.edits_launch
    }
}

pub fn plan(
    inputs: Inputs,
    draft: &mut Draft,
    access: &mut dyn NodeAccess,
    group: &RunningGroup,
    stack: &LiveStack,
) -> PlannedStack {
    let (RunningGroup { declared, live, wanted, .. }, cluster) = (group, inputs.cluster);
    let template = draft.template_of(stack);
    draft.templates.insert(stack.name.clone(), template.clone());
    let mut edit = decide(inputs, draft, group, (stack, &template));
    let model = GroupModel { config: edit.configs.result.clone(), ..wanted.clone() };
    let change = describe(&edit, &model, &cluster.layout, template);
    let lost = listed(group.lost_subnets(&cluster.layout));
    if !lost.is_empty() {
        let message = format!(
            "{lost} of its stack was taken from its Auto Scaling group; put that back, or give the file the subnets that it has"
        );
        draft.not_checked(&edit.address, message);
    }
    let key = keys::import(inputs, draft, *declared, wanted);
    // A release that is pinned for a later step of an upgrade is shown now, and reached then.
    let may_wait = cluster.version < cluster.goal && declared.spec.release_version.is_some();
    let shown = (!change.fields.is_empty() || !change.notes.is_empty())
        .then(|| if may_wait { draft.announce(change) } else { draft.show(change) });
    let mut steps = shown.map(|shown| {
        let target = inputs.live_target(live);
        Steps { shown, target, last: cluster.ready.clone() }
    });
    let mut updated = None;
    if let Some(steps) = &mut steps {
        for (members, evicted) in edit.evictions() {
            draft.evictions.add(steps.shown, members, evicted);
        }
        updated = apply_settings(inputs, draft, access, (&mut edit, stack), steps, key);
    }
    let role = role_of(&inputs.seen.references, live).cloned().map(Input::Known);
    let admitted = admit_group(inputs, draft, access, wanted, role);
    if let Some(steps) = &mut steps {
        if let Some(roll) = edit.roll {
            // A roll takes the launch template's version from the update, so it must name that step.
            let earlier = updated.filter(|step| Some(step) != steps.last.as_ref());
            steps.add(draft, "roll nodes of", earlier.into_iter().chain(admitted.clone()), roll.op);
        }
        let mut tidy = draft.template_of(stack);
        if drop_unused_ssh_group(&mut tidy) {
            steps.update_stack(draft, "remove old SSH access to", [], stack, tidy, None);
        }
    }
    PlannedStack { model, shown, last: steps.and_then(|steps| steps.last), admitted }
}

fn decide<'e>(
    inputs: Inputs,
    draft: &mut Draft,
    group: &'e RunningGroup,
    (stack, template): (&LiveStack, &Value),
) -> Edit<'e> {
    let RunningGroup { live, applied, wanted, .. } = group;
    let configs = Configs::of(group);
    let is_adopted = !is_ours(stack, inputs.cx.name());
    let has_policy = has_update_policy(template);
    let (asg_now, asg_repair) = group.asg_drift();
    let mut next = GroupModel { config: configs.template.clone(), ..wanted.clone() };
    if let (ByKind::Managed(managed), Some(was)) = (&mut next.by_kind, applied.managed()) {
        managed.pins = was.pins.clone();
        if asg_now == wanted.asg {
            next.asg = applied.asg.clone();
        }
    }
    tags::hold_back(&mut next, applied);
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
        || (has_policy && applied.role != wanted.role);
    // An edit of the role alone leaves the group as it is.
    if !touches_group {
        next.config = applied.config.clone();
        next.memo.sizes = applied.memo.sizes;
    }
    let mut resized = applied.clone();
    (resized.config.scaling, resized.memo.sizes) = (next.config.scaling, next.memo.sizes);
    let [before, after] = [&resized, &next].map(|it| it.render(&inputs.cluster_info()));
    let mut edits_launch = launch_data(&before) != launch_data(&after);
    let size = configs.result.scaling.size();
    let mut plan_roll = |edits_launch| match live.kind() {
        GroupKind::Managed => roll::by_eks(inputs, draft, group, edits_launch, size),
        GroupKind::SelfManaged => roll::by_keelctl(inputs, draft, group, edits_launch, size),
    };
    let mut roll = plan_roll(edits_launch);
    // The launch template's tags catch up with a roll that replaces every node anyway.
    let replaces_all = edits_launch || (live.is_managed() && roll.is_some());
    if replaces_all && next.memo.lagging_tags.take().is_some() && !edits_launch {
        edits_launch = true;
        roll = plan_roll(true);
    }
    let drifted = live.eks().map(|eks| drifted_tags(&wanted.tags, &applied.tags, &eks.tags));
    let (drifted, repair) =
        (drifted.unwrap_or_default(), group.repair_drift().map(|(_, wanted)| wanted));
    Edit {
        roll,
        retag: tags::retag(group),
        settings: EksUpdate { repair, tags: drifted.clone(), ..configs.drift(&applied.config) },
        drifted,
        address: inputs.address(&wanted.name),
        drops_update_policy: has_policy && touches_group,
        group,
        configs,
        resized,
        next,
        edits_launch,
        is_adopted,
        asg_repair,
    }
}

/// The change from the group as it is now to `result`. It has no fields or notes if there is none.
pub(super) fn describe(
    edit: &Edit,
    result: &GroupModel,
    layout: &Layout,
    mut template: Value,
) -> Change {
    let (RunningGroup { live, applied, wanted, .. }, configs) = (edit.group, &edit.configs);
    let asg = edit.group.asg_drift().0;
    let mut now = GroupModel { config: configs.now.clone(), asg, ..applied.clone() };
    if let (ByKind::Managed(managed), Some(eks), Some(Managed { pins, .. })) =
        (&mut now.by_kind, live.eks(), wanted.managed())
    {
        if let Some((live, _)) = edit.group.repair_drift() {
            managed.repair = live;
        }
        managed.pins = Pins {
            launch_version: pins.launch_version.and(eks.launch_template.as_ref().map(|it| it.1)),
            release: pins.release.as_ref().and(eks.release.clone()),
        };
        now.tags = tags_now(&applied.tags, &edit.drifted, &eks.tags);
    }
    let fields = now.fields(layout, true).diff(&result.fields(layout, true));
    let change = Change::new(edit.address.clone(), Action::Update).with_fields(fields);
    let mut change = with_sizes(change, configs.now.scaling, configs.result.scaling);
    change.fields.extend(edit.group.launch_drift());
    if let Some(roll) = &edit.roll {
        change.fields.extend(roll.fields.clone());
        change.notes.push(roll.note.clone());
    }
    let (size, new_size) = (configs.now.scaling.size(), configs.result.scaling.size());
    let mut note =
        |applies: bool, text: &str| change.notes.extend(applies.then(|| text.to_owned()));
    note(
        configs.is_size_edited && size == new_size,
        &format!("desiredCapacity {size} is recorded; the group has that size already"),
    );
    let lost = count(configs.nodes_lost() as usize, "node");
    note(new_size < size, &format!("{lost} drained and removed"));
    let lifetimes = [applied, wanted].map(|it| it.asg.max_instance_lifetime);
    note(
        matches!(lifetimes, [old, Some(new)] if old.is_none_or(|old| new < old)),
        "AWS replaces nodes that reach the lifetime, with no drain",
    );
    if let Some(stack) = &live.stack {
        note(edit.is_adopted, &format!("stack {} is adopted, and gets our tags", stack.name));
    }
    note(
        edit.drops_update_policy,
        "eksctl's rolling-update policy is removed first, as CloudFormation does not drain",
    );
    note(live.is_left_draining(), "the nodes that an unfinished drain cordoned are put back");
    note(
        edit.retag.is_some() && edit.roll.is_none(),
        "its machines are tagged as they run; the launch template catches up at the next roll",
    );
    note(live.is_left_resizing(), "an unfinished resize is brought to an end");
    let has_unused_group = !edit.edits_launch && drop_unused_ssh_group(&mut template);
    note(has_unused_group, "the SSH security group of earlier nodes is removed");
    note(
        !edit.evicting_taints().is_empty(),
        "pods that do not tolerate the NoExecute taint are drained first",
    );
    let essentials = applied.role.essentials_lost_in(&wanted.role);
    if !essentials.is_empty() {
        note(true, "attachPolicyARNs takes the place of the default policies");
        let what = format!("running nodes' access by {}", listed(essentials));
        change.destroys.push(Loss::new(edit.address.join("role"), what, Fate::Removed));
    }
    change
}

/// The steps of one group's edit, each of which waits for the one before.
pub(super) struct Steps {
    pub shown: Shown,
    pub target: GroupRef,
    pub last: Option<StepId>,
}

impl Steps {
    /// Its title is `verb` and the group's name. It waits for `also` too.
    pub fn add(
        &mut self,
        draft: &mut Draft,
        verb: &str,
        also: impl IntoIterator<Item = StepId>,
        op: NodeOp,
    ) {
        let (title, after) = (format!("{verb} {}", self.target.name), self.last.take().into_iter());
        self.last = Some(draft.step(self.shown, title, after.chain(also), op.on(&self.target)));
    }

    fn update_stack(
        &mut self,
        draft: &mut Draft,
        verb: &str,
        also: impl IntoIterator<Item = StepId>,
        stack: &LiveStack,
        template: Value,
        tags: Option<Tags>,
    ) -> StepId {
        let (title, after) = (format!("{verb} {}", self.target.name), self.last.take().into_iter());
        let step = draft.update_stack(self.shown, title, after.chain(also), stack, template, tags);
        self.last.insert(step).clone()
    }
}

/// Adds all steps before the roll. Gives the last that may update the stack.
fn apply_settings(
    inputs: Inputs,
    draft: &mut Draft,
    access: &dyn NodeAccess,
    (edit, stack): (&mut Edit, &LiveStack),
    steps: &mut Steps,
    key: Option<StepId>,
) -> Option<StepId> {
    let (RunningGroup { live, applied, wanted, .. }, cluster) = (edit.group, inputs.cluster_info());

    let unrecorded = split_off_unrecorded(&mut edit.asg_repair, &applied.asg);
    call_apis(inputs, draft, edit, steps);
    if let Some(retag) = &edit.retag {
        steps.add(draft, "begin tagging", [], NodeOp::MarkRetag(retag.edited.clone()));
    }
    // While the template holds a size, any rollback sends it and undoes the autoscaler's work. So it
    // goes first, in an update that changes nothing in the cloud and has no reason to fail.
    if edit.resized != *applied || edit.drops_update_policy {
        let rendered = edit.resized.render(&cluster);
        let mut template =
            draft.patched(&edit.address, stack, &applied.render(&cluster), &rendered);
        remove_update_policy(&mut template, &rendered);
        let verb = if edit.drops_update_policy {
            "remove the update policy of"
        } else {
            "record sizes of"
        };
        steps.update_stack(draft, verb, [], stack, template, None);
    }
    if edit.resize_intent().is_some() || live.is_left_resizing() {
        steps.add(draft, "finish resizing", [], NodeOp::MarkResize(None));
    }
    if edit.updates_stack() {
        let mut tags = retagged(stack.tags.clone(), &applied.tags, &edit.next.tags);
        if edit.is_adopted {
            tags.extend(wanted.ownership_tags(inputs.cx.name()));
        }
        let template = edited_template(draft, edit, stack, &cluster);
        let installed = support::install(inputs, draft, access, steps.shown, wanted, Some(applied));
        let also = key.into_iter().chain(installed);
        let step =
            steps.update_stack(draft, "update node group", also, stack, template, Some(tags));
        let version = edit.roll.as_mut().and_then(PlannedRoll::launch_version);
        if let Some(version) = version.filter(|_| wanted.launch().is_some()) {
            *version = Input::Output { step, name: LAUNCH_VERSION_OUTPUT.to_owned() };
        }
    }
    let updated = steps.last.clone();
    if !edit.evicting_taints().is_empty() {
        steps.add(draft, "uncordon", [], NodeOp::Uncordon);
    }
    if unrecorded != AsgUpdate::default() {
        steps.add(draft, "add to the Auto Scaling group of", [], NodeOp::UpdateAsg(unrecorded));
    }
    if let Some(retag) = edit.retag.take() {
        steps.add(draft, "tag the machines of", [], NodeOp::Retag(retag));
    }
    updated
}

/// Takes out of `update` what has to wait until the template records it as ours. If it were sent
/// earlier, a killed run would leave it looking like someone else's.
fn split_off_unrecorded(update: &mut AsgUpdate, recorded: &Settings) -> AsgUpdate {
    let suspend = &update.suspend - &recorded.suspended_processes;
    update.suspend = &update.suspend - &suspend;
    let tags = update.tags.extract_if(.., |key, _| !recorded.tags.contains_key(key)).collect();
    AsgUpdate { tags, suspend, ..AsgUpdate::default() }
}

/// The steps that go around the stack, and before it.
pub(super) fn call_apis(inputs: Inputs, draft: &mut Draft, edit: &Edit, steps: &mut Steps) {
    let RunningGroup { live, applied, wanted, .. } = edit.group;
    let terms = DrainTerms::from(&inputs.limits(wanted));
    let mut settings = edit.settings.clone();
    let (sizes, taints) = (edit.configs.new_sizes(), edit.evicting_taints());
    if live.is_left_draining() {
        draft.needs_kubernetes(&edit.address, "its nodes would be uncordoned");
        steps.add(draft, "put back nodes of", [], NodeOp::Uncordon);
    }
    if edit.asg_repair != AsgUpdate::default() {
        let op = NodeOp::UpdateAsg(edit.asg_repair.clone());
        steps.add(draft, "tune the Auto Scaling group of", [], op);
    }
    // A stack update sends the maximum, and Auto Scaling would then drop the surge undrained.
    if live.has_surge() && (sizes.is_some() || edit.updates_stack() || edit.resized != *applied) {
        let op = NodeOp::Roll { goal: Goal::Trim { size: None }, terms: terms.clone() };
        steps.add(draft, "end the unfinished roll of", [], op);
    }
    if let Some(intent) = edit.resize_intent() {
        steps.add(draft, "begin resizing", [], NodeOp::MarkResize(Some(intent.to_string())));
    }
    if let Some(sizes) = sizes {
        let most_lost = edit.configs.nodes_lost();
        if most_lost > 0 {
            draft.needs_kubernetes(&edit.address, "some of its nodes would be drained");
        }
        // A taint that evicts must wait for its drain.
        let settings =
            if taints.is_empty() { std::mem::take(&mut settings) } else { EksUpdate::default() };
        let resize = Resize { sizes, most_lost, settings, terms: terms.clone() };
        steps.add(draft, "resize", [], NodeOp::Resize(Box::new(resize)));
    }
    if !taints.is_empty() {
        draft.needs_kubernetes(&edit.address, "a taint would evict some of its pods");
        steps.add(draft, "drain for the taint of", [], NodeOp::DrainFor { taints, terms });
    }
    if settings != EksUpdate::default() {
        let verb = if live.stack.is_some() { "restore settings of" } else { "update settings of" };
        steps.add(draft, verb, [], NodeOp::UpdateEks(settings));
    }
}

fn edited_template(
    draft: &mut Draft,
    edit: &Edit,
    stack: &LiveStack,
    cluster: &ClusterInfo,
) -> Value {
    let RunningGroup { live, applied, .. } = edit.group;
    let deployed = draft.template_of(stack);
    let after = edit.next.render_after(cluster, Some(applied));
    let mut template = draft.patched(&edit.address, stack, &edit.resized.render(cluster), &after);
    let [ssh_before, ssh] = [applied, &edit.next].map(|it| it.launch()?.ssh.as_ref());
    if ssh_before != ssh {
        keep_other_rules(&mut template, &deployed, ssh);
    }
    if applied.instance_types() != edit.next.instance_types() {
        order_instance_types(&mut template, &after);
    }
    let running = live.eks().and_then(|eks| eks.launch_template.as_ref());
    if let Some((_, version)) = running.filter(|_| edit.edits_launch) {
        hold_nodes(&mut template, &deployed, *version);
    }
    template
}
