//! All that CloudFormation remembers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::clock::Time;
use crate::error::{ApiError, Result};
use crate::faults::Verb;
use crate::fields::{Tags, display};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CloudFormation {
    /// By ID. Deleted stacks stay.
    pub stacks: BTreeMap<String, Stack>,
    /// By ID, oldest first.
    pub change_sets: IndexMap<String, ChangeSet>,
    pub exports: Exports,
    pub detections: IndexMap<String, Detection>,
    pub refactors: IndexMap<String, Refactor>,
}

impl CloudFormation {
    /// By ID, or by name among those not deleted.
    pub fn find(&self, name: &str) -> Option<&Stack> {
        self.stacks.get(name).or_else(|| self.live().find(|stack| stack.name == name))
    }

    pub fn stack(&self, name: &str) -> Result<&Stack> {
        self.find(name)
            .ok_or_else(|| ApiError::validation(format!("Stack with id {name} does not exist")))
    }

    pub fn live(&self) -> impl Iterator<Item = &Stack> {
        self.stacks.values().filter(|stack| stack.status != Status::DeleteComplete)
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Execution {
    Unavailable,
    Available,
    ExecuteInProgress,
    ExecuteComplete,
    ExecuteFailed,
    Obsolete,
}

#[derive(Serialize, Deserialize)]
pub struct ChangeSet {
    pub id: String,
    pub name: String,
    pub stack_name: String,
    /// The stack of the root change set, whose execution or deletion ends this one too.
    pub root_stack_id: String,
    pub definition: Arc<Definition>,
    pub stack_id: String,
    pub changes: Vec<Change>,
    pub failure: Option<String>,
    pub execution: Execution,
    /// The IDs of the change sets above it, root first.
    pub ancestors: Vec<String>,
    pub include_nested: bool,
    pub on_failure: Option<OnFailure>,
    pub description: Option<String>,
    pub token: Option<String>,
    pub created: Time,
    pub ready: Time,
    #[serde(default)]
    pub imports: Vec<Import>,
    /// Set if it is drift-aware.
    #[serde(default)]
    pub drifted: Option<Drifted>,
    /// The resources whose names are taken, each with the reason.
    #[serde(default)]
    pub conflicts: Vec<(String, String)>,
}

/// The live properties of the resources that have drifted, by logical ID. A deleted one has none.
pub type Drifted = IndexMap<String, Option<Value>>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Import {
    pub logical_id: String,
    pub physical_id: String,
}

/// Each end is a stack's ID and a logical ID.
#[derive(Serialize, Deserialize)]
pub struct Mapping {
    pub from: (String, String),
    pub to: (String, String),
}

#[derive(Serialize, Deserialize)]
pub struct Refactor {
    pub mappings: Vec<Mapping>,
    /// Each stack's ID, the ID of its last operation then, and its new definition.
    pub stacks: Vec<(String, String, Arc<Definition>)>,
    pub failure: Option<String>,
    pub ready: Time,
    pub is_executed: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Definition {
    /// As it was sent.
    pub body: String,
    /// Parsed, in long form, and after transforms.
    pub template: Value,
    pub parameters: IndexMap<String, Parameter>,
    pub tags: Tags,
    pub capabilities: Vec<String>,
    pub role_arn: Option<String>,
    pub notification_arns: Vec<String>,
    /// In the shape of the API's `RollbackConfiguration`.
    #[serde(default)]
    pub rollback: Value,
    /// The resources whose conditions hold, each after those that it needs.
    pub graph: IndexMap<String, Vec<String>>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Action {
    Add,
    Modify,
    Remove,
    Import,
    SyncWithActual,
}

#[derive(Serialize, Deserialize)]
pub struct Change {
    pub action: Action,
    pub logical_id: String,
    pub kind: String,
    pub physical_id: Option<String>,
    /// The change set of a nested stack.
    pub nested: Option<String>,
    pub details: Vec<Detail>,
    /// The policy that decides the fate of a resource that is removed or replaced.
    pub policy: Option<String>,
    /// Properties and attributes under their template keys, with NoEcho values masked.
    pub before: Value,
    pub after: Value,
    /// The new properties, unmasked, for planning a nested stack.
    #[serde(skip)]
    pub properties: Value,
}

impl Change {
    pub fn new(
        action: Action,
        logical_id: &str,
        kind: &str,
        physical_id: Option<String>,
    ) -> Change {
        Change {
            action,
            logical_id: logical_id.to_owned(),
            kind: kind.to_owned(),
            physical_id,
            nested: None,
            details: Vec::new(),
            policy: None,
            before: Value::Null,
            after: Value::Null,
            properties: Value::Null,
        }
    }

    pub fn replacement(&self) -> Recreation {
        let effect = |detail: &Detail| {
            if detail.certain {
                detail.recreation
            } else {
                detail.recreation.min(Recreation::Conditionally)
            }
        };
        self.details.iter().map(effect).max().unwrap_or(Recreation::Never)
    }

    /// Whether it is listed only because every nested stack always is.
    pub fn is_automatic(&self) -> bool {
        self.action == Action::Modify
            && self.details.iter().all(|detail| {
                !detail.certain && detail.source.as_deref() != Some("DirectModification")
            })
    }
}

#[derive(Serialize, Deserialize)]
pub struct Detail {
    pub attribute: String,
    /// The property, for the attributes `Properties` and `Tags`.
    pub property: Option<String>,
    pub recreation: Recreation,
    pub certain: bool,
    pub source: Option<String>,
    pub cause: Option<String>,
}

impl Detail {
    pub fn new(attribute: &str, certain: bool, source: &str) -> Detail {
        let source = (!source.is_empty()).then(|| source.to_owned());
        Detail {
            attribute: attribute.to_owned(),
            property: None,
            recreation: Recreation::Never,
            certain,
            source,
            cause: None,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Detection {
    pub stack_id: String,
    /// In the shape of the API's `StackResourceDrift`.
    pub resources: Vec<Value>,
    /// The logical IDs that could not be checked.
    #[serde(default)]
    pub unchecked: Vec<String>,
    pub started: Time,
    pub done: Time,
}

impl Detection {
    pub fn drifted(&self) -> usize {
        self.resources
            .iter()
            .filter(|resource| resource["StackResourceDriftStatus"] != "IN_SYNC")
            .count()
    }

    pub fn verdict(&self) -> &'static str {
        if self.drifted() == 0 { "IN_SYNC" } else { "DRIFTED" }
    }
}

pub type Exports = BTreeMap<String, Export>;

#[derive(Serialize, Deserialize)]
pub struct Export {
    pub value: String,
    pub stack_id: String,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Output {
    pub output_key: String,
    pub output_value: String,
    pub description: Option<String>,
    pub export_name: Option<String>,
}

/// The phase that a stack is in.
#[derive(Default, Serialize, Deserialize)]
pub struct Operation {
    /// By the resource's key. Empty until the phase has begun.
    pub tasks: IndexMap<String, Task>,
    /// The logical IDs that failed, and at what.
    pub failed: Vec<(Verb, String)>,
    /// Why the phase is being given up, where no resource is to blame.
    pub abort: Option<String>,
    /// Logical IDs to retain in a deletion, or to pass over in a rollback.
    pub skip: Vec<String>,
    /// Abandon resources that cannot be deleted.
    pub force: bool,
    pub begun: bool,
    pub begins: Time,
    /// The status to go back to if a deletion is cancelled.
    pub former: Status,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Recreation {
    Never,
    Conditionally,
    Always,
}

pub const STACK_TYPE: &str = "AWS::CloudFormation::Stack";

/// Of a stack or of a resource.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    #[default]
    ReviewInProgress,
    CreateInProgress,
    CreateComplete,
    CreateFailed,
    RollbackInProgress,
    RollbackComplete,
    RollbackFailed,
    UpdateInProgress,
    UpdateCompleteCleanupInProgress,
    UpdateComplete,
    UpdateFailed,
    UpdateRollbackInProgress,
    UpdateRollbackCompleteCleanupInProgress,
    UpdateRollbackComplete,
    UpdateRollbackFailed,
    DeleteInProgress,
    DeleteComplete,
    DeleteFailed,
    DeleteSkipped,
    ImportInProgress,
    ImportComplete,
    ImportRollbackInProgress,
    ImportRollbackComplete,
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&display(&json!(self)))
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stack {
    pub id: String,
    pub name: String,
    pub status: Status,
    pub reason: Option<String>,
    pub definition: Arc<Definition>,
    /// What a rollback returns to, while an update is unfinished.
    pub stable: Option<Arc<Definition>>,
    /// By logical ID. One that has been replaced waits for its deletion under another key.
    pub resources: IndexMap<String, Resource>,
    /// Those that its deletion, or the rollback of its creation, has deleted or retained.
    pub departed: Vec<Resource>,
    pub outputs: Vec<Output>,
    pub imports: BTreeSet<String>,
    pub operation: Option<Operation>,
    /// The request behind the latest operation.
    pub cause: Cause,
    /// Each token that has been used, and the action that used it.
    pub tokens: IndexMap<String, String>,
    pub events: Vec<Event>,
    pub protected: bool,
    pub policy: Option<String>,
    /// What the import that is under way brings in.
    pub importing: Vec<Import>,
    pub parent_id: Option<String>,
    pub root_id: Option<String>,
    pub created: Time,
    pub updated: Option<Time>,
    pub deleted: Option<Time>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Cause {
    pub id: String,
    pub kind: String,
    pub token: Option<String>,
    pub change_set_id: Option<String>,
    pub on_failure: OnFailure,
    pub retain_except_on_create: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum OnFailure {
    #[default]
    Rollback,
    DoNothing,
    Delete,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Resource {
    pub logical_id: String,
    pub kind: String,
    pub physical_id: Option<String>,
    pub status: Status,
    pub reason: Option<String>,
    pub updated: Time,
    /// As last given to its handler, with the stack's tags.
    pub properties: Value,
    pub metadata: Value,
    pub attributes: Value,
    pub depends_on: Vec<String>,
    pub deletion_policy: Option<String>,
    pub update_policy: Value,
    pub replace_policy: Option<String>,
    /// Made by the update that is under way, or being rolled back.
    pub fresh: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Event {
    pub event_id: String,
    pub logical_resource_id: String,
    pub physical_resource_id: String,
    pub resource_type: String,
    pub timestamp: String,
    pub resource_status: Status,
    pub resource_status_reason: Option<String>,
    pub client_request_token: Option<String>,
    pub operation_id: String,
}

#[derive(Serialize, Deserialize)]
pub enum Task {
    Waiting,
    Running(Box<Work>),
    Done,
    Failed,
}

#[derive(Serialize, Deserialize)]
pub struct Work {
    pub verb: Verb,
    /// A creation that events report as an update.
    pub replacing: bool,
    pub properties: Value,
    pub metadata: Value,
    /// When the handler accepted the work.
    pub called: Option<Time>,
    /// When to call the handler, and after that, the earliest end.
    pub due: Time,
    pub retries: u32,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub given: String,
    /// What Parameter Store held, for the SSM types.
    pub resolved: Option<String>,
    pub is_list: bool,
    pub no_echo: bool,
}

impl Parameter {
    /// What `Ref` gives.
    pub fn value(&self) -> Value {
        let text = self.resolved.as_ref().unwrap_or(&self.given);
        if self.is_list { text.split(',').map(str::trim).collect() } else { json!(text) }
    }
}
