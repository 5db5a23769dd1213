//! What is asked of an operation beside its template, parameters and tags.

use std::collections::BTreeSet;

use keelctl_plan::{Fate, FieldChange, Fields, Refusal, listed};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Effect, LiveStack, Rollback, stack_address};

/// CloudFormation takes this many topics, and as many alarms.
pub(crate) const MOST_ARNS: usize = 5;

fn are_arns(arns: &BTreeSet<String>, is_one: fn(&[&str]) -> bool) -> bool {
    let is_sound = |arn: &String| {
        keelctl_manifest::is_unknown(arn) || is_one(&arn.split(':').collect::<Vec<_>>())
    };
    arns.len() <= MOST_ARNS && arns.iter().all(is_sound)
}

pub(crate) fn are_topics(arns: &BTreeSet<String>) -> bool {
    are_arns(arns, |parts| matches!(parts, ["arn", _, "sns", _, _, name] if !name.is_empty()))
}

pub(crate) fn are_alarms(arns: &BTreeSet<String>) -> bool {
    are_arns(arns, |parts| matches!(parts, ["arn", _, "cloudwatch", _, _, "alarm", _, ..]))
}

/// The default asks for nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeployOptions {
    /// The SNS topics for the stack's events. Unset keeps the stack's.
    pub notification_arns: Option<BTreeSet<String>>,
    /// The alarms that roll an operation back. Unset keeps the stack's.
    #[serde(skip)]
    pub rollback_alarms: Option<BTreeSet<String>>,
    /// How long they are watched afterwards. Unset keeps the stack's time.
    #[serde(skip)]
    pub monitoring_minutes: Option<i32>,
    /// Whether a failed operation keeps what it made.
    pub disable_rollback: bool,
    /// The KMS key that encrypts the template in S3.
    pub kms_key_id: Option<String>,
    /// Whether the template goes to S3, however small.
    pub force_upload: bool,
}

impl DeployOptions {
    pub(crate) fn asks_for_upload(&self) -> bool {
        self.force_upload || self.kms_key_id.is_some()
    }

    /// Whether the operation carries on from a failure that was not rolled back. CloudFormation
    /// allows that only with rollback disabled.
    pub(crate) fn retries(&self, live: &LiveStack) -> bool {
        self.disable_rollback && matches!(live.status.as_str(), "CREATE_FAILED" | "UPDATE_FAILED")
    }

    /// How the topics differ from those of `live`.
    pub(crate) fn topic_change(&self, live: Option<&LiveStack>) -> Option<FieldChange> {
        let before = live.map(|live| live.notification_arns.clone()).unwrap_or_default();
        let after = self.notification_arns.as_ref().filter(|after| **after != before)?;
        let shown =
            |arns: &BTreeSet<String>| if arns.is_empty() { Value::Null } else { json!(arns) };
        Some(FieldChange::new("notificationARNs", shown(&before), shown(after)))
    }

    /// The alarms that an update of `live` is to have, if any are asked for.
    pub(crate) fn alarms_over(&self, live: Option<&LiveStack>) -> Option<Rollback> {
        let old = live.map(|it| it.rollback.clone()).unwrap_or_default();
        // An ARN does not tell a composite alarm from another.
        let typed = |arn: &String| {
            (
                arn.clone(),
                old.alarms.get(arn).map_or("AWS::CloudWatch::Alarm", String::as_str).to_owned(),
            )
        };
        let alarms = self.rollback_alarms.as_ref().map(|arns| arns.iter().map(typed).collect());
        (alarms.is_some() || self.monitoring_minutes.is_some()).then(|| Rollback {
            alarms: alarms.unwrap_or(old.alarms),
            minutes: self.monitoring_minutes.unwrap_or(old.minutes),
        })
    }

    /// How they differ from those of `live`.
    pub(crate) fn alarm_changes(&self, live: Option<&LiveStack>) -> Vec<FieldChange> {
        let fields = |it: &Rollback| {
            let mut fields = Fields::default();
            let arns = Vec::from_iter(it.alarms.keys().cloned());
            fields.set("rollbackAlarms", (!arns.is_empty()).then_some(arns));
            fields.set("rollbackMonitoringMinutes", (it.minutes > 0).then_some(it.minutes));
            fields
        };
        let before = live.map(|it| fields(&it.rollback)).unwrap_or_default();
        self.alarms_over(live).map(|it| before.diff(&fields(&it))).unwrap_or_default()
    }

    /// Shown with an operation that runs anyway: it is no reason for one.
    pub(crate) fn rollback_field(&self) -> Option<FieldChange> {
        self.disable_rollback.then(|| FieldChange::new("disableRollback", Value::Null, true))
    }

    /// CloudFormation would fail half way, and leave the stack so.
    pub(crate) fn refusal(&self, stack: &str, effects: &[Effect]) -> Option<Refusal> {
        let replaced = effects.iter().filter(|it| it.fate() == Some(Fate::Replaced));
        let replaced = listed(replaced.map(|it| &it.path));
        (self.disable_rollback && !replaced.is_empty()).then(|| {
            Refusal::new(
                &stack_address(stack),
                format!("CloudFormation cannot replace {replaced} with rollback disabled"),
                "Leave --disable-rollback out.",
            )
        })
    }
}
