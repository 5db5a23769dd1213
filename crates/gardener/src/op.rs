//! The work of a Shoot's one step, as data: the planner fills it in, and `apply` carries it out.

use keelctl_plan::{Impact, Operation, digest};
use serde_json::json;

use crate::garden::ShootRef;
use crate::shoot::{Object, Shoot};

/// One step's work on a Shoot.
#[derive(Clone, Debug)]
pub struct Op {
    pub(crate) shoot_ref: ShootRef,
    pub(crate) task: Task,
}

#[derive(Clone, Debug)]
pub enum Task {
    Create(Box<Shoot>),
    /// Sends a merge patch of what the plan showed. Unlike server-side apply, that also removes what
    /// another manager set.
    Update {
        patch: Object,
        revision: Revision,
        /// Whether Gardener is also asked to try a failed operation again.
        retry: bool,
        removes_workers: bool,
    },
    Check,
    Delete {
        revision: Revision,
    },
    AwaitDeletion,
}

/// Identifies the Shoot and the spec that a plan was made from. Its status may change freely.
#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    pub uid: String,
    spec: String,
}

impl Revision {
    pub fn of(shoot: &Shoot) -> Self {
        Self { uid: shoot.metadata.uid.clone(), spec: digest([json!(shoot.spec).to_string()], 16) }
    }
}

impl Operation for Op {
    fn impact(&self) -> Impact {
        match self.task {
            Task::Update { removes_workers: true, .. } => Impact::Deletes("a Shoot's workers"),
            Task::Create(_) | Task::Update { .. } => Impact::Writes,
            Task::Delete { .. } => Impact::Deletes("a Shoot"),
            Task::Check | Task::AwaitDeletion => Impact::Reads,
        }
    }
}
