//! Finding resources that were changed outside CloudFormation. A repair is part of the next plan.

use std::time::Duration;

use jiff::Timestamp;
use keelctl_plan::listed;
use keelctl_stack::fields::Spec;
use keelctl_stack::{Drift, Stacks};
use tokio::time::Instant;

use super::Reconciler;
use super::error::EarlyExit;
use crate::api::{DRIFTED, DriftReport, DriftedResource, now};
use crate::events::Severity;
use crate::shared::Queue;

fn drifted(drift: Drift) -> DriftedResource {
    let Drift { logical_id, resource_type, deleted, fields } = drift;
    let properties = fields.into_iter().map(|field| field.path).collect();
    DriftedResource { logical_id, resource_type, deleted, properties }
}

impl Reconciler {
    /// Whether the next plan is to put back what the last detection found. Once in an interval at
    /// most, since something else may keep changing a resource.
    pub(super) fn is_repair_due(&self, spec: &Spec) -> bool {
        let has_rested =
            |interval| self.state.repaired_at.is_none_or(|at| at.elapsed() >= interval);
        spec.repairs_drift()
            && self.status.drift.as_ref().is_some_and(|it| !it.resources.is_empty())
            && self.timing.drift.is_some_and(has_rested)
    }

    /// Runs a detection if one is due, and gives the time of the next.
    pub(super) async fn check_drift(&mut self, api: &Stacks) -> Result<Option<Instant>, EarlyExit> {
        let Some(interval) = self.timing.drift else {
            self.status.drift = None;
            self.status.unset(DRIFTED);
            return Ok(None);
        };
        let age =
            self.status.drift.as_ref().map(|it| Timestamp::now().duration_since(it.checked_at.0));
        let age = age.map(|age| Duration::try_from(age).unwrap_or_default());
        if let Some(left) = age.and_then(|age| interval.checked_sub(age)) {
            return Ok(Some(Instant::now() + left));
        }
        self.save().await?;
        self.take_worker(Queue::Drift).await?;
        let detection = async { api.drift(&api.require(self.object.stack_name()).await?).await };
        let detected = self.triggers.clone().unless_woken(Box::pin(detection)).await?;
        let (is_drifted, reason, message) = match &detected {
            Ok(it) if it.drifts.is_empty() => match it.failure() {
                Some(failure) => (None, "DriftDetectionFailed", failure.message),
                None => (Some(false), "NoDrift", "no resource has drifted".to_owned()),
            },
            Ok(it) => {
                let names = listed(it.drifts.iter().map(|drift| &drift.logical_id));
                (Some(true), "DriftDetected", format!("changed outside CloudFormation: {names}"))
            }
            Err(failure) => (None, "DriftDetectionFailed", failure.message.clone()),
        };
        let resources = detected.unwrap_or_default().drifts.into_iter().map(drifted).collect();
        self.status.drift = Some(DriftReport { checked_at: now(), resources });
        let is_news = self.status.set(DRIFTED, is_drifted, reason, &self.shown(&message));
        if is_news && is_drifted != Some(false) {
            self.tell(Severity::Error, reason, &message);
        }
        Ok(Some(Instant::now() + interval))
    }
}
