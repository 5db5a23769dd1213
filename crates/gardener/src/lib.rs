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

use self::garden::Garden;
pub use self::op::Op;
use self::shoot::Shoot;

async fn observe(
    cluster: &Cluster,
    gardener: &Gardener,
) -> Result<(Garden, Option<Shoot>), Failure> {
    let garden = Garden::of(cluster, gardener).await?;
    let live = garden.shoot().await?;
    Ok((garden, live))
}

/// Plans making the Shoot what its files say.
pub async fn plan(
    cluster: &Cluster,
    gardener: &Gardener,
    options: &Options,
) -> Result<Plan<Op>, PlanError> {
    let (garden, live) = observe(cluster, gardener).await?;
    plan::converge(cluster, gardener, &garden.shoot_ref, live.as_ref(), options)
}

/// Plans deleting the Shoot.
pub async fn plan_destroy(cluster: &Cluster, gardener: &Gardener) -> Result<Plan<Op>, Failure> {
    let (garden, live) = observe(cluster, gardener).await?;
    Ok(plan::destroy(cluster, &garden.shoot_ref, live.as_ref()))
}

/// The Shoot that apply would send, by file name.
pub async fn render(
    cluster: &Cluster,
    gardener: &Gardener,
) -> Result<Vec<(String, String)>, Failure> {
    let (garden, live) = observe(cluster, gardener).await?;
    let (options, mut draft) = (Options::default(), Draft::<Op>::new(cluster.target()));
    let shoot = desired::desired(
        cluster,
        gardener,
        &garden.shoot_ref,
        live.as_ref(),
        &options,
        &mut draft,
    )?;
    Ok(vec![("shoot.json".to_owned(), format!("{:#}\n", shoot.to_json()))])
}

/// The Shoot's health and versions.
pub async fn status(cluster: &Cluster, gardener: &Gardener) -> Result<Status, Failure> {
    let (_, Some(shoot)) = observe(cluster, gardener).await? else {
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
