//! A node group's machines, whichever kind it is. `keelctl_nodes` drains and rolls them as a `Fleet`.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use keelctl_asg::LiveGroup;
use keelctl_aws::Service::AutoScaling;
use keelctl_aws::{Aws, AwsError, Found};
use keelctl_nodes::{DrainTerms, Fleet, FleetSnapshot, Goal, Member, Surge, Taint};
use keelctl_plan::{Failure, StepContext};
use serde::{Deserialize, Serialize};

use super::asg::{AsgUpdate, when_free};
use crate::Access;
use crate::eks_update::{self, gone};
use crate::kube_access::Connection;
use crate::names::{self, tag};
use crate::nodegroup::observe::{EksGroup, scaling};
use crate::nodegroup::spec::{GroupKind, Sizes};
use crate::nodegroup::template::ids::SCALING_GROUP;

/// Names a node group in a plan. Its Auto Scaling group may not exist yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupRef {
    pub cluster: String,
    /// As in its stack's name.
    pub name: String,
    pub kind: GroupKind,
}

/// One step at work on one group.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub aws: &'a Aws,
    pub group: &'a GroupRef,
    pub step: &'a StepContext,
}

/// The sizes to send. What is unset stays as it is by then.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NewSizes {
    pub min: Option<u32>,
    pub max: Option<u32>,
    pub size: Option<u32>,
}

impl NewSizes {
    /// What they make of `live`. With no size of their own, the bounds pull its size within them.
    pub fn applied_to(self, live: Sizes) -> Sizes {
        let (min, max) = (self.min.unwrap_or(live.min), self.max.unwrap_or(live.max));
        Sizes { min, max, desired: self.size.or(Some(live.size().max(min).min(max))) }
    }
}

/// A count as the SDKs take it.
pub fn number(value: u32) -> i32 {
    value.try_into().unwrap_or(i32::MAX)
}

/// The Auto Scaling groups of a node group. Only a very old managed group has several.
pub struct ScalingGroups<'a> {
    job: Job<'a>,
    pub names: Vec<String>,
    /// A managed group's ARN in EKS.
    arn: Option<String>,
    /// An instance on standby does not count towards the size, but it is deleted with its group.
    counts_standby: bool,
}

impl<'a> Job<'a> {
    /// The cluster's Kubernetes API.
    pub(super) async fn api(self) -> Result<Connection, Failure> {
        Ok(Access::find(self.aws, &self.group.cluster).await?.connect(self.aws))
    }

    /// What EKS has for a managed group.
    pub async fn eks(self) -> Result<Option<EksGroup>, AwsError> {
        EksGroup::read(self.aws, &self.group.cluster, &self.group.name).await
    }

    /// The physical IDs in the group's stack, by logical ID.
    pub async fn resources(self) -> Result<BTreeMap<String, String>, AwsError> {
        scaling::physical_ids(self.aws, &names::group_stack(&self.group.cluster, &self.group.name))
            .await
    }

    /// The failure of finding the group deleted.
    pub fn gone(self) -> Failure {
        gone("node group", &self.group.name)
    }

    /// `None` if the group is gone.
    pub async fn find(self) -> Result<Option<ScalingGroups<'a>>, AwsError> {
        let found = match self.group.kind {
            GroupKind::Managed => self.eks().await?.map(|it| (it.scaling_groups, Some(it.arn))),
            GroupKind::SelfManaged => {
                self.resources().await?.remove(SCALING_GROUP).map(|name| (vec![name], None))
            }
        };
        Ok(found.map(|(names, arn)| ScalingGroups { job: self, names, arn, counts_standby: false }))
    }

    pub async fn machines(self) -> Result<ScalingGroups<'a>, Failure> {
        self.find().await?.ok_or_else(|| self.gone())
    }

    /// Replaces a self-managed group's outdated nodes, or gives back a surge.
    pub async fn roll(self, goal: Goal, terms: &DrainTerms) -> Result<(), Failure> {
        let (api, machines) = tokio::try_join!(self.api(), self.machines())?;
        keelctl_nodes::roll(&api, &machines, goal, terms, self.step).await
    }

    /// Empties the nodes of a group that is about to be deleted. With `taints`, the group stays,
    /// and so do the pods that tolerate those.
    pub async fn drain(self, taints: &[Taint], terms: &DrainTerms) -> Result<(), Failure> {
        let Some(machines) = self.find().await? else { return Ok(()) };
        let machines = ScalingGroups { counts_standby: true, ..machines };
        // If the group is kept after all, this mark makes the next plan put its nodes back.
        match (&machines.arn, machines.snapshot().await?) {
            (Some(_), _) => machines.mark(tag::DRAIN, Some(tag::MARK.to_owned())).await?,
            (None, FleetSnapshot { surge: None, size, max, .. }) => {
                machines.record(Some(Surge { size, extra: 0, max })).await?
            }
            (None, _) => {}
        }
        keelctl_nodes::drain_group(&self.api().await?, &machines, taints, terms, self.step).await
    }

    /// Empties its nodes, which stay cordoned whatever is applied meanwhile.
    pub async fn drain_to_stay(self, terms: &DrainTerms) -> Result<(), Failure> {
        let (api, machines) = tokio::try_join!(self.api(), self.machines())?;
        let machines = ScalingGroups { counts_standby: true, ..machines };
        machines.mark(tag::DRAINED, Some(tag::MARK.to_owned())).await?;
        keelctl_nodes::drain_group(&api, &machines, &[], terms, self.step).await
    }

    /// Undoes that.
    pub async fn undrain(self) -> Result<(), Failure> {
        self.restore(tag::DRAINED).await
    }

    /// Uncordons the nodes of a managed group that stays.
    pub async fn uncordon(self) -> Result<(), Failure> {
        self.restore(tag::DRAIN).await
    }

    /// Puts its nodes back, and then clears the `mark` which says that they are cordoned.
    async fn restore(self, mark: &str) -> Result<(), Failure> {
        let (api, machines) = tokio::try_join!(self.api(), self.machines())?;
        let machines = ScalingGroups { counts_standby: true, ..machines };
        keelctl_nodes::restore(&api, &machines.snapshot().await?.ids()).await?;
        machines.mark(mark, None).await
    }
}

impl ScalingGroups<'_> {
    pub async fn read(&self) -> Result<Vec<LiveGroup>, AwsError> {
        let groups =
            try_join_all(self.names.iter().map(|name| LiveGroup::read(self.job.aws, name))).await?;
        Ok(groups.into_iter().flatten().collect())
    }

    /// Sets or clears one of our tags, on the thing that every plan reads.
    pub async fn mark(&self, key: &str, value: Option<String>) -> Result<(), Failure> {
        let aws = self.job.aws;
        match (&self.arn, value) {
            (Some(arn), Some(value)) => {
                eks_update::tag(aws, arn, [(key.to_owned(), value)].into()).await?
            }
            (Some(arn), None) => eks_update::untag(aws, arn, vec![key.to_owned()]).await?,
            (None, value) => {
                let tag = value.map(|value| keelctl_asg::Tag { value, propagates: false });
                let update =
                    AsgUpdate { tags: [(key.to_owned(), tag)].into(), ..AsgUpdate::default() };
                update.run(aws, &self.names).await?
            }
        }
        Ok(())
    }

    fn name(&self) -> &str {
        self.names.first().map_or("", String::as_str)
    }

    pub async fn update(&self, NewSizes { min, max, size }: NewSizes) -> Result<(), Failure> {
        let aws = self.job.aws;
        let request =
            aws.autoscaling().update_auto_scaling_group().auto_scaling_group_name(self.name());
        let request = request.set_min_size(min.map(number)).set_max_size(max.map(number));
        let request = request.set_desired_capacity(size.map(number));
        when_free(|| aws.call(AutoScaling, "UpdateAutoScalingGroup", request.clone().send()))
            .await?;
        Ok(())
    }
}

impl Fleet for ScalingGroups<'_> {
    async fn snapshot(&self) -> Result<FleetSnapshot, Failure> {
        let mut snapshot = FleetSnapshot::default();
        for group in self.read().await? {
            snapshot.size += group.desired_capacity;
            snapshot.max += group.settings.max_size;
            snapshot.surge = scaling::surge(&group);
            let members =
                group.members().filter(|it| self.counts_standby || !it.state.ends_with("Standby"));
            snapshot.members.extend(members.map(|instance| Member {
                id: instance.id.clone(),
                zone: instance.zone.clone(),
                is_outdated: scaling::is_outdated(instance, &group, scaling::listed_types(&group)),
                is_in_service: instance.is_in_service(),
            }));
        }
        Ok(snapshot)
    }

    async fn record(&self, surge: Option<Surge>) -> Result<(), Failure> {
        match self.job.group.kind {
            // It gets no surge from us, and has a mark of its own for its cordons.
            GroupKind::Managed => Ok(()),
            GroupKind::SelfManaged => self.mark(tag::ROLL, surge.map(|it| it.to_string())).await,
        }
    }

    async fn resize(&self, size: Option<u32>, max: u32) -> Result<(), Failure> {
        self.update(NewSizes { min: None, max: Some(max), size }).await
    }

    async fn terminate(&self, id: &str, shrinks: bool) -> Result<(), Failure> {
        const ACTION: &str = "TerminateInstanceInAutoScalingGroup";
        let request = self.job.aws.autoscaling().terminate_instance_in_auto_scaling_group();
        let request = request.instance_id(id).should_decrement_desired_capacity(shrinks);
        let Err(error) =
            when_free(|| self.job.aws.call(AutoScaling, ACTION, request.clone().send()))
                .await
                .found()
        else {
            return Ok(());
        };
        // The reply to a first attempt may have been lost.
        let is_still_there = self.snapshot().await?.members.iter().any(|member| member.id == id);
        if is_still_there { Err(error.into()) } else { Ok(()) }
    }

    async fn launch_failure(&self) -> Result<Option<String>, Failure> {
        Ok(keelctl_asg::failed_launch(self.job.aws, self.name()).await?)
    }
}
