//! Taking known secrets out of text. A service's error may quote its input.

use std::sync::Arc;

use serde_json::Value;

use crate::FieldChange;

/// Shorter ones would blot out ordinary words, and so give themselves away.
const SHORTEST: usize = 4;

/// Values that must reach no output.
#[derive(Clone, Default)]
pub struct Secrets(Arc<[String]>);

impl Secrets {
    /// These values.
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let mut secrets: Vec<String> =
            values.into_iter().filter(|secret| secret.len() >= SHORTEST).collect();
        // The longest first, in case one holds another.
        secrets.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        secrets.dedup();
        Self(secrets.into())
    }

    /// Whether `text` holds one.
    pub fn are_in(&self, text: &str) -> bool {
        self.0.iter().any(|secret| text.contains(secret))
    }

    /// Blots them out.
    pub fn hide(&self, text: &mut String) {
        for secret in self.0.iter() {
            if text.contains(secret) {
                *text = text.replace(secret, FieldChange::HIDDEN);
            }
        }
    }

    /// Blots them out of every string.
    pub fn hide_in_value(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.hide(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_in_value(item)),
            Value::Object(map) => map.values_mut().for_each(|item| self.hide_in_value(item)),
            _ => {}
        }
    }
}
