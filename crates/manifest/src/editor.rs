//! JSON Schema for editors, which takes what the reader takes.

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use crate::DocumentType;
use crate::document::EXTENSION_PREFIX;

const REFERENCE: &str = r"^\$\{(var|env|stack|cluster|ssm|secret)\..+\}$";

/// One schema for documents of several kinds.
pub struct EditorSchema {
    generator: SchemaGenerator,
    kinds: Vec<(DocumentType, Schema)>,
}

impl Default for EditorSchema {
    /// Draft 7 is the newest that every YAML editor knows.
    fn default() -> Self {
        Self { generator: SchemaSettings::draft07().into_generator(), kinds: Vec::new() }
    }
}

impl EditorSchema {
    /// Adds a kind whose documents are read as `T`.
    pub fn add<T: JsonSchema>(&mut self, kind: DocumentType) {
        let mut schema = T::json_schema(&mut self.generator);
        if let Some(Value::Object(fields)) = schema.get_mut("properties") {
            fields.shift_insert(0, "kind".to_owned(), json!({"const": kind.kind}));
            fields.shift_insert(0, "apiVersion".to_owned(), json!({"const": kind.api_version}));
        }
        schema.insert("patternProperties".to_owned(), json!({format!("^{EXTENSION_PREFIX}"): {}}));
        self.kinds.push((kind, schema));
    }

    /// The schema. Each kind is the definition of its name.
    pub fn finish(mut self) -> Value {
        let mut definitions = self.generator.take_definitions(false);
        let names: Vec<&str> = self.kinds.iter().map(|(kind, _)| kind.kind).collect();
        let case = |name: &&str| {
            json!({
                "if": {"properties": {"kind": {"const": name}}},
                "then": {"$ref": format!("#/definitions/{name}")},
            })
        };
        let kinds = self.kinds.into_iter();
        definitions.extend(kinds.map(|(kind, schema)| (kind.kind.to_owned(), schema.into())));
        let mut root = json_schema!({
            "$schema": self.generator.settings().meta_schema,
            "definitions": definitions,
        });
        RecursiveTransform(loosen).transform(&mut root);
        self.generator.transforms_mut().for_each(|transform| transform.transform(&mut root));
        root.insert("type".to_owned(), json!("object"));
        root.insert("required".to_owned(), json!(["apiVersion", "kind"]));
        root.insert("properties".to_owned(), json!({"kind": {"enum": names}}));
        root.insert("allOf".to_owned(), names.iter().map(case).collect());
        root.into()
    }
}

/// Lets text be a number or a boolean, a choice be in any letter case, and any value be a reference.
fn loosen(schema: &mut Schema) {
    let types = match schema.get("type") {
        Some(Value::Array(types)) => types.clone(),
        one => Vec::from_iter(one.cloned()),
    };
    // A value that is one reference takes its field's type.
    let typed = ["integer", "number", "boolean", "array"].map(Value::from);
    if !types.contains(&json!("string")) && types.iter().any(|it| typed.contains(it)) {
        schema.insert("type".to_owned(), types.into_iter().chain([json!("string")]).collect());
        schema.insert("pattern".to_owned(), REFERENCE.into());
        return;
    }
    if !types.contains(&json!("string")) || schema.get("const").is_some() {
        return;
    }
    match schema.remove("enum") {
        // As examples, the words are still offered for completion.
        Some(Value::Array(words)) => {
            let patterns: Vec<_> = words.iter().filter_map(Value::as_str).map(any_case).collect();
            schema.insert(
                "pattern".to_owned(),
                format!("^({})$|{REFERENCE}", patterns.join("|")).into(),
            );
            schema.insert("examples".to_owned(), words.into());
        }
        _ => {
            let more = ["number", "boolean"].map(Value::from);
            let more = more.into_iter().filter(|name| !types.contains(name));
            schema.insert("type".to_owned(), types.iter().cloned().chain(more).collect());
        }
    }
}

fn any_case(word: &str) -> String {
    let either = |c: char| match c.is_ascii_alphabetic() {
        true => format!("[{}{}]", c.to_ascii_uppercase(), c.to_ascii_lowercase()),
        false => format!("[{c}]"),
    };
    word.chars().map(either).collect()
}
