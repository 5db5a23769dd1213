//! EKS: clusters, and the node groups and add-ons in them. Inputs are in the API's own JSON shapes.

pub mod addon;
mod addon_schema;
mod addon_software;
mod api;
mod checks;
pub mod cluster;
pub mod cluster_config;
pub mod cluster_update;
mod errors;
pub mod images;
mod insights;
mod listing;
pub mod nodegroup;
pub mod nodegroup_update;
pub mod nodes;
mod scaling;
pub mod state;
pub mod subresources;
pub mod update;
pub mod versions;

use serde_json::Value;

use super::item::Item;
use super::service::Service;
use crate::fields::{Fields, pascal, tag_list};
use crate::wire::Protocol;
use crate::world::Cx;

pub const SERVICE: Service = Service {
    name: "eks",
    protocol: Protocol::RestJson(&[api::ROUTES, subresources::ROUTES]),
    handle: api::handle,
    tick,
    inventory,
};

fn tick(cx: &mut Cx) -> bool {
    let mut clusters = std::mem::take(&mut cx.eks.clusters);
    let mut progress = cluster::tick(cx, &mut clusters);
    for cluster in clusters.values_mut() {
        progress |=
            update::tick(cx, cluster) | nodegroup::tick(cx, cluster) | addon::tick(cx, cluster);
        progress |= subresources::tick(cx, cluster);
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
        items.extend(cluster.subresources.inventory(name));
        for addon in cluster.addons.values() {
            let mut properties = pascal(&addon.describe(cluster));
            properties.set("Tags", tag_list(&addon.tags));
            items.push(Item::new("AWS::EKS::Addon", &format!("{name}|{}", addon.name), properties));
        }
    }
    items
}
