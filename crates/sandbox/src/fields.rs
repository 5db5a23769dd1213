//! Reading requests and resource properties. Both arrive loosely typed: the query protocols and
//! CloudFormation write numbers and booleans as strings.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::error::{ApiError, Result};

pub type Tags = BTreeMap<String, String>;

pub trait Fields {
    fn has(&self, key: &str) -> bool;
    fn text(&self, key: &str) -> Option<String>;
    fn list(&self, key: &str) -> &[Value];
    fn entries(&self) -> impl Iterator<Item = (&String, &Value)>;
    /// Sets a key, making an object of `self` if it is not one.
    fn set(&mut self, key: &str, value: impl Into<Value>);
    /// Reads a map, or a list of `Key` and `Value` pairs.
    fn tags(&self, key: &str) -> Tags;

    fn need(&self, key: &str) -> Result<String> {
        self.text(key).ok_or_else(|| {
            ApiError::validation(format!(
                "1 validation error detected: Value null at '{key}' failed to satisfy constraint: Member must not be null"
            ))
        })
    }

    fn text_or(&self, key: &str, default: &str) -> String {
        self.text(key).unwrap_or_else(|| default.to_owned())
    }

    fn flag(&self, key: &str) -> Option<bool> {
        self.text(key).map(|text| text.eq_ignore_ascii_case("true"))
    }

    fn is(&self, key: &str) -> bool {
        self.flag(key) == Some(true)
    }

    fn int(&self, key: &str) -> Option<i64> {
        self.text(key)?.parse().ok()
    }

    fn texts(&self, key: &str) -> Vec<String> {
        self.list(key).iter().filter_map(scalar).collect()
    }
}

impl Fields for Value {
    fn has(&self, key: &str) -> bool {
        !self[key].is_null()
    }

    fn text(&self, key: &str) -> Option<String> {
        scalar(&self[key])
    }

    fn list(&self, key: &str) -> &[Value] {
        self[key].as_array().map_or(&[], Vec::as_slice)
    }

    fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn set(&mut self, key: &str, value: impl Into<Value>) {
        if !self.is_object() {
            *self = json!({});
        }
        self[key] = value.into();
    }

    fn tags(&self, key: &str) -> Tags {
        let pair = |tag: &Value| Some((tag.text("Key")?, tag.text_or("Value", "")));
        let mapped = self[key].entries().filter_map(|(k, v)| Some((k.clone(), scalar(v)?)));
        self.list(key).iter().filter_map(pair).chain(mapped).collect()
    }
}

pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// A scalar as its text, anything else as JSON.
pub fn display(value: &Value) -> String {
    scalar(value).unwrap_or_else(|| value.to_string())
}

/// Equality as CloudFormation sees it: `2` is `"2"`.
pub fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(k, a)| b.get(k).is_some_and(|b| same(a, b)))
        }
        _ => a == b || scalar(a).is_some_and(|a| Some(a) == scalar(b)),
    }
}

/// The keys of either object, in order, once each.
pub fn keys_of_both<'a>(a: &'a Value, b: &'a Value) -> Vec<&'a str> {
    let only_in_b = b.entries().filter(|(key, _)| a.get(key).is_none());
    a.entries().chain(only_in_b).map(|(key, _)| key.as_str()).collect()
}

pub fn tag_list(tags: &Tags) -> Value {
    tags.iter().map(|(key, value)| json!({"Key": key, "Value": value})).collect()
}

/// Applies the difference between two declared sets of tags, keeping those that others added.
pub fn retag(live: &mut Tags, old: &Tags, new: &Tags) {
    live.retain(|key, _| new.contains_key(key) || !old.contains_key(key));
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    live.extend(changed.map(|(key, value)| (key.clone(), value.clone())));
}

/// Turns CloudFormation's property names into those of the EKS and EC2 APIs.
pub fn camel(value: &Value) -> Value {
    recase(value, char::to_ascii_lowercase)
}

/// The reverse of [`camel`].
pub fn pascal(value: &Value) -> Value {
    recase(value, char::to_ascii_uppercase)
}

fn recase(value: &Value, first: fn(&char) -> char) -> Value {
    match value {
        Value::Array(items) => items.iter().map(|item| recase(item, first)).collect(),
        Value::Object(map) => {
            let entry = |(key, value): (&String, &Value)| {
                let mut rest = key.chars();
                let key: String = rest.next().as_ref().map(first).into_iter().chain(rest).collect();
                // The keys of these maps are the user's own.
                let opaque =
                    value.is_object() && ["tags", "labels"].contains(&&*key.to_lowercase());
                (key, if opaque { value.clone() } else { recase(value, first) })
            };
            Value::Object(map.iter().map(entry).collect())
        }
        other => other.clone(),
    }
}

/// Drops the null members of objects: the protocols leave out what is not set.
pub fn without_nulls(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        Value::Object(map) => {
            let set = map.into_iter().filter(|(_, value)| !value.is_null());
            Value::Object(set.map(|(key, value)| (key, without_nulls(value))).collect())
        }
        other => other,
    }
}

/// One page of a listing, and the token of the next.
pub fn page<T>(
    items: impl IntoIterator<Item = T>,
    token: Option<String>,
    size: usize,
) -> Result<(Vec<T>, Option<String>)> {
    let start: usize = match token {
        Some(token) => token.parse().map_err(|_| ApiError::validation("Invalid NextToken"))?,
        None => 0,
    };
    let mut rest = items.into_iter().skip(start);
    let items: Vec<T> = rest.by_ref().take(size.max(1)).collect();
    let next = rest.next().map(|_| (start + items.len()).to_string());
    Ok((items, next))
}

/// The page size that a request asks for under `key`, up to `most`.
pub fn page_size(input: &Value, key: &str, most: usize) -> usize {
    input.int(key).and_then(|size| usize::try_from(size).ok()).map_or(most, |size| size.min(most))
}

pub fn glob(pattern: &str, text: &str) -> bool {
    wildmatch::WildMatch::new(pattern).matches(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retagging_keeps_what_others_added_or_changed() {
        let tags = |value: Value| json!({"t": value}).tags("t");
        let mut live = tags(json!({"dropped": "1", "edited": "theirs", "added": "1"}));
        let old = tags(json!({"dropped": "1", "edited": "ours"}));
        retag(&mut live, &old, &tags(json!({"edited": "ours", "new": "1"})));
        assert_eq!(live, tags(json!({"edited": "theirs", "added": "1", "new": "1"})));
    }

    #[test]
    fn recasing_spares_labels() {
        let recased = camel(&json!({"ScalingConfig": {"MinSize": 1}, "Labels": {"Team": "a"}}));
        assert_eq!(recased, json!({"scalingConfig": {"minSize": 1}, "labels": {"Team": "a"}}));
    }
}
