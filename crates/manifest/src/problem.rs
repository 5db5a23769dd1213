//! One error or warning about a file.

use std::fmt;

use miette::{Diagnostic, LabeledSpan, Severity, SourceCode};
use serde::ser::{Serialize, SerializeStruct, Serializer};

use crate::Location;
use crate::snippet::Snippet;
use crate::text::printable;

/// An error or a warning, with its place and what to do about it.
///
/// Control characters in its texts are escaped, so they may quote a file.
#[derive(Clone, Debug)]
pub struct Problem(Box<Details>);

#[derive(Clone, Debug, Default)]
struct Details {
    message: String,
    help: Option<String>,
    location: Option<Location>,
    snippet: Option<Snippet>,
    hides_snippet: bool,
    is_warning: bool,
    missing: Vec<String>,
}

impl Problem {
    /// An error with no place yet.
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details { message: printable(&message.into()), ..Details::default() }))
    }

    /// Sets the place. Its line is shown in outline, with no value that the message does not quote.
    #[must_use]
    pub fn at(mut self, location: Location) -> Self {
        if !self.0.hides_snippet {
            self.0.snippet = Snippet::new(&location, &self.0.message);
        }
        self.0.location = Some(location);
        self
    }

    /// Says what to do about it.
    #[must_use]
    pub fn help(mut self, text: impl Into<String>) -> Self {
        self.0.help = Some(printable(&text.into()));
        self
    }

    /// Says that the cause is that the cloud lacks what has this name or ARN. Another document of
    /// the same run may be about to make it.
    #[must_use]
    pub fn missing(mut self, name: impl Into<String>) -> Self {
        self.0.missing.push(name.into());
        self
    }

    /// What [`Problem::missing`] was given.
    pub fn missing_names(&self) -> &[String] {
        &self.0.missing
    }

    /// Makes it a warning, which does not stop a command.
    #[must_use]
    pub fn warning(mut self) -> Self {
        self.0.is_warning = true;
        self
    }

    /// Without the outline of its line, for a place where even a key may be part of a secret.
    #[must_use]
    pub fn without_snippet(mut self) -> Self {
        self.0.hides_snippet = true;
        self.0.snippet = None;
        self
    }

    /// What is wrong, without the place.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// What to do about it.
    pub fn help_text(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    /// Where it is.
    pub fn location(&self) -> Option<&Location> {
        self.0.location.as_ref()
    }

    /// Whether a command may carry on.
    pub fn is_warning(&self) -> bool {
        self.0.is_warning
    }

    pub(crate) fn hide(&mut self, hide: impl Fn(&mut String)) {
        let length = self.0.message.len();
        std::iter::once(&mut self.0.message).chain(&mut self.0.help).for_each(hide);
        if self.0.message.len() != length {
            self.0.snippet = None;
        }
    }

    pub(crate) fn maybe_help(self, text: Option<String>) -> Self {
        match text {
            Some(text) => self.help(text),
            None => self,
        }
    }
}

/// `file:line:column: message`, so that the place survives in any error chain.
impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(location) = self.location() {
            write!(f, "{location}: ")?;
        }
        f.write_str(self.message())
    }
}

impl std::error::Error for Problem {}

impl Diagnostic for Problem {
    fn severity(&self) -> Option<Severity> {
        Some(if self.is_warning() { Severity::Warning } else { Severity::Error })
    }

    fn help<'a>(&'a self) -> Option<Box<dyn fmt::Display + 'a>> {
        Some(Box::new(self.help_text()?))
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(self.0.snippet.as_ref()?)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        Some(Box::new(std::iter::once(self.0.snippet.as_ref()?.label())))
    }
}

impl Serialize for Problem {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let severity = if self.is_warning() { "warning" } else { "error" };
        let mut fields = serializer.serialize_struct("Problem", 6)?;
        fields.serialize_field("severity", severity)?;
        fields.serialize_field("message", self.message())?;
        fields.serialize_field("help", &self.help_text())?;
        fields.serialize_field("file", &self.location().map(Location::file))?;
        fields.serialize_field("line", &self.location().map(Location::line))?;
        fields.serialize_field("column", &self.location().map(Location::column))?;
        fields.end()
    }
}
