//! What a user's module is given, and where it comes from.

use std::fs;
use std::path::Path;

use keelctl_cluster_spec::{Cluster, Module, NodePool, Version, owner};
use keelctl_plan::{Failure, digest};
use serde_json::{Value, json};
use walkdir::WalkDir;

use super::{VARIABLES, json_file, literal};
use crate::folder::Files;

/// The output that says whose a state is.
pub const OWNER: &str = "keelctl_cluster";

/// The output that says how to reach the Kubernetes API.
pub const KUBECONFIG: &str = "kubeconfig";

/// The value of [`OWNER`], which starts with its format's version.
pub fn owner_mark(cluster: &Cluster) -> String {
    format!("v1:{}/{}", cluster.location(), cluster.name())
}

pub fn folder_name(cluster: &Cluster) -> String {
    format!("module-{}-{}", cluster.name(), digest([cluster.location()], 8))
}

/// A cluster that a user's own module describes.
#[derive(Clone, Copy)]
pub struct UserModule<'a> {
    pub cluster: &'a Cluster,
    pub spec: &'a Module,
}

/// A module's source as tofu takes it.
pub struct Source {
    pub address: String,
    /// Changes with the address, and with the content of a local folder.
    pub fingerprint: String,
}

impl Source {
    pub fn of(module: UserModule) -> Result<Self, Failure> {
        let source = &module.spec.source;
        if !["./", "../", "/"].iter().any(|start| format!("{source}/").starts_with(start)) {
            return Ok(Self { address: source.clone(), fingerprint: digest([source], 32) });
        }
        let path = module.cluster.resolve("spec.module.source", Path::new(source));
        let unreadable = |error: &dyn std::error::Error| {
            Failure::new(format!("cannot read the module in {}: {error}", path.display()))
        };
        let root = path.canonicalize().map_err(|error| unreadable(&error))?;
        // Links may reach one folder by very many paths.
        let mut folders = std::collections::HashSet::new();
        let is_content = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            (entry.depth() == 0 || !name.starts_with('.') || name == ".terraform.lock.hcl")
                && (!entry.file_type().is_dir() || folders.insert(entry.path().canonicalize().ok()))
        };
        let mut parts = Vec::new();
        for entry in WalkDir::new(&root)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(is_content)
        {
            let entry = entry.map_err(|error| unreadable(&error))?;
            if entry.file_type().is_file() {
                let content = fs::read(entry.path()).map_err(|error| unreadable(&error))?;
                parts.push(digest([entry.path().as_os_str().as_encoded_bytes(), &content], 32));
            }
        }
        Ok(Self { address: root.to_string_lossy().into_owned(), fingerprint: digest(parts, 32) })
    }
}

/// The variables that a module must declare, each with the field that sets it.
pub fn required_variables(module: UserModule) -> Vec<(String, String)> {
    let spec = module.cluster.spec();
    let common = [
        ("keelctl_version", "spec.version", spec.version.is_some()),
        ("keelctl_node_pools", "spec.nodePools", spec.node_pools.is_some()),
        ("keelctl_labels", "spec.labels", spec.labels.is_some()),
    ];
    let common = common.into_iter().filter(|(_, _, is_set)| *is_set);
    let own = module.spec.variables.keys();
    let own = own.map(|name| (name.clone(), format!("spec.module.variables.{name}")));
    common.map(|(name, field, _)| (name.to_owned(), field.to_owned())).chain(own).collect()
}

pub fn files(module: UserModule) -> Files {
    let cluster = module.cluster;
    let spec = cluster.spec();
    let mut labels = spec.labels.clone().unwrap_or_default();
    labels.extend(owner::label());
    let pools = || cluster.pools().iter().map(|it| (it.name.clone(), pool(it))).collect::<Value>();
    let common = [
        ("keelctl_name", json!(cluster.name())),
        ("keelctl_location", json!(spec.location)),
        ("keelctl_version", json!(spec.version.as_ref().map(Version::to_string))),
        ("keelctl_node_pools", json!(spec.node_pools.is_some().then(pools))),
        ("keelctl_labels", json!(labels)),
    ];
    let mut variables = module.spec.variables.clone();
    variables.extend(
        common.into_iter().filter(|(_, it)| !it.is_null()).map(|(name, it)| (name.to_owned(), it)),
    );
    let owner = json!({"output": {OWNER: {"value": literal(&owner_mark(cluster))}}});
    vec![json_file(VARIABLES, &variables.into()), json_file("keelctl_owner.tf.json", &owner)]
}

fn pool(pool: &NodePool) -> Value {
    let taints =
        pool.taints.iter().map(|it| json!({"key": it.key, "value": it.value, "effect": it.effect}));
    json!({
        "machine_type": pool.machine_type,
        "min_size": pool.min_size,
        "max_size": pool.max_size,
        "disk_size_gb": pool.disk_size_gb,
        "disk_type": pool.disk_type,
        "zones": pool.zones,
        "spot": pool.spot.unwrap_or_default(),
        "labels": pool.labels,
        "taints": taints.collect::<Vec<_>>(),
    })
}
