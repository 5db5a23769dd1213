//! The one line of a file that a problem shows. Its neighbours may hold secrets.

use std::ops::Range;

use miette::{LabeledSpan, MietteError, MietteSpanContents, SourceCode, SourceSpan, SpanContents};

use crate::Location;
use crate::text::is_unprintable;

const BYTES_BEFORE: usize = 60;
const BYTES_AFTER: usize = 100;
const LINE_BREAKS: [char; 2] = ['\n', '\r'];

/// A printable copy of a line, cut to the part around the fault.
#[derive(Clone, Debug)]
pub(crate) struct Snippet {
    location: Location,
    line: String,
    marked: Range<usize>,
}

impl Snippet {
    /// `None` if the line is blank. It looks at a bounded window, however long the line.
    pub fn new(location: &Location, text: &str, fault: Range<usize>) -> Option<Self> {
        let start = text.floor_char_boundary(fault.start);
        let from = text.floor_char_boundary(start.saturating_sub(BYTES_BEFORE));
        let to = text.floor_char_boundary(start + BYTES_AFTER);

        let before = text[from..start].rsplit(LINE_BREAKS).next()?;
        let rest = text[start..to].split(LINE_BREAKS).next()?;
        let (marked, after) = match fault.len() {
            0 => (rest, ""),
            length => rest.split_at(rest.floor_char_boundary(length)),
        };

        let mut line = String::new();
        if from > 0 && before.len() == start - from {
            line.push('…');
        }
        line.extend(shown(before));
        let mark_start = line.len();
        line.extend(shown(marked));
        let marked = mark_start..line.len();
        line.extend(shown(after));
        if to < text.len() && rest.len() == to - start {
            line.push('…');
        }
        (!line.trim().is_empty()).then(|| Self { location: location.clone(), line, marked })
    }

    pub fn line(&self) -> &str {
        &self.line
    }

    pub fn label(&self) -> LabeledSpan {
        LabeledSpan::new_primary_with_span(None, self.marked.clone())
    }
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
