//! Faults at their places in a template.

use keelctl_manifest::template::Template;
use keelctl_manifest::{FieldPath, Problem, Problems, closest};
use keelctl_plan::listed;

/// More names than this are no help as a list.
const MOST_LISTED: usize = 12;

pub(super) struct Report<'a> {
    pub(super) template: &'a Template,
    pub(super) problems: &'a mut Problems,
}

impl Report<'_> {
    pub(super) fn error(&mut self, path: &FieldPath, message: String, help: impl Into<String>) {
        self.fault(true, path, message, || help.into());
    }

    /// An error if `is_certain`, or else a warning.
    pub(super) fn fault(
        &mut self,
        is_certain: bool,
        path: &FieldPath,
        message: String,
        help: impl FnOnce() -> String,
    ) {
        // A guess for each of very many faults would take long, and nobody would see it.
        let help = if self.problems.is_full() { String::new() } else { help() };
        let problem = Problem::new(message).at(self.template.locate(path)).help(help);
        self.problems.push(if is_certain { problem } else { problem.warning() });
    }
}

/// What to say of `word`, which is not among those `known`.
pub(crate) fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    match closest(word, known.iter().copied()) {
        Some(guess) => format!("Did you mean `{guess}`?"),
        None if known.is_empty() => "It has none.".to_owned(),
        None if known.len() > MOST_LISTED => "Check its spelling.".to_owned(),
        None => format!("There are: {}.", listed(known)),
    }
}
