//! Taking known secrets out of text. A service's error may quote its input.

use std::sync::Arc;

use serde_json::Value;

use crate::FieldChange;

/// Shorter ones would blot out ordinary words, and so give themselves away.
const SHORTEST: usize = 4;
/// Of one line of a longer value, such as a key in PEM.
const SHORTEST_LINE: usize = 24;

fn forms(text: &str) -> Vec<String> {
    let quoted = Value::from(text).to_string();
    let escaped = quoted.get(1..quoted.len() - 1).unwrap_or(text);
    let lines = text.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE);
    let forms = lines.chain([text, text.trim(), escaped]);
    forms.filter(|form| form.len() >= SHORTEST).map(str::to_owned).collect()
}

/// Values that must reach no output.
#[derive(Clone, Default)]
pub struct Secrets(Arc<[String]>);

impl Secrets {
    /// These values, in each form that a message may quote them in.
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        Self::default().with(values)
    }

    /// These, and `more`.
    pub fn with(&self, more: impl IntoIterator<Item = String>) -> Self {
        let more = more.into_iter().flat_map(|text| forms(&text));
        let mut secrets: Vec<String> = self.0.iter().cloned().chain(more).collect();
        // The longest first, in case one holds another.
        secrets.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        secrets.dedup();
        Self(secrets.into())
    }

    /// Whether `text` holds one.
    pub fn are_in(&self, text: &str) -> bool {
        self.0.iter().any(|secret| text.contains(secret))
    }

    /// Whether `text` still holds one after it was hidden. The placeholder is no secret, even if a
    /// secret is part of it.
    pub(crate) fn are_shown_in(&self, text: &str) -> bool {
        text.split(FieldChange::HIDDEN).any(|part| self.are_in(part))
    }

    /// The same for every string in `value`.
    pub(crate) fn are_shown_in_value(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.are_shown_in(text),
            Value::Array(items) => items.iter().any(|item| self.are_shown_in_value(item)),
            Value::Object(map) => map.values().any(|item| self.are_shown_in_value(item)),
            _ => false,
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn earlier_values_stay_hidden_and_so_do_trimmed_escaped_and_single_lines() {
        let pem = "BEGIN\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\nEND";
        let secrets = Secrets::new(["hunter2\n".into()]).with([pem.into(), "a\"b\"c".into()]);
        let mut text = r#"hunter2, MIIEvQIBADANBgkqhkiG9w0BAQEFAASC, a\"b\"c, BEGIN"#.to_owned();
        secrets.hide(&mut text);
        assert_eq!(text, "(hidden), (hidden), (hidden), BEGIN");
    }
}
