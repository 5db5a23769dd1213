//! Runs one step of a group's plan.

mod call;
mod job;
mod request;

use keelctl_aws::Service::AutoScaling;
use keelctl_aws::{Aws, ErrorClass, Found};
use keelctl_plan::{Failure, Outputs, Pace, StepContext};

use self::job::{Job, LISTING_DELAY};
use crate::op::{Call, Launch, Op, Task};
use crate::spec::Refresh;
use crate::{LiveGroup, Settings};

impl Op {
    /// Carries the step out.
    pub async fn run(&self, aws: &Aws, step: &StepContext) -> Result<Outputs, Failure> {
        let job = Job { aws, name: &self.group, step };
        match &self.task {
            Task::Change { revision, capacity_lost, calls, result } => {
                job.check_premises(revision.as_deref(), *capacity_lost, calls, result).await?;
                for call in calls {
                    job.make(call).await?;
                }
            }
            Task::Refresh { preferences, launch } => {
                job.refresh(preferences, launch.as_ref()).await?;
            }
            Task::Check { earlier_failure, is_launch_suspended } => {
                job.until_at_size(earlier_failure.as_deref(), *is_launch_suspended).await?
            }
            Task::Delete { arn } => job.delete(arn).await?,
            Task::AwaitDeletion => job.until_deleted().await?,
            Task::AwaitRefresh(id) => drop(job.until_refreshed(id).await?),
        }
        Ok(Outputs::new())
    }
}

impl Job<'_> {
    /// Fails if the group is no longer as the plan saw it. A step may start long after its plan, and
    /// an autoscaler works meanwhile.
    async fn check_premises(
        self,
        revision: Option<&str>,
        capacity_lost: u32,
        calls: &[Call],
        result: &Settings,
    ) -> Result<(), Failure> {
        let live = LiveGroup::read_with_hooks(self.aws, self.name).await?;
        if live.as_ref().map(LiveGroup::revision).as_deref() != revision {
            return Err(self.outdated("was changed"));
        }
        let unprotects = calls.contains(&Call::Protect(false));
        if live.is_some_and(|live| live.capacity_lost(result, unprotects) > capacity_lost) {
            return Err(self.outdated("grew past its new maximum"));
        }
        Ok(())
    }

    async fn refresh(self, preferences: &Refresh, launch: Option<&Launch>) -> Result<(), Failure> {
        // A read just after our own update may still show the group as it was.
        let look = |waited| async move {
            let is_as_planned = Launch::of(&self.live().await?.settings).as_ref() == launch;
            if !is_as_planned && waited > LISTING_DELAY {
                return Err(self.outdated("got another launch template or policy"));
            }
            Ok(is_as_planned.then_some(()))
        };
        Pace::default().poll(look).await?;
        let request = (self.aws.autoscaling().start_instance_refresh())
            .auto_scaling_group_name(self.name)
            .preferences(request::preferences(preferences));
        let id = match self.aws.call(AutoScaling, "StartInstanceRefresh", request.send()).await {
            Err(error) if error.class == ErrorClass::InUse => {
                return Err(self.outdated("began an instance refresh"));
            }
            reply => reply?.instance_refresh_id.unwrap_or_default(),
        };
        let Some(reason) = self.until_refreshed(&id).await? else { return Ok(()) };
        Err(Failure::new(format!("the instance refresh of group {} {reason}", self.name)).hint(
            "The instances that it did not reach still run. Fix the cause, then run this again.",
        ))
    }

    async fn delete(self, arn: &str) -> Result<(), Failure> {
        match LiveGroup::read(self.aws, self.name).await? {
            Some(live) if live.arn != arn => return Err(self.outdated("was made again")),
            Some(live) if !live.is_deleting => {
                let request = self.aws.autoscaling().delete_auto_scaling_group();
                let request = request.auto_scaling_group_name(self.name).force_delete(true);
                self.aws
                    .call(AutoScaling, "DeleteAutoScalingGroup", request.send())
                    .await
                    .found()?;
            }
            _ => {}
        }
        self.until_deleted().await
    }
}
