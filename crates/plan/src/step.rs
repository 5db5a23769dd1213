//! Steps, and how values pass from one to the next.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Event, Failure, Progress, Target};

/// Identifies a step within a plan.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct StepId(String);

impl StepId {
    pub(crate) fn new(target: &Target, title: &str) -> Self {
        Self(format!("{target}: {title}"))
    }
}

impl fmt::Display for StepId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// One unit of work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step<Op> {
    /// Its identity.
    pub id: StepId,
    /// The top-level thing that it belongs to.
    pub target: Target,
    /// A few words for the progress display.
    pub title: String,
    /// The steps that must succeed first.
    pub after: Vec<StepId>,
    /// What to do.
    pub op: Op,
}

/// The named values that a step hands to later ones.
pub type Outputs = BTreeMap<String, String>;

/// A value that is either in the plan or produced by an earlier step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Input {
    /// Known when planning.
    Known(String),
    /// An output of a step that this one comes directly after.
    Output {
        /// That step.
        step: StepId,
        /// The output's name.
        name: String,
    },
}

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
