//! A whole plan, steps and all, as plain text: what planner tests keep as snapshots.

use crate::{FieldChange, Impact, Operation, Plan, Secrets, Section, Step, lint, word};

impl<Op: Operation> Plan<Op> {
    /// Every change, notice, refusal and step on a line of its own, and then the linter's findings.
    pub fn outline(&self) -> String {
        let mut lines = Vec::new();
        for section in &self.sections {
            lines.push(section.target.to_string());
            describe(section, &mut lines);
            let steps = self.steps.iter().filter(|step| step.target == section.target);
            lines.extend(steps.map(|step| self.describe_step(step)));
        }
        lines.extend(lint(self, &Secrets::default()).iter().map(|it| format!("VIOLATION: {it}")));
        lines.join("\n")
    }

    fn describe_step(&self, step: &Step<Op>) -> String {
        let verb = if step.op.impact() == Impact::Reads { "check" } else { "step" };
        let waits = self.steps.iter().filter(|it| step.after.contains(&it.id));
        let name = |it: &Step<Op>| match it.target == step.target {
            true => format!("\n      after {}", it.title),
            false => format!("\n      after {}", it.id),
        };
        format!("  {verb}: {}{}", step.title, waits.map(name).collect::<String>())
    }
}

fn describe(section: &Section, lines: &mut Vec<String>) {
    for change in &section.changes {
        lines.push(format!("  {} {}", word(change.action), change.address));
        for FieldChange { path, before, after, .. } in &change.fields {
            lines.push(format!("      {path}: {before} → {after}"));
        }
        lines.extend(change.notes.iter().map(|note| format!("      note: {note}")));
        for loss in &change.destroys {
            lines.push(format!(
                "      loss: {} ({}) {}",
                loss.address,
                loss.kind,
                loss.fate.phrase()
            ));
        }
        if change.capacity_lost > 0 {
            lines.push(format!("      capacity lost: {}", change.capacity_lost));
        }
    }
    for notice in &section.notices {
        lines.push(format!("  notice {}: {}", notice.address, notice.message));
    }
    for refusal in &section.refusals {
        lines.push(format!("  refused {}: {}", refusal.address, refusal.reason));
        lines.push(format!("      hint: {}", refusal.hint));
    }
}
