//! Taking known secrets out of what the cloud says. A service's error may quote its input.

use std::sync::Arc;

use keelctl_plan::{Event, Failure, Progress, Secrets};

use crate::Error;
use crate::op::Graph;

pub(crate) fn hide_in_plan(secrets: &Secrets, plan: &mut Graph) {
    for section in &mut plan.sections {
        section.notices.iter_mut().for_each(|notice| secrets.hide(&mut notice.message));
        let refusals = section.refusals.iter_mut().flat_map(|it| [&mut it.reason, &mut it.hint]);
        refusals.for_each(|text| secrets.hide(text));
        for change in &mut section.changes {
            change.notes.iter_mut().for_each(|note| secrets.hide(note));
            let values = change.fields.iter_mut().flat_map(|it| [&mut it.before, &mut it.after]);
            values.for_each(|value| secrets.hide_in_value(value));
        }
    }
}

pub(crate) fn hide_in_error(secrets: &Secrets, mut error: Error) -> Error {
    match &mut error {
        Error::Failed(Failure { message, .. }) => secrets.hide(message),
        Error::Files(problems) => problems.hide(|text| secrets.hide(text)),
        Error::Steps { failed, .. } => {
            failed.iter_mut().for_each(|(_, failure)| secrets.hide(&mut failure.message))
        }
        _ => {}
    }
    error
}

/// Passes events on with the secrets hidden.
pub(crate) struct Redacting {
    pub(crate) secrets: Secrets,
    pub(crate) progress: Arc<dyn Progress>,
}

impl Progress for Redacting {
    fn report(&self, mut event: Event) {
        match &mut event {
            Event::Status { text, .. } | Event::Warning { text, .. } => self.secrets.hide(text),
            Event::Cause { failure, .. } | Event::Failed { failure, .. } => {
                self.secrets.hide(&mut failure.message)
            }
            _ => {}
        }
        self.progress.report(event);
    }
}
