//! Every field of eksctl's schema is changed here, and has to change the plan or be refused by name.

mod cases;
mod groups;
mod reference;
mod schema;

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::support::{Home, data};

/// Puts `value` at a path such as `a.b[1].c`, where `[]` is the first item.
fn set(document: &mut Value, path: &str, value: &Value) {
    let place = path.split('.').fold(document, |place, step| match step.split_once('[') {
        None => &mut place[step],
        Some((key, index)) => {
            let index = index.trim_end_matches(']').parse().unwrap_or(0);
            if place[key].is_null() {
                place[key] = json!([{}]);
            }
            &mut place[key][index]
        }
    });
    *place = value.clone();
}

/// The fields that setting `path` to `value` gives, without indexes.
fn fields_in(path: &str, value: &Value) -> Vec<String> {
    let steps: Vec<&str> = path.split('.').filter_map(|step| step.split('[').next()).collect();
    let path = steps.join(".");
    let below: Vec<String> = match value {
        Value::Array(items) => items.iter().flat_map(|item| fields_in(&path, item)).collect(),
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, value)| fields_in(&format!("{path}.{key}"), value))
            .collect(),
        _ => Vec::new(),
    };
    below.into_iter().chain([path]).collect()
}

/// What `keelctl schema` says of `ClusterConfig`.
fn our_fields() -> Vec<schema::Field> {
    let all = Home::offline().run("schema").ok().json();
    schema::fields(&all, &all["definitions"]["ClusterConfig"])
}

#[test]
fn no_field_of_eksctls_schema_is_left_out() {
    let Some(schema) = data("eksctl/schema.json") else { return };
    let schema: Value = serde_json::from_str(&fs::read_to_string(schema).unwrap()).unwrap();
    let (changed, rejected) = cases::covered();
    let changed: BTreeSet<String> = changed.into_iter().chain(groups::covered()).collect();
    let is_covered = |field: &schema::Field| {
        let is_below = |path: &String| format!("{}.", field.path).starts_with(&format!("{path}."));
        // The cases call their subnets `a`.
        changed.contains(&field.path.replace('*', "a")) || rejected.iter().any(is_below)
    };
    let theirs = schema::fields(&schema, &schema);
    assert!(theirs.len() > 400);
    let ours = our_fields();
    let missing = theirs.iter().chain(&ours).filter(|field| field.is_leaf && !is_covered(field));
    let missing: BTreeSet<&str> = missing.map(|field| field.path.as_str()).collect();
    assert_eq!(missing, BTreeSet::new());
}
