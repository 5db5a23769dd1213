//! Several plans as one text, each with only what sets it apart from the plan of the unedited file.

use std::collections::BTreeSet;
use std::io::Read;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use regex_lite::{Captures, Regex};
use serde_json::{Value, json};

use super::outcome::Outcome;
use super::recording::RANDOM;

/// What differs between two recordings, beside IDs. The part in brackets is masked.
static VOLATILE: LazyLock<Regex> = LazyLock::new(|| {
    let (port, certificate) = (r"127\.0\.0\.1:(\d+)", r"(LS0tLS1CRUdJTi[\w+/=]+)");
    let (issuer, node) = ("/id/([0-9A-F]{32})", r"\bip-([\d-]+)\.");
    let (successor, target_group) = (r"[a-z]-([0-9a-f]{6})\b", r"…/(\w{16})\b");
    let mime_boundary = r"keelctl-([0-9a-f]{16})\b";
    let hang_up = r"reached from here \((.*)\)";
    let all = [port, certificate, issuer, node, successor, target_group, mime_boundary, hang_up];
    Regex::new(&all.join("|")).unwrap()
});

pub struct Snapshot {
    base: Outcome,
    text: String,
}

impl Snapshot {
    pub fn against(base: &Outcome) -> Self {
        Self { base: base.clone(), text: String::new() }
    }

    /// Adds what `outcome` says and the base does not, then what it no longer says, and then how
    /// each of its templates differs.
    pub fn add(&mut self, title: &str, outcome: &Outcome) {
        let (before, after) = (entries(&self.base), entries(outcome));
        let mut lines = vec![format!("## {title}")];
        lines.extend(after.iter().filter(|entry| !before.contains(entry)).cloned());
        if !outcome.problems.has_errors() {
            let heading = |entry: &String| entry.lines().next().unwrap().trim().to_owned();
            let kept: BTreeSet<String> = after.iter().map(heading).collect();
            let gone = before.iter().map(heading).filter(|heading| !kept.contains(heading));
            lines.extend(gone.map(|heading| format!("  no longer {heading}")));
        }
        for (stack, template) in &outcome.templates {
            lines.extend(self.template_changes(&mask(stack), template));
        }
        self.text += &format!("{}\n\n", lines.join("\n"));
    }

    /// A successor's template is compared with its predecessor's.
    fn template_changes(&self, stack: &str, template: &Value) -> Vec<String> {
        let after = readable(template);
        let Some(before) = self.base.templates.get(stack.trim_end_matches("-…")) else {
            let resources = after["Resources"].as_object().unwrap().keys();
            let resources = resources.cloned().collect::<Vec<_>>().join(" ");
            return vec![format!("  new template {stack} #{}: {resources}", hash(&after))];
        };
        let describe = |operation: Value| {
            let (verb, path) = (operation["op"].as_str().unwrap(), &operation["path"]);
            let path = path.as_str().unwrap().trim_start_matches("/Resources/");
            let value = operation.get("value").map(shortened).unwrap_or_default();
            format!("      {verb} {} {value}", path.replace("/Properties/", "/"))
                .trim_end()
                .to_owned()
        };
        let patch = json_patch::diff(&readable(before), &after);
        let changes: Vec<_> = patch.iter().map(|operation| describe(json!(operation))).collect();
        let heading = (!changes.is_empty()).then(|| format!("  template {stack}"));
        heading.into_iter().chain(changes).collect()
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}

impl From<&Outcome> for Snapshot {
    /// The whole of one plan, with its templates by their hashes.
    fn from(outcome: &Outcome) -> Self {
        let mut snapshot = Self::against(&Outcome::of_file(Default::default()));
        snapshot.add("the whole plan", outcome);
        snapshot
    }
}

/// Each problem, change, notice, refusal and step, with the indented lines that belong to it.
fn entries(outcome: &Outcome) -> Vec<String> {
    let text = mask(&outcome.to_string()).replace("\n    ", "\r    ");
    text.split_terminator('\n').map(|entry| entry.replace('\r', "\n")).collect()
}

fn mask(text: &str) -> String {
    let hide = |found: &Captures| {
        found[0].replace(found.iter().skip(1).flatten().next().unwrap().as_str(), "…")
    };
    VOLATILE.replace_all(&RANDOM.replace_all(text, hide), hide).into_owned()
}

/// A template with its keys in order, its user data decoded, and what is random masked.
fn readable(template: &Value) -> Value {
    let mut template = template.clone();
    let resources = template["Resources"].as_object_mut().unwrap().values_mut();
    for data in resources.filter_map(|it| it.pointer_mut("/Properties/LaunchTemplateData/UserData"))
    {
        if let Some(bytes) = data.as_str().and_then(|text| BASE64_STANDARD.decode(text).ok()) {
            let mut text = String::new();
            if GzDecoder::new(&*bytes).read_to_string(&mut text).is_err() {
                text = String::from_utf8(bytes).unwrap();
            }
            *data = text.lines().collect();
        }
    }
    template.sort_all_objects();
    serde_json::from_str(&mask(&template.to_string())).unwrap()
}

fn hash(value: &Value) -> String {
    keelctl_plan::digest([value.to_string()], 8)
}

fn shortened(value: &Value) -> String {
    let text = value.to_string();
    match text.char_indices().nth(110) {
        Some((end, _)) => format!("{}… #{}", &text[..end], hash(value)),
        None => text,
    }
}
