//! Resizing a group of either kind. The nodes that go are chosen and drained first: left to itself,
//! Auto Scaling or EKS would take any, and keep to no disruption budget.

use keelctl_nodes::{DrainTerms, Fleet, Goal};
use keelctl_plan::{Failure, count};
use serde::{Deserialize, Serialize};

use super::machines::{Job, NewSizes, ScalingGroups};
use super::managed::EksUpdate;
use crate::names::tag;
use crate::nodegroup::spec::{GroupKind, Sizes};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resize {
    pub sizes: NewSizes,
    /// How many nodes the plan said would go.
    pub most_lost: u32,
    /// What else a managed group is owed, since EKS takes one update at a time.
    pub settings: EksUpdate,
    pub terms: DrainTerms,
}

impl Resize {
    pub async fn run(&self, job: Job<'_>) -> Result<(), Failure> {
        let machines = job.machines().await?;
        let is_managed = job.group.kind == GroupKind::Managed;
        let live = live_sizes(job, &machines).await?;
        let Sizes { min, max, desired } = self.sizes.applied_to(live);
        let (name, size) = (&job.group.name, desired.unwrap_or(min));
        let lost = live.size().saturating_sub(size);
        if !(min..=max).contains(&size) {
            return Err(Failure::outdated(format!("the bounds of {name} changed since the plan")));
        } else if lost > self.most_lost {
            let nodes = count(lost as usize, "node");
            return Err(Failure::outdated(format!(
                "{name} has grown since the plan, and would now lose {nodes}"
            )));
        }
        if lost > 0 {
            if size < live.min {
                let sizes = NewSizes { min: Some(min), ..NewSizes::default() };
                let floor = EksUpdate { sizes, ..EksUpdate::default() };
                send(job, &machines, floor).await?;
            }
            let api = job.api().await?;
            // If the run is killed, this mark makes the next plan put a managed group's nodes back.
            if is_managed {
                machines.mark(tag::DRAIN, Some(tag::MARK.to_owned())).await?;
            }
            let goal = Goal::Trim { size: Some(size) };
            keelctl_nodes::roll(&api, &machines, goal, &self.terms, job.step).await?;
            if is_managed {
                machines.mark(tag::DRAIN, None).await?;
            }
        }
        // EKS hears late of what Auto Scaling has done, so it is told.
        let is_sent = size > live.size() || (is_managed && (lost > 0 || self.sizes.size.is_some()));
        let sizes = NewSizes { size: is_sent.then_some(size), ..self.sizes };
        send(job, &machines, EksUpdate { sizes, ..self.settings.clone() }).await
    }
}

async fn live_sizes(job: Job<'_>, machines: &ScalingGroups<'_>) -> Result<Sizes, Failure> {
    if job.group.kind == GroupKind::SelfManaged {
        let asg = machines.read().await?.pop().ok_or_else(|| job.gone())?;
        let (min, max) = (asg.settings.min_size, asg.settings.max_size);
        return Ok(Sizes { min, max, desired: Some(asg.desired_capacity) });
    }
    let eks = job.eks().await?.ok_or_else(|| job.gone())?;
    Ok(Sizes { desired: Some(machines.snapshot().await?.size), ..eks.config.scaling })
}

async fn send(job: Job<'_>, asg: &ScalingGroups<'_>, update: EksUpdate) -> Result<(), Failure> {
    match job.group.kind {
        GroupKind::Managed => update.run(job).await,
        GroupKind::SelfManaged if update.sizes == NewSizes::default() => Ok(()),
        GroupKind::SelfManaged => asg.update(update.sizes).await,
    }
}
