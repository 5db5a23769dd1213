//! Paths into a document, such as `a.b[1].c`, where `[]` is the first item.

use serde_json::{Value, json};

/// Puts `value` at `path`. An index just past a list's end adds an item.
pub fn set(document: &mut Value, path: &str, value: &Value) {
    let place = path.split('.').fold(document, |place, step| match step.split_once('[') {
        None => &mut place[step],
        Some((key, index)) => {
            let index = index.trim_end_matches(']').parse().unwrap_or(0);
            if place[key].is_null() {
                place[key] = json!([]);
            }
            let items = place[key].as_array_mut().unwrap();
            items.extend((index == items.len()).then(|| json!({})));
            &mut items[index]
        }
    });
    *place = value.clone();
}

/// The fields that setting `path` to `value` gives, without indexes. The last is `path` itself.
pub fn fields_in(path: &str, value: &Value) -> Vec<String> {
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
