//! The planners: what to ask tofu, and what its answer means under keelctl's safety rules. They are
//! pure functions of the files, the live cluster, the state and tofu's plan.
//!
//! A GKE or AKS cluster goes through `built_in` before tofu plans, and through `review` afterwards.
//! A user's module goes through `module`. Both ask `pools` what a change does to running nodes.

mod attributes;
pub mod built_in;
pub mod module;
mod pools;
pub mod review;
#[cfg(test)]
mod tests;

use keelctl_cluster_spec::step_for_all;
use keelctl_plan::{Action, Address, Change, Draft, FieldChange, Refusal};

use crate::op::{Op, PlanFile};
use crate::tool::Resource;

pub const IMPORT_NOTE: &str = "it exists, but the state does not know it";

/// A change after which the rest is planned.
pub fn wait(address: Address, note: impl Into<String>) -> Change {
    Change::new(address, Action::Wait).note(note)
}

/// Adds a check of the nodes that stay if pools are removed, the apply if anything changes, and a
/// last check, which is told whether it follows a write. Each check comes with its title.
fn apply_between_checks(
    draft: &mut Draft<Op>,
    before: Option<(&str, Op)>,
    file: PlanFile,
    after: impl FnOnce(bool) -> Option<(&'static str, Op)>,
) {
    if draft.is_refused() {
        return;
    }
    let checked = before.map(|(title, op)| draft.check(title, [], op));
    let applied = step_for_all(draft, "apply", checked.clone(), Op::Apply(file));
    if let Some((title, op)) = after(applied.is_some()) {
        draft.check(title, applied.or(checked), op);
    }
}

fn import_would_replace(address: &Address, cause: &str) -> Refusal {
    let reason = format!("importing it would replace it, because of {cause}");
    Refusal::new(address, reason, "Apply with the live value first, then make the edit.")
}

/// The fields that force `resource` to be replaced, with their values.
fn forcing(resource: &Resource, fields: &[FieldChange], rename: impl Fn(&str) -> String) -> String {
    let describe = |path: String| match fields.iter().find(|field| field.path == path) {
        Some(FieldChange { before, after, .. }) => {
            format!("{} ({before} → {after})", rename(&path))
        }
        None => rename(&path),
    };
    match resource.forcing_paths() {
        paths if !paths.is_empty() => keelctl_plan::listed(paths.into_iter().map(describe)),
        _ => format!(
            "it ({})",
            resource.action_reason.as_deref().unwrap_or("the provider names no field")
        ),
    }
}
