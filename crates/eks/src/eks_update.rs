//! EKS updates: it takes one at a time, and each is followed to its end.

use std::time::Duration;

use aws_sdk_eks::types::{Update, UpdateStatus};
use keelctl_aws::Service::Eks;
use keelctl_aws::{Aws, AwsError, ErrorClass, Found};
use keelctl_plan::{Failure, Pace, StepContext, listed};
use keelctl_stack::Tags;

use crate::ControlPlane;
use crate::nodegroup::observe::eks::EksGroup;

/// How long to queue behind someone else's update. An upgrade can take most of this.
const LONGEST_QUEUE: Duration = Duration::from_secs(45 * 60);

/// What an update changes.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub cluster: &'a str,
    pub group: Option<&'a str>,
    pub addon: Option<&'a str>,
    pub capability: Option<&'a str>,
}

impl<'a> Subject<'a> {
    pub fn cluster(cluster: &'a str) -> Self {
        Self { cluster, group: None, addon: None, capability: None }
    }

    /// Starts an update and follows it. `start` gives `None` if there is nothing left to change,
    /// which it must check each time: the update that it queued behind may have done the work.
    pub async fn update<F>(
        self,
        aws: &Aws,
        step: &StepContext,
        start: impl Fn() -> F,
    ) -> Result<(), Failure>
    where
        F: Future<Output = Result<Option<Update>, AwsError>>,
    {
        match when_idle(step, start).await? {
            Some(update) => self.follow(aws, step, update).await,
            None => Ok(()),
        }
    }

    async fn follow(
        self,
        aws: &Aws,
        step: &StepContext,
        mut update: Update,
    ) -> Result<(), Failure> {
        step.status("EKS is updating");
        let is_running = |update: &Update| update.status() == Some(&UpdateStatus::InProgress);
        if is_running(&update) {
            let (pace, id) = (Pace::default(), &update.id.clone());
            let look = |_| async move {
                let request = (aws.eks().describe_update().name(self.cluster))
                    .set_update_id(id.clone())
                    .set_nodegroup_name(self.group.map(Into::into))
                    .set_addon_name(self.addon.map(Into::into))
                    .set_capability_name(self.capability.map(Into::into));
                let now = aws.call(Eks, "DescribeUpdate", request.send()).await?.update;
                let now =
                    now.ok_or_else(|| AwsError::incomplete(Eks, "DescribeUpdate", "update"))?;
                Ok::<_, AwsError>((!is_running(&now)).then_some(now))
            };
            pace.wait().await;
            update = pace.poll(look).await?;
        }
        step.status("");
        if update.status() == Some(&UpdateStatus::Successful) {
            return Ok(());
        }
        let errors = update.errors().iter().map(|error| {
            format!(
                "{} ({})",
                error.error_message().unwrap_or("no reason"),
                error.error_code().map_or("no code", |code| code.as_str())
            )
        });
        let name = self.group.or(self.addon).or(self.capability).unwrap_or(self.cluster);
        let status = update.status().map_or("in no known state", |status| status.as_str());
        Err(Failure::new(format!("the update of {name} is {status}: {}", listed(errors)))
            .hint("Fix the cause and run this again; it carries on from here."))
    }
}

/// Sends a request again for as long as another update is in its way.
pub async fn when_idle<T, F: Future<Output = Result<T, AwsError>>>(
    step: &StepContext,
    send: impl Fn() -> F,
) -> Result<T, AwsError> {
    let is_queued = |error: &AwsError| {
        let is_queued = error.class == ErrorClass::InUse;
        if is_queued {
            step.status("waiting for another update");
        }
        is_queued
    };
    Pace::default().retry(LONGEST_QUEUE, is_queued, send).await
}

pub async fn await_rest(
    aws: &Aws,
    cluster: &str,
    group: Option<&str>,
    step: &StepContext,
) -> Result<(), Failure> {
    let look = |_| async move {
        let busy = match group {
            Some(group) => EksGroup::read(aws, cluster, group)
                .await?
                .filter(EksGroup::is_busy)
                .map(|it| it.status),
            None => ControlPlane::read(aws, cluster)
                .await?
                .filter(ControlPlane::is_busy)
                .map(|it| it.status),
        };
        step.status(busy.clone().unwrap_or_default());
        Ok(busy.is_none().then_some(()))
    };
    Pace::default().poll(look).await
}

pub async fn tag(aws: &Aws, arn: &str, tags: Tags) -> Result<(), AwsError> {
    let request =
        aws.eks().tag_resource().resource_arn(arn).set_tags(Some(tags.into_iter().collect()));
    aws.call(Eks, "TagResource", request.send()).await?;
    Ok(())
}

/// A thing that is gone has no tags, so that is no error.
pub async fn untag(aws: &Aws, arn: &str, keys: Vec<String>) -> Result<(), AwsError> {
    if !keys.is_empty() {
        let request = aws.eks().untag_resource().resource_arn(arn).set_tag_keys(Some(keys));
        aws.call(Eks, "UntagResource", request.send()).await.found()?;
    }
    Ok(())
}

/// Something that was there at planning has been deleted since.
pub fn gone(what: &str, name: &str) -> Failure {
    Failure::new(format!("{what} {name} is gone")).hint("Something else deleted it. Plan again.")
}

/// Someone changed a field that a step was about to change.
pub fn overtaken(what: &str) -> Failure {
    Failure::outdated(format!("{what} was changed by something else after the plan"))
}

/// Waits until `read`, which gives a status and its issues, finds nothing. It fails at the status `failed`.
pub async fn await_deletion<F>(
    step: &StepContext,
    what: &str,
    failed: &str,
    read: impl Fn() -> F,
) -> Result<(), Failure>
where
    F: Future<Output = Result<Option<(String, Vec<String>)>, Failure>>,
{
    let read = &read;
    let look = |_| async move {
        let Some((status, issues)) = read().await? else { return Ok(Some(())) };
        if status == failed {
            let message = format!("EKS could not delete {what}: {}", listed(&issues));
            return Err(Failure::new(message).hint("Fix the cause and run this again."));
        }
        step.status(status);
        Ok(None)
    };
    let pace = Pace::default();
    pace.wait().await;
    pace.poll(look).await
}
