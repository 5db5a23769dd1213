//! A real control plane for one cluster, which the sandbox's agents work on through a mirror.

mod processes;
mod upstream;

use std::sync::Arc;
use std::time::Duration;

use self::processes::ControlPlane;
pub use self::processes::missing_program;
pub use self::upstream::Upstream;
use super::endpoint::Credentials;
use super::{Shared, Site, agents};

const PAUSE: Duration = Duration::from_millis(200);

/// What the agents read.
const MIRRORED: [(&str, &str); 5] = [
    (
        "configmaps",
        "/api/v1/namespaces/kube-system/configmaps?fieldSelector=metadata.name%3Daws-auth",
    ),
    ("nodes", "/api/v1/nodes"),
    ("pods", "/api/v1/pods"),
    ("services", "/api/v1/services"),
    ("ingresses", "/apis/networking.k8s.io/v1/ingresses"),
];

/// Runs until dropped, which ends the processes.
pub async fn run(server: Shared, site: Arc<Site>, credentials: Credentials) {
    let started = ControlPlane::start(&credentials).await;
    let upstream = started.as_ref().map(|plane| plane.upstream.clone()).map_err(Clone::clone);
    if let Err(problem) = &upstream {
        tracing::error!(site.cluster, problem, "cannot start a Kubernetes control plane");
    }
    server.with_world(|world| {
        if let Some(api) = world.region(site.region).apis.get_mut(&site.cluster) {
            api.real = Some(upstream.clone());
        }
        world.settle();
    });
    loop {
        if let Ok(upstream) = &upstream {
            round(&server, &site, upstream).await;
        }
        tokio::time::sleep(PAUSE).await;
    }
}

/// A write that fails is asked for again in the next round.
async fn round(server: &Shared, site: &Site, upstream: &Upstream) -> Option<()> {
    let lists = MIRRORED
        .map(|(resource, path)| async move { Some((resource, upstream.list(path).await?)) });
    let lists: Option<Vec<_>> = futures::future::join_all(lists).await.into_iter().collect();
    let writes = server.with_world(|world| {
        let mut cx = world.region(site.region);
        let store = &mut cx.apis.get_mut(&site.cluster)?.store;
        lists?.into_iter().for_each(|(resource, objects)| store.mirror(resource, objects));
        let writes = agents::run(&mut cx, &site.cluster);
        world.settle();
        Some(writes)
    })??;
    for write in writes {
        let status = upstream.fetch(&write).await.map(|(status, _)| status);
        tracing::trace!(write.method, write.path, status);
    }
    Some(())
}
