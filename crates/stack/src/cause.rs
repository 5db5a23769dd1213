//! Why an operation failed: the first real failure, followed into nested stacks.

use keelctl_aws::{Aws, StackReason};
use keelctl_plan::Failure;
use serde::Serialize;

use crate::events::{self, DEEPEST_NESTING, NESTED_STACK, Since, StackEvent};
use crate::secrecy::hide_reason;
use crate::stuck::own_failure;
use crate::{Secrecy, Status};

/// A resource that failed, or else the stack itself, in CloudFormation's words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cause {
    /// Its logical ID, after those of the nested stacks around it: `Network/Vpc`.
    pub path: String,
    /// Its type.
    pub resource_type: String,
    /// What failed.
    pub status: Status,
    /// AWS's reason.
    pub reason: String,
    /// Where the resource is in the user's files, or else the outermost nested stack around it.
    pub place: Option<String>,
    /// The ARN of the stack that holds it.
    pub stack_id: String,
    /// Chosen by the reason before that is hidden.
    #[serde(skip)]
    hint: Option<&'static str>,
    /// The lines that would import what has its name.
    #[serde(skip)]
    pub(crate) import_hint: Option<String>,
}

/// Whether a resource failed for a reason of its own, not because another did.
pub(crate) fn is_real_failure(event: &StackEvent) -> bool {
    let reason = event.reason.as_deref().unwrap_or_default();
    let cancelled = StackReason(reason).is_cancellation();
    event.status.is_failed() && !event.is_about_stack && !cancelled
}

impl Cause {
    /// The cause behind a failed event of an operation whose first event is `began`.
    pub(crate) async fn behind(aws: &Aws, failed: &StackEvent, began: &StackEvent) -> Self {
        let mut path = vec![failed.logical_id.clone()];
        let mut event = failed.clone();
        while let (NESTED_STACK, Some(child)) = (event.resource_type.as_str(), &event.physical_id)
            && path.len() <= DEEPEST_NESTING
        {
            // The parent's own words will do if the child's cannot be read.
            let inner =
                events::read(aws, child, &Since::Time(began.time)).await.unwrap_or_default();
            let Some(failed) = inner.iter().find(|it| is_real_failure(it)) else {
                event.reason =
                    own_failure(&inner).and_then(|it| it.reason.clone()).or(event.reason);
                break;
            };
            path.push(failed.logical_id.clone());
            event = failed.clone();
        }
        Self::of(path.join("/"), event)
    }

    /// What one event says of the resource at `path`, or of the stack itself.
    pub(crate) fn of(path: String, event: StackEvent) -> Self {
        let reason = event.reason.unwrap_or_else(|| keelctl_aws::NO_REASON.to_owned());
        Self {
            path,
            resource_type: event.resource_type,
            status: event.status,
            hint: StackReason(&reason).hint(),
            reason,
            place: None,
            import_hint: None,
            stack_id: event.stack_id,
        }
    }

    /// Hides the reason, if it may quote a secret.
    pub(crate) fn hide(&mut self, secrecy: &Secrecy) {
        if secrecy.hides_reason(&self.path) {
            hide_reason(&mut self.reason);
        }
    }

    /// `Queue (AWS::SQS::Queue, queue.yaml:12) CREATE_FAILED: …`
    pub fn describe(&self) -> String {
        let place = self.place.as_ref().map(|place| format!(", {place}")).unwrap_or_default();
        format!("{} ({}{place}) {}: {}", self.path, self.resource_type, self.status, self.reason)
    }

    /// Its logical ID, or that of the outermost nested stack around it.
    pub fn outermost(&self) -> &str {
        self.path.split('/').next().unwrap_or_default()
    }

    /// As ContinueUpdateRollback wants it: a nested resource goes by its stack's name.
    pub fn name_for_skipping(&self) -> String {
        match (self.path.rsplit_once('/'), self.stack_id.split('/').nth(1)) {
            (Some((_, id)), Some(stack)) => format!("{stack}.{id}"),
            _ => self.path.clone(),
        }
    }

    /// The failure of `stack` that this causes.
    pub(crate) fn failure(&self, stack: &str) -> Failure {
        Failure::new(format!("stack {stack}: {}", self.describe())).hint(
            self.import_hint
                .as_deref()
                .or(self.hint())
                .unwrap_or("Fix the cause and run this again; it carries on from here."),
        )
    }

    /// What to do about it, if it is a common cause.
    pub fn hint(&self) -> Option<&'static str> {
        self.hint
    }
}
