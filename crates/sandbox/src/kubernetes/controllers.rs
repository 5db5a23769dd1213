//! The controllers of a cluster that join it to AWS. They read a store and ask for writes, so the same
//! code serves the sandbox's own store and the mirror of a real server's.

use super::aws_auth;
use super::objects::api_of;
use super::state::Api;
use super::store::{self, Answer};
use super::writes::Writes;
use crate::services::eks::cluster::with_cluster;
use crate::services::eks::nodes;
use crate::wire::Request;
use crate::world::Cx;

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
        api.balancers.reconcile(cx, cluster, &api.store);
        aws_auth::reconcile(&mut api.mapped_roles, cluster, &api.store, &mut writes);
        cx.apis.insert(name.to_owned(), Api { kubelets, ..api });
        Ok(())
    });
    ran.map(|()| writes.0).unwrap_or_default()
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
