//! The outline of the line that a problem points at.
//!
//! Any value in a file may be a secret, and so may a comment or the rest of a line. A snippet
//! therefore shows keys, and no value but one that the problem's own message has already quoted.

use std::ops::Range;

use miette::{LabeledSpan, MietteError, MietteSpanContents, SourceCode, SourceSpan, SpanContents};

use crate::Location;
use crate::text::is_unprintable;

const BYTES_BEFORE: usize = 60;
const BYTES_AFTER: usize = 100;
const LINE_BREAKS: [char; 2] = ['\n', '\r'];
const LEFT_OUT: &str = "…";

/// A printable outline of a line, with the faulty part marked.
#[derive(Clone, Debug)]
pub(crate) struct Snippet {
    location: Location,
    line: String,
    marked: Range<usize>,
}

impl Snippet {
    /// `location` spans a parsed key or value, or nothing at the start of a mapping.
    /// `None` if nothing can be shown. It looks at a bounded window, however long the line.
    pub fn new(location: &Location, message: &str) -> Option<Self> {
        let (text, span) = (location.file_text(), location.span());
        let start = text.floor_char_boundary(span.start);
        let from = text.floor_char_boundary(start.saturating_sub(BYTES_BEFORE));
        let to = text.floor_char_boundary(start + BYTES_AFTER);
        let before = text[from..start].rsplit(LINE_BREAKS).next()?;
        let rest = text[start..to].split(LINE_BREAKS).next()?;
        let (marked, after) = rest.split_at(match span.len() {
            0 => rest.len() - rest.trim_start_matches(is_in_key).len(),
            length => rest.floor_char_boundary(length),
        });

        let value = after.trim_start().strip_prefix(':');
        let is_shown = value.is_some() || (!span.is_empty() && is_quoted_in(message, marked));
        let mut line: String = shown(&lead_in(before)).collect();
        if !is_shown && !line.ends_with(": ") {
            return None;
        }
        let mark_start = line.len();
        line.extend(shown(if is_shown { marked } else { LEFT_OUT }));
        let marked = mark_start..line.len();
        line.extend(value.map(|_| ':'));
        if is_shown && !value.unwrap_or(after).trim().is_empty() {
            line.extend([" ", LEFT_OUT]);
        }
        Some(Self { location: location.clone(), line, marked })
    }

    pub fn label(&self) -> LabeledSpan {
        LabeledSpan::new_primary_with_span(None, self.marked.clone())
    }
}

fn is_in_key(character: char) -> bool {
    character.is_alphanumeric() || "_-./\"'".contains(character)
}

/// Of what stands before a value on its line, the indentation and the value's own key.
fn lead_in(before: &str) -> String {
    let content = before.trim_start_matches([' ', '\t', '-']);
    let mut outline = before[..before.len() - content.len()].to_owned();
    let (earlier, key) = match content.trim_end().strip_suffix(':') {
        Some(text) => text.split_at(text.trim_end_matches(is_in_key).len()),
        None => (content, ""),
    };
    if !earlier.is_empty() {
        outline.extend([LEFT_OUT, " "]);
    }
    if !key.is_empty() {
        outline.extend([key, ": "]);
    }
    outline
}

/// Whether the message has the value in backticks or, if it is a number, as a word.
fn is_quoted_in(message: &str, written: &str) -> bool {
    let value = written.trim_matches(['"', '\'']);
    message.contains(&format!("`{value}`"))
        || (value.parse::<i64>().is_ok() && message.split(' ').any(|word| word == value))
}

fn shown(text: &str) -> impl Iterator<Item = char> {
    text.chars().map(|character| match character {
        '\t' => ' ',
        _ if is_unprintable(character) => char::REPLACEMENT_CHARACTER,
        _ => character,
    })
}

impl SourceCode for Snippet {
    fn read_span<'a>(
        &'a self,
        _span: &SourceSpan,
        _lines_before: usize,
        _lines_after: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        Ok(Box::new(MietteSpanContents::new_named(
            self.location.file().to_owned(),
            self.line.as_bytes(),
            (0..self.line.len()).into(),
            self.location.line() - 1,
            self.location.column() - 1,
            1,
        )))
    }
}
