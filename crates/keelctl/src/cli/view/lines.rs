//! Progress as plain lines, for pipes and CI logs.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use keelctl_plan::{Event, Progress, StepId};

use super::steps::{Stage, Steps};
use super::text::{duration, safe, to_stderr};

/// A step's status is logged no more often than this.
const STATUS_INTERVAL: Duration = Duration::from_secs(15);

pub(super) struct Lines {
    began: Instant,
    /// What follows each address: nothing, or `@` and the environment.
    suffix: String,
    state: Mutex<(Steps, HashMap<StepId, Instant>)>,
}

impl Lines {
    pub(super) fn new(began: Instant, environment: Option<&str>) -> Self {
        let suffix = environment.map(|it| format!("@{it}")).unwrap_or_default();
        Self { began, suffix, state: Mutex::default() }
    }
}

impl Progress for Lines {
    fn report(&self, event: Event) {
        let (steps, logged_at) = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let Some((step, message)) = steps.record(&event) else { return };
        let elapsed = duration(step.elapsed().unwrap_or_default());
        let is_due = logged_at.get(&step.info.id).is_none_or(|at| at.elapsed() >= STATUS_INTERVAL);
        let news = match event {
            Event::Started { .. } => "started".to_owned(),
            Event::Status { .. } if is_due && !step.status.is_empty() => step.status.clone(),
            Event::Done { .. } if step.status.is_empty() => format!("done in {elapsed}"),
            Event::Done { .. } => format!("done in {elapsed} ({})", step.status),
            Event::Failed { .. } if matches!(step.stage, Stage::Unverified(_)) => {
                format!("not verified after {elapsed}")
            }
            Event::Failed { .. } => format!("failed after {elapsed}"),
            _ => return to_stderr(&message),
        };
        logged_at.insert(step.info.id.clone(), Instant::now());
        let subject = safe(&format!("{}{}: {}", step.subject, self.suffix, step.info.title));
        to_stderr(&format!("{:>6}  {subject}: {news}\n{message}", duration(self.began.elapsed())));
    }
}
