//! The text of a file, and places in it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use granit_parser::{Marker, Span};

/// Text within the size limit, less its byte-order mark.
pub(crate) struct Source {
    pub name: String,
    pub text: String,
}

/// A place in a file. It displays as `file:line:column`.
#[derive(Clone)]
pub struct Location {
    source: Arc<Source>,
    // Every node holds a location, and the size limit keeps these numbers small.
    start: u32,
    end: u32,
    line: u32,
    column: u32,
    /// Whether the value here is not known yet, so that no problem with it can be told.
    is_unknown: bool,
}

impl Location {
    pub(crate) fn new(source: &Arc<Source>, span: &Span) -> Self {
        let narrow = |number: usize| u32::try_from(number).unwrap_or(u32::MAX);
        let offset = |marker: &Marker| narrow(marker.byte_offset().unwrap_or_default());
        Self {
            source: Arc::clone(source),
            start: offset(&span.start),
            end: offset(&span.end),
            line: narrow(span.start.line()).max(1),
            column: narrow(span.start.col() + 1),
            is_unknown: false,
        }
    }

    /// The same place, for a value that is or is not known yet.
    pub(crate) fn marked(&self, is_unknown: bool) -> Self {
        Self { is_unknown, ..self.clone() }
    }

    pub(crate) fn is_unknown(&self) -> bool {
        self.is_unknown
    }

    pub(crate) fn is_same(&self, other: &Location) -> bool {
        Arc::ptr_eq(&self.source, &other.source) && self.start == other.start
    }

    /// The file's name, as it was given.
    pub fn file(&self) -> &str {
        &self.source.name
    }

    pub(crate) fn file_text(&self) -> &str {
        &self.source.text
    }

    /// The line, counted from 1.
    pub fn line(&self) -> usize {
        self.line as usize
    }

    /// The column in characters, counted from 1.
    pub fn column(&self) -> usize {
        self.column as usize
    }

    /// Its bytes in the file's text.
    pub(crate) fn span(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// Whether a colon follows. In `{a: b, c}`, `c` is a key to YAML, but its writer more likely
    /// meant it as a value or the rest of one, so it may be a secret.
    pub(crate) fn is_written_as_key(&self) -> bool {
        let after = self.source.text.get(self.end as usize..);
        after.is_some_and(|text| text.trim_start_matches([' ', '\t']).starts_with(':'))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file(), self.line, self.column)
    }
}

// Not derived: the file's text may hold secrets.
impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
