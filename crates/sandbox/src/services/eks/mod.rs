//! EKS: clusters, and the node groups and add-ons in them. Inputs are in the API's own JSON shapes.

pub mod addon;
mod addon_software;
mod api;
pub mod attached;
pub mod cluster;
pub mod cluster_config;
pub mod cluster_update;
pub mod images;
pub mod nodegroup;
pub mod nodegroup_update;
pub mod nodes;
mod scaling;
pub mod update;
pub mod versions;

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::cluster::Cluster;
use super::{Item, Service};
use crate::error::{ApiError, Result};
use crate::fields::{Fields, Tags, pascal, tag_list};
use crate::wire::Protocol;
use crate::world::Cx;

pub const SERVICE: Service = Service {
    name: "eks",
    protocol: Protocol::RestJson(&[api::ROUTES, attached::ROUTES]),
    handle: api::handle,
    tick,
    inventory,
};

#[derive(Default, Serialize, Deserialize)]
pub struct Eks {
    pub clusters: BTreeMap<String, Cluster>,
    /// The replies to recent requests that carried a token.
    replies: IndexMap<String, Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    Creating,
    Active,
    Updating,
    Deleting,
    Degraded,
    CreateFailed,
}

impl Status {
    /// Ends a creation or deletion that `is_due`, and says whether the thing is still there.
    fn settle(&mut self, is_due: bool, progress: &mut bool) -> bool {
        *progress |= is_due && matches!(self, Status::Creating | Status::Deleting);
        if is_due && *self == Status::Creating {
            *self = Status::Active;
        }
        !(is_due && *self == Status::Deleting)
    }
}

/// A health issue, or the error of an update.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Issue {
    pub code: String,
    pub message: String,
}

impl Issue {
    fn new(code: &str, message: impl Into<String>) -> Issue {
        Issue { code: code.to_owned(), message: message.into() }
    }
}

fn not_found(message: String) -> ApiError {
    ApiError::new("ResourceNotFoundException", message).status(404)
}

/// EKS passes on what EC2 refuses, under a code of its own.
fn from_ec2(error: ApiError) -> ApiError {
    ApiError::new("InvalidParameterException", error.message)
}

/// Returns an `InvalidParameterException`.
macro_rules! bad_parameter {
    ($($message:tt)+) => { $crate::error::refuse!("InvalidParameterException", $($message)+) };
}
use bad_parameter;

fn check_name(what: &str, name: &str, longest: usize) -> Result<()> {
    let legal = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if !legal || name.len() > longest {
        bad_parameter!(
            "The {what} name '{name}' is not valid. It must match ^[0-9A-Za-z][A-Za-z0-9\\-_]*$ and have at most {longest} characters"
        );
    }
    Ok(())
}

fn check_tags(tags: Tags) -> Result<Tags> {
    if tags.keys().filter(|key| !key.starts_with("aws:")).count() > 50 {
        bad_parameter!("A resource can have at most 50 tags");
    }
    if tags.iter().any(|(key, value)| {
        !(1..=128).contains(&key.chars().count()) || value.chars().count() > 256
    }) {
        bad_parameter!("Tag keys must have 1 to 128 characters, and values at most 256");
    }
    Ok(tags)
}

impl Eks {
    pub fn cluster(&self, name: &str) -> Result<&Cluster> {
        self.clusters
            .get(name)
            .ok_or_else(|| not_found(format!("No cluster found for name: {name}.")))
    }

    pub fn cluster_mut(&mut self, name: &str) -> Result<&mut Cluster> {
        self.clusters
            .get_mut(name)
            .ok_or_else(|| not_found(format!("No cluster found for name: {name}.")))
    }
}

/// Takes a cluster out of the world for the length of `work`, which can then change both.
pub fn with_cluster<T>(
    cx: &mut Cx,
    name: &str,
    work: impl FnOnce(&mut Cx, &mut Cluster) -> Result<T>,
) -> Result<T> {
    let mut cluster = cx
        .eks
        .clusters
        .remove(name)
        .ok_or_else(|| not_found(format!("No cluster found for name: {name}.")))?;
    let result = work(cx, &mut cluster);
    cx.eks.clusters.insert(name.to_owned(), cluster);
    result
}

fn tick(cx: &mut Cx) -> bool {
    let mut clusters = std::mem::take(&mut cx.eks.clusters);
    let mut progress = cluster::tick(cx, &mut clusters);
    for cluster in clusters.values_mut() {
        progress |=
            update::tick(cx, cluster) | nodegroup::tick(cx, cluster) | addon::tick(cx, cluster);
        progress |= attached::tick(cx, cluster);
    }
    cx.eks.clusters = clusters;
    progress
}

fn inventory(cx: &Cx) -> Vec<Item> {
    let mut items = Vec::new();
    for (name, cluster) in &cx.eks.clusters {
        let mut properties = pascal(&cluster.describe(cx));
        properties.set("Tags", tag_list(&cluster.tags));
        let enabled = cluster.config.logging.iter().map(|kind| serde_json::json!({"Type": kind}));
        properties.set(
            "Logging",
            serde_json::json!({"ClusterLogging": {"EnabledTypes": enabled.collect::<Value>()}}),
        );
        items.push(Item::new("AWS::EKS::Cluster", name, properties));
        for group in cluster.nodegroups.values() {
            let id = format!("{name}/{}", group.name);
            items.push(Item::new("AWS::EKS::Nodegroup", &id, pascal(&group.describe(name))));
        }
        items.extend(cluster.attached.inventory(name));
        for addon in cluster.addons.values() {
            let mut properties = pascal(&addon.describe(cluster));
            properties.set("Tags", tag_list(&addon.tags));
            items.push(Item::new("AWS::EKS::Addon", &format!("{name}|{}", addon.name), properties));
        }
    }
    items
}
