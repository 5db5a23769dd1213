//! Bottlerocket's TOML.

use serde_json::{Map, Value, json};

use super::boot::{Boot, Identity, Join, Joiner};
use crate::nodegroup::spec::{Taint, drop_empty_tables};

fn take(settings: &mut Map<String, Value>, key: &str) -> Value {
    let table = settings.get_mut("kubernetes").and_then(Value::as_object_mut);
    table.and_then(|table| table.shift_remove(key)).unwrap_or_default()
}

/// A setting that has a field of its own goes there.
pub(super) fn tidy(boot: &mut Boot) {
    let settings = &mut boot.bottlerocket;
    boot.max_pods = boot.max_pods.or(serde_json::from_value(take(settings, "max-pods")).ok());
    if settings.get("kubernetes").is_some_and(|table| table["cluster-dns-ip"].is_string()) {
        boot.dns = take(settings, "cluster-dns-ip").as_str().map(str::to_owned);
    }
    drop_empty_tables(settings);
}

pub(super) fn write(boot: &Boot, join: &Join, identity: &Identity) -> Option<String> {
    let mut ours = json!({"max-pods": boot.max_pods, "cluster-dns-ip": boot.dns});
    if boot.joiner != Joiner::Eks {
        ours["cluster-name"] = join.cluster.as_str().into();
        ours["api-server"] = join.server.as_str().into();
        ours["cluster-certificate"] = join.authority.as_str().into();
    }
    if boot.joiner == Joiner::SelfManaged {
        ours["node-labels"] = json!(identity.labels);
        for Taint { key, value, effect } in &identity.taints {
            let effects = &mut ours["node-taints"][key];
            if effects.is_null() {
                *effects = json!([]);
            }
            effects.as_array_mut()?.push(format!("{value}:{effect:?}").into());
        }
    }
    let mut settings = boot.bottlerocket.clone();
    let table = settings.entry("kubernetes").or_insert(json!({})).as_object_mut()?;
    table.extend(ours.as_object()?.clone().into_iter().filter(|(_, value)| !value.is_null()));
    drop_empty_tables(&mut settings);
    if settings.is_empty() {
        return Some(String::new());
    }
    let mut document = json!({"settings": settings});
    // The order of keys means nothing, and so must not make a new launch template.
    document.sort_all_objects();
    toml::to_string(&document).ok()
}

pub(super) fn read(text: &str, boot: &mut Boot) -> Option<Identity> {
    let document: Value = toml::from_str(text).ok()?;
    let settings = &mut boot.bottlerocket;
    *settings = document["settings"].as_object().cloned().unwrap_or_default();
    for key in ["cluster-name", "api-server", "cluster-certificate"] {
        take(settings, key);
    }
    let (labels, taints) = (take(settings, "node-labels"), take(settings, "node-taints"));
    let taints = taints.as_object().into_iter().flatten().flat_map(|(key, effects)| {
        let effects = effects.as_array().map_or(std::slice::from_ref(effects), Vec::as_slice);
        effects.iter().filter_map(|text| Taint::parse(key, text.as_str()?))
    });
    Some(Identity {
        labels: serde_json::from_value(labels).unwrap_or_default(),
        taints: taints.collect(),
    })
}

/// Whether encoded user data is Bottlerocket's, and uses one of the keys that are meant for credentials.
pub fn has_secret_settings(text: &str) -> bool {
    fn has_secret(value: &Value) -> bool {
        const WORDS: [&str; 7] =
            ["credentials", "user-data", "password", "token", "auth", "proxy", "config"];
        let is_secret = |key: &str, inner: &Value| {
            WORDS.iter().any(|word| key.contains(word)) && (inner.is_string() || inner.is_array())
        };
        let mut entries = value.as_object().into_iter().flatten();
        entries.any(|(key, inner)| is_secret(key, inner) || has_secret(inner))
    }
    let mut boot = Boot::default();
    read(text, &mut boot).is_some() && has_secret(&boot.bottlerocket.into())
}
