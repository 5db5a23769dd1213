//! The `aws-auth` ConfigMap: which roles it admits as nodes, and EKS's own edits to it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::store::Store;
use super::writes::Writes;
use crate::fields::Fields;
use crate::services::eks::state::Cluster;

const FOLDER: &str = "/api/v1/namespaces/kube-system/configmaps";
const NODE_USER: &str = "system:node:{{EC2PrivateDNSName}}";

fn config_map(store: &Store) -> Option<&Value> {
    store.get("configmaps", "kube-system", "aws-auth")
}

/// A list that does not parse admits nobody.
fn mappings(store: &Store) -> Vec<Value> {
    let text = config_map(store).and_then(|map| map["data"].text("mapRoles"));
    text.and_then(|text| serde_saphyr::from_str(&text).ok()).unwrap_or_default()
}

/// The authenticator knows a role by its ARN less the path, and matches no ARN that has one.
pub fn without_path(arn: &str) -> String {
    let (start, end) = (arn.split('/').next(), arn.rsplit('/').next());
    format!("{}/{}", start.unwrap_or(""), end.unwrap_or(""))
}

/// The roles whose instances may act as nodes.
pub fn node_roles(store: &Store) -> BTreeSet<String> {
    let is_of_nodes = |entry: &&Value| {
        entry["username"] == NODE_USER
            && entry.texts("groups").iter().any(|it| it == "system:nodes")
    };
    mappings(store).iter().filter(is_of_nodes).filter_map(|entry| entry.text("rolearn")).collect()
}

/// EKS maps a managed group's role once, and unmaps it when its last managed group goes, whoever
/// else uses it. `mapped` holds the roles that it has mapped.
pub fn reconcile(
    mapped: &mut BTreeSet<String>,
    cluster: &Cluster,
    store: &Store,
    writes: &mut Writes,
) {
    let roles = cluster.nodegroups.values().map(|group| without_path(&group.node_role));
    let roles: BTreeSet<String> = roles.collect();
    if roles == *mapped || cluster.config.authentication_mode == "API" {
        return;
    }
    let old = mappings(store);
    let mut new = old.clone();
    new.retain(|entry| !mapped.difference(&roles).any(|role| entry["rolearn"] == *role));
    let missing =
        roles.difference(mapped).filter(|role| !old.iter().any(|it| it["rolearn"] == **role));
    new.extend(missing.map(|role| {
        json!({"groups": ["system:bootstrappers", "system:nodes"], "rolearn": role, "username": NODE_USER})
    }));
    if new == old {
        return *mapped = roles;
    }
    let data = json!({"mapRoles": serde_saphyr::to_string(&new).unwrap_or_default()});
    match config_map(store) {
        Some(map) => writes.patch(&format!("{FOLDER}/aws-auth"), map, json!({"data": data})),
        None => writes.create(FOLDER, &json!({"metadata": {"name": "aws-auth"}, "data": data})),
    }
}
