//! What a step is given while it runs.

use std::collections::HashMap;
use std::sync::Arc;

use crate::{Event, Failure, Input, Outputs, Progress, StepId};

/// A running step's view of the run: its inputs, and where to report.
#[derive(Clone)]
pub struct StepContext {
    pub(crate) id: StepId,
    pub(crate) inputs: HashMap<StepId, Arc<Outputs>>,
    pub(crate) progress: Arc<dyn Progress>,
}

impl StepContext {
    /// The value of `input`.
    pub fn resolve(&self, input: &Input) -> Result<String, Failure> {
        match input {
            Input::Known(value) => Ok(value.clone()),
            Input::Output { step, name } => self
                .inputs
                .get(step)
                .and_then(|outputs| outputs.get(name))
                .cloned()
                .ok_or_else(|| Failure::new(format!("`{step}` gave no output named {name}"))),
        }
    }

    /// Says what the step is doing now.
    pub fn status(&self, text: impl Into<String>) {
        self.progress.report(Event::Status { step: self.id.clone(), text: text.into() });
    }

    /// Says something that users must see even if the step succeeds.
    pub fn warn(&self, text: impl Into<String>) {
        self.progress.report(Event::Warning { step: self.id.clone(), text: text.into() });
    }

    /// Says why the step is going to fail, while the cloud is still cleaning up.
    pub fn cause(&self, failure: &Failure) {
        self.progress.report(Event::Cause { step: self.id.clone(), failure: failure.clone() });
    }
}
