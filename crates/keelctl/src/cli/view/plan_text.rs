//! A plan as people read it.

use console::{Style, Term, measure_text_width, pad_str};
use keelctl_plan::{Action, Address, Change, Consent, FieldChange, Section, listed};
use serde_json::Value;

use super::text::{safe, width, wrap};
use super::{Intent, line_diff};
use crate::Plan;

/// JSON has values whole.
const LONGEST_VALUE: usize = 240;
const NARROWEST_LABEL: usize = 17;
const WIDEST_LABEL: usize = 28;

/// One thing's part of the plan: a sign, a label, and lines of detail beside them.
struct Row {
    sign: &'static str,
    style: Style,
    label: String,
    details: Vec<(String, Style)>,
    /// The details that are lines of a diff, by their places. They keep their layout.
    verbatim: Vec<usize>,
    /// Short details that share lines, before the others.
    packed: Vec<String>,
}

fn sign(action: Action) -> (&'static str, Style) {
    match action {
        Action::Create => ("+", Style::new().green()),
        Action::Import => ("←", Style::new().cyan()),
        Action::Update => ("~", Style::new().yellow()),
        Action::Replace => ("±", Style::new().magenta()),
        Action::Delete => ("-", Style::new().red()),
        _ => ("…", Style::new().cyan()),
    }
}

fn label(section: &Section, address: &Address) -> String {
    let whole = match address.as_str().split('/').next() {
        Some("cluster") if let Some(sort) = address.as_str().split('/').nth(2) => sort,
        Some("cluster") => "control plane",
        Some("asg") => "group",
        _ => "stack",
    };
    let inside = address.relative_to(&section.target.address);
    safe(inside.unwrap_or(if *address == section.target.address {
        whole
    } else {
        address.as_str()
    }))
}

pub(super) fn value(value: &Value) -> String {
    match value {
        Value::Null => "(none)".to_owned(),
        Value::String(text) if !text.is_empty() && text.trim() == text => text.clone(),
        Value::Array(items) if items.iter().all(Value::is_string) => {
            format!("[{}]", listed(items.iter().map(self::value)))
        }
        other => other.to_string(),
    }
}

/// Two long values, such as scripts, cut down to the place where they differ.
fn excerpts(before: String, after: String) -> (String, String) {
    let shared = before.chars().zip(after.chars()).take_while(|(a, b)| a == b).count();
    let is_long = [&before, &after].iter().any(|text| text.chars().count() > LONGEST_VALUE);
    let start = if is_long { shared.saturating_sub(LONGEST_VALUE / 8) } else { 0 };
    let cut = |text: String| {
        let rest: String = text.chars().skip(start).collect();
        format!(
            "{}{}",
            if start > 0 { "…" } else { "" },
            console::truncate_str(&safe(&rest), LONGEST_VALUE, "…")
        )
    };
    (cut(before), cut(after))
}

fn field(action: Action, FieldChange { path, before, after, .. }: &FieldChange) -> String {
    let (before, after) = excerpts(value(before), value(after));
    match action {
        Action::Create => format!("{path} {after}"),
        _ => format!("{path} {before} → {after}"),
    }
}

fn change_row(section: &Section, change: &Change, consent: &Consent) -> Row {
    let (sign, style) = sign(change.action);
    let mut row = Row {
        sign,
        style,
        label: label(section, &change.address),
        details: Vec::new(),
        verbatim: Vec::new(),
        packed: Vec::new(),
    };
    for it in &change.fields {
        if change.action == Action::Create {
            row.packed.push(safe(&field(change.action, it)));
        } else if let Some(lines) = line_diff::lines(&it.before, &it.after) {
            row.details.push((safe(&format!("{}:", it.path)), Style::new()));
            for (sign, line) in lines {
                let style = match sign {
                    '+' => Style::new().green(),
                    '-' => Style::new().red(),
                    _ => Style::new().dim(),
                };
                row.verbatim.push(row.details.len());
                row.details.push((format!("{sign} {}", safe(&line)), style));
            }
        } else {
            row.details.push((safe(&field(change.action, it)), Style::new()));
        }
    }
    row.details.extend(change.notes.iter().map(|note| (safe(note), Style::new().dim())));
    for loss in &change.destroys {
        let needs = if consent.covers(loss) { "" } else { "; needs --allow-destroy" };
        row.details.push((
            safe(&format!("{} ({}) {}{needs}", loss.address, loss.kind, loss.fate.phrase())),
            Style::new().red(),
        ));
    }
    row
}

/// A stack whose resources' rows say it all needs no row of its own.
pub(super) fn is_told(change: &Change) -> bool {
    change.action != Action::Update
        || !(change.fields.is_empty() && change.notes.is_empty() && change.destroys.is_empty())
}

fn rows(section: &Section, consent: &Consent) -> Vec<Row> {
    let row = |sign, style, address, details| Row {
        sign,
        style,
        label: label(section, address),
        details,
        verbatim: Vec::new(),
        packed: Vec::new(),
    };
    let changes = section
        .changes
        .iter()
        .filter(|change| is_told(change))
        .map(|change| change_row(section, change, consent));
    let notices = section.notices.iter().map(|it| {
        row(" ", Style::new().dim(), &it.address, vec![(safe(&it.message), Style::new().dim())])
    });
    let refusals = section.refusals.iter().map(|it| {
        let details = vec![
            (format!("refused: {}", safe(&it.reason)), Style::new().red()),
            (safe(&it.hint), Style::new()),
        ];
        row("!", Style::new().red().bold(), &it.address, details)
    });
    changes.chain(notices).chain(refusals).collect()
}

/// Joins `items` with commas into lines, and breaks none that fits on a line of its own.
fn pack(items: &[String], room: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for item in items {
        match lines.last_mut() {
            Some(line) if measure_text_width(line) + measure_text_width(item) + 3 <= room => {
                *line += &format!(", {item}")
            }
            last => {
                last.into_iter().for_each(|line| line.push(','));
                lines.extend(wrap(item, room - 1));
            }
        }
    }
    lines
}

fn write_row(text: &mut String, row: &Row, column: usize, room: usize) {
    let mut lines = pack(&row.packed, room);
    for (at, (detail, style)) in row.details.iter().enumerate() {
        let is_verbatim = row.verbatim.binary_search(&at).is_ok();
        let wrapped = if is_verbatim { vec![detail.clone()] } else { wrap(detail, room) };
        lines.extend(wrapped.into_iter().map(|line| style.apply_to(line).to_string()));
    }
    if lines.is_empty() || measure_text_width(&row.label) > column {
        lines.insert(0, String::new());
    }
    for (index, line) in lines.iter().enumerate() {
        let head = if index == 0 {
            row.style.apply_to(format!("{} {}", row.sign, row.label)).to_string()
        } else {
            String::new()
        };
        *text += format!("  {} {line}", pad_str(&head, column + 2, console::Alignment::Left, None))
            .trim_end();
        text.push('\n');
    }
}

/// `1 to add, 2 to change.`
pub(super) fn summary(plan: &Plan, intent: Intent) -> String {
    let verbs = [
        (Action::Create, "add"),
        (Action::Import, "import"),
        (Action::Update, "change"),
        (Action::Replace, "replace"),
        (Action::Delete, "delete"),
        (Action::Wait, "wait for"),
    ];
    let counts = verbs.map(|(action, verb)| {
        (
            plan.changes().filter(|change| change.action == action && is_told(change)).count(),
            format!("to {verb}"),
        )
    });
    let counts = counts.into_iter().chain([(plan.refusals().count(), "refused".to_owned())]);
    let parts: Vec<String> = counts
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!("{count} {what}"))
        .collect();
    match intent {
        _ if !parts.is_empty() => format!("{}.", parts.join(", ")),
        Intent::Apply if plan.has_drift() => "Drift found, which apply does not repair.".to_owned(),
        Intent::Apply => "No changes.".to_owned(),
        Intent::Destroy => "Nothing to destroy.".to_owned(),
    }
}

/// The environment and the account of `section`. One that is not on AWS stays with those before it.
pub(super) fn place(plan: &Plan, section: &Section) -> Option<String> {
    let mut beside = plan.sections().iter().filter(|it| it.environment == section.environment);
    let account = section
        .account
        .as_ref()
        .or_else(|| beside.rfind(|it| it.account.is_some())?.account.as_ref());
    match (&section.environment, account) {
        (Some(name), Some(account)) => Some(format!("Environment {name}, account {account}")),
        (Some(name), None) => Some(format!("Environment {name}")),
        (None, account) => account.map(|it| format!("Account {it}")),
    }
}

/// One top-level thing's heading and rows. Empty if there is nothing to say of it.
pub(super) fn section_text(section: &Section, consent: &Consent, width: usize) -> String {
    let rows = rows(section, consent);
    if rows.is_empty() {
        return String::new();
    }
    let labels = rows.iter().map(|row| measure_text_width(&row.label));
    let column =
        labels.filter(|width| *width <= WIDEST_LABEL).max().unwrap_or(0).max(NARROWEST_LABEL) + 1;
    let mut text = format!("{}\n", Style::new().bold().apply_to(safe(&section.target.to_string())));
    rows.iter().for_each(|row| {
        write_row(&mut text, row, column, width.saturating_sub(column + 5).max(20))
    });
    text
}

pub fn render(plan: &Plan, intent: Intent, consent: &Consent) -> String {
    let width = width(&Term::stdout());
    let (mut text, mut last_place) = (String::new(), None);
    for section in plan.sections() {
        let place = place(plan, section);
        if let Some(place) = place.as_ref().filter(|_| place != last_place) {
            text += &format!("{}\n\n", Style::new().underlined().apply_to(safe(place)));
        }
        last_place = place;
        text.extend(
            Some(section_text(section, consent, width))
                .filter(|it| !it.is_empty())
                .map(|it| it + "\n"),
        );
    }
    text + &summary(plan, intent) + "\n"
}
