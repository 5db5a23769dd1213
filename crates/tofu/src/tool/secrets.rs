//! Keeps secrets out of what is shown, even where a provider copies one and drops its mark.

use serde_json::Value;

/// The secrets that one run has come across so far.
#[derive(Clone, Default)]
pub struct Secrets(keelctl_plan::Secrets);

impl Secrets {
    pub fn add_text(&mut self, text: &str) {
        self.0 = self.0.with([text.to_owned()]);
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
        let mut text = text.to_owned();
        self.0.hide(&mut text);
        text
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
