//! The parts of a cluster that join it to AWS. They read a store and ask for writes, so the same
//! code serves the sandbox's own store and the mirror of a real server's.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::aws_auth;
use super::balancers::Balancers;
use super::kubelet::Kubelets;
use super::store::{self, Answer, Store};
use crate::fields::Fields;
use crate::services::eks::{nodes, with_cluster};
use crate::wire::Request;
use crate::world::Cx;

/// Each cluster's Kubernetes side, by the cluster's name.
pub type Apis = BTreeMap<String, Api>;

#[derive(Default, Serialize, Deserialize)]
pub struct Api {
    pub store: Store,
    pub kubelets: Kubelets,
    balancers: Balancers,
    /// The roles that EKS has put into `aws-auth`.
    pub mapped_roles: BTreeSet<String>,
    /// Writes that wait for the real server.
    #[serde(skip)]
    queued: Vec<Request>,
    /// The way to the real server, or why there is none, once its start is over.
    #[serde(skip)]
    pub real: Option<Result<super::real::Upstream, String>>,
}

#[derive(Default)]
pub struct Writes(pub Vec<Request>);

impl Writes {
    pub fn create(&mut self, path: &str, object: &Value) {
        self.0.push(Request::json("POST", path, object));
    }

    /// A merge patch that holds only for this very state of `object`.
    pub fn patch(&mut self, path: &str, object: &Value, mut patch: Value) {
        patch["metadata"].set("resourceVersion", object["metadata"]["resourceVersion"].clone());
        self.0.push(Request::json("PATCH", path, &patch));
    }

    pub fn delete(&mut self, path: &str, object: &Value) {
        let options =
            json!({"gracePeriodSeconds": 0, "preconditions": {"uid": object["metadata"]["uid"]}});
        self.0.push(Request::json("DELETE", path, &options));
    }
}

/// The writes that are due in one cluster.
pub fn run(cx: &mut Cx, name: &str) -> Vec<Request> {
    let mut writes = Writes::default();
    let ran = with_cluster(cx, name, |cx, cluster| {
        let Some(api) = cx.apis.get(name).filter(|_| cluster.is_up()) else { return Ok(()) };
        let mut kubelets = api.kubelets.clone();
        kubelets.tend_nodes(cx, &nodes::list(cx, cluster), &api.store, &mut writes);
        let Some(mut api) = cx.apis.remove(name) else { return Ok(()) };
        writes.0.append(&mut api.queued);
        kubelets.tend_pods(cx, &api.store, &mut writes);
        api.balancers.tend(cx, cluster, &api.store);
        aws_auth::tend(&mut api.mapped_roles, cluster, &api.store, &mut writes);
        cx.apis.insert(name.to_owned(), Api { kubelets, ..api });
        Ok(())
    });
    ran.map(|()| writes.0).unwrap_or_default()
}

fn api_of<'a>(cx: &'a mut Cx, cluster: &str) -> &'a mut Api {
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
        false => drop(store::answer(&mut api_of(cx, cluster).store, 0, now, &request)),
    }
}

/// Gives each cluster a store, and makes the writes that are due in it.
pub fn tick(cx: &mut Cx) -> bool {
    cx.apis.retain(|name, _| cx.eks.clusters.contains_key(name));
    let (now, mut progress) = (cx.clock.now, false);
    for name in cx.eks.clusters.keys().cloned().collect::<Vec<_>>() {
        api_of(cx, &name);
        let writes = if cx.has_real_kubernetes { Vec::new() } else { run(cx, &name) };
        let Some(Api { store, .. }) = cx.apis.get_mut(&name) else { continue };
        let before = store.revision();
        for write in writes {
            if let Answer::Whole(response) = store::answer(store, 0, now, &write) {
                tracing::trace!(write.method, write.path, response.status);
            }
        }
        progress |= store.revision() != before;
    }
    progress
}

/// Whether a new cluster's API has finished starting.
pub fn has_started(cx: &Cx, cluster: &str) -> bool {
    !cx.has_real_kubernetes || cx.apis.get(cluster).is_some_and(|api| api.real.is_some())
}
