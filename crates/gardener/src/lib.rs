//! The engine for a `Cluster` that Gardener makes.
//!
//! Such a cluster is one Kubernetes object, a Shoot, in the garden cluster. The Shoot is the whole
//! state: a plan compares it with the files, and its one step creates, patches or deletes it and
//! then follows Gardener's work to the end.
//!
//! Internal to keelctl: its interface may change in any release.

mod apply;
mod desired;
mod garden;
mod op;
mod plan;
mod shoot;

use keelctl_cluster_spec::{Cluster, Gardener, Options, PoolStatus, Status};
use keelctl_kubeconfig::Entry;
use keelctl_plan::{Draft, Failure, Plan, PlanError};

use self::desired::{Inputs, desired};
use self::garden::Garden;
pub use self::op::Op;

async fn observe<'a>(cluster: &'a Cluster, gardener: &'a Gardener) -> Result<Inputs<'a>, Failure> {
    let garden = Garden::of(cluster, gardener).await?;
    Ok(Inputs { cluster, gardener, live: garden.shoot().await?, shoot_ref: garden.shoot_ref })
}

/// Plans making the Shoot what its files say, or with no `options`, deleting it.
pub async fn plan(
    cluster: &Cluster,
    gardener: &Gardener,
    options: Option<&Options>,
) -> Result<Plan<Op>, PlanError> {
    plan::plan(&observe(cluster, gardener).await?, options)
}

/// The Shoot that apply would send, by file name.
pub async fn render(
    cluster: &Cluster,
    gardener: &Gardener,
) -> Result<Vec<(String, String)>, Failure> {
    let inputs = observe(cluster, gardener).await?;
    let shoot = desired(&inputs, &Options::default(), &mut Draft::new(cluster.target()))?;
    Ok(vec![("shoot.json".to_owned(), format!("{:#}\n", shoot.to_json()))])
}

/// The Shoot's health and versions.
pub async fn status(cluster: &Cluster, gardener: &Gardener) -> Result<Status, Failure> {
    let Some(shoot) = observe(cluster, gardener).await?.live else {
        return Ok(Status::absent(cluster));
    };
    let issues = shoot.issues();
    let pools = shoot.spec.provider.workers.iter().map(|worker| PoolStatus {
        name: worker.name.clone(),
        machine_type: worker.machine.kind.clone(),
        min_size: Some(worker.minimum),
        max_size: Some(worker.maximum),
        ..PoolStatus::default()
    });
    Ok(Status {
        healthy: shoot.has_succeeded() && !shoot.is_deleting() && issues.is_empty(),
        status: shoot.summary(),
        version: shoot.spec.kubernetes.version.clone(),
        endpoint: shoot.endpoint(),
        node_pools: pools.collect(),
        issues,
        ..Status::absent(cluster)
    })
}

/// A short-lived administrator's access to the Shoot.
pub async fn kubeconfig(cluster: &Cluster, gardener: &Gardener) -> Result<Entry, Failure> {
    Garden::of(cluster, gardener).await?.admin_kubeconfig().await
}
