//! Gardener clusters through the Shoot API: spec, observe, plan, apply.
//!
//! Internal to keelctl: its interface may change in any release.

mod apply;
mod observe;
mod plan;
mod shoot;
mod spec;

use keelctl_cluster_spec::{Cluster, Gardener, Options, PoolStatus, Status};
use keelctl_kubeconfig::Entry;
use keelctl_plan::{Failure, Plan, PlanError, Section};

pub use self::apply::Op;
use self::observe::Garden;
use self::shoot::Shoot;

async fn look(cluster: &Cluster, gardener: &Gardener) -> Result<(Garden, Option<Shoot>), Failure> {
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
    let (garden, live) = look(cluster, gardener).await?;
    plan::converge(cluster, gardener, &garden.site, live.as_ref(), options)
}

/// Plans deleting the Shoot.
pub async fn plan_destroy(cluster: &Cluster, gardener: &Gardener) -> Result<Plan<Op>, Failure> {
    let (garden, live) = look(cluster, gardener).await?;
    Ok(plan::destroy(cluster, &garden.site, live.as_ref()))
}

/// The Shoot that apply would send, by file name.
pub async fn render(
    cluster: &Cluster,
    gardener: &Gardener,
) -> Result<Vec<(String, String)>, Failure> {
    let (garden, live) = look(cluster, gardener).await?;
    let (options, mut section) = (Options::default(), Section::new(cluster.target()));
    let shoot =
        spec::desired(cluster, gardener, &garden.site, live.as_ref(), &options, &mut section);
    Ok(vec![("shoot.json".to_owned(), format!("{:#}\n", shoot.to_json()))])
}

/// The Shoot's health and versions.
pub async fn status(cluster: &Cluster, gardener: &Gardener) -> Result<Status, Failure> {
    let (_, Some(shoot)) = look(cluster, gardener).await? else {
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
    let garden = Garden::of(cluster, gardener).await?;
    let name = format!("{}--{}", garden.site.namespace, cluster.name());
    Entry::from_kubeconfig(&name, &garden.admin_kubeconfig().await?)
        .ok_or_else(|| Failure::new("Gardener's reply holds no kubeconfig that keelctl can read"))
}
