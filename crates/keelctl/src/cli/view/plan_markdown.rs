//! A plan as a comment on a pull request.

use std::collections::HashMap;

use keelctl_plan::{Action, Consent, Section, count, shell_word};

use super::Intent;
use super::plan_text::{place, section_text, summary};
use super::text::safe;
use crate::Plan;

const WIDTH: usize = 100;
/// GitHub takes 65,536 characters in a comment. The rest is for a line that a workflow adds.
const LONGEST: usize = 65_000;
/// Of each list that leads the comment, so that they leave room for the plan.
const LONGEST_LIST: usize = 12_000;
/// A section of more lines is folded.
const FOLDED_LINES: usize = 25;
/// A larger picture cannot be read.
const MOST_ARROWS: usize = 60;

/// A code block that nothing in `text` can end, so that no text from files or the cloud is Markdown.
fn fenced(language: &str, text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}{language}\n{text}{fence}\n\n")
}

/// `text` with nothing that HTML, Markdown or Mermaid would obey. `escape` starts a character's number.
fn inert(text: &str, escape: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || " /-.,()".contains(c);
    safe(text)
        .chars()
        .map(|c| if is_plain(c) { c.to_string() } else { format!("{escape}{};", u32::from(c)) })
        .collect()
}

fn list(lines: impl Iterator<Item = String>) -> String {
    let (mut text, mut omitted) = (String::new(), 0);
    for line in lines {
        match text.len() + line.len() < LONGEST_LIST {
            true => text.extend([&safe(&line), "\n"]),
            false => omitted += 1,
        }
    }
    text.extend((omitted > 0).then(|| format!("and {omitted} more\n")));
    fenced("", &text)
}

/// What a reviewer must not miss.
fn lead(plan: &Plan, consent: &Consent) -> String {
    let mut text = String::new();
    let suffix = |section: &Section| {
        section.environment.as_ref().map(|it| format!("@{it}")).unwrap_or_default()
    };
    if plan.refusals().next().is_some() {
        text += "**Refused.** None of this plan will be applied.\n\n";
        text += &list(plan.sections().iter().flat_map(|section| {
            section
                .refusals
                .iter()
                .map(move |it| format!("{}{}: {}", it.address, suffix(section), it.reason))
        }));
    }
    let losses = plan.unasked_losses(consent);
    if !losses.is_empty() {
        text += "**This destroys things that may hold data.**\n\n";
        text += &list(
            losses.iter().map(|it| format!("{} ({}) {}", it.address, it.kind, it.fate.phrase())),
        );
        text += "Applying it takes:\n\n";
        text += &list(
            losses.iter().map(|it| format!("--allow-destroy {}", shell_word(it.address.as_str()))),
        );
    }
    if plan.changes().any(|change| change.action == Action::Wait) {
        text += "This plan is partial: the rest is known once the wait ends.\n\n";
    }
    text
}

/// The order of the documents that change, if there are several.
fn picture(plan: &Plan) -> String {
    let changing: Vec<&Section> =
        plan.sections().iter().filter(|it| !it.changes.is_empty()).collect();
    let numbers: HashMap<_, _> =
        changing.iter().map(|it| (&it.environment, &it.target)).zip(0..).collect();
    let mut arrows = String::new();
    for (at, section) in changing.iter().enumerate() {
        let earlier =
            section.after.iter().filter_map(|it| numbers.get(&(&section.environment, it)));
        arrows.extend(earlier.map(|first: &usize| format!("  n{first} --> n{at}\n")));
    }
    if changing.len() < 2 || changing.len().max(arrows.lines().count()) > MOST_ARROWS {
        return String::new();
    }
    let node = |(at, section): (usize, &&Section)| {
        let place = section.environment.as_ref().unwrap_or(&section.target.region);
        format!("  n{at}[\"{}\"]\n", inert(&format!("{} ({place})", section.target.address), "#"))
    };
    fenced(
        "mermaid",
        &format!(
            "flowchart LR\n{}{arrows}",
            changing.iter().enumerate().map(node).collect::<String>()
        ),
    )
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

fn block(section: &Section, consent: &Consent) -> String {
    let diff = as_diff(section, consent);
    match diff.lines().count() {
        0 => diff,
        lines if lines <= FOLDED_LINES => fenced("diff", &diff),
        _ => {
            let title = format!("{}, {}", section.target, count(section.changes.len(), "change"));
            format!(
                "<details><summary>{}</summary>\n\n{}</details>\n\n",
                inert(&title, "&#"),
                fenced("diff", &diff)
            )
        }
    }
}

pub fn render(plan: &Plan, intent: Intent, consent: &Consent) -> String {
    const NOTE_ROOM: usize = 200;
    let mut text = format!(
        "### keelctl plan: {}\n\n{}{}",
        summary(plan, intent),
        lead(plan, consent),
        picture(plan)
    );
    let (mut last_place, mut omitted) = (None, 0);
    for section in plan.sections() {
        let place = place(plan, section);
        let title = place
            .as_ref()
            .filter(|_| place != last_place)
            .map(|it| format!("#### {}\n\n", inert(it, "&#")));
        let part = title.unwrap_or_default() + &block(section, consent);
        if text.len() + part.len() + NOTE_ROOM > LONGEST {
            omitted += 1;
        } else {
            (text, last_place) = (text + &part, place);
        }
    }
    if omitted > 0 {
        text += &format!(
            "**Too long for a comment:** {} left out. `keelctl plan` shows all.",
            count(omitted, "section")
        );
    }
    text.trim_end().to_owned() + "\n"
}

#[cfg(test)]
mod tests {
    use keelctl_plan::{Address, Change, Fate, Loss, Target};

    use super::*;

    #[test]
    fn a_huge_plan_fits_a_comment_and_still_leads_with_its_losses() {
        let section = |number: usize| {
            let address = Address::new("stack", &format!("s{number}"));
            let mut section =
                Section::new(Target { address: address.clone(), region: "<b>".into() });
            for resource in (0..100).map(|at| address.join(&format!("Table{at}"))) {
                let destroys = vec![Loss::new(resource.clone(), "table", Fate::Removed)];
                section.changes.push(Change { destroys, ..Change::new(resource, Action::Delete) });
            }
            section
        };
        let text =
            render(&Plan::of_sections((0..30).map(section)), Intent::Apply, &Consent::default());
        assert!(text.len() <= LONGEST && text.contains("sections left out"));
        let places = [
            "stack/s0/Table0 (table) is removed",
            "```mermaid",
            "<details><summary>stack/s0 (&#60;b&#62;)",
        ];
        assert!(places.map(|it| text.find(it).unwrap()).is_sorted());
    }
}
