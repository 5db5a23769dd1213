//! Converts documents that have no schema, such as IAM policies.

use serde_json::{Number, Value};

use crate::node::{Content, Node};
use crate::{Problem, Problems};

pub(super) fn convert(node: &Node, problems: &mut Problems) -> Value {
    if let Some(problem) = refuse_tag(node) {
        problems.push(problem);
    }
    match &node.content {
        Content::Scalar(_) if node.is_null() => Value::Null,
        Content::Scalar(scalar) if scalar.is_plain => typed(&scalar.text),
        Content::Scalar(scalar) => Value::from(&*scalar.text),
        Content::List(items) => items.iter().map(|item| convert(item, problems)).collect(),
        Content::Mapping(entries) => {
            entries.iter().map(|(key, entry)| (&**key, convert(&entry.value, problems))).collect()
        }
    }
}

/// Dropping a tag would turn `!Ref Bucket` into the word `Bucket`.
pub(super) fn refuse_tag(node: &Node) -> Option<Problem> {
    // Any other may be an unquoted password that starts with `!`.
    let tag = match node.tag.as_deref()? {
        tag @ ("!Ref" | "!Sub" | "!GetAtt" | "!ImportValue" | "!Join" | "!If") => {
            format!("the YAML tag `{tag}`")
        }
        _ => "a YAML tag".to_owned(),
    };
    Some(
        Problem::new(format!("{tag} has no meaning in a manifest")).at(node.location.clone()).help(
            "quote a value that starts with `!`; short forms such as `!Ref` work only in templates",
        ),
    )
}

pub(crate) fn typed(text: &str) -> Value {
    match text {
        "true" | "True" | "TRUE" => Value::Bool(true),
        "false" | "False" | "FALSE" => Value::Bool(false),
        // An account ID or a version is a number only if it is written back unchanged.
        _ => match text.parse::<Number>() {
            Ok(number) if number.to_string() == text => Value::Number(number),
            _ => text.into(),
        },
    }
}
