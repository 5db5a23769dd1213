//! A resource of a deployed stack, and what its deletion would lose.

use keelctl_plan::{Fate, Loss};
use serde::{Deserialize, Serialize};

use crate::events::{NESTED_STACK, StackEvent};
use crate::{Status, is_stateless, stack_address};

/// A resource of a stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LiveResource {
    /// Its name in the template, after those of the nested stacks around it: `Network/Vpc`.
    pub logical_id: String,
    /// Its name in its own service.
    pub physical_id: Option<String>,
    /// Its type.
    pub resource_type: String,
    /// Its status.
    pub status: Status,
    /// Why it has that status.
    pub reason: Option<String>,
    /// Whether a DeletionPolicy keeps it when the stack goes.
    pub is_retained: bool,
}

impl LiveResource {
    pub(crate) fn of_event(event: StackEvent) -> Self {
        let StackEvent { logical_id, physical_id, resource_type, status, reason, .. } = event;
        Self { logical_id, physical_id, resource_type, status, reason, is_retained: false }
    }

    /// Whether there may be something behind it. A database that failed to stabilise is still there.
    pub fn exists(&self) -> bool {
        self.physical_id.is_some()
            && !matches!(self.status.as_str(), "DELETE_COMPLETE" | "DELETE_SKIPPED")
    }

    /// What deleting `stack` would lose of it, if it may hold data or identity.
    pub fn loss(&self, stack: &str) -> Option<Loss> {
        // A nested stack's own resources are listed, and speak for it.
        let holds_data = !is_stateless(&self.resource_type) && self.resource_type != NESTED_STACK;
        (self.exists() && holds_data && !self.is_retained).then(|| {
            Loss::new(
                stack_address(stack).join(&self.logical_id),
                &self.resource_type,
                Fate::Removed,
            )
        })
    }

    pub(crate) fn nested_stack(&self) -> Option<&String> {
        self.physical_id.as_ref().filter(|_| self.resource_type == NESTED_STACK && self.exists())
    }

    pub(crate) fn inside(self, parent: &LiveResource) -> Self {
        Self {
            logical_id: format!("{}/{}", parent.logical_id, self.logical_id),
            is_retained: self.is_retained || parent.is_retained,
            ..self
        }
    }
}

/// What has happened to a stack since it was last stable.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Unfinished {
    /// If it never was, a rollback deletes the whole stack.
    pub was_ever_stable: bool,
    /// The resources made since, which a rollback deletes.
    pub made: Vec<LiveResource>,
}
