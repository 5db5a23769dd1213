//! All the problems of a run, so that they can be shown at once.

use std::collections::HashSet;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::{Location, Problem, is_unknown};

const MAX_SHOWN: usize = 100;

/// Problems in file and line order, identical ones once.
#[derive(Clone, Debug, Default)]
pub struct Problems {
    shown: Vec<Problem>,
    omitted: HashSet<Identity>,
    /// Counts the omitted ones, and is an error if any of them is.
    summary: Option<Problem>,
}

/// As much of a problem as it takes to count it once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Identity {
    hash: u64,
    is_warning: bool,
}

impl Identity {
    fn of(problem: &Problem) -> Self {
        let mut hasher = DefaultHasher::new();
        (place(problem), problem.message()).hash(&mut hasher);
        Self { hash: hasher.finish(), is_warning: problem.is_warning() }
    }
}

fn place(problem: &Problem) -> Option<(&str, usize, usize)> {
    problem.location().map(|location| (location.file(), location.line(), location.column()))
}

impl Problems {
    /// Adds a problem, unless an identical one is there. One with a value that is not known yet is
    /// dropped: it is about a stand-in, and the real value is checked when it is there.
    pub fn push(&mut self, problem: Problem) {
        if problem.location().is_some_and(Location::is_unknown) || is_unknown(problem.message()) {
            return;
        }
        let position = self.shown.partition_point(|shown| place(shown) <= place(&problem));
        let is_repeat = self.shown[..position]
            .iter()
            .rev()
            .take_while(|shown| place(shown) == place(&problem))
            .any(|shown| {
                shown.message() == problem.message() && shown.is_warning() == problem.is_warning()
            });
        if is_repeat {
            return;
        }
        self.shown.insert(position, problem);
        if self.shown.len() > MAX_SHOWN
            && let Some(last) = self.shown.pop()
        {
            self.omit(Identity::of(&last));
        }
    }

    /// Adds all of `other`.
    pub fn extend(&mut self, other: Problems) {
        other.shown.into_iter().for_each(|problem| self.push(problem));
        other.omitted.into_iter().for_each(|identity| self.omit(identity));
    }

    /// Has `hide` edit each message and help text.
    pub fn hide(&mut self, hide: impl Fn(&mut String)) {
        self.shown.iter_mut().for_each(|problem| problem.hide(&hide));
    }

    /// Whether any is more than a warning.
    pub fn has_errors(&self) -> bool {
        self.iter().any(|problem| !problem.is_warning())
    }

    /// Whether there is neither an error nor a warning.
    pub fn is_empty(&self) -> bool {
        self.shown.is_empty()
    }

    /// Whether one more would only be counted, or push another out of sight.
    pub fn is_full(&self) -> bool {
        self.shown.len() >= MAX_SHOWN
    }

    /// The first 100 problems and, if there are more, one that counts the rest.
    pub fn iter(&self) -> impl Iterator<Item = &Problem> {
        self.shown.iter().chain(&self.summary)
    }

    fn omit(&mut self, identity: Identity) {
        let only_warnings =
            identity.is_warning && self.summary.as_ref().is_none_or(Problem::is_warning);
        self.omitted.insert(identity);
        let summary = Problem::new(format!("and {} more, not shown", self.omitted.len()));
        self.summary = Some(if only_warnings { summary.warning() } else { summary });
    }
}

impl From<Problem> for Problems {
    fn from(problem: Problem) -> Self {
        Self { shown: vec![problem], ..Self::default() }
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, problem) in self.iter().enumerate() {
            let line_break = if position == 0 { "" } else { "\n" };
            let severity = if problem.is_warning() { "warning: " } else { "" };
            write!(f, "{line_break}{severity}{problem}")?;
            if let Some(help) = problem.help_text() {
                write!(f, " ({help})")?;
            }
        }
        Ok(())
    }
}

impl std::error::Error for Problems {}
