//! Putting back the termination protection of a cluster's stacks.
//!
//! keelctl protects each as it makes it, and lifts that just before it deletes one. A run that is
//! killed in between leaves a stack that lives on unprotected.

use futures::future::try_join_all;
use keelctl_plan::{Action, Change, Draft, Failure, FieldChange, Plan, Target};
use keelctl_stack::{StackOp, Stacks, stack_address};

use crate::Op;

/// Adds to the plan of the cluster at `target` a step for each stack that stays and has lost it.
pub async fn restore_protection(
    stacks: &Stacks,
    target: Target,
    plan: &mut Plan<Op>,
) -> Result<(), Failure> {
    let mut reads = Vec::new();
    for premise in plan.premises.iter().filter(|premise| premise.revision.is_some()) {
        let mut deletions = plan.steps.iter().filter_map(|step| step.op.deletion());
        if !deletions.any(|deletion| deletion.stack.name == premise.name) {
            reads.push(stacks.unprotected(&premise.name));
        }
    }
    let mut draft = Draft::new(target);
    for stack in try_join_all(reads).await?.into_iter().flatten() {
        let address = stack_address(&stack.name);
        if plan.changes().any(|change| change.address == address) {
            continue;
        }
        let field = FieldChange::new("terminationProtection", false, true);
        let shown = draft.show(Change::new(address, Action::Update).with_fields(vec![field]));
        let title = format!("protect stack {}", stack.name);
        let step = draft.step(shown, title, [], StackOp::Protect { stack, on: true });
        // It goes first, so that it cannot come between another step's lifting and deleting.
        plan.steps.iter_mut().for_each(|other| other.after.push(step.clone()));
    }
    plan.merge(draft.finish());
    plan.sort_steps();
    Ok(())
}
