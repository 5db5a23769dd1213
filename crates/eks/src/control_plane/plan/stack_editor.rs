//! Updating the stack of a live cluster, while keeping its template true to the control plane.
//!
//! An upgrade, the closing of a new private cluster and others' edits all go around the template.
//! AWS does not say whether CloudFormation sends only what differs between two templates, so no
//! edit relies on that: the template first says what is live. CloudFormation takes one kind of
//! change to a control plane at a time, so each kind is an update of its own.

use keelctl_plan::{Action, Change, Shown, StepId, listed, word};
use keelctl_stack::{LiveStack, Tags, patch};
use serde_json::Value;

use super::settings::choices;
use crate::control_plane::apply::guard::Guard;
use crate::control_plane::apply::update::ControlPlaneOp;
use crate::control_plane::model::cluster::ClusterModel;
use crate::control_plane::model::settings::{Setting, Settings};
use crate::control_plane::planned::ControlPlaneUpdates;
use crate::network::Links;
use crate::template::CONTROL_PLANE;
use crate::{Context, ControlPlane, Draft, Op, PlannedCluster, Version};

/// Adds updates of the cluster's stack to a draft, one after another.
pub struct StackEditor<'a> {
    cx: Context<'a>,
    pub stack: &'a LiveStack,
    pub live: &'a ControlPlane,
    /// What the steps so far do to the control plane.
    pub updates: ControlPlaneUpdates,
}

impl<'a> StackEditor<'a> {
    /// `None` if the control plane is yet to be made, or has no stack.
    pub fn new(cx: Context<'a>, updates: ControlPlaneUpdates) -> Option<Self> {
        let (stack, live) = cx.live.stack.as_ref().zip(cx.live.control_plane.as_ref())?;
        Some(Self { cx, stack, live, updates })
    }

    /// The control plane's change. A step that no field accounts for has it shown with none.
    pub fn change(&mut self, draft: &mut Draft) -> Shown {
        let change = Change::new(self.cx.address(), Action::Update);
        *self.updates.change.get_or_insert_with(|| draft.show(change))
    }

    /// What the template says once the steps so far are done.
    pub fn applied(&self, draft: &mut Draft) -> Option<ClusterModel> {
        read_model(self.cx, draft, self.stack)
    }

    /// That template, with the edits that lead from `applied` to `next`.
    pub fn patched(
        &self,
        draft: &mut Draft,
        shown: Shown,
        applied: &ClusterModel,
        next: &ClusterModel,
    ) -> Value {
        let address = draft[shown].address.clone();
        draft.patched(&address, self.stack, &applied.render(), &next.render_after(Some(applied)))
    }

    /// Makes the edit that leads to `template`, which changes no setting of the control plane.
    pub fn update(
        &self,
        draft: &mut Draft,
        shown: Shown,
        title: &str,
        after: Vec<StepId>,
        template: &Value,
        tags: Option<Tags>,
    ) -> Option<StepId> {
        let before = draft.template_of(self.stack);
        let after = self.catch_up(draft, shown, None, after)?;
        let mut edited = draft.template_of(self.stack);
        patch(&mut edited, &before, template);
        let step = draft.update_stack(shown, title, after, self.stack, edited, tags);
        Some(self.guarded(draft, step, Vec::new()))
    }

    /// One kind of update: through the template, and through the EKS API for what that does not send.
    pub fn change_setting(
        &mut self,
        draft: &mut Draft,
        setting: Setting,
        after: Vec<StepId>,
    ) -> Option<StepId> {
        let (shown, title, cluster) = (self.change(draft), step_title(&setting), self.cx.name());
        let (applied, links, now) = (self.applied(draft)?, self.links(draft), self.settings());
        let mut settings = applied.settings.clone();
        settings.set(setting.clone());
        let real = |settings: &Settings| settings.relinked(|it| links.real(it)).like(&setting);
        let sent = real(&settings)?;
        let configure = |was| ControlPlaneOp::Configure { setting: sent.clone(), was }.on(cluster);
        if settings == applied.settings {
            self.updates.settings.push(sent.clone());
            return Some(draft.step(shown, title, after, configure(now.like(&setting))));
        }
        // CloudFormation may send only the parts that differ between its templates.
        let has_parts = matches!(
            setting,
            Setting::Endpoints(_)
                | Setting::Placement(_)
                | Setting::ApiServer(_)
                | Setting::Scoring(_)
                | Setting::Remote(_)
        );
        let stale = real(&applied.settings).filter(|it| !now.has(it));
        let has_drifted = has_parts && stale.is_some();
        let after = self.catch_up(draft, shown, Some(&setting), after)?;
        let applied = self.applied(draft)?;
        let mut next = applied.with_setting(setting.clone(), &now.relinked(|it| links.logical(it)));
        if matches!(setting, Setting::Placement(_)) {
            next.choices = choices(self.cx, &applied);
        }
        let template = self.patched(draft, shown, &applied, &next);
        let step = draft.update_stack(shown, title, after, self.stack, template, None);
        let mut step = self.guarded(draft, step, stale.into_iter().collect());
        self.updates.settings.push(sent.clone());
        if has_drifted {
            step =
                draft.step(shown, format!("restore {}", setting.name()), [step], configure(None));
        }
        Some(step)
    }

    /// The control plane's settings once the steps so far are done, by real IDs.
    fn settings(&self) -> Settings {
        let mut settings = self.live.settings.clone();
        self.updates.settings.iter().for_each(|setting| settings.set(setting.clone()));
        settings
    }

    fn version(&self) -> Version {
        self.updates.version.unwrap_or(self.live.version)
    }

    fn links(&self, draft: &Draft) -> Links {
        Links::of(&draft.template_of(self.stack), &self.stack.outputs)
    }

    /// Adds the updates that make the template say what is live, but for the kind of `goal`, which
    /// the caller is about to change. Gives what the caller's own update waits for.
    fn catch_up(
        &self,
        draft: &mut Draft,
        shown: Shown,
        goal: Option<&Setting>,
        mut after: Vec<StepId>,
    ) -> Option<Vec<StepId>> {
        let (links, now, template) =
            (self.links(draft), self.settings(), draft.template_of(self.stack));
        let spelt = &template["Resources"][CONTROL_PLANE]["Properties"];
        let mut stale = self.applied(draft)?.settings.relinked(|it| links.real(it)).each();
        stale.retain(|it| it.is_spelt_in(spelt) && it.has_real_ids() && !now.has(it));
        stale.retain(|it| goal.is_none_or(|goal| goal.name() != it.name()));
        // Endpoint access is first, since it does the most harm if it is sent.
        stale.sort_by_key(|it| !matches!(it, Setting::Endpoints(_)));

        let mut record = |draft: &mut Draft,
                          what: String,
                          applied: &_,
                          next: &_,
                          stale: &[Setting]| {
            let (title, template) =
                (format!("record {what} in the stack"), self.patched(draft, shown, applied, next));
            let step = draft.update_stack(shown, title, after.clone(), self.stack, template, None);
            after = vec![self.guarded(draft, step, stale.to_vec())];
        };
        let (now, version) = (now.relinked(|it| links.logical(it)), self.version());
        let mut names: Vec<_> = stale.iter().map(Setting::name).collect();
        for (at, setting) in stale.iter().enumerate() {
            let applied = self.applied(draft)?;
            let next = applied.with_setting(now.like(setting)?, &now);
            record(draft, setting.name().to_owned(), &applied, &next, &stale[at..]);
        }
        let applied = self.applied(draft)?;
        if spelt["Version"].is_string() && applied.version != version {
            let next = ClusterModel { version, ..applied.clone() };
            record(draft, format!("version {version}"), &applied, &next, &[]);
            names.push("version");
        }
        if !names.is_empty() {
            draft[shown]
                .notes
                .push(format!("its stack's template first gets the live {}", listed(names)));
        }
        Some(after)
    }

    /// Has an update of the stack stop if the control plane is not as the plan expects.
    fn guarded(&self, draft: &mut Draft, step: StepId, stale: Vec<Setting>) -> StepId {
        let mut seen = self.live.settings.each();
        seen.retain(|it| self.updates.settings.iter().all(|changed| changed.name() != it.name()));
        if let Some(Op::UpdateStack { guard, .. }) = draft.op_of(&step) {
            let (cluster, version) = (self.live.name.clone(), self.version());
            *guard = Some(Box::new(Guard { cluster, seen, version, stale }));
        }
        step
    }
}

/// What the cluster's template says as the draft leaves it. One that cannot be read is refused.
pub fn read_model(cx: Context, draft: &mut Draft, stack: &LiveStack) -> Option<ClusterModel> {
    let read = ClusterModel::read(&draft.template_of(stack), cx.name(), cx.cluster.region());
    read.inspect_err(|reason| draft.unreadable(&cx.address(), stack, reason)).ok()
}

/// Plans the updates that could cut this run off from the cluster, after all other steps.
pub fn close_cluster(cx: Context, draft: &mut Draft, cluster: &PlannedCluster) {
    let mut editor = StackEditor::new(cx, cluster.updates.clone());
    for setting in cluster.closing.clone() {
        let after = draft.all_steps();
        if let Some(editor) = &mut editor {
            editor.change_setting(draft, setting, after);
        } else if let Some(creation) = cluster.updates.change {
            let title = step_title(&setting);
            draft.step(
                creation,
                title,
                after,
                ControlPlaneOp::Configure { setting, was: None }.on(cx.name()),
            );
        }
    }
}

pub fn step_title(setting: &Setting) -> String {
    match setting {
        Setting::Authentication(mode) => format!("set {} to {}", setting.name(), word(mode)),
        _ => format!("update {}", setting.name()),
    }
}
