//! A node group's machines, whichever kind it is.

use futures::future::try_join_all;
use keelctl_asg::LiveGroup;
use keelctl_aws::Service::{AutoScaling, Eks};
use keelctl_aws::{Aws, AwsError, Found};
use keelctl_nodes::{Census, Fleet, Goal, Limits, Member, Surge};
use keelctl_plan::{Failure, StepContext};
use serde::{Deserialize, Serialize};

use super::group::number;
use super::{Adjustment, gone, tuning};
use crate::Access;
use crate::names::{self, tag};
use crate::observe::{EksGroup, scaling};
use crate::spec::{GroupKind, Sizes};
use crate::template::SCALING_GROUP;

/// Names a node group in a plan. Its Auto Scaling group may not exist yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pool {
    pub cluster: String,
    /// As in its stack's name.
    pub name: String,
    pub kind: GroupKind,
}

/// The Auto Scaling groups of a pool. Only a very old managed group has several.
pub(super) struct Machines {
    aws: Aws,
    pool: Pool,
    pub(super) names: Vec<String>,
    /// A managed group's.
    arn: Option<String>,
    /// One on standby is someone's to look at, and does not count towards the size. But it goes with its group.
    counts_standby: bool,
}

impl Pool {
    /// `None` if the group is gone.
    pub(super) async fn find(&self, aws: &Aws) -> Result<Option<Machines>, AwsError> {
        let found = match self.kind {
            GroupKind::Managed => EksGroup::read(aws, &self.cluster, &self.name)
                .await?
                .map(|it| (it.scaling_groups, Some(it.arn))),
            GroupKind::SelfManaged => {
                let mut parts =
                    scaling::stack_parts(aws, &names::group_stack(&self.cluster, &self.name))
                        .await?;
                parts.remove(SCALING_GROUP).map(|name| (vec![name], None))
            }
        };
        let counts_standby = self.kind == GroupKind::Managed;
        Ok(found.map(|(names, arn)| Machines {
            aws: aws.clone(),
            pool: self.clone(),
            names,
            arn,
            counts_standby,
        }))
    }

    pub(super) async fn machines(&self, aws: &Aws) -> Result<Machines, Failure> {
        self.find(aws).await?.ok_or_else(|| gone("node group", &self.name))
    }

    /// Replaces a self-managed group's outdated nodes, or gives back a surge.
    pub(super) async fn roll(
        &self,
        aws: &Aws,
        goal: Goal,
        limits: &Limits,
        step: &StepContext,
    ) -> Result<(), Failure> {
        let (access, machines) =
            tokio::try_join!(Access::find(aws, &self.cluster), self.machines(aws))?;
        keelctl_nodes::roll(&access.door(aws), &machines, goal, limits, step).await
    }

    /// Empties the nodes of a group that is about to be deleted.
    pub(super) async fn drain(
        &self,
        aws: &Aws,
        limits: &Limits,
        step: &StepContext,
    ) -> Result<(), Failure> {
        let Some(machines) = self.find(aws).await? else { return Ok(()) };
        let machines = Machines { counts_standby: true, ..machines };
        // If the group is kept after all, this mark makes the next plan put its nodes back.
        match (&machines.arn, machines.census().await?) {
            (Some(_), _) => machines.mark(tag::DRAIN, true).await?,
            (None, Census { surge: None, size, max, .. }) => {
                machines.record(Some(Surge { size, extra: 0, max })).await?
            }
            (None, _) => {}
        }
        let access = Access::find(aws, &self.cluster).await?;
        keelctl_nodes::evacuate(&access.door(aws), &machines, limits, step).await
    }

    /// Undoes the unfinished drain of a managed group that stays.
    pub(super) async fn restore(&self, aws: &Aws) -> Result<(), Failure> {
        let (access, machines) =
            tokio::try_join!(Access::find(aws, &self.cluster), self.machines(aws))?;
        keelctl_nodes::restore(&access.door(aws), &machines.census().await?.ids()).await?;
        machines.mark(tag::DRAIN, false).await
    }

    /// With no `desired`, the size stays what it is by then, as far as the bounds allow. EKS takes a
    /// managed group's nodes away itself; a self-managed group's are drained.
    pub(super) async fn resize(
        &self,
        aws: &Aws,
        sizes: Sizes,
        limits: &Limits,
        step: &StepContext,
    ) -> Result<(), Failure> {
        if self.kind == GroupKind::Managed {
            let adjustment = Adjustment { scaling: Some(sizes), ..Adjustment::default() };
            return adjustment.run(aws, &self.cluster, &self.name, step).await;
        }
        let machines = self.machines(aws).await?;
        let now = machines.read_one().await?;
        let size = sizes.desired.unwrap_or(now.desired_capacity.max(sizes.min).min(sizes.max));
        if size < now.desired_capacity {
            machines.update(Some(sizes.min), None, None).await?;
            self.roll(aws, Goal::Trim { size: Some(size) }, limits, step).await?;
        }
        machines
            .update(
                Some(sizes.min),
                Some(size).filter(|size| *size > now.desired_capacity),
                Some(sizes.max),
            )
            .await
    }
}

impl Machines {
    pub(super) async fn read(&self) -> Result<Vec<LiveGroup>, AwsError> {
        let groups =
            try_join_all(self.names.iter().map(|name| LiveGroup::read(&self.aws, name))).await?;
        Ok(groups.into_iter().flatten().collect())
    }

    pub(super) async fn read_one(&self) -> Result<LiveGroup, Failure> {
        self.read().await?.pop().ok_or_else(|| gone("node group", &self.pool.name))
    }

    /// Sets or clears one of our tags, on the thing that every plan reads.
    pub(super) async fn mark(&self, key: &str, is_on: bool) -> Result<(), Failure> {
        let (aws, value) = (&self.aws, "v1".to_owned());
        match &self.arn {
            Some(arn) if is_on => super::tag(aws, arn, [(key.to_owned(), value)].into()).await?,
            Some(arn) => {
                let request = aws.eks().untag_resource().resource_arn(arn).tag_keys(key);
                aws.call(Eks, "UntagResource", request.send()).await?;
            }
            None => {
                let tag = is_on.then_some(keelctl_asg::Tag { value, propagates: false });
                tuning::retag(aws, self.name(), &[(key.to_owned(), tag)].into()).await?
            }
        }
        Ok(())
    }

    fn name(&self) -> &str {
        self.names.first().map_or("", String::as_str)
    }

    async fn update(
        &self,
        min: Option<u32>,
        size: Option<u32>,
        max: Option<u32>,
    ) -> Result<(), Failure> {
        let request =
            self.aws.autoscaling().update_auto_scaling_group().auto_scaling_group_name(self.name());
        let request = request
            .set_min_size(min.map(number))
            .set_desired_capacity(size.map(number))
            .set_max_size(max.map(number));
        tuning::when_free(|| {
            self.aws.call(AutoScaling, "UpdateAutoScalingGroup", request.clone().send())
        })
        .await?;
        Ok(())
    }
}

impl Fleet for Machines {
    async fn census(&self) -> Result<Census, Failure> {
        let mut census = Census::default();
        for group in self.read().await? {
            census.size += group.desired_capacity;
            census.max += group.settings.max_size;
            census.surge = scaling::surge(&group);
            let members =
                group.members().filter(|it| self.counts_standby || !it.state.ends_with("Standby"));
            census.members.extend(members.map(|instance| Member {
                id: instance.id.clone(),
                zone: instance.zone.clone(),
                is_outdated: scaling::is_outdated(instance, &group, scaling::listed_types(&group)),
                is_in_service: instance.is_in_service(),
            }));
        }
        Ok(census)
    }

    async fn record(&self, surge: Option<Surge>) -> Result<(), Failure> {
        let value =
            surge.map(|surge| keelctl_asg::Tag { value: surge.to_string(), propagates: false });
        Ok(tuning::retag(&self.aws, self.name(), &[(tag::ROLL.to_owned(), value)].into()).await?)
    }

    async fn resize(&self, size: Option<u32>, max: u32) -> Result<(), Failure> {
        self.update(None, size, Some(max)).await
    }

    async fn terminate(&self, id: &str, shrinks: bool) -> Result<(), Failure> {
        const ACTION: &str = "TerminateInstanceInAutoScalingGroup";
        let request = self.aws.autoscaling().terminate_instance_in_auto_scaling_group();
        let request = request.instance_id(id).should_decrement_desired_capacity(shrinks);
        let Err(error) =
            tuning::when_free(|| self.aws.call(AutoScaling, ACTION, request.clone().send()))
                .await
                .found()
        else {
            return Ok(());
        };
        // The reply to a first attempt may have been lost.
        let is_still_there = self.census().await?.members.iter().any(|member| member.id == id);
        if is_still_there { Err(error.into()) } else { Ok(()) }
    }

    async fn launch_failure(&self) -> Result<Option<String>, Failure> {
        Ok(keelctl_asg::failed_launch(&self.aws, self.name()).await?)
    }
}
