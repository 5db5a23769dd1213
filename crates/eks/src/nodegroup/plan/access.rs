//! How a self-managed group's nodes are let into the cluster. EKS does that for a managed group.

use keelctl_plan::{Address, Input, StepId};

use super::inputs::Inputs;
use crate::Draft;
use crate::nodegroup::model::GroupModel;

/// What the groups' planner asks of the planner of access entries and aws-auth.
pub trait NodeAccess {
    /// Lets the nodes of `role` join, as a change at `address`, unless they may already. Gives the
    /// step after which they may.
    fn admit(
        &mut self,
        draft: &mut Draft,
        address: &Address,
        role: &Input,
        is_windows: bool,
    ) -> Option<StepId>;

    /// Takes that leave away again, unless the files declare it.
    fn dismiss(
        &mut self,
        draft: &mut Draft,
        address: &Address,
        role: &str,
        after: Vec<StepId>,
    ) -> Option<StepId>;

    /// The steps after which keelctl itself may call the Kubernetes API.
    fn caller_ready(&self) -> Vec<StepId>;
}

/// Admits the role that the file names, or else `stack_role`, which the group's own stack has.
pub fn admit_group(
    inputs: Inputs,
    draft: &mut Draft,
    access: &mut dyn NodeAccess,
    group: &GroupModel,
    stack_role: Option<Input>,
) -> Option<StepId> {
    let named = inputs.seen.references.role_of(&group.role_source).cloned().map(Input::Known);
    let role = named.or(stack_role).filter(|_| !group.is_managed())?;
    access.admit(draft, &inputs.address(&group.name).join("access"), &role, group.is_windows())
}
