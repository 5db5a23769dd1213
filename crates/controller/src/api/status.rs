//! What the controller reports. Conditions follow kstatus.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const READY: &str = "Ready";
const RECONCILING: &str = "Reconciling";
const STALLED: &str = "Stalled";
pub(crate) const DRIFTED: &str = "Drifted";

/// The controller's report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Status {
    /// The generation that this report is about.
    pub(crate) observed_generation: Option<i64>,
    /// The last value of the reconcile.fluxcd.io/requestedAt annotation that was acted on.
    pub(crate) last_handled_reconcile_at: Option<String>,
    /// Ready; Reconciling or Stalled while it is not; and Drifted, with driftDetection.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) conditions: Vec<Condition>,
    /// The last source revision that the stack was found to match.
    pub(crate) last_applied_revision: Option<String>,
    /// The last source revision that was looked at.
    pub(crate) last_attempted_revision: Option<String>,
    /// The ARN of the last change set that was executed with success.
    pub(crate) last_applied_change_set: Option<String>,
    /// The ARN of the last change set that was executed.
    pub(crate) last_attempted_change_set: Option<String>,
    /// The stack's name.
    pub(crate) stack_name: Option<String>,
    /// A hash of the versions, not the values, of what each valueFrom named at the last success.
    pub(crate) last_applied_values: Option<String>,
    /// The keys of the tags at the last success, so that a dropped one can be removed.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) last_applied_tags: BTreeSet<String>,
    /// The stack's outputs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) outputs: BTreeMap<String, String>,
    /// A plan that destroys data, and waits for approval.
    pub(crate) pending_plan: Option<PendingPlan>,
    /// The last drift detection.
    pub(crate) drift: Option<DriftReport>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct PendingPlan {
    /// The value of the keelctl/approve annotation that approves this plan, and no other.
    pub(crate) id: String,
    /// What would change, the destructive first.
    pub(crate) changes: Vec<PendingChange>,
    /// How many more changes there was no room for.
    pub(crate) omitted: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct PendingChange {
    /// The stack, or a resource in it.
    pub(crate) address: String,
    /// One of create, update, replace, delete and wait.
    pub(crate) action: String,
    /// The fields that differ, and consequences that they do not show.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) details: Vec<String>,
    /// What is lost that may hold data or identity.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) destroys: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DriftReport {
    /// When it ended.
    pub(crate) checked_at: Time,
    /// The resources that are not as the template says.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) resources: Vec<DriftedResource>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct DriftedResource {
    /// Its name in the template.
    pub(crate) logical_id: String,
    /// Its type.
    pub(crate) resource_type: String,
    /// Whether it is gone.
    pub(crate) deleted: bool,
    /// The properties that differ. Their values may be secret, and are left out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) properties: Vec<String>,
}

/// The reasons of the Ready condition. Users' alerts match these very names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Succeeded,
    Progressing,
    ArtifactFailed,
    ChangeSetFailed,
    TemplateUploadFailed,
    CloudFormationApiCallFailed,
    UnrecoverableStackFailure,
    StackRollbackFailed,
    DependencyNotReady,
    UnexpectedStatus,
    // The archived controller had none of the rest.
    AccessDenied,
    ApprovalRequired,
    InvalidSpec,
    KubernetesApiCallFailed,
    OutputsFailed,
    OwnershipConflict,
    ParameterFailed,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// How an object stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Ready,
    Progressing,
    /// It failed, and another attempt may succeed.
    Retrying,
    /// Nothing will come of it until somebody changes something.
    Stalled,
}

/// Kubernetes keeps whole seconds, and what is read back must equal what was written.
pub(crate) fn now() -> Time {
    Time(Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default())
}

impl Status {
    fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == kind)
    }

    pub(crate) fn ready(&self) -> Option<&Condition> {
        self.condition(READY)
    }

    pub(crate) fn is_ready_at(&self, generation: i64) -> bool {
        self.observed_generation == Some(generation)
            && self.ready().is_some_and(|ready| ready.status == "True")
    }

    /// Sets Ready and the conditions that go with it. True if Ready says something new.
    pub(crate) fn set_state(&mut self, state: State, reason: Reason, message: &str) -> bool {
        let reason = reason.to_string();
        let (is_ready, companion) = match state {
            State::Ready => (Some(true), None),
            State::Progressing => (None, Some((RECONCILING, reason.as_str()))),
            State::Retrying => (Some(false), Some((RECONCILING, "ProgressingWithRetry"))),
            State::Stalled => (Some(false), Some((STALLED, reason.as_str()))),
        };
        let is_news = self.set(READY, is_ready, &reason, message);
        for kind in [RECONCILING, STALLED] {
            match companion {
                Some((it, reason)) if it == kind => {
                    self.set(kind, Some(true), reason, message);
                }
                _ => self.unset(kind),
            }
        }
        is_news
    }

    /// To kstatus, a generation that is never observed is in progress for ever.
    pub(crate) fn suspend_at(&mut self, generation: i64) {
        self.observed_generation = Some(generation);
        self.unset(RECONCILING);
    }

    /// `None` is unknown. True if the condition says something new.
    pub(crate) fn set(
        &mut self,
        kind: &str,
        is: Option<bool>,
        reason: &str,
        message: &str,
    ) -> bool {
        let status = is.map_or("Unknown", |is| if is { "True" } else { "False" });
        let lasting = self.condition(kind).filter(|before| before.status == status);
        let is_news = lasting.is_none_or(|it| it.reason != reason || it.message != message);
        let condition = Condition {
            type_: kind.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: message.to_owned(),
            observed_generation: self.observed_generation,
            last_transition_time: lasting.map_or_else(now, |it| it.last_transition_time.clone()),
        };
        match self.conditions.iter_mut().find(|before| before.type_ == kind) {
            Some(before) => *before = condition,
            None => self.conditions.push(condition),
        }
        is_news
    }

    pub(crate) fn unset(&mut self, kind: &str) {
        self.conditions.retain(|condition| condition.type_ != kind);
    }
}
