//! Steps, and how values pass from one to the next.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Address, Target};

/// Identifies a step within a plan.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct StepId(String);

impl fmt::Display for StepId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// One unit of work. Only a [`Draft`](crate::Draft) makes one.
#[derive(Clone, Debug, PartialEq)]
pub struct Step<Op> {
    /// Its identity.
    pub id: StepId,
    /// The top-level thing that it belongs to.
    pub target: Target,
    /// A few words for the progress display.
    pub title: String,
    /// The steps that must succeed first.
    pub after: Vec<StepId>,
    /// The steps that it cannot do without, if it waits for others only to take its turn.
    pub needs: Option<Vec<StepId>>,
    /// What to do.
    pub op: Op,
    pub(crate) serves: Vec<Address>,
}

impl<Op> Step<Op> {
    pub(crate) fn new(target: &Target, title: String, after: Vec<StepId>, op: Op) -> Self {
        let (id, target) = (StepId(format!("{target}: {title}")), target.clone());
        Self { id, target, title, after, needs: None, op, serves: Vec::new() }
    }

    /// The addresses of the changes that it carries out. A check has none.
    pub fn serves(&self) -> &[Address] {
        &self.serves
    }

    /// The same step, with its operation wrapped.
    pub(crate) fn map<Other>(self, wrap: impl FnOnce(Op) -> Other) -> Step<Other> {
        let Self { id, target, title, after, needs, op, serves } = self;
        Step { id, target, title, after, needs, op: wrap(op), serves }
    }

    /// Has it wait for `first`, which it cannot do without.
    pub fn require(&mut self, first: StepId) {
        self.needs.iter_mut().for_each(|needs| needs.push(first.clone()));
        self.after.push(first);
    }
}

/// What a step does to the cloud, which the linter holds against what the plan shows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Impact {
    /// It only reads or waits.
    Reads,
    /// It creates or updates.
    Writes,
    /// It deletes things of this type, named as CloudFormation names it where it has a name.
    Deletes(&'static str),
    /// It writes, and is allowed to remove or replace these, which may hold data.
    Loses(Vec<Address>),
}

/// What an engine's steps carry out.
pub trait Operation {
    /// The most that it may do.
    fn impact(&self) -> Impact;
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
