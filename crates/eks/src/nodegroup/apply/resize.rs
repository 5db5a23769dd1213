//! Resizing a group of either kind. The nodes that go are chosen and drained first: left to itself,
//! Auto Scaling or EKS would take any, and keep to no disruption budget.

use keelctl_aws::Aws;
use keelctl_nodes::{Fleet, Goal, Terms};
use keelctl_plan::{Failure, StepContext, count};
use serde::{Deserialize, Serialize};

use super::group::Adjustment;
use super::pool::{Machines, Pool};
use crate::eks_update::gone;
use crate::kube_access::Access;
use crate::live::eks::EksGroup;
use crate::names::tag;
use crate::nodegroup::spec::group::Sizes;
use crate::nodegroup::spec::kind::GroupKind;

/// The sizes to send. What is unset stays as it is by then.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NewSizes {
    pub min: Option<u32>,
    pub max: Option<u32>,
    pub size: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Resize {
    pub sizes: NewSizes,
    /// How many nodes the plan said would go.
    pub most_lost: u32,
    /// What else a managed group is owed, since EKS takes one update at a time.
    pub settings: Adjustment,
    pub terms: Terms,
}

impl NewSizes {
    /// What they make of `live`. With no size of their own, the bounds pull its size within them.
    pub fn applied_to(self, live: Sizes) -> Sizes {
        let (min, max) = (self.min.unwrap_or(live.min), self.max.unwrap_or(live.max));
        Sizes { min, max, desired: self.size.or(Some(live.size().max(min).min(max))) }
    }
}

impl Resize {
    pub async fn run(&self, aws: &Aws, pool: &Pool, step: &StepContext) -> Result<(), Failure> {
        let machines = pool.machines(aws).await?;
        let live = live_sizes(aws, pool, &machines).await?;
        let next = self.sizes.applied_to(live);
        let (name, size) = (&pool.name, next.size());
        let lost = live.size().saturating_sub(size);
        if !(next.min..=next.max).contains(&size) {
            return Err(Failure::outdated(format!("the bounds of {name} changed since the plan")));
        } else if lost > self.most_lost {
            let nodes = count(lost as usize, "node");
            return Err(Failure::outdated(format!(
                "{name} has grown since the plan, and would now lose {nodes}"
            )));
        }
        if lost > 0 {
            if size < live.min {
                let floor = NewSizes { min: Some(next.min), ..NewSizes::default() };
                send(
                    aws,
                    pool,
                    &machines,
                    Adjustment { sizes: floor, ..Adjustment::default() },
                    step,
                )
                .await?;
            }
            self.shrink(aws, pool, &machines, size, step).await?;
        }
        // EKS hears late of what Auto Scaling has done, so it is told.
        let is_sent = size > live.size()
            || (pool.kind == GroupKind::Managed && (lost > 0 || self.sizes.size.is_some()));
        let sizes = NewSizes { size: is_sent.then_some(size), ..self.sizes };
        send(aws, pool, &machines, Adjustment { sizes, ..self.settings.clone() }, step).await
    }

    async fn shrink(
        &self,
        aws: &Aws,
        pool: &Pool,
        machines: &Machines,
        size: u32,
        step: &StepContext,
    ) -> Result<(), Failure> {
        let door = Access::find(aws, &pool.cluster).await?.door(aws);
        let is_managed = pool.kind == GroupKind::Managed;
        if is_managed {
            machines.mark(tag::DRAIN, Some(tag::MARK.to_owned())).await?;
        }
        let goal = Goal::Trim { size: Some(size) };
        keelctl_nodes::roll(&door, machines, goal, &self.terms, step).await?;
        if is_managed { machines.mark(tag::DRAIN, None).await } else { Ok(()) }
    }
}

async fn live_sizes(aws: &Aws, pool: &Pool, machines: &Machines) -> Result<Sizes, Failure> {
    if pool.kind == GroupKind::SelfManaged {
        let group = machines.read_one().await?;
        let (min, max) = (group.settings.min_size, group.settings.max_size);
        return Ok(Sizes { min, max, desired: Some(group.desired_capacity) });
    }
    let group = EksGroup::read(aws, &pool.cluster, &pool.name).await?;
    let group = group.ok_or_else(|| gone("node group", &pool.name))?;
    Ok(Sizes { desired: Some(machines.census().await?.size), ..group.config.scaling })
}

async fn send(
    aws: &Aws,
    pool: &Pool,
    machines: &Machines,
    adjustment: Adjustment,
    step: &StepContext,
) -> Result<(), Failure> {
    match pool.kind {
        GroupKind::Managed => adjustment.run(aws, &pool.cluster, &pool.name, step).await,
        GroupKind::SelfManaged if adjustment.sizes == NewSizes::default() => Ok(()),
        GroupKind::SelfManaged => machines.update(adjustment.sizes).await,
    }
}
