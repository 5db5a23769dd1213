//! How AWS's services read and write a cluster's objects.

use serde_json::Value;

use super::state::Api;
use super::store::{Store, rest};
use crate::wire::http::Request;
use crate::world::Cx;

pub fn api_of<'a>(cx: &'a mut Cx, cluster: &str) -> &'a mut Api {
    let fresh = || Api { store: Store::new(cx.clock.now), ..Api::default() };
    cx.apis.entry(cluster.to_owned()).or_insert_with(fresh)
}

/// An object of a cluster. Of a real server's, only those that are mirrored can be seen.
pub fn object<'a>(
    cx: &'a Cx,
    cluster: &str,
    resource: &str,
    namespace: &str,
    name: &str,
) -> Option<&'a Value> {
    cx.apis.get(cluster)?.store.get(resource, namespace, name)
}

/// A write by EKS itself, whose outcome nobody hears. A real server gets it a moment later.
pub fn write(cx: &mut Cx, cluster: &str, method: &str, path: &str, body: &Value) {
    let (request, now) = (Request::json(method, path, body), cx.clock.now);
    match cx.has_real_kubernetes {
        true => api_of(cx, cluster).queued.push(request),
        false => drop(rest::answer(&mut api_of(cx, cluster).store, 0, now, &request)),
    }
}

/// Whether a new cluster's API has finished starting.
pub fn has_started(cx: &Cx, cluster: &str) -> bool {
    !cx.has_real_kubernetes || cx.apis.get(cluster).is_some_and(|api| api.real.is_some())
}
