//! Taking known secrets out of what the cloud says. A service's error may quote its input.

use std::sync::Arc;

use keelctl_plan::{Event, Failure, Progress};

use crate::{Error, Manifests, Plan};

#[derive(Clone, Default)]
pub(crate) struct Secrets(keelctl_plan::Secrets);

impl Secrets {
    pub(crate) fn of(manifests: &Manifests) -> Self {
        Self::new(manifests.stacks.iter().flat_map(|stack| stack.secrets()))
    }

    pub(crate) fn new(values: impl IntoIterator<Item = String>) -> Self {
        Self(keelctl_plan::Secrets::new(values))
    }

    pub(crate) fn hide(&self, text: &mut String) {
        self.0.hide(text);
    }

    pub(crate) fn hide_in_plan(&self, plan: &mut Plan) {
        for section in &mut plan.0.sections {
            section.notices.iter_mut().for_each(|notice| self.hide(&mut notice.message));
            for change in &mut section.changes {
                change.notes.iter_mut().for_each(|note| self.hide(note));
                let values = change
                    .fields
                    .iter_mut()
                    .flat_map(|field| [&mut field.before, &mut field.after]);
                values.for_each(|value| self.0.hide_in_value(value));
            }
        }
    }

    pub(crate) fn hide_in_error(&self, mut error: Error) -> Error {
        match &mut error {
            Error::Failed(Failure { message, .. }) => self.hide(message),
            Error::Steps { failed, .. } => {
                failed.iter_mut().for_each(|(_, failure)| self.hide(&mut failure.message))
            }
            _ => {}
        }
        error
    }

    pub(crate) fn guard(&self, progress: Arc<dyn Progress>) -> Arc<dyn Progress> {
        Arc::new(Guarded { secrets: self.clone(), progress })
    }
}

struct Guarded {
    secrets: Secrets,
    progress: Arc<dyn Progress>,
}

impl Progress for Guarded {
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
