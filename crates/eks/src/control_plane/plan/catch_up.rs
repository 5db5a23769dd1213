//! Keeping the cluster's template true to the control plane.
//!
//! An upgrade, the closing of a new private cluster and others' edits all go around the template.
//! AWS does not say whether CloudFormation sends only what differs between two templates, so no
//! edit relies on that: the template first says what is live. CloudFormation takes one kind of
//! change to a control plane at a time, so each kind is an update of its own.

use keelctl_plan::{Address, StepId, listed};
use keelctl_stack::{LiveStack, Tags, patch};
use serde_json::Value;

use crate::apply::Op;
use crate::control_plane::apply::guard::Guard;
use crate::control_plane::model::cluster::{ClusterModel, Links};
use crate::control_plane::model::settings::{Setting, Settings};
use crate::plan::Planner;
use crate::template::CONTROL_PLANE;

impl Planner<'_> {
    /// The control plane's settings once the steps so far are done, by real IDs.
    pub fn settings_so_far(&self) -> Settings {
        let live = self.seen.live.control_plane.as_ref();
        let mut settings = live.map(|it| it.settings.clone()).unwrap_or_default();
        self.ledger.settings.iter().for_each(|setting| settings.set(setting.clone()));
        settings
    }

    pub fn links(&self, stack: &LiveStack) -> Links {
        Links::of(&self.draft.template_of(stack), &stack.outputs)
    }

    /// The settings that the template spells out and EKS has otherwise, by real IDs. Endpoint
    /// access is first, since it does the most harm if it is sent.
    fn stale_settings(&mut self, stack: &LiveStack) -> Vec<Setting> {
        let Some(applied) = self.applied_cluster(stack) else { return Vec::new() };
        let (links, now) = (self.links(stack), self.settings_so_far());
        let template = self.draft.template_of(stack);
        let properties = &template["Resources"][CONTROL_PLANE]["Properties"];
        let mut stale = applied.settings.relinked(|it| links.real(it)).each();
        stale.retain(|it| it.is_spelt_in(properties) && it.has_real_ids() && !now.has(it));
        stale.sort_by_key(|it| !matches!(it, Setting::Endpoints(_)));
        stale
    }

    /// Adds the updates that make the template say what is live, but for the kind of `goal`, which
    /// the caller is about to change. Gives what the caller's own update waits for.
    pub fn catch_up(
        &mut self,
        (serves, stack): (&Address, &LiveStack),
        goal: Option<&Setting>,
        mut after: Vec<StepId>,
    ) -> Option<Vec<StepId>> {
        let mut stale = self.stale_settings(stack);
        stale.retain(|it| goal.is_none_or(|goal| goal.name() != it.name()));
        let links = self.links(stack);
        let now = self.settings_so_far().relinked(|it| links.logical(it));
        let mut names = Vec::new();
        for (at, setting) in stale.iter().enumerate() {
            let applied = self.applied_cluster(stack)?;
            let next = applied.with_setting(now.like(setting)?, &now);
            let template = self.patched_cluster(serves, stack, &applied, &next);
            let title = format!("record {} in the stack", setting.name());
            let step = self.update_stack(title, after, (serves, stack), template, None);
            self.guard(&step, stale[at..].to_vec());
            names.push(setting.name());
            after = vec![step];
        }
        let (applied, live) =
            (self.applied_cluster(stack)?, self.seen.live.control_plane.as_ref()?);
        let version = self.ledger.upgraded_to.unwrap_or(live.version);
        let spelt =
            &self.draft.template_of(stack)["Resources"][CONTROL_PLANE]["Properties"]["Version"];
        if spelt.is_string() && applied.version != version {
            let next = ClusterModel { version, ..applied.clone() };
            let template = self.patched_cluster(serves, stack, &applied, &next);
            let title = format!("record version {version} in the stack");
            let step = self.update_stack(title, after, (serves, stack), template, None);
            self.guard(&step, Vec::new());
            names.push("version");
            after = vec![step];
        }
        if !names.is_empty() {
            let note = format!("its stack's template first gets the live {}", listed(names));
            self.draft.note(serves, note);
        }
        Some(after)
    }

    /// Makes the edit that leads to `template`, which changes no setting of the control plane.
    pub fn update_cluster_stack(
        &mut self,
        title: &str,
        after: impl IntoIterator<Item = StepId>,
        (serves, stack): (&Address, &LiveStack),
        template: &Value,
        tags: Option<Tags>,
    ) -> Option<StepId> {
        let before = self.draft.template_of(stack);
        let after = self.catch_up((serves, stack), None, after.into_iter().collect())?;
        let mut edited = self.draft.template_of(stack);
        patch(&mut edited, &before, template);
        let step = self.update_stack(title.to_owned(), after, (serves, stack), edited, tags);
        self.guard(&step, Vec::new());
        Some(step)
    }

    /// Has an update of the cluster's stack stop if the control plane is not as the plan expects.
    pub fn guard(&mut self, id: &StepId, stale: Vec<Setting>) {
        let Some(live) = &self.seen.live.control_plane else { return };
        let mut seen = live.settings.each();
        seen.retain(|it| self.ledger.settings.iter().all(|changed| changed.name() != it.name()));
        let version = self.ledger.upgraded_to.unwrap_or(live.version);
        let step = self.draft.steps_mut().iter_mut().find(|step| step.id == *id);
        if let Some(Op::UpdateStack { guard, .. }) = step.map(|step| &mut step.op) {
            *guard = Some(Box::new(Guard { cluster: live.name.clone(), seen, version, stale }));
        }
    }
}
