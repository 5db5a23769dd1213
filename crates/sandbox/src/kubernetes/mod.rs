//! Each cluster's Kubernetes API: token checks, discovery and Nodes.

mod endpoint;
mod nodes;
mod token;

use std::net::SocketAddr;

use serde_json::{Value, json};

pub use self::endpoint::{Endpoint, Listener, Site};
use crate::control::Call;
use crate::fields::{page, without_nulls};
use crate::services::eks::cluster::Cluster;
use crate::services::eks::{self, versions};
use crate::wire::{Request, Response, decode_path};
use crate::world::{Cx, World};

/// Callers are outside the VPC, so an endpoint without public access is out of their reach.
pub fn reachable(world: &mut World, site: &Site) -> bool {
    let cx = world.region(site.region);
    let open = |cluster: &Cluster| cluster.is_up() && cluster.config.public_access;
    !cx.faults.kubernetes_down() && cx.eks.cluster(&site.cluster).is_ok_and(open)
}

/// Gives nothing if the connection is to be dropped.
pub fn handle(
    world: &mut World,
    site: &Site,
    sandbox: SocketAddr,
    request: &Request,
) -> Option<(Response, Call)> {
    if !reachable(world, site) {
        return None;
    }
    let cx = world.region(site.region);
    let cluster = cx.eks.cluster(&site.cluster).ok()?;
    let bearer = request.header("authorization").and_then(|header| header.strip_prefix("Bearer "));
    let response = match token::check(bearer.unwrap_or(""), site, sandbox, cx.clock.now.timestamp())
    {
        Ok(()) => route(&cx, cluster, request),
        Err(problem) => {
            tracing::debug!(problem, "refused a Kubernetes token");
            failure(401, "Unauthorized", "Unauthorized")
        }
    };
    let call = Call {
        service: "kubernetes",
        action: format!("{} {}", request.method, request.path).chars().take(256).collect(),
        region: site.region.name,
        write: request.method != "GET",
        status: response.status,
        target: site.cluster.clone(),
        at_ms: cx.clock.now.millis(),
    };
    Some((response, call))
}

fn failure(code: u16, reason: &str, message: &str) -> Response {
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
        "reason": reason, "message": message, "code": code,
    });
    Response::json(code, &status)
}

fn route(cx: &Cx, cluster: &Cluster, request: &Request) -> Response {
    if request.method != "GET" || request.parameter("watch").is_some_and(|watch| watch != "false") {
        return failure(405, "MethodNotAllowed", "the sandbox serves only get and list");
    }
    let all = || eks::nodes::list(cx, cluster).map(|node| nodes::object(cx, &node));
    let wants_table = request.header("accept").is_some_and(|accept| accept.contains("as=Table"));
    let parts: Vec<&str> = request.path.trim_matches('/').split('/').collect();
    let body = match parts[..] {
        ["version"] => json!({
            "major": "1", "minor": cluster.minor.to_string(),
            "gitVersion": format!("v{}-eks-sandbox", versions::patch(cluster.minor)),
            "gitCommit": "", "gitTreeState": "clean", "buildDate": "2026-12-01T00:00:00Z",
            "goVersion": "", "compiler": "gc", "platform": "linux/amd64",
        }),
        ["healthz" | "livez" | "readyz"] => return Response::new(200, "text/plain", "ok"),
        ["api"] => {
            json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []})
        }
        ["apis"] => json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": []}),
        ["api", "v1"] => json!({"kind": "APIResourceList", "groupVersion": "v1", "resources": [{
            "name": "nodes", "singularName": "node", "kind": "Node", "namespaced": false,
            "shortNames": ["no"], "verbs": ["get", "list"],
        }]}),
        ["api", "v1", "nodes"] => return list(all().collect(), request, wants_table),
        ["api", "v1", "nodes", name] => {
            match all().find(|node| node["metadata"]["name"] == decode_path(name)) {
                Some(node) if wants_table => nodes::table(&[node], json!({})),
                Some(node) => node,
                None => return failure(404, "NotFound", &format!("nodes \"{name}\" not found")),
            }
        }
        _ => return failure(404, "NotFound", "the server could not find the requested resource"),
    };
    Response::json(200, &body)
}

fn list(mut all: Vec<Value>, request: &Request, as_table: bool) -> Response {
    let given = |name| request.parameter(name).filter(|value| !value.is_empty());
    if given("fieldSelector").is_some() {
        return failure(400, "BadRequest", "the sandbox does not implement field selectors");
    }
    all.retain(|node| nodes::selected(node, given("labelSelector").unwrap_or("")));
    all.sort_by_cached_key(|node| node["metadata"]["name"].to_string());
    let limit = given("limit").and_then(|limit| limit.parse().ok()).filter(|limit| *limit > 0);
    let Ok((items, next)) =
        page(all, given("continue").map(str::to_owned), limit.unwrap_or(usize::MAX))
    else {
        return failure(400, "BadRequest", "continue key is not valid");
    };
    let metadata = without_nulls(json!({"resourceVersion": "1", "continue": next}));
    let body = match as_table {
        true => nodes::table(&items, metadata),
        false => {
            json!({"apiVersion": "v1", "kind": "NodeList", "metadata": metadata, "items": items})
        }
    };
    Response::json(200, &body)
}
