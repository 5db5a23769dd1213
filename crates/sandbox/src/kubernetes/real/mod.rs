//! A real control plane for one cluster, which the sandbox's controllers work on through a mirror.

mod processes;
pub mod upstream;

use std::sync::Arc;
use std::time::Duration;

use self::processes::ControlPlane;
pub use self::processes::missing_program;
pub use self::upstream::Upstream;
use super::endpoint::Credentials;
use super::{ClusterId, controllers};
use crate::shared::Shared;

const PAUSE: Duration = Duration::from_millis(200);
/// What the controllers read.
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
pub async fn run(server: Arc<Shared>, id: Arc<ClusterId>, credentials: Credentials) {
    let started = ControlPlane::start(&credentials).await;
    let upstream = started.as_ref().map(|plane| plane.upstream.clone()).map_err(Clone::clone);
    if let Err(problem) = &upstream {
        tracing::error!(id.name, problem, "cannot start a Kubernetes control plane");
    }
    server.with_world(|world| {
        if let Some(api) = world.region(id.region).apis.get_mut(&id.name) {
            api.real = Some(upstream.clone());
        }
        world.settle();
    });
    loop {
        if let Ok(upstream) = &upstream {
            round(&server, &id, upstream).await;
        }
        tokio::time::sleep(PAUSE).await;
    }
}

/// A write that fails is asked for again in the next round.
async fn round(server: &Arc<Shared>, id: &ClusterId, upstream: &Upstream) -> Option<()> {
    let lists = MIRRORED
        .map(|(resource, path)| async move { Some((resource, upstream.list(path).await?)) });
    let lists: Option<Vec<_>> = futures::future::join_all(lists).await.into_iter().collect();
    let writes = server.with_world(|world| {
        let mut cx = world.region(id.region);
        let store = &mut cx.apis.get_mut(&id.name)?.store;
        lists?.into_iter().for_each(|(resource, objects)| store.mirror(resource, objects));
        let writes = controllers::run(&mut cx, &id.name);
        world.settle();
        Some(writes)
    })??;
    for write in writes {
        let status = upstream.fetch(&write).await.map(|(status, _)| status);
        tracing::trace!(write.method, write.path, status);
    }
    Some(())
}
