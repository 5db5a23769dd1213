//! The way from a document's root to one of its values.

use std::fmt;
use std::sync::Arc;

use crate::text::{excerpt, printable};

/// A path such as `managedNodeGroups[0].ssh.allow`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldPath {
    steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Key(Arc<str>),
    Index(usize),
}

impl FieldPath {
    /// The document itself.
    pub fn root() -> Self {
        Self::default()
    }

    /// The value under `key` in the mapping at this path. The key may hold dots.
    #[must_use]
    pub fn key(&self, key: &str) -> Self {
        self.then(Step::Key(key.into()))
    }

    /// An item of the list at this path.
    #[must_use]
    pub fn index(&self, index: usize) -> Self {
        self.then(Step::Index(index))
    }

    /// Reads a path as it is displayed: `vpc.cidr` or `addons[0].name`.
    pub fn dotted(path: &str) -> Self {
        let step = |part: &str| match part.strip_suffix(']').map(str::parse) {
            Some(Ok(index)) => Step::Index(index),
            _ => Step::Key(part.into()),
        };
        let parts = path.split(['.', '[']).filter(|part| !part.is_empty());
        Self { steps: parts.map(step).collect() }
    }

    pub(crate) fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The path as the subject of a sentence.
    pub(crate) fn subject(&self) -> String {
        if self.steps.is_empty() { "the document".to_owned() } else { format!("`{self}`") }
    }

    fn then(&self, step: Step) -> Self {
        Self { steps: self.steps.iter().cloned().chain([step]).collect() }
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.steps.iter().enumerate() {
            match step {
                Step::Key(key) => {
                    let dot = if position == 0 { "" } else { "." };
                    write!(f, "{dot}{}", printable(&excerpt(key)))?;
                }
                Step::Index(index) => write!(f, "[{index}]")?,
            }
        }
        Ok(())
    }
}
