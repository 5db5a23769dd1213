//! Keeps secrets out of what is shown, even where a provider copies one and drops its mark.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use keelctl_plan::FieldChange;
use serde_json::Value;

/// Shorter texts turn up everywhere by chance.
const SHORTEST: usize = 4;
const SHORTEST_LINE: usize = 24;

/// Longest first, so that no part of one is left where another was inside it.
#[derive(Clone, Default)]
pub struct Secrets(BTreeSet<(Reverse<usize>, String)>);

impl Secrets {
    pub fn add_text(&mut self, text: &str) {
        let quoted = Value::from(text).to_string();
        let escaped = quoted.get(1..quoted.len() - 1).unwrap_or(text);
        let lines = text.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE);
        for form in lines.chain([text, escaped]).filter(|form| form.len() >= SHORTEST) {
            self.0.insert((Reverse(form.len()), form.to_owned()));
        }
    }

    /// Adds every text in `value`.
    pub fn add(&mut self, value: &Value) {
        match value {
            Value::String(text) => self.add_text(text),
            Value::Array(items) => items.iter().for_each(|item| self.add(item)),
            Value::Object(entries) => entries.values().for_each(|entry| self.add(entry)),
            _ => {}
        }
    }

    /// Adds the parts of `value` where `marks`, which has the same shape, is true.
    pub fn add_marked(&mut self, value: &Value, marks: &Value) {
        match marks {
            Value::Bool(true) => self.add(value),
            Value::Array(marks) => {
                marks.iter().enumerate().for_each(|(at, mark)| self.add_marked(&value[at], mark));
            }
            Value::Object(marks) => {
                marks.iter().for_each(|(key, mark)| self.add_marked(&value[key], mark));
            }
            _ => {}
        }
    }

    /// Adds the password and the tokens in an address such as `git::https://me:token@host/x`.
    pub fn add_url(&mut self, url: &str) {
        let authority = url.split_once("://").and_then(|(_, rest)| rest.split('/').next());
        if let Some((user, _)) = authority.and_then(|it| it.rsplit_once('@')) {
            self.add_text(user.split_once(':').map_or(user, |(_, password)| password));
        }
        let query = url.split_once('?').map_or("", |(_, query)| query);
        for (key, value) in query.split('&').filter_map(|pair| pair.split_once('=')) {
            if sounds_secret(key) {
                self.add_text(value);
            }
        }
    }

    pub fn scrub(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, (_, it)| text.replace(it, FieldChange::HIDDEN))
    }
}

/// Whether a setting's name suggests that its value is a credential.
pub fn sounds_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    ["password", "secret", "token", "credential", "_key", "sshkey", "signature", "conn_str"]
        .iter()
        .any(|word| name.contains(word))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn marked_values_are_hidden_however_they_are_quoted() {
        let mut secrets = Secrets::default();
        secrets.add_marked(
            &json!({"a": [{"b": "hu\"nter2"}], "c": "plain"}),
            &json!({"a": [{"b": true}]}),
        );
        secrets.add_url("git::https://me:ghp_123@host/x?ref=main");
        assert_eq!(
            secrets.scrub(r#"hu"nter2 hu\"nter2 plain ghp_123 main"#),
            "(hidden) (hidden) plain (hidden) main"
        );
    }
}
