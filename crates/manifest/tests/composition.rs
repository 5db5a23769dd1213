//! Variables, references and overlays.
#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;

use keelctl_manifest::{
    Document, DocumentType, FieldPath, Problems, Resolved, Variables, apply_overlays, parse,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const KIND: DocumentType = DocumentType { api_version: "toy/v1", kind: "Toy" };

#[derive(Deserialize, Serialize, JsonSchema)]
struct Toy {
    size: Option<u32>,
    on: Option<bool>,
    list: Option<Vec<String>>,
    text: Option<String>,
    labels: Option<BTreeMap<String, String>>,
}

fn document(file: &str, fields: &str) -> Document {
    parse(file, &format!("apiVersion: toy/v1\nkind: Toy\n{fields}"), &[KIND]).0.remove(0)
}

/// `fields` as they are read, with `vars` as a project would have them, and `cloud` for any other value.
fn read(vars: &str, fields: &str, cloud: Option<&str>) -> Result<Value, String> {
    let (mut variables, mut problems) = (Variables::default(), Problems::default());
    document("project", &format!("vars: {vars}"))
        .add_variables(&FieldPath::dotted("vars"), &mut variables);
    variables.set("flag", "${env.HOME}: [a]");
    let mut document = document("file", fields);
    document.fill(&variables, &mut problems);
    let document =
        document.resolved(&|_| cloud.map(|it| Resolved { text: it.into(), is_secret: false }));
    let mut value = json!(document.read::<Toy>(&mut problems));
    value.as_object_mut().unwrap().retain(|_, it| !it.is_null());
    if problems.has_errors() { Err(problems.to_string()) } else { Ok(value) }
}

#[test]
fn a_whole_reference_takes_the_type_of_its_field() {
    let fields = "size: ${var.n}\non: ${var.b}\nlist: ${var.l}\ntext: ${var.l}";
    let expected = json!({"size": 3, "on": true, "list": ["a", "b,c"], "text": "a,b,c"});
    assert_eq!(read("{n: '3', b: yes, l: [a, 'b,c']}", fields, None), Ok(expected));
    let expected = json!({"list": ["1", "2"], "text": "1, 2"});
    assert_eq!(read("{}", "list: ${ssm./x}\ntext: ${ssm./x}", Some("1, 2")), Ok(expected));
}

#[test]
fn a_value_is_data_and_an_escape_is_text() {
    let fields = "text: ${var.flag} $${var.x} ${ssm./x}\nlabels: {'${var.k}/a': '${var.v}'}";
    let expected = json!({"text": "${env.HOME}: [a] ${var.x} ${var.k}", "labels": {"k/a": "1.10"}});
    assert_eq!(read("{k: k, v: 1.10}", fields, Some("${var.k}")), Ok(expected));
}

#[test]
fn a_bad_value_is_reported_where_it_was_given_and_an_unknown_one_is_not() {
    assert!(
        read("{n: many}", "size: ${var.n}", None)
            .unwrap_err()
            .starts_with("project:3:11: `size` must be")
    );
    assert_eq!(read("{}", "size: ${ssm./x}", None), Ok(json!({})));
    assert!(read("{}", "size: ${ssm./x}", Some("many")).unwrap_err().starts_with("file:3:7"));
    assert!(
        read("{a: x}", "text: ${var.a}-${OTHER}", None)
            .unwrap_err()
            .contains("unfilled placeholder")
    );
}

#[test]
fn variables_cannot_multiply_without_end() {
    let double = |at: usize| format!("v{at}: '${{var.v{0}}}${{var.v{0}}}'", at + 1);
    let vars = format!("{{{}, v30: x}}", (0..30).map(double).collect::<Vec<_>>().join(", "));
    assert!(read(&vars, "text: ${var.v0}", None).unwrap_err().contains("larger than 10 MB"));
}

#[test]
fn an_overlay_wins_merges_named_lists_and_removes_with_null() {
    let base = "metadata: {name: a}\ngone: 1\nzones: [a, b]\nemptied: [{name: x}]\n\
                groups: [{name: web, size: 1, spot: true}, {name: db}]\nstackTags: [{key: a, value: b}]";
    let over = "metadata: {name: a}\ngone: null\nzones: [c]\nemptied: []\n\
                groups: [{name: web, size: 6, spot: null}, {name: new}]\nstackTags: [{key: c, value: d}]";
    let (mut documents, mut problems) = ([document("base", base)], Problems::default());
    apply_overlays(&mut documents, &[document("dir/over", over)], &mut problems);
    let expected = json!({
        "apiVersion": "toy/v1", "kind": "Toy", "metadata": {"name": "a"}, "zones": ["c"], "emptied": [],
        "groups": [{"name": "web", "size": 6}, {"name": "db"}, {"name": "new"}],
        "stackTags": [{"key": "a", "value": "b"}, {"key": "c", "value": "d"}],
    });
    assert!(problems.is_empty());
    assert_eq!(documents[0].rendered(&|_| {}), expected);
    let size = FieldPath::dotted("groups[0].size");
    assert_eq!(documents[0].locate(&size).file(), "dir/over");
    assert_eq!(documents[0].folder_of(&size).to_str(), Some("dir"));
}
