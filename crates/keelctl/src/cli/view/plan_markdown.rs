//! A plan as a comment on a pull request.

use keelctl_plan::{Action, Consent, Section, shell_word};

use super::Intent;
use super::plan_text::{section_text, summary};
use super::text::safe;
use crate::Plan;

const WIDTH: usize = 100;

/// A code block that nothing in `text` can end, so that no text from files or the cloud is Markdown.
fn fenced(language: &str, text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}{language}\n{text}{fence}\n\n")
}

/// The signs move to the first column, where a diff's colours come from.
fn as_diff(section: &Section, consent: &Consent) -> String {
    let text = console::strip_ansi_codes(&section_text(section, consent, WIDTH)).into_owned();
    let line = |line: &str| match line.strip_prefix("  ") {
        Some(row) => format!("{row}\n"),
        None => format!("@@ {line} @@\n"),
    };
    text.lines().map(line).collect()
}

pub fn render(plan: &Plan, intent: Intent, consent: &Consent) -> String {
    let mut text = format!("### keelctl plan: {}\n\n", summary(plan, intent));
    if plan.refusals().next().is_some() {
        text += "**Refused.** None of this plan will be applied.\n\n";
    }
    let losses = plan.unasked_losses(consent);
    if !losses.is_empty() {
        text += "**This destroys things that may hold data.** Applying it takes:\n\n";
        text += &fenced(
            "",
            &losses
                .iter()
                .map(|loss| {
                    format!("--allow-destroy {}\n", safe(&shell_word(loss.address.as_str())))
                })
                .collect::<String>(),
        );
    }
    if plan.changes().any(|change| change.action == Action::Wait) {
        text += "This plan is partial: the rest is known once the wait ends.\n\n";
    }
    let sections = plan.sections().iter().map(|section| as_diff(section, consent));
    text.extend(sections.filter(|diff| !diff.is_empty()).map(|diff| fenced("diff", &diff)));
    text.trim_end().to_owned() + "\n"
}
