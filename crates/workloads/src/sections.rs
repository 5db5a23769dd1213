//! The `karpenter` and `gitops` sections of a `ClusterConfig`, as a part of the cluster's own plan.

use keelctl_eks::{Cluster, KarpenterChart};
use keelctl_kind::PlanOptions;
use keelctl_manifest::is_unknown;
use keelctl_plan::{Draft, NoticeKind, Plan, PlanError};

use crate::cluster::ClusterId;
use crate::flux;
use crate::hosts::Reach;
use crate::karpenter::{self, Course};
use crate::kube::Kube;
use crate::losses::Extent;
use crate::op::Op;
use crate::release::engine::Releases;
use crate::release::observe::Observed;
use crate::release::plan::Terms;
use crate::release::wanted::address;

pub async fn plan(
    releases: &Releases,
    config: &Cluster,
    options: PlanOptions,
) -> Result<Plan<Op>, PlanError> {
    let (cluster, hosts) = (ClusterId::of_eks(config), &releases.hosts);
    let mut draft = Draft::new(cluster.target());
    let chart = address(&karpenter::placement(cluster.clone()));
    if !hosts.files().has_own_karpenter(&cluster) && hosts.selects(&cluster.target_at(chart)) {
        plan_karpenter(&mut draft, releases, config, options).await?;
    }
    if hosts.selects(&cluster.target_at(cluster.address().join("gitops"))) {
        flux::plan::plan(&mut draft, hosts, config, options.adopt).await?;
    }
    Ok(draft.finish())
}

async fn plan_karpenter(
    draft: &mut Draft<Op>,
    releases: &Releases,
    config: &Cluster,
    options: PlanOptions,
) -> Result<(), PlanError> {
    let (placement, hosts) = (karpenter::placement(ClusterId::of_eks(config)), &releases.hosts);
    let (address, stacks) = (address(&placement), hosts.regions.get(config.region()).await);
    let section = KarpenterChart::read(&stacks, config).await?;
    let is_due = match &section {
        Some(section) => !is_unknown(&section.version),
        None => {
            options.prune && KarpenterChart::is_prunable(&stacks, config, options.adopt).await?
        }
    };
    if !is_due {
        return Ok(());
    }
    let kube = match hosts.reach(&placement.cluster).await? {
        Reach::Closed(error) => {
            let is_ours = section.is_some_and(|it| it.is_intended);
            let kind = if is_ours { NoticeKind::Unchecked } else { NoticeKind::Remark };
            draft.notice_of(kind, &address, format!("not checked: {error}"));
            return Ok(());
        }
        Reach::Absent => None,
        Reach::Open(host) => Some(Kube::new(host)),
    };
    let (seen, controllers) = match &kube {
        Some(kube) => {
            (Observed::read(kube, &placement).await?, karpenter::controllers(kube).await?)
        }
        None => Default::default(),
    };
    let Some(section) = section else {
        if seen.controller().is_none() {
            releases
                .remove(draft, &placement, &seen, Extent::Objects, Some("not in these files"))
                .await?;
        }
        return Ok(());
    };
    let endpoint = kube.as_ref().map(|it| it.host.endpoint());
    match karpenter::course((&section, endpoint), placement, (&seen, &controllers), options.adopt) {
        Course::Leave(remark) => remark.into_iter().for_each(|it| draft.notice(&address, it)),
        Course::Converge(wanted) => {
            let terms = Terms { adopt: options.adopt, is_claimed: true };
            releases.converge(draft, (&wanted, None), (kube.as_ref(), seen), terms).await?;
        }
    }
    Ok(())
}
