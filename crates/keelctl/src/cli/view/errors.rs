//! Errors and warnings.

use console::{Style, Term};
use keelctl_manifest::Problems;
use keelctl_plan::{Consent, Failure, FailureKind, StepId, count};
use miette::{GraphicalReportHandler, GraphicalTheme};
use serde_json::{Map, Value, json};

use super::text::{safe_lines, width, wrap};
use super::{Intent, plan_json, plan_text};
use crate::Error;

fn labelled(label: &str, style: Style, text: &str) -> String {
    let mut lines = String::new();
    let room = if Term::stderr().is_term() {
        width(&Term::stderr()) - label.len() - 2
    } else {
        usize::MAX
    };
    for (index, line) in wrap(&safe_lines(text), room).into_iter().enumerate() {
        lines += &match index {
            0 => format!(
                "{} {line}\n",
                style.clone().for_stderr().bold().apply_to(format!("{label}:"))
            ),
            _ => format!("{:indent$}{line}\n", "", indent = label.len() + 2),
        };
    }
    lines
}

pub fn warning(text: &str) -> String {
    labelled("warning", Style::new().yellow(), text)
}

pub fn failure(failure: &Failure) -> String {
    let (label, style) = match failure.kind {
        FailureKind::Refused => ("refused", Style::new().red()),
        FailureKind::Unverified => ("not verified", Style::new().yellow()),
        _ => ("error", Style::new().red()),
    };
    let hint = failure
        .hint
        .as_ref()
        .map(|hint| labelled(&format!("{:>1$}", "next", label.len()), Style::new().cyan(), hint));
    labelled(label, style, &failure.message) + &hint.unwrap_or_default()
}

pub fn problems(problems: &Problems) -> String {
    let theme = if console::colors_enabled_stderr() {
        GraphicalTheme::unicode()
    } else {
        GraphicalTheme::unicode_nocolor()
    };
    let handler = GraphicalReportHandler::new_themed(theme)
        .with_width(width(&Term::stderr()))
        .with_wrap_lines(Term::stderr().is_term());
    let mut text = String::new();
    for problem in problems.iter() {
        if handler.render_report(&mut text, problem).is_err() {
            text += &format!("{problem}\n");
        }
        text.push('\n');
    }
    text
}

/// The closing words of a run that did not succeed.
fn summary(error: &Error) -> Failure {
    const RESUME: &str = "The cloud carries on. Run the same command again, here or anywhere, to pick up from there.";
    match error {
        Error::Failed(failure) => failure.clone(),
        Error::Files(problems) => Failure::new(format!(
            "{} in the files",
            count(problems.iter().filter(|it| !it.is_warning()).count(), "fault")
        )),
        Error::Steps { failed, skipped, .. } => {
            let mut message = format!("{} failed, as shown above", count(failed.len(), "step"));
            if !skipped.is_empty() {
                message += &format!(", and {} did not start", skipped.len());
            }
            failed.iter().for_each(|(step, _)| message += &format!("\n{step}"));
            Failure::new(message)
        }
        Error::NotConverged(_) => Failure::new(format!("{error}, as shown above"))
            .hint("Something else may be changing the same things. Run this again."),
        Error::Unverified { checks, skipped, is_finished, .. } => {
            let mut message = error.to_string();
            checks.iter().for_each(|check| message += &format!("\n{check}"));
            if !is_finished {
                message += "\nWhat has to follow was not done.";
                skipped.iter().for_each(|step| message += &format!("\n{step}"));
            }
            Failure::unverified(message).hint(
                "Run this again where the checks can be made, or do without them: --allow-unverified",
            )
        }
        Error::Stopped { running, .. } => {
            let word = error.to_string();
            if running.is_empty() {
                return Failure::new(word);
            }
            let mut message =
                format!("{word}, with {} still running", count(running.len(), "step"));
            running.iter().for_each(|step| message += &format!("\n{step}"));
            Failure::new(message).hint(RESUME)
        }
        other => Failure::new(other.to_string()),
    }
}

pub fn render(error: &Error) -> String {
    let details = match error {
        Error::Files(found) => problems(found),
        Error::NotConverged(plan) => format!(
            "\n{}\n",
            console::strip_ansi_codes(&plan_text::render(plan, Intent::Apply, &Consent::to(["*"])))
        ),
        Error::Failed(Failure { kind: FailureKind::Error, .. }) => String::new(),
        _ => "\n".to_owned(),
    };
    details + &failure(&summary(error))
}

pub fn to_json(error: &Error) -> Value {
    let one = |it: &Failure| json!({"severity": "error", "kind": it.kind, "message": it.message, "help": it.hint});
    let in_step = |(step, failure): &(StepId, Failure)| {
        let mut entry = one(failure);
        entry["step"] = json!(step);
        entry
    };
    match error {
        Error::Files(problems) => json!(problems.iter().collect::<Vec<_>>()),
        Error::Steps { failed, .. } => failed.iter().map(in_step).collect(),
        other => json!([one(&summary(other))]),
    }
}

/// The keys that say where a run that failed or stopped stands.
pub fn details_json(error: &Error) -> Map<String, Value> {
    let details = match error {
        Error::Steps { skipped, .. } => json!({"skippedSteps": skipped}),
        Error::Stopped { running, .. } => json!({"runningSteps": running}),
        Error::NotConverged(plan) => json!({"remaining": plan_json::render(plan)["changes"]}),
        Error::Unverified { checks, skipped, changed, .. } => {
            json!({"changed": changed, "unverified": checks, "skippedSteps": skipped})
        }
        _ => Value::Null,
    };
    details.as_object().cloned().unwrap_or_default()
}
