//! What the steps on a cluster's items share: their clients, a retry for new roles, and tagging.

use std::collections::HashMap;
use std::time::Duration;

use keelctl_aws::{Aws, AwsError, ErrorClass};
use keelctl_nodes::{ApiError, ClusterApi, Connect};
use keelctl_plan::{Failure, Input, Pace, StepContext};
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};

use crate::marks::Marks;
use crate::{Access, eks_update};

/// How long EKS may take to see a role that this run made.
const NEW_ROLE: Duration = Duration::from_secs(2 * 60);
/// The same for another role. It may be as new, but more often it is wrong.
const OTHER_ROLE: Duration = Duration::from_secs(10);

/// A step at work on one cluster.
#[derive(Clone, Copy)]
pub struct ClusterStep<'a> {
    pub aws: &'a Aws,
    pub cluster: &'a str,
    pub step: &'a StepContext,
}

impl ClusterStep<'_> {
    /// Sends a request again while it fails with `class`, and reports `status` meanwhile.
    pub async fn retry<T, F: Future<Output = Result<T, AwsError>>>(
        self,
        (class, patience): (ErrorClass, Duration),
        status: &str,
        send: impl Fn() -> F,
    ) -> Result<T, AwsError> {
        let is_passing =
            |error: &AwsError| (error.class == class).then(|| self.step.status(status)).is_some();
        Pace::default().retry(patience, is_passing, send).await
    }

    /// Sends a request that names `roles` again, for as long as IAM may not have told EKS of them.
    pub async fn once_visible<T, F: Future<Output = Result<T, AwsError>>>(
        self,
        roles: &[&Input],
        send: impl Fn() -> F,
    ) -> Result<T, AwsError> {
        let is_new = roles.iter().any(|role| matches!(role, Input::Output { .. }));
        let patience = if is_new { NEW_ROLE } else { OTHER_ROLE };
        self.retry((ErrorClass::NotYetVisible, patience), "waiting for EKS to see the role", send)
            .await
    }

    /// Calls the cluster's Kubernetes API, again if it fails for a passing reason.
    pub async fn kubernetes<F: Future<Output = Result<(), ApiError>> + Send>(
        self,
        call: impl Fn(ClusterApi) -> F + Send + Sync,
    ) -> Result<(), Failure> {
        let access = Access::find(self.aws, self.cluster).await?;
        Ok(access.connect(self.aws).with_retries(call).await?)
    }
}

/// EKS refuses an empty map of tags.
pub fn tag_map(tags: &Tags) -> Option<HashMap<String, String>> {
    (!tags.is_empty()).then(|| tags.clone().into_iter().collect())
}

/// A change to the tags of an EKS object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Retag {
    pub arn: String,
    pub set: Tags,
    pub remove: Vec<String>,
}

impl Retag {
    /// `None` if they do not differ.
    pub fn between(arn: &str, before: &Tags, after: &Tags) -> Option<Self> {
        let mut set = after.clone();
        set.retain(|key, value| before.get(key) != Some(value));
        let dropped =
            before.keys().filter(|key| !after.contains_key(*key) && !key.starts_with("aws:"));
        let retag = Self { arn: arn.to_owned(), set, remove: dropped.cloned().collect() };
        (!retag.set.is_empty() || !retag.remove.is_empty()).then_some(retag)
    }

    /// Removal comes first, while the record of what is ours still lists the keys. The mark of an
    /// unfinished edit goes last.
    pub async fn run(&self, aws: &Aws) -> Result<(), Failure> {
        let (last, first) = self.remove.iter().cloned().partition(|key| key == Marks::INTENT);
        eks_update::untag(aws, &self.arn, first).await?;
        if !self.set.is_empty() {
            eks_update::tag(aws, &self.arn, self.set.clone()).await?;
        }
        Ok(eks_update::untag(aws, &self.arn, last).await?)
    }
}
