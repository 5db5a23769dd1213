//! What editing a field does to a live cluster. The field reference is generated from these marks.

use serde::{Deserialize, Serialize};

/// The value of a field's or struct's `x-edit` in the schema. What is below it inherits it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Edit {
    /// The thing is changed where it stands.
    InPlace,
    /// The group stays, and its nodes are drained and replaced.
    RollsNodes,
    /// A successor takes over from the node group.
    ReplacesGroup,
    /// The object is made anew.
    Replaces,
    /// It cannot be changed, so the plan is refused.
    Refused,
    /// The plan lists it with the command to run.
    NotManaged,
    /// It guides only a later create or upgrade.
    OnUse,
}
