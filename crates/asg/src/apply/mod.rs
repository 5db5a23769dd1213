//! Runs one step of a group's plan.

mod call;
mod request;
mod wait;

use keelctl_aws::Service::AutoScaling;
use keelctl_aws::{Aws, ErrorClass, Found};
use keelctl_plan::{Failure, Outputs, StepContext, listed};
use serde::{Deserialize, Serialize};

pub use self::call::{Call, Launch, Update};
use crate::spec::Refresh;
use crate::{LiveGroup, Settings};

/// One step's work on one group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Op {
    pub(crate) group: String,
    pub(crate) work: Work,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Work {
    /// Makes the calls in order, if the group is still at `revision`. They lead to `result`.
    Change {
        revision: Option<String>,
        calls: Vec<Call>,
        result: Box<Settings>,
    },
    Refresh(Refresh),
    /// Waits until the group has its instances. `cured` is a failed launch that does not count.
    Check {
        cured: Option<String>,
    },
    Delete {
        arn: String,
    },
    AwaitDeletion,
    AwaitRefresh(String),
}

/// A step at work on a group.
#[derive(Clone, Copy)]
struct Job<'a> {
    aws: &'a Aws,
    name: &'a str,
    step: &'a StepContext,
}

impl Op {
    /// Carries the step out.
    pub async fn run(&self, aws: &Aws, step: &StepContext) -> Result<Outputs, Failure> {
        let job = Job { aws, name: &self.group, step };
        match &self.work {
            Work::Change { revision, calls, .. } => job.change(revision.as_deref(), calls).await?,
            Work::Refresh(preferences) => job.refresh(preferences).await?,
            Work::Check { cured } => job.until_at_size(cured.as_deref()).await?,
            Work::Delete { arn } => job.delete(arn).await?,
            Work::AwaitDeletion => job.until_deleted().await?,
            Work::AwaitRefresh(id) => drop(job.until_refreshed(id).await?),
        }
        Ok(Outputs::new())
    }

    /// Checks that the group is as this step was to leave it, where there is no file to plan from.
    pub async fn verify(&self, aws: &Aws) -> Result<(), Failure> {
        let Work::Change { result, .. } = &self.work else { return Ok(()) };
        let live = LiveGroup::read_with_hooks(aws, &self.group).await?.unwrap_or_default();
        let left = live.settings.changes_to(result);
        if left.is_empty() {
            return Ok(());
        }
        let fields = listed(left.iter().map(|field| &field.path));
        let message = format!(
            "every step succeeded, but group {} differs from the plan in {fields}",
            self.group
        );
        Err(Failure::new(message).hint("Something else may be changing it. Plan again."))
    }
}

impl Job<'_> {
    fn outdated(self, how: &str) -> Failure {
        Failure::outdated(format!("group {} {how} after the plan", self.name))
    }

    async fn change(self, revision: Option<&str>, calls: &[Call]) -> Result<(), Failure> {
        if crate::revision(self.aws, self.name).await?.as_deref() != revision {
            return Err(self.outdated("was changed"));
        }
        for call in calls {
            self.make(call).await?;
        }
        Ok(())
    }

    async fn refresh(self, preferences: &Refresh) -> Result<(), Failure> {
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
