//! Showing values and objects key by key, without their secrets.

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::IndexMap;
use keelctl_manifest::is_unknown;
use keelctl_plan::{FieldChange, Secrets};
use serde_json::{Value, json};

use crate::object::{ObjectId, items};

const SECRET_WORDS: [&str; 12] = [
    "accesskey",
    "apikey",
    "credential",
    "encryptionkey",
    "licensekey",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "secret",
    "signingkey",
    "token",
];
/// A key that ends so says where a secret is, and is none.
const POINTER_ENDINGS: [&str; 5] = ["existingsecret", "name", "namespace", "path", "ref"];
/// A shorter value is in a Secret by chance.
const SHORTEST_IN_SECRET: usize = 4;
/// What the cluster writes into every object, or copies a Secret's data into.
const NOISE: [&str; 7] = [
    "metadata.annotations.kubectl.kubernetes.io/last-applied-configuration",
    "metadata.creationTimestamp",
    "metadata.generation",
    "metadata.managedFields",
    "metadata.resourceVersion",
    "metadata.uid",
    "status",
];

/// What the paths of a chart's values start with.
pub const VALUES: &str = "values";

pub type Leaves = IndexMap<String, Value>;

/// Every value that holds no mapping, by its path. An item with a `name` of its own is known by it.
pub fn leaves(prefix: &str, value: &Value) -> Leaves {
    let (mut found, mut open) = (Leaves::new(), vec![(prefix.to_owned(), value)]);
    while let Some((path, value)) = open.pop() {
        match value {
            Value::Object(map) if !map.is_empty() || path == prefix => {
                let dot = if path.is_empty() { "" } else { "." };
                open.extend(map.iter().rev().map(|(key, it)| (format!("{path}{dot}{key}"), it)));
            }
            Value::Array(list) if list.iter().any(|it| it.is_object() || it.is_array()) => {
                let names: Option<indexmap::IndexSet<_>> =
                    list.iter().map(|it| it["name"].as_str()).collect();
                let names = names.filter(|it| it.len() == list.len());
                open.extend(list.iter().enumerate().rev().map(|(at, it)| match &names {
                    Some(names) => (format!("{path}[{}]", names[at]), it),
                    None => (format!("{path}[{at}]"), it),
                }));
            }
            _ => drop(found.insert(path, value.clone())),
        }
    }
    found
}

/// Equality as Helm has it, which keeps every number as a float.
pub fn is_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| is_same(a, b)))
        }
        _ => a == b,
    }
}

/// Merges as `helm -f` does: mappings key by key, and any other value of `over` wins.
pub fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter()
                .for_each(|(key, it)| merge(base.entry(key).or_insert(Value::Null), it));
        }
        (base, over) => *base = over,
    }
}

fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => vec![text.clone()],
        Value::Number(number) => vec![number.to_string()],
        other => items(other).iter().flat_map(texts).collect(),
    }
}

fn looks_secret(path: &str, value: &Value) -> bool {
    let path = path.to_lowercase().replace(['-', '_'], "");
    let is_pointer = POINTER_ENDINGS.iter().any(|it| path.ends_with(it));
    let is_named = !is_pointer && SECRET_WORDS.iter().any(|word| path.contains(word));
    texts(value).iter().any(|text| is_named || keelctl_eks::seems_secret(text))
}

/// What a plan must not show.
#[derive(Clone, Default)]
pub struct Hidden {
    /// Values that are secret wherever they turn up.
    secrets: Secrets,
    /// The contents of Secrets.
    in_secrets: Vec<String>,
}

impl Hidden {
    /// Knows the contents of those of `objects` that are Secrets.
    pub fn in_objects<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut in_secrets = Vec::new();
        for secret in objects.into_iter().filter(|it| it["kind"] == "Secret") {
            let values =
                |key| secret[key].as_object().into_iter().flatten().flat_map(|it| texts(it.1));
            let decoded = values("data").filter_map(|text| BASE64_STANDARD.decode(text).ok());
            in_secrets.extend(decoded.map(|it| String::from_utf8_lossy(&it).into_owned()));
            in_secrets.extend(values("stringData"));
        }
        Self { secrets: Secrets::default(), in_secrets: in_secrets.clone() }.with(in_secrets)
    }

    /// Also knows these, and their base64.
    pub fn with(mut self, secrets: impl IntoIterator<Item = String>) -> Self {
        let forms = secrets.into_iter().flat_map(|it| [BASE64_STANDARD.encode(&it), it]);
        self.secrets = self.secrets.with(forms);
        self
    }

    /// Also knows those of a chart's `values` that look secret, or that it puts into a Secret.
    pub fn with_values(self, values: &Value, is_secret: impl Fn(&str) -> bool) -> Self {
        let is_in_secret = |text: &String| {
            text.len() >= SHORTEST_IN_SECRET && self.in_secrets.iter().any(|it| it.contains(text))
        };
        let mut found = Vec::new();
        for (path, value) in leaves(VALUES, values) {
            let is_secret = is_secret(&path) || looks_secret(&path, &value);
            found.extend(texts(&value).into_iter().filter(|it| is_secret || is_in_secret(it)));
        }
        self.with(found)
    }

    fn covers(&self, path: &str, value: &Value) -> bool {
        looks_secret(path, value) || texts(value).iter().any(|it| self.secrets.are_in(it))
    }

    pub fn scrub(&self, mut text: String) -> String {
        self.secrets.hide(&mut text);
        text
    }

    /// The leaves that differ. If either side of one is secret, both are hidden.
    pub fn diff(
        &self,
        (before, after): (&Leaves, &Leaves),
        is_secret: impl Fn(&str) -> bool,
    ) -> Vec<FieldChange> {
        let dropped = before.keys().filter(|path| !after.contains_key(*path));
        let change = |path: &String| {
            let sides = [before.get(path), after.get(path)];
            if let [Some(old), Some(new)] = sides
                && is_same(old, new)
            {
                return None;
            }
            let is_hidden =
                is_secret(path) || sides.iter().flatten().any(|it| self.covers(path, it));
            let [old, new] = sides.map(|side| match side {
                None => Value::Null,
                Some(Value::Null) => "null".into(),
                Some(_) if is_hidden => FieldChange::HIDDEN.into(),
                Some(value) => value.clone(),
            });
            let whole = sides.map(|it| it.map(Value::to_string).unwrap_or_default());
            let change = FieldChange::new(path, old, new);
            Some(if is_hidden && !is_unknown(&whole[1]) {
                change.standing_for(whole)
            } else {
                change
            })
        };
        after.keys().chain(dropped).filter_map(change).collect()
    }

    /// How an object changes.
    pub fn diff_object(&self, id: &ObjectId, before: &Value, after: &Value) -> Vec<FieldChange> {
        let [before, after] = [before, after].map(object_leaves);
        self.diff((&before, &after), |path| is_secret_field(id, path))
    }

    /// `value` with each secret in it replaced. With an `id`, it is that object.
    pub fn masked(&self, id: Option<&ObjectId>, path: &str, value: &Value) -> Value {
        match value {
            Value::Object(map) => {
                let name = value["name"].as_str().unwrap_or_default();
                let inner = |key| format!("{path}{name}.{key}");
                map.iter().map(|(key, it)| (key, self.masked(id, &inner(key), it))).collect()
            }
            Value::Array(list) => list.iter().map(|it| self.masked(id, path, it)).collect(),
            _ if self.covers(path, value) || id.is_some_and(|id| is_secret_field(id, path)) => {
                json!(FieldChange::HIDDEN)
            }
            _ => value.clone(),
        }
    }
}

fn is_secret_field(id: &ObjectId, path: &str) -> bool {
    let path = path.trim_start_matches('.');
    id.is_secret() && (path.starts_with("data") || path.starts_with("stringData"))
}

/// The leaves of an object that are worth comparing.
pub fn object_leaves(object: &Value) -> Leaves {
    let is_under = |path: &str, noise: &str| {
        path.strip_prefix(noise).is_some_and(|it| it.is_empty() || it.starts_with(['.', '[']))
    };
    let mut all = leaves("", object);
    all.retain(|path, it| !it.is_null() && !NOISE.iter().any(|noise| is_under(path, noise)));
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(hidden: &Hidden, before: Value, after: Value) -> Vec<String> {
        let changes = hidden.diff((&leaves("", &before), &leaves("", &after)), |_| false);
        changes.iter().map(|it| format!("{} {} {}", it.path, it.before, it.after)).collect()
    }

    #[test]
    fn values_differ_key_by_key_and_named_items_by_their_names() {
        let before = json!({"a": 1.0, "env": [{"name": "A", "value": "1"}], "old": [1]});
        let after = json!({"a": 1, "env": [{"name": "B"}, {"name": "A", "value": "2"}], "n": null});
        assert_eq!(
            shown(&Hidden::default(), before, after),
            [
                r#"env[B].name null "B""#,
                r#"env[A].value "1" "2""#,
                r#"n null "null""#,
                "old [1] null"
            ]
        );
    }

    #[test]
    fn a_value_is_hidden_for_its_name_its_look_or_its_place_in_a_secret() {
        let values = json!({
            "auth": {"password": 12345, "existingSecret": "db", "tokens": ["abcd"]},
            "env": [{"name": "API_KEY", "value": "k"}],
            "url": "postgres://jo:pw@db/shop",
            "innocent": "hunter2",
        });
        let secret = json!({"kind": "Secret", "data": {"x": BASE64_STANDARD.encode("a=hunter2")}});
        let hidden = Hidden::in_objects([&secret]).with_values(&values, |_| false);
        let mut plain = shown(&hidden, json!({}), values.clone());
        plain.retain(|it| !it.contains(FieldChange::HIDDEN));
        assert_eq!(
            plain,
            [r#"auth.existingSecret null "db""#, r#"env[API_KEY].name null "API_KEY""#]
        );
        assert_eq!(hidden.scrub("bad: aHVudGVyMg==".into()), "bad: (hidden)");
        let masked = hidden.masked(None, "", &values).to_string();
        assert!(["12345", "abcd", "\"k\"", "pw@", "hunter2"].iter().all(|it| !masked.contains(it)));
    }
}
