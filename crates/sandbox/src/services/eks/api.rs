//! EKS's actions.

use serde_json::{Value, json};

use super::checks::check_tags;
use super::cluster::{self, with_cluster};
use super::errors::not_found;
use super::listing::listing;
use super::state::{Cluster, Target};
use super::{
    addon, addon_software, cluster_update, insights, nodegroup, nodegroup_update, subresources,
    versions,
};
use crate::error::{ApiError, Result, refuse};
use crate::fields::Fields;
use crate::wire::Route;
use crate::world::Cx;

const REPLIES_KEPT: usize = 200;
pub const ROUTES: &[Route] = &[
    ("GET", "/cluster-versions", "DescribeClusterVersions"),
    ("GET", "/addons/supported-versions", "DescribeAddonVersions"),
    ("GET", "/addons/configuration-schemas", "DescribeAddonConfiguration"),
    ("POST", "/clusters", "CreateCluster"),
    ("GET", "/clusters", "ListClusters"),
    ("GET", "/clusters/{clusterName}", "DescribeCluster"),
    ("DELETE", "/clusters/{clusterName}", "DeleteCluster"),
    ("POST", "/clusters/{clusterName}/updates", "UpdateClusterVersion"),
    ("POST", "/clusters/{clusterName}/update-config", "UpdateClusterConfig"),
    ("POST", "/clusters/{clusterName}/encryption-config/associate", "AssociateEncryptionConfig"),
    ("POST", "/clusters/{clusterName}/insights", "ListInsights"),
    ("GET", "/clusters/{clusterName}/insights/{id}", "DescribeInsight"),
    ("POST", "/clusters/{clusterName}/insights-refresh", "StartInsightsRefresh"),
    ("GET", "/clusters/{clusterName}/insights-refresh", "DescribeInsightsRefresh"),
    ("GET", "/access-policies", "ListAccessPolicies"),
    ("GET", "/clusters/{clusterName}/updates", "ListUpdates"),
    ("GET", "/clusters/{clusterName}/updates/{updateId}", "DescribeUpdate"),
    ("POST", "/clusters/{clusterName}/node-groups", "CreateNodegroup"),
    ("GET", "/clusters/{clusterName}/node-groups", "ListNodegroups"),
    ("GET", "/clusters/{clusterName}/node-groups/{nodegroupName}", "DescribeNodegroup"),
    ("DELETE", "/clusters/{clusterName}/node-groups/{nodegroupName}", "DeleteNodegroup"),
    (
        "POST",
        "/clusters/{clusterName}/node-groups/{nodegroupName}/update-config",
        "UpdateNodegroupConfig",
    ),
    (
        "POST",
        "/clusters/{clusterName}/node-groups/{nodegroupName}/update-version",
        "UpdateNodegroupVersion",
    ),
    ("POST", "/clusters/{clusterName}/addons", "CreateAddon"),
    ("GET", "/clusters/{clusterName}/addons", "ListAddons"),
    ("GET", "/clusters/{clusterName}/addons/{addonName}", "DescribeAddon"),
    ("DELETE", "/clusters/{clusterName}/addons/{addonName}", "DeleteAddon"),
    ("POST", "/clusters/{clusterName}/addons/{addonName}/update", "UpdateAddon"),
    ("POST", "/tags/{resourceArn}", "TagResource"),
    ("DELETE", "/tags/{resourceArn}", "UntagResource"),
    ("GET", "/tags/{resourceArn}", "ListTagsForResource"),
];

/// A request whose token has been seen gets the first reply again, and does nothing.
pub fn handle(cx: &mut Cx, action: &str, input: &Value) -> Result<Value> {
    let Some(token) = input.text("clientRequestToken") else { return run(cx, action, input) };
    let names =
        ["name", "clusterName", "nodegroupName", "addonName"].map(|key| input.text_or(key, ""));
    let key = format!("{action} {} {token}", names.join("/"));
    if let Some(reply) = cx.eks.replies.get(&key) {
        return Ok(reply.clone());
    }
    let reply = run(cx, action, input)?;
    if cx.eks.replies.len() == REPLIES_KEPT {
        cx.eks.replies.shift_remove_index(0);
    }
    cx.eks.replies.insert(key, reply.clone());
    Ok(reply)
}

fn run(cx: &mut Cx, action: &str, input: &Value) -> Result<Value> {
    let described =
        |cx: &Cx, name: &str| Ok(json!({"cluster": cx.eks.cluster(name)?.describe(cx)}));
    let name = input.text_or("clusterName", "");
    match action {
        "DescribeClusterVersions" => {
            listing("clusterVersions", versions::describe_clusters(input), input)
        }
        "DescribeAddonVersions" => listing("addons", versions::describe_addons(input), input),
        "DescribeAddonConfiguration" => addon_software::describe_configuration(cx, input),
        "ListAccessPolicies" => {
            listing("accessPolicies", subresources::access::policies(cx.region), input)
        }
        "ListClusters" => listing("clusters", cx.eks.clusters.keys(), input),
        "CreateCluster" => cluster::create(cx, input).and_then(|name| described(cx, &name)),
        "DescribeCluster" => described(cx, &name),
        "DeleteCluster" => cluster::delete(cx, &name).and_then(|()| described(cx, &name)),
        "TagResource" | "UntagResource" | "ListTagsForResource" => tags(cx, action, input),
        _ => with_cluster(cx, &name, |cx, cluster| in_cluster(cx, cluster, action, input)),
    }
}

fn in_cluster(cx: &mut Cx, cluster: &mut Cluster, action: &str, input: &Value) -> Result<Value> {
    let (group, add_on) = (input.text_or("nodegroupName", ""), input.text_or("addonName", ""));
    let name = cluster.name.clone();
    let group_reply =
        |cluster: &Cluster| Ok(json!({"nodegroup": cluster.nodegroup(&group)?.describe(&name)}));
    let addon_reply = |cluster: &mut Cluster| {
        cluster.addon(&add_on)?;
        Ok(json!({"addon": cluster.addons.get(&add_on).map(|it| it.describe(cluster))}))
    };
    let update_reply = |update: Value| json!({"update": update});
    // An update of a node group, an add-on or a capability is found only by a request that names it.
    let target = match (group.is_empty(), add_on.is_empty()) {
        (false, _) => Target::Nodegroup(group.clone()),
        (_, false) => Target::Addon(add_on.clone()),
        _ => input.text("capabilityName").map_or(Target::Cluster, Target::Capability),
    };
    let mut updates = cluster.updates.iter().filter(|update| update.target == target);
    match action {
        "ListUpdates" => listing("updateIds", updates.map(|update| &update.id), input),
        "DescribeUpdate" => {
            let id = input.need("updateId")?;
            let update = updates
                .find(|update| update.id == id)
                .ok_or_else(|| not_found(format!("No update found for ID: {id}")))?;
            Ok(update_reply(update.describe()))
        }
        "UpdateClusterVersion" => cluster_update::version(cx, cluster, input).map(update_reply),
        "UpdateClusterConfig" => cluster_update::config(cx, cluster, input).map(update_reply),
        "AssociateEncryptionConfig" => {
            cluster_update::encrypt(cx, cluster, input).map(update_reply)
        }
        "ListInsights" => listing("insights", insights::list(cx, cluster, input), input),
        "DescribeInsight" => insights::describe(cx, cluster, &input.need("id")?),
        "StartInsightsRefresh" => Ok(insights::refresh(cx, cluster)),
        "DescribeInsightsRefresh" => insights::describe_refresh(cx, cluster),
        "ListNodegroups" => listing("nodegroups", cluster.nodegroups.keys(), input),
        "CreateNodegroup" => {
            nodegroup::create(cx, cluster, input).and_then(|_| group_reply(cluster))
        }
        "DescribeNodegroup" => group_reply(cluster).map(|mut reply| {
            if let Some(code) = cx.faults.health_issue(&group) {
                let issue = json!({"code": code, "message": "Injected health issue"});
                reply["nodegroup"].set("health", json!({"issues": [issue]}));
                if reply["nodegroup"]["status"] == "ACTIVE" {
                    reply["nodegroup"].set("status", "DEGRADED");
                }
            }
            reply
        }),
        "DeleteNodegroup" => {
            nodegroup::delete(cx, cluster, &group).and_then(|()| group_reply(cluster))
        }
        "UpdateNodegroupConfig" => {
            nodegroup_update::config(cx, cluster, &group, input).map(update_reply)
        }
        "UpdateNodegroupVersion" => {
            nodegroup_update::version(cx, cluster, &group, input).map(update_reply)
        }
        "ListAddons" => listing("addons", cluster.addons.keys(), input),
        "CreateAddon" => addon::create(cx, cluster, input).and_then(|_| addon_reply(cluster)),
        "DescribeAddon" => addon_reply(cluster),
        "DeleteAddon" => addon::delete(cx, cluster, &add_on, input.is("preserve"))
            .and_then(|()| addon_reply(cluster)),
        "UpdateAddon" => addon::update(cx, cluster, &add_on, input).map(update_reply),
        _ => subresources::handle(cx, cluster, action, input),
    }
}

fn tags(cx: &mut Cx, action: &str, input: &Value) -> Result<Value> {
    let arn = input.need("resourceArn")?;
    let mut all = cx.eks.clusters.values_mut().flat_map(|cluster| {
        let groups = cluster.nodegroups.values_mut().map(|group| (&group.arn, &mut group.tags));
        let addons = cluster.addons.values_mut().map(|addon| (&addon.arn, &mut addon.tags));
        groups
            .chain(addons)
            .chain(cluster.subresources.tagged())
            .chain([(&cluster.arn, &mut cluster.tags)])
    });
    let Some((_, tags)) = all.find(|(candidate, _)| **candidate == arn) else {
        refuse!(404 "NotFoundException", "The resource {arn} was not found");
    };
    if action == "ListTagsForResource" {
        return Ok(json!({"tags": tags}));
    }
    let (set, dropped) = (input.tags("tags"), versions::repeated(input, "tagKeys"));
    if set.is_empty() && dropped.is_empty() {
        refuse!("BadRequestException", "At least one tag must be specified");
    }
    if set.keys().chain(&dropped).any(|key| key.starts_with("aws:")) {
        refuse!("BadRequestException", "Tag keys starting with 'aws:' are reserved");
    }
    let kept = tags.clone().into_iter().filter(|(key, _)| !dropped.contains(key));
    *tags = check_tags(kept.chain(set).collect())
        .map_err(|error| ApiError::new("BadRequestException", error.message))?;
    Ok(json!({}))
}
