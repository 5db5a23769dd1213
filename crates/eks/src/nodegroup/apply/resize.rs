//! Resizing a group of either kind. The nodes that go are chosen and drained first: left to itself,
//! Auto Scaling or EKS would take any, and keep to no disruption budget.

use keelctl_aws::Aws;
use keelctl_nodes::{DrainTerms, Fleet, Goal};
use keelctl_plan::{Failure, StepContext, count};
use serde::{Deserialize, Serialize};

use super::machines::{GroupRef, NewSizes, ScalingGroups};
use super::managed::EksUpdate;
use crate::eks_update::gone;
use crate::kube_access::Access;
use crate::names::tag;
use crate::nodegroup::observe::eks::EksGroup;
use crate::nodegroup::spec::group::Sizes;
use crate::nodegroup::spec::kind::GroupKind;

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
    pub async fn run(
        &self,
        aws: &Aws,
        group: &GroupRef,
        step: &StepContext,
    ) -> Result<(), Failure> {
        let machines = group.machines(aws).await?;
        let live = live_sizes(aws, group, &machines).await?;
        let Sizes { min, max, desired } = self.sizes.applied_to(live);
        let (name, size) = (&group.name, desired.unwrap_or(min));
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
                send(aws, group, &machines, floor, step).await?;
            }
            self.shrink(aws, group, &machines, size, step).await?;
        }
        // EKS hears late of what Auto Scaling has done, so it is told.
        let is_sent = size > live.size()
            || (group.kind == GroupKind::Managed && (lost > 0 || self.sizes.size.is_some()));
        let sizes = NewSizes { size: is_sent.then_some(size), ..self.sizes };
        send(aws, group, &machines, EksUpdate { sizes, ..self.settings.clone() }, step).await
    }

    async fn shrink(
        &self,
        aws: &Aws,
        group: &GroupRef,
        machines: &ScalingGroups,
        size: u32,
        step: &StepContext,
    ) -> Result<(), Failure> {
        let api = Access::find(aws, &group.cluster).await?.door(aws);
        let is_managed = group.kind == GroupKind::Managed;
        if is_managed {
            machines.mark(tag::DRAIN, Some(tag::MARK.to_owned())).await?;
        }
        let goal = Goal::Trim { size: Some(size) };
        keelctl_nodes::roll(&api, machines, goal, &self.terms, step).await?;
        if is_managed { machines.mark(tag::DRAIN, None).await } else { Ok(()) }
    }
}

async fn live_sizes(
    aws: &Aws,
    group: &GroupRef,
    machines: &ScalingGroups,
) -> Result<Sizes, Failure> {
    if group.kind == GroupKind::SelfManaged {
        let asg = machines.read_one().await?;
        let (min, max) = (asg.settings.min_size, asg.settings.max_size);
        return Ok(Sizes { min, max, desired: Some(asg.desired_capacity) });
    }
    let eks = EksGroup::read(aws, &group.cluster, &group.name).await?;
    let eks = eks.ok_or_else(|| gone("node group", &group.name))?;
    Ok(Sizes { desired: Some(machines.snapshot().await?.size), ..eks.config.scaling })
}

async fn send(
    aws: &Aws,
    group: &GroupRef,
    machines: &ScalingGroups,
    update: EksUpdate,
    step: &StepContext,
) -> Result<(), Failure> {
    match group.kind {
        GroupKind::Managed => update.run(aws, group, step).await,
        GroupKind::SelfManaged if update.sizes == NewSizes::default() => Ok(()),
        GroupKind::SelfManaged => machines.update(update.sizes).await,
    }
}
