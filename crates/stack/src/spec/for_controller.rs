//! What a manifest with a `sourceRef` must be, for the API server to take it and for the controller to
//! read it as the command line does. The command line alone is more lenient.

use keelctl_manifest::{Document, FieldPath, Problem, Problems};
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::fields::Spec;
use super::unquoted::{is_boolean, is_respelt, is_typed};
use crate::evaluate::entries;

const METADATA: [&str; 15] = [
    "annotations",
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "generation",
    "labels",
    "managedFields",
    "name",
    "namespace",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];

struct Check<'a> {
    document: &'a Document,
    problems: &'a mut Problems,
}

pub(super) fn check(spec: &Spec, document: &Document, problems: &mut Problems) {
    if spec.source_ref.is_none() {
        return;
    }
    for used in document.references() {
        let problem = Problem::new(format!("the controller does not fill in {}", used.reference));
        let help =
            "Use valueFrom. In a manifest that is not for the controller, leave sourceRef out.";
        problems.push(problem.at(used.location).help(help));
    }
    if let Some(location) = document.first_variable() {
        let problem = Problem::new("the controller does not fill in variables").at(location);
        problems.push(problem.help("Give it this manifest with the values written out.").warning());
    }
    let settings = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
    let schema = settings.into_generator().into_root_schema_for::<Spec>();
    let (written, mut check) = (document.rendered(&|_| {}), Check { document, problems });
    check.value(&written["spec"], schema.as_value(), &FieldPath::dotted("spec"));
    check.metadata(&written["metadata"]);
}

/// Whether `text` is of `longest` or fewer letters, digits and `more`, with none of those at an end.
fn is_word(text: &str, longest: usize, more: &[char]) -> bool {
    (1..=longest).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(&c))
        && text.trim_matches(more) == text
}

fn is_domain(text: &str) -> bool {
    text.len() <= 253
        && text == text.to_lowercase()
        && text.split('.').all(|it| is_word(it, 253, &['-']))
}

fn is_key(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(it, name)| (Some(it), name));
    prefix.is_none_or(is_domain) && is_word(name, 63, &['-', '_', '.'])
}

impl Check<'_> {
    fn refuse(&mut self, path: &FieldPath, verb: &str, help: &str) {
        let problem =
            Problem::new(format!("Kubernetes would not {verb} `{path}` as it is written"));
        self.problems.push(problem.at(self.document.locate(path)).help(help));
    }

    fn value(&mut self, value: &Value, schema: &Value, path: &FieldPath) {
        for (key, inner) in entries(value) {
            let field = schema["properties"].get(key).unwrap_or(&schema["additionalProperties"]);
            match key.as_str() {
                "value" if schema["properties"].get("key").is_some() => {
                    self.any_scalar(inner, &path.key(key))
                }
                _ => self.value(inner, field, &path.key(key)),
            }
        }
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            self.value(item, &schema["items"], &path.index(index));
        }
        let is_filled = self.document.filled_at(path, str::to_owned).is_some();
        let Some(text) = self.document.text_at(path).filter(|_| !is_filled) else { return };
        let is_plain = self.document.unquoted_at(path).is_some();
        let is_a = |kind: &str| schema["type"] == kind || schema["type"][0] == kind;
        let words = schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let mut words = words.filter(|word| word.eq_ignore_ascii_case(text) && *word != text);
        let length = text.chars().count() as u64;
        if is_a("string") && is_plain && is_typed(text) {
            self.refuse(path, "take", "Put it in quotes.");
        } else if (is_a("boolean") && !(is_plain && is_boolean(text)))
            || (is_a("integer") && !is_plain)
        {
            self.refuse(path, "take", "Write it in lower case, without quotes.");
        } else if let Some(word) = words.next() {
            self.refuse(path, "take", &format!("Write {word}."));
        } else if length == 0 && (schema.get("minLength").is_some() || schema.get("enum").is_some())
        {
            self.refuse(path, "take", "Fill it in, or leave it out.");
        } else if let Some(most) = schema["maxLength"].as_u64().filter(|most| length > *most) {
            self.refuse(path, "take", &format!("It takes {most} characters."));
        }
    }

    /// A parameter's or a tag's value may be of any type, but `1.10` is stored as 1.1.
    fn any_scalar(&mut self, value: &Value, path: &FieldPath) {
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            self.any_scalar(item, &path.index(index));
        }
        if self.document.unquoted_at(path).is_some_and(is_respelt) {
            self.refuse(path, "store", "Put it in quotes.");
        }
    }

    fn metadata(&mut self, metadata: &Value) {
        let (at, document) = (FieldPath::dotted("metadata"), self.document);
        let (text, texts) =
            (json!({"type": "string"}), json!({"additionalProperties": {"type": "string"}}));
        let schema = json!({"properties": {"name": text, "namespace": text, "labels": texts, "annotations": texts}});
        self.value(metadata, &schema, &at);
        for (key, _) in entries(metadata).filter(|(key, _)| !METADATA.contains(&key.as_str())) {
            self.refuse(&at.key(key), "take", "An object's metadata has no such field.");
        }
        if document.text_at(&at.key("name")).is_some_and(|it| !is_domain(it)) {
            let help = "Use lower-case letters, digits and hyphens, and give the stack's own name in stackName.";
            self.refuse(&at.key("name"), "take", help);
        }
        let is_namespace = |it: &str| it.is_empty() || (is_domain(it) && is_word(it, 63, &['-']));
        if document.text_at(&at.key("namespace")).is_some_and(|it| !is_namespace(it)) {
            self.refuse(
                &at.key("namespace"),
                "take",
                "Use up to 63 lower-case letters, digits and hyphens.",
            );
        }
        for section in ["labels", "annotations"] {
            for (key, _) in entries(&metadata[section]) {
                let path = at.key(section).key(key);
                let value =
                    document.text_at(&path).filter(|it| section == "labels" && !it.is_empty());
                if !is_key(key) || value.is_some_and(|it| !is_word(it, 63, &['-', '_', '.'])) {
                    self.refuse(
                        &path,
                        "take",
                        "A key, and a label's value, has up to 63 letters, digits and `-_.`.",
                    );
                }
            }
        }
    }
}
