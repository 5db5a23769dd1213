//! How a value was put together from references, so that it can be put together again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::Location;
use crate::reference::{Reference, stand_in};

/// What a reference to the cloud comes to.
#[derive(Clone, PartialEq, Eq)]
pub struct Resolved {
    /// The value. A list has commas between its items.
    pub text: Arc<str>,
    /// Whether it must reach no output.
    pub is_secret: bool,
}

#[derive(Clone)]
pub(crate) enum Part {
    /// Text of the file itself.
    Written(Arc<str>),
    /// The `${` that a `$${` stands for.
    Escape,
    /// The value of a variable, which is data and never searched for references.
    Variable {
        name: Arc<str>,
        text: Arc<str>,
    },
    Process {
        name: Arc<str>,
        text: Arc<str>,
    },
    /// With no value, it is not known yet.
    Cloud(Reference, Option<Resolved>),
}

/// The parts of one value that holds references.
pub(crate) struct Filling {
    pub parts: Vec<Part>,
    /// Whether the value is one reference and nothing else, and so takes its field's type.
    pub is_whole: bool,
    /// Where the reference is. The value's own location may be that of a variable.
    pub written_at: Location,
    /// Set by the reader if the field is one whose value is never shown.
    pub is_hidden: AtomicBool,
    /// Set by the reader if it is not known yet, and its field cannot hold a stand-in.
    pub is_left_out: AtomicBool,
}

// Not derived: a part may be a secret.
impl std::fmt::Debug for Filling {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Filling").finish_non_exhaustive()
    }
}

impl Filling {
    pub fn new(parts: Vec<Part>, is_whole: bool, written_at: Location) -> Self {
        let (is_hidden, is_left_out) = Default::default();
        Self { parts, is_whole, written_at, is_hidden, is_left_out }
    }

    /// The value, with `written` applied to the file's own text.
    pub fn text(&self, written: impl Fn(&str) -> String) -> String {
        let text = |part: &Part| match part {
            Part::Written(text) => written(text),
            Part::Escape => "${".to_owned(),
            Part::Variable { text, .. } | Part::Process { text, .. } => text.to_string(),
            Part::Cloud(_, Some(value)) => value.text.to_string(),
            Part::Cloud(reference, None) => stand_in(reference),
        };
        self.parts.iter().map(text).collect()
    }

    /// The value with its variables filled in, and its other references as they are written.
    pub fn rendered(&self) -> String {
        let text = |part: &Part| match part {
            Part::Written(text) => text.to_string(),
            Part::Escape => "$${".to_owned(),
            Part::Variable { text, .. } => text.replace("${", "$${"),
            Part::Process { name, .. } => format!("${{env.{name}}}"),
            Part::Cloud(reference, _) => reference.to_string(),
        };
        self.parts.iter().map(text).collect()
    }

    pub fn written(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Written(text) => Some(&**text),
            _ => None,
        })
    }

    pub fn references(&self) -> impl Iterator<Item = (&Reference, Option<&Resolved>)> {
        self.parts.iter().filter_map(|part| match part {
            Part::Cloud(reference, value) => Some((reference, value.as_ref())),
            _ => None,
        })
    }

    pub fn is_unknown(&self) -> bool {
        self.references().any(|(_, value)| value.is_none())
    }

    /// The first reference that is to a secret. One to Secrets Manager is, before it is read.
    pub fn secret(&self) -> Option<&Reference> {
        let is_secret = |(reference, value): &(&Reference, Option<&Resolved>)| {
            matches!(reference, Reference::Secret { .. }) || value.is_some_and(|it| it.is_secret)
        };
        self.references().find(is_secret).map(|(reference, _)| reference)
    }

    pub fn leave_out(&self) {
        self.is_left_out.store(true, Ordering::Relaxed);
    }
}

/// One use of a reference to the cloud.
#[derive(Clone, Debug)]
pub struct Use {
    /// The reference.
    pub reference: Reference,
    /// Where it is written.
    pub location: Location,
    /// Whether its value is in the document.
    pub is_known: bool,
    /// Whether the document was read without this field, for want of the value.
    pub is_left_out: bool,
}
