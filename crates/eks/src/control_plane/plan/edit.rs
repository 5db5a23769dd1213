//! Planning edits to a live cluster's VPC and control plane.

use std::collections::BTreeMap;

use keelctl_plan::{Action, Change, Fields, Input, Shown, StepId, listed};
use keelctl_stack::{LiveStack, Tags};

use super::fixed::check_fixed;
use super::inputs::{Baseline, Inputs};
use super::migration::{
    Migrations, migrate, note_missing_public_addresses, without_public_addresses,
};
use super::resolve::wanted_model;
use super::risks::{encryption, log_retention, show_risks};
use super::roles::{fargate_role, fargate_role_change};
use super::stack_editor::{StackEditor, read_model};
use crate::control_plane::apply::update::ControlPlaneOp;
use crate::control_plane::model::cluster::{ClusterModel, ClusterRoles};
use crate::control_plane::model::settings::{Setting, Settings};
use crate::control_plane::planned::{ControlPlaneUpdates, StackOutputs};
use crate::control_plane::spec::{AuthenticationMode, SupportType};
use crate::names::tag;
use crate::network::{Layout, Links, edited_layout};
use crate::spec::cluster::VersionChoice;
use crate::stacks::{drifted_tags, is_ours, retagged, tags_now};
use crate::values::unless_default;
use crate::{Context, ControlPlane, Draft, Op, PlannedCluster, Version, names};

/// A live cluster, and what the files ask of it. Only its version is still to be decided.
pub struct ClusterEdit<'a> {
    cx: Context<'a>,
    editor: StackEditor<'a>,
    base: Baseline,
    wanted: ClusterModel,
    layout: Layout,
}

impl<'a> ClusterEdit<'a> {
    /// `None` if the cluster cannot be edited now. The draft then says why.
    pub fn resolve(
        cx: Context<'a>,
        draft: &mut Draft,
        inputs: &Inputs,
        stack: &LiveStack,
    ) -> Option<Self> {
        let applied = read_model(cx, draft, stack)?;
        let live = resting_control_plane(cx, draft)?;
        let deployed = draft.template_of(stack);
        let links = Links::of(&deployed, &stack.outputs);
        draft.templates.insert(stack.name.clone(), deployed);
        let settings = live.settings.relinked(|it| links.logical(it));
        let base = Baseline { live: settings, applied, links, is_new: false };
        let wanted = wanted_model(cx, draft, inputs, &base);
        let layout =
            Layout { ip_family: live.ip_family, ..cx.network.layout(cx.cluster, &stack.outputs) };
        let layout = edited_layout(cx, draft, base.vpc(), &wanted.vpc, layout);
        check_fixed(cx, draft, &base, live, &layout);
        let editor = StackEditor::new(cx, ControlPlaneUpdates::default())?;
        Some(Self { cx, editor, base, wanted, layout })
    }

    /// The control plane as it is, and the upgrade policy that it is to have.
    pub fn upgrade_terms(&self) -> (&'a ControlPlane, SupportType) {
        (self.editor.live, self.wanted.settings.support)
    }

    /// Plans the edit. It leaves the control plane on `version`, on the way to `goal`.
    pub fn plan(
        mut self,
        draft: &mut Draft,
        inputs: &Inputs,
        version: Version,
        goal: Version,
    ) -> PlannedCluster {
        let (cx, live) = (self.cx, self.editor.live);
        self.wanted.version = version;
        let mut settings = self.wanted.settings.each();
        settings.retain(|it| !self.base.live.has(it));
        // EKS takes STANDARD only from a version that is in standard support.
        let is_deferred = |it: &Setting| matches!(it, Setting::Support(_)) && version < goal;
        let (closing, settings): (Vec<_>, Vec<_>) =
            settings.into_iter().partition(|it| narrows_access(&self.base.live, it));

        let mut change = self.describe(draft, inputs);
        let encryption = encryption(cx, draft, &self.base, live, &mut change);
        let retention = log_retention(cx, inputs.log_group, &mut change);
        if !closing.is_empty() || settings.iter().any(is_deferred) {
            self.editor.updates.change = Some(draft.announce(change));
        } else if !(change.fields.is_empty() && change.notes.is_empty()) {
            self.editor.updates.change = Some(draft.show(change));
        }

        // Access entries, which other steps make, need this first.
        let opened = self.wanted.settings.authentication.min(AuthenticationMode::ApiAndConfigMap);
        let mut ready = None;
        if self.base.live.authentication < opened {
            ready = self.editor.change_setting(draft, Setting::Authentication(opened), Vec::new());
        }
        let (deploying, public_subnets) =
            self.update_resources(draft, ready.clone()).unwrap_or_default();
        ready = deploying.clone().or(ready);
        note_missing_public_addresses(cx, draft, &self.base);
        // The template may say so already, and then CloudFormation would send nothing.
        let subnets = without_public_addresses(cx, &self.base);
        if let Some(shown) = public_subnets.filter(|_| !subnets.is_empty()) {
            let op = Op::GivePublicAddresses { subnets };
            ready = Some(draft.step(shown, "give public subnets public addresses", ready, op));
        }
        let tags = self.drifted_tags();
        if !tags.is_empty() {
            ready =
                self.step(draft, "restore tags", ready, Op::Tag { arn: live.arn.clone(), tags });
        }
        if version != live.version {
            ready = self.upgrade(draft, ready);
        }
        if let Some(op) = encryption {
            ready = self.step(draft, "encrypt secrets", ready, op.on(cx.name()));
        }
        for setting in settings {
            if !is_deferred(&setting) && !matches!(setting, Setting::Authentication(_)) {
                ready = self.editor.change_setting(draft, setting, ready.into_iter().collect());
            }
        }
        ready = self.drop_auto_mode_roles(draft, ready);
        if let Some(op) = retention {
            self.step(draft, "set log retention", ready.clone(), op.on(cx.name()));
        }
        let outputs = self.outputs(draft, deploying);
        self.finish(goal, outputs, ready, closing)
    }

    fn step(
        &mut self,
        draft: &mut Draft,
        title: &str,
        after: Option<StepId>,
        op: Op,
    ) -> Option<StepId> {
        let shown = self.editor.change(draft);
        Some(draft.step(shown, title, after, op))
    }

    fn drifted_tags(&self) -> Tags {
        let (applied, live) = (&self.base.applied.tags, &self.editor.live.tags);
        let in_file = self.cx.cluster.config.metadata.tags.as_ref();
        in_file.map(|tags| drifted_tags(tags, applied, live)).unwrap_or_default()
    }

    /// The control plane's change. It may say nothing.
    fn describe(&self, draft: &mut Draft, inputs: &Inputs) -> Change {
        let Self { cx, editor: StackEditor { stack, live, .. }, base, wanted, .. } = self;
        let now = ClusterModel {
            version: live.version,
            settings: base.live.clone(),
            tags: tags_now(&base.applied.tags, &self.drifted_tags(), &live.tags),
            ..base.applied.clone()
        };
        let fields = now.fields(&base.links).diff(&wanted.fields(&base.links));
        let mut change = Change::new(cx.address(), Action::Update).with_fields(fields);
        if !is_ours(stack, cx.name()) {
            change.notes.push(format!("stack {} is adopted, and gets our tags", stack.name));
        }
        show_risks(*cx, draft, inputs, base, &wanted.settings, &mut change);
        change
    }

    fn upgrade(&mut self, draft: &mut Draft, after: Option<StepId>) -> Option<StepId> {
        let (shown, version) = (self.editor.change(draft), self.wanted.version);
        self.editor.updates.version = Some(version);
        Some(upgrade(self.cx, draft, shown, version, after))
    }

    /// The wanted model, but with the control plane's settings and version as they are `applied`.
    fn wanted_resources(&self, applied: &ClusterModel) -> ClusterModel {
        let mut next = ClusterModel {
            version: applied.version,
            settings: applied.settings.clone(),
            choices: applied.choices.clone(),
            ..self.wanted.clone()
        };
        if self.wanted.settings.auto_mode.is_some() {
            return next;
        }
        if self.base.live.auto_mode.is_some() {
            // EKS needs these until it has finished turning Auto Mode off.
            next.roles.auto_mode_nodes.clone_from(&applied.roles.auto_mode_nodes);
            let policies = ClusterRoles::AUTO_MODE_POLICIES.into_iter();
            let held = policies.filter(|name| applied.roles.has_policy(name));
            held.for_each(|name| next.roles.set_policy(name, true));
        } else if next.roles != applied.roles {
            // A template that still has Auto Mode on refers to the role, whatever EKS says.
            next.settings.auto_mode = None;
        }
        next
    }

    /// One update for all in the stack that is no setting of the control plane. Gives its step, and
    /// the change that turns public addresses on.
    fn update_resources(
        &mut self,
        draft: &mut Draft,
        after: Option<StepId>,
    ) -> Option<(Option<StepId>, Option<Shown>)> {
        let (cx, stack, applied) = (self.cx, self.editor.stack, self.editor.applied(draft)?);
        let (mut next, mut template) = (self.wanted_resources(&applied), draft.template_of(stack));
        if next.render() != applied.render() {
            next.choices.extend(self.wanted.choices.iter().copied());
            let edited = next.render_after(Some(&applied));
            template = draft.patched(&cx.address(), stack, &applied.render(), &edited);
        }
        let vpc = unless_default(applied.vpc.fields().diff(&next.vpc.fields())).map(|fields| {
            Change::new(cx.address().join("vpc"), Action::Update).with_fields(fields)
        });
        let title = if vpc.is_some() { "update VPC" } else { "update cluster stack" };
        let fargate = fargate_role_change(cx, Some(&applied.roles), &self.wanted.roles);
        let Migrations { node_groups, public_subnets } =
            migrate(cx, &self.base, &self.wanted, &mut template);
        let shown = [vpc, fargate, node_groups, public_subnets].map(|it| Some(draft.show(it?)));
        let [.., public_subnets] = shown;

        let mut tags = retagged(stack.tags.clone(), &applied.tags, &next.tags);
        if !is_ours(stack, cx.name()) {
            tags.extend(names::cluster_stack_tags(cx.name()));
        }
        if template == draft.template_of(stack) && tags == stack.tags {
            return Some((None, public_subnets));
        }
        let links = &self.base.links;
        let edits_control_plane =
            tags != stack.tags || !applied.fields(links).diff(&next.fields(links)).is_empty();
        let control_plane = self.editor.updates.change.filter(|_| edits_control_plane);
        let mut served = shown.into_iter().chain([control_plane]).flatten();
        let first = served.next().unwrap_or_else(|| self.editor.change(draft));
        let after = after.into_iter().collect();
        let step = self.editor.update(draft, first, title, after, &template, Some(tags))?;
        served.for_each(|change| draft.also_serves(&step, change));
        Some((Some(step), public_subnets))
    }

    fn drop_auto_mode_roles(&mut self, draft: &mut Draft, after: Option<StepId>) -> Option<StepId> {
        let (wanted, applied) = (self.wanted.roles.clone(), self.editor.applied(draft)?);
        let keeps = |name: &&str| wanted.has_policy(name) == applied.roles.has_policy(name);
        if applied.roles.auto_mode_nodes == wanted.auto_mode_nodes
            && ClusterRoles::AUTO_MODE_POLICIES.iter().all(keeps)
        {
            return after;
        }
        let (shown, next) =
            (self.editor.change(draft), ClusterModel { roles: wanted, ..applied.clone() });
        let (template, after) =
            (self.editor.patched(draft, shown, &applied, &next), after.into_iter().collect());
        self.editor.update(draft, shown, "remove Auto Mode's roles", after, &template, None)
    }

    /// `step` is the update that gives the outputs which this plan adds or changes.
    fn outputs(&self, draft: &Draft, step: Option<StepId>) -> StackOutputs {
        let stack = self.editor.stack;
        let (deployed, next) = (self.cx.templates.get(&stack.name), draft.template_of(stack));
        let mut known = stack.outputs.clone();
        known.retain(|name, _| {
            deployed.is_some_and(|it| it["Outputs"][name] == next["Outputs"][name])
        });
        StackOutputs { known, step }
    }

    fn finish(
        self,
        goal: Version,
        outputs: StackOutputs,
        ready: Option<StepId>,
        closing: Vec<Setting>,
    ) -> PlannedCluster {
        let Self { cx, editor: StackEditor { live, updates, .. }, base, wanted, layout } = self;
        let known = |value: &Option<String>| Input::Known(value.clone().unwrap_or_default());
        let is_owed = !live.tags.contains_key(tag::DEFAULT_ADDONS);
        let choice = cx.cluster.config.metadata.version();
        PlannedCluster {
            layout,
            version: wanted.version,
            goal,
            is_version_named: matches!(choice, Some(VersionChoice::Exactly(_))),
            endpoint: known(&live.server),
            authority: known(&live.authority),
            service_cidr: known(&live.service_cidr),
            authentication: wanted.settings.authentication,
            is_fully_private: wanted.vpc.is_fully_private,
            is_auto_mode: wanted.settings.auto_mode.is_some(),
            fargate_role: fargate_role(cx, &wanted.roles, &outputs),
            lacks_way_out: wanted.vpc.has_nat_disabled() && !base.applied.vpc.has_nat_disabled(),
            owed_addons: if is_owed { wanted.default_addons } else { Vec::new() },
            addons_ahead: BTreeMap::new(),
            tags: wanted.tags,
            outputs,
            ready,
            closing,
            updates,
        }
    }
}

/// `None` if it is gone, broken or busy. The draft then says so.
pub fn resting_control_plane<'a>(cx: Context<'a>, draft: &mut Draft) -> Option<&'a ControlPlane> {
    let reason = match &cx.live.control_plane {
        None => format!(
            "stack {} is there, but its EKS cluster is gone",
            names::cluster_stack(cx.name())
        ),
        Some(live) if live.status == "FAILED" => {
            format!("EKS says that the control plane has FAILED: {}", listed(&live.issues))
        }
        Some(live) if live.is_busy() => {
            let note = format!("it is {}: wait for that to end, then plan the rest", live.status);
            let shown = draft.show(Change::new(cx.address(), Action::Wait).note(note));
            let op = Op::AwaitRest { cluster: live.name.clone(), group: None };
            draft.step(shown, "wait for the control plane", [], op);
            return None;
        }
        Some(live) => return Some(live),
    };
    draft.refuse(
        &cx.address(),
        reason,
        "`keelctl destroy` removes what is left; then apply again.",
    );
    None
}

/// Whether going from `live` to this setting could cut the run off from the cluster.
pub fn narrows_access(live: &Settings, setting: &Setting) -> bool {
    match setting {
        Setting::Authentication(mode) => *mode == AuthenticationMode::Api,
        Setting::Endpoints(next) => live.endpoints.is_narrowed_by(next),
        _ => false,
    }
}

/// Adds the step that upgrades the control plane, and shows its terms.
pub fn upgrade(
    cx: Context,
    draft: &mut Draft,
    shown: Shown,
    version: Version,
    after: Option<StepId>,
) -> StepId {
    let (metadata, mut terms) = (&cx.cluster.config.metadata, Fields::default());
    let force = metadata.force_update_version == Some(true);
    let rollback_minutes = metadata.rollback_config.as_ref().and_then(|it| it.timeout_minutes);
    terms.set("forceUpdateVersion", force.then_some(true));
    terms.set("rollbackConfig.timeoutMinutes", rollback_minutes);
    draft[shown].fields.extend(terms.added());
    let op = ControlPlaneOp::Upgrade { version, force, rollback_minutes }.on(cx.name());
    draft.step(shown, format!("upgrade control plane to {version}"), after, op)
}
