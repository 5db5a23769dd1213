//! The status and the events. All text passes through here, and loses its secrets.

use super::Reconciler;
use super::error::{ReconcileError, Retry};
use crate::api::{Reason, State};
use crate::events::Severity;

const LONGEST_MESSAGE: usize = 4000;

pub(super) fn shortened(mut text: String, most: usize) -> String {
    if text.len() > most {
        text.truncate(text.floor_char_boundary(most));
        text.push('…');
    }
    text
}

impl Reconciler {
    pub(super) fn shown(&self, message: &str) -> String {
        let mut message = message.to_owned();
        self.secrets.hide(&mut message);
        shortened(message, LONGEST_MESSAGE)
    }

    pub(super) fn tell(&self, severity: Severity, reason: &str, message: &str) {
        let revision = self.status.last_attempted_revision.as_deref();
        self.shared.events.publish(
            &self.object,
            revision,
            (severity, reason),
            &self.shown(message),
        );
    }

    /// Sets how the object stands. True if that is news.
    pub(super) fn set_state(&mut self, state: State, reason: Reason, message: &str) -> bool {
        let (requested, name) = (self.object.requested(), self.object.stack_name().to_owned());
        if let Some(old) = self.status.stack_name.replace(name.clone()).filter(|old| *old != name)
            && self.status.last_attempted_change_set.take().is_some()
        {
            let message = format!("stackName has changed; stack {old} is left as it is");
            self.tell(Severity::Info, "StackAbandoned", &message);
        }
        self.status.observed_generation = Some(requested.generation);
        if requested.requested_at.is_some() {
            self.status.last_handled_reconcile_at = requested.requested_at;
        }
        self.status.pending_plan = None;
        self.status.set_state(state, reason, &self.shown(message))
    }

    /// Sets how the object stands, with an event if that is news.
    pub(super) fn report(&mut self, state: State, reason: Reason, message: &str) {
        let was_ready = self.status.is_ready_at(self.object.generation());
        if self.set_state(state, reason, message) && !(was_ready && state == State::Ready) {
            let is_fine = matches!(
                reason,
                Reason::Succeeded | Reason::Progressing | Reason::DependencyNotReady
            );
            let severity = if is_fine { Severity::Info } else { Severity::Error };
            self.tell(severity, &reason.to_string(), message);
        }
    }

    pub(super) fn report_error(&mut self, error: &ReconcileError) {
        let state = if error.retry == Retry::Stalled { State::Stalled } else { State::Retrying };
        self.report(state, error.reason, &error.message);
        self.status.pending_plan = error.plan.as_deref().cloned();
    }

    /// Writes the status, if it has changed.
    pub(super) async fn save(&mut self) -> Result<(), ReconcileError> {
        if self.status != self.written {
            self.shared.kubernetes.write_status(&self.object, &self.status).await?;
            self.written = self.status.clone();
        }
        Ok(())
    }
}
