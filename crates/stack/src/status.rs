//! A stack's status, and what may be done in it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A status of a stack or of one of its resources, in CloudFormation's spelling.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Status(String);

/// Stack statuses, grouped by the way forward.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Left by a change set that was never executed. It is empty and never settles.
    Empty,
    /// An operation is running.
    Busy,
    /// It can be updated or deleted.
    Stable,
    /// Its creation failed. It can only be deleted.
    NeverCreated,
    /// An update failed with rollback off.
    UpdateFailed,
    /// An update failed, and so did its rollback.
    RollbackFailed,
    /// A delete failed part of the way.
    DeleteFailed,
    /// It is gone.
    Deleted,
    /// No safe way forward is known.
    Unknown,
}

impl Status {
    /// A status from CloudFormation's word for it.
    pub fn new(text: &str) -> Self {
        Self(text.to_owned())
    }

    /// CloudFormation's word for it.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The way forward for a stack in this status.
    pub fn phase(&self) -> Phase {
        match self.as_str() {
            "REVIEW_IN_PROGRESS" => Phase::Empty,
            _ if self.is_in_progress() => Phase::Busy,
            "CREATE_COMPLETE" | "UPDATE_COMPLETE" | "IMPORT_COMPLETE" => Phase::Stable,
            "UPDATE_ROLLBACK_COMPLETE" | "IMPORT_ROLLBACK_COMPLETE" => Phase::Stable,
            "CREATE_FAILED" | "ROLLBACK_COMPLETE" | "ROLLBACK_FAILED" => Phase::NeverCreated,
            "UPDATE_FAILED" => Phase::UpdateFailed,
            "UPDATE_ROLLBACK_FAILED" => Phase::RollbackFailed,
            "DELETE_FAILED" => Phase::DeleteFailed,
            "DELETE_COMPLETE" => Phase::Deleted,
            _ => Phase::Unknown,
        }
    }

    /// Whether work is going on.
    pub fn is_in_progress(&self) -> bool {
        self.0.ends_with("_IN_PROGRESS")
    }

    /// Whether it reports a failure.
    pub fn is_failed(&self) -> bool {
        self.0.ends_with("_FAILED")
    }

    /// Whether a create or an update ended as asked.
    pub fn is_deployed(&self) -> bool {
        matches!(self.as_str(), "CREATE_COMPLETE" | "UPDATE_COMPLETE" | "IMPORT_COMPLETE")
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
