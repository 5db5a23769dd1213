//! The lines that tofu prints with `-json`, and the one place where the words of its errors are
//! matched.

use std::collections::BTreeMap;

use keelctl_plan::Failure;
use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Message {
    Diagnostic { diagnostic: Diagnostic },
    ApplyStart { hook: Hook },
    ApplyComplete { hook: Hook },
    ApplyErrored { hook: Hook },
    Outputs { outputs: BTreeMap<String, Output> },
}

#[derive(Deserialize)]
pub struct Hook {
    pub resource: HookResource,
    pub action: String,
}

#[derive(Deserialize)]
pub struct HookResource {
    pub addr: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Output {
    pub value: Value,
    pub sensitive: bool,
}

/// Its snippet is left unread, since that quotes values.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Diagnostic {
    pub severity: String,
    pub summary: String,
    pub detail: String,
    pub address: Option<String>,
}

// Providers give no codes, only their cloud's own words.
impl Diagnostic {
    fn text(&self) -> String {
        format!("{} {}", self.summary, self.detail).to_lowercase()
    }

    fn mentions(&self, phrases: &[&str]) -> bool {
        let text = self.text();
        phrases.iter().any(|phrase| text.contains(phrase))
    }

    pub fn says_exists(&self) -> bool {
        self.mentions(&["already exists"])
    }

    pub fn says_not_found(&self) -> bool {
        self.mentions(&["error 404", "status 404", "not found", "notfound"])
    }

    /// Whether it says that the thing with this import ID, and not something around it, is absent.
    pub fn says_absent(&self, id: &str) -> bool {
        let tail: Vec<&str> = id.rsplit('/').take(2).collect();
        let name = tail.into_iter().rev().collect::<Vec<_>>().join("/").to_lowercase();
        let text = self.text();
        let continues_name = |it: char| it.is_alphanumeric() || "-_".contains(it);
        let names_it = text.match_indices(&name).any(|(at, _)| {
            !text[..at].ends_with(continues_name)
                && !text[at + name.len()..].starts_with(|it| continues_name(it) || it == '/')
        });
        self.mentions(&["cannot import non-existent remote object"])
            || (self.says_not_found() && names_it)
    }

    /// Whether azurerm says that a data source's own object is absent. It passes on other errors,
    /// such as a missing subscription, with a prefix.
    pub fn says_lookup_found_nothing(&self) -> bool {
        !self.summary.starts_with("retrieving") && self.summary.ends_with("was not found")
    }

    pub fn says_stale(&self) -> bool {
        self.mentions(&["saved plan is stale", "saved plan does not match"])
    }

    fn hint(&self) -> &'static str {
        if self.mentions(&["state lock"]) {
            "If no other run holds the lock, release it with `tofu force-unlock` in the cluster's folder. \
             With TF_ENCRYPTION, check the key."
        } else if self.says_exists() {
            "Run this again. For a module, `address` and `importID` let keelctl import the cluster."
        } else if self.mentions(&["deletion_protection"]) {
            "Apply the module with deletion_protection = false first."
        } else {
            "Remove the cause, then run this again."
        }
    }
}

/// Why a command failed. Known secrets are already out of it.
#[derive(Debug)]
pub struct TofuError {
    /// Such as `tofu plan`.
    pub command: String,
    pub diagnostics: Vec<Diagnostic>,
}

impl From<TofuError> for Failure {
    fn from(TofuError { command, diagnostics }: TofuError) -> Self {
        let mut message = format!("{command} failed");
        for Diagnostic { address, summary, detail, .. } in &diagnostics {
            let parts = [address.as_deref().unwrap_or_default(), summary.trim(), detail.trim()];
            let parts: Vec<&str> = parts.into_iter().filter(|part| !part.is_empty()).collect();
            message += if diagnostics.len() == 1 { ": " } else { "\n" };
            message += &parts.join(": ");
        }
        Failure::new(message).hint(diagnostics.into_iter().next().unwrap_or_default().hint())
    }
}

#[cfg(test)]
mod tests {
    use super::Diagnostic;

    #[test]
    fn only_the_whole_name_counts_as_absent() {
        for (summary, id, is_absent) in [
            ("Error 404: Not found: projects/p/clusters/demo.", "projects/p/clusters/demo", true),
            ("cluster \"demo\" not found", "demo", true),
            ("Not found: project demo-prod", "demo", false),
            ("Not found: network my_demo", "demo", false),
            ("Not found: clusters/demo/nodePools/a", "projects/p/clusters/demo", false),
        ] {
            let diagnostic = Diagnostic { summary: summary.to_owned(), ..Diagnostic::default() };
            assert_eq!(diagnostic.says_absent(id), is_absent, "{summary}");
        }
    }
}
