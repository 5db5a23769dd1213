//! A yes to an upgrade of several versions holds for its later steps.

use std::collections::BTreeSet;

use keelctl_plan::{Action, Change, Target};

use crate::Plan;

/// What confirmed plans have announced: each thing that a later step of an upgrade moves.
#[derive(Default)]
pub struct Journey(BTreeSet<(String, String)>);

fn later_steps<'a>(target: &Target, changes: &'a [Change]) -> Vec<&'a Change> {
    let upgrade = target.address.join("upgrade");
    changes.iter().filter(|change| change.address.relative_to(&upgrade).is_some()).collect()
}

impl Journey {
    pub fn add(&mut self, confirmed: &Plan) {
        for section in confirmed.sections() {
            let fields = later_steps(&section.target, &section.changes)
                .into_iter()
                .flat_map(|step| &step.fields);
            self.0.extend(fields.map(|field| (section.target.to_string(), field.path.clone())));
        }
    }

    /// Whether `plan` only waits, and updates in place what was announced.
    pub fn covers(&self, plan: &Plan) -> bool {
        plan.sections().iter().all(|section| {
            section.changes.iter().all(|change| {
                let thing =
                    change.address.relative_to(&section.target.address).unwrap_or("control plane");
                let is_announced = self.0.contains(&(section.target.to_string(), thing.to_owned()));
                (change.action == Action::Wait && !self.0.is_empty())
                    || (change.action == Action::Update && is_announced)
            })
        })
    }
}
