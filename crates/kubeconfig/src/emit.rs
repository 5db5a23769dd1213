//! Writes new values as YAML, laid out as kubectl does.

use serde_json::Value;

const RESERVED_WORDS: [&str; 9] = ["true", "false", "yes", "no", "on", "off", "y", "n", "null"];

/// The lines of a value in block style, not indented.
pub(crate) fn block(value: &Value) -> Vec<String> {
    match value {
        Value::Object(members) => {
            members.iter().flat_map(|(key, value)| member(key, value)).collect()
        }
        Value::Array(items) => items.iter().flat_map(item).collect(),
        _ => vec![scalar(value)],
    }
}

pub(crate) fn member(key: &str, value: &Value) -> Vec<String> {
    if !is_collection(value) {
        return vec![format!("{key}: {}", scalar(value))];
    }
    std::iter::once(format!("{key}:")).chain(under_key(value)).collect()
}

/// The lines of a collection, indented relative to its key.
pub(crate) fn under_key(value: &Value) -> impl Iterator<Item = String> {
    let indent = if value.is_object() { "  " } else { "" };
    block(value).into_iter().map(move |line| format!("{indent}{line}"))
}

pub(crate) fn item(value: &Value) -> Vec<String> {
    let prefixes = std::iter::once("- ").chain(std::iter::repeat("  "));
    prefixes.zip(block(value)).map(|(prefix, line)| format!("{prefix}{line}")).collect()
}

pub(crate) fn is_collection(value: &Value) -> bool {
    value.is_object() || value.is_array()
}

/// Bare if every YAML reader takes it for a string, and otherwise quoted as in JSON.
pub(crate) fn scalar(value: &Value) -> String {
    match value.as_str() {
        Some(text) if is_safe_bare(text) => text.to_owned(),
        _ => value.to_string(),
    }
}

fn is_safe_bare(text: &str) -> bool {
    text.trim_start_matches('-')
        .starts_with(|first: char| first.is_ascii_alphabetic() || first == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@+=".contains(c))
        && !text.ends_with(':')
        && !RESERVED_WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
}
