//! Strategic merge patches and server-side apply, as far as they go without each kind's schema.

use serde_json::{Value, json};

use crate::fields::Fields;

/// The key by which the items of a list of this name are merged. Other lists are replaced.
fn merge_key(list: &str) -> Option<&'static str> {
    match list {
        "containers" | "initContainers" | "env" | "volumes" | "secrets" => Some("name"),
        "conditions" => Some("type"),
        "ownerReferences" => Some("uid"),
        "volumeMounts" => Some("mountPath"),
        _ => None,
    }
}

pub fn strategic(object: &mut Value, patch: &Value) {
    if !patch.is_object() {
        return *object = patch.clone();
    }
    if !object.is_object() || patch["$patch"] == "replace" {
        *object = json!({});
    }
    for (name, value) in patch.entries().filter(|(name, _)| !name.starts_with('$')) {
        match (value, merge_key(name)) {
            (Value::Null, _) => remove(object, name),
            (Value::Array(items), Some(key)) => {
                object[name] = merged(object.list(name).to_vec(), items, key).into();
            }
            _ => strategic(&mut object[name], value),
        }
    }
}

fn merged(mut list: Vec<Value>, items: &[Value], key: &str) -> Vec<Value> {
    for item in items {
        match list.iter().position(|other| other[key] == item[key]) {
            _ if item["$patch"] == "delete" => list.retain(|other| other[key] != item[key]),
            Some(index) => strategic(&mut list[index], item),
            None => list.push(item.clone()),
        }
    }
    list
}

fn remove(object: &mut Value, name: &str) {
    object.as_object_mut().and_then(|map| map.shift_remove(name));
}

/// Removes what a manager applied `before` and no longer has `now`. What others added stays.
pub fn release(object: &mut Value, before: &Value, now: &Value) {
    for (name, old) in before.entries() {
        match object.get_mut(name) {
            Some(inner) if old.is_object() => {
                release(inner, old, &now[name]);
                if !now.has(name) && *inner == json!({}) {
                    remove(object, name);
                }
            }
            _ if !now.has(name) => remove(object, name),
            _ => {}
        }
    }
}
