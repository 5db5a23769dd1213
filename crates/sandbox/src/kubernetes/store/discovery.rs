//! How clients learn what the store serves.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::kinds::{KINDS, Kind};
use crate::services::eks::versions;

const VERBS: [&str; 7] = ["create", "delete", "get", "list", "patch", "update", "watch"];

pub fn document(path: &str, minor: u32) -> Option<Value> {
    let path = path.trim_matches('/');
    let kinds_at = |path: &str| -> Option<Vec<&Kind>> {
        let kinds: Vec<_> = KINDS.iter().filter(|kind| root(kind) == path).collect();
        (!kinds.is_empty()).then_some(kinds)
    };
    Some(match path {
        "version" => json!({
            "major": "1", "minor": minor.to_string(),
            "gitVersion": format!("v{}-eks-sandbox", versions::patch(minor)),
            "gitCommit": "", "gitTreeState": "clean", "buildDate": "2026-12-01T00:00:00Z",
            "goVersion": "", "compiler": "gc", "platform": "linux/amd64",
        }),
        "api" => {
            json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []})
        }
        "apis" => json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": groups()}),
        "openapi/v3" => {
            let link = |root| (format!("/openapi/v3/{root}"), root);
            let links = KINDS.iter().map(root).map(link);
            let paths = links.map(|(url, root)| (root, json!({"serverRelativeURL": url})));
            json!({"paths": paths.collect::<Value>()})
        }
        _ => match path.strip_prefix("openapi/v3/") {
            Some(root) => operations(&kinds_at(root)?),
            None => resources(&kinds_at(path)?),
        },
    })
}

fn root(kind: &Kind) -> String {
    format!("{}/{}", if kind.api_version == "v1" { "api" } else { "apis" }, kind.api_version)
}

fn groups() -> Vec<Value> {
    let all: BTreeSet<_> = KINDS.iter().map(Kind::group_and_version).collect();
    let group = |(name, version): (&str, &str)| {
        let version = json!({"groupVersion": format!("{name}/{version}"), "version": version});
        json!({"name": name, "versions": [version], "preferredVersion": version})
    };
    all.into_iter().filter(|(name, _)| !name.is_empty()).map(group).collect()
}

fn resources(kinds: &[&Kind]) -> Value {
    let mut resources = Vec::new();
    for kind in kinds {
        let short_names: Vec<_> = kind.short_name.split_whitespace().collect();
        resources.push(json!({
            "name": kind.resource, "singularName": kind.name.to_lowercase(), "kind": kind.name,
            "namespaced": kind.is_namespaced, "shortNames": short_names, "verbs": VERBS,
        }));
        if kind.resource == "pods" {
            resources.push(json!({
                "name": "pods/eviction", "singularName": "", "kind": "Eviction", "group": "policy",
                "version": "v1", "namespaced": true, "verbs": ["create"],
            }));
        }
    }
    let version = kinds.first().map(|kind| kind.api_version);
    json!({"kind": "APIResourceList", "groupVersion": version, "resources": resources})
}

/// kubectl applies a file only once it has read here that the server will validate it.
fn operations(kinds: &[&Kind]) -> Value {
    let path = |kind: &&Kind| {
        let (group, version) = kind.group_and_version();
        let patch = json!({
            "x-kubernetes-group-version-kind": {"group": group, "version": version, "kind": kind.name},
            "parameters": [{"name": "fieldValidation", "in": "query"}],
            "requestBody": {"content": {"application/merge-patch+json": {}}},
        });
        (format!("/{}/{}/{{name}}", root(kind), kind.resource), json!({"patch": patch}))
    };
    json!({
        "openapi": "3.0.0", "info": {"title": "Kubernetes", "version": "v1"},
        "paths": kinds.iter().map(path).collect::<Value>(), "components": {"schemas": {}},
    })
}
