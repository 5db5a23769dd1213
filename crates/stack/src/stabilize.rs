//! Planning a stack's way back to a state in which it takes updates.

use keelctl_plan::{Action, Address, Change, Draft, Shown};

use crate::{LiveStack, Phase, Recovery, StackOp};

/// Plans bringing `stack` to rest. What it holds then is not known yet, so the plan is partial.
/// `skip` names the resources that a continued rollback leaves as they are.
pub fn plan_stabilization<Op: From<StackOp>>(
    draft: &mut Draft<Op>,
    address: &Address,
    stack: &LiveStack,
    skip: &[String],
) -> Option<Shown> {
    let recover =
        |how| StackOp::Recover { stack: stack.reference(), how, role: stack.role.clone() };
    let (verb, first, op) = match stack.status.phase() {
        Phase::Busy => ("wait for", "wait for it to end", StackOp::Follow(stack.reference())),
        Phase::UpdateFailed => {
            ("roll back", "roll the failed update back", recover(Recovery::RollBack))
        }
        Phase::RollbackFailed => (
            "roll back",
            "finish the rollback",
            recover(Recovery::ContinueRollback { skip: skip.to_vec() }),
        ),
        _ => {
            draft.refuse(
                address,
                format!(
                    "stack {} is {}, from which no safe way is known",
                    stack.name, stack.status
                ),
                "Repair or delete the stack in CloudFormation, then run this again.",
            );
            return None;
        }
    };
    let mut change = Change::new(address.clone(), Action::Wait)
        .note(format!("stack {} is {}: first {first}", stack.name, stack.status));
    change.notes.extend(
        skip.iter().map(|id| format!("{id} is skipped, and then differs from the template")),
    );
    let undone = stack.unfinished.iter().flat_map(|unfinished| &unfinished.made);
    change.destroys.extend(undone.filter_map(|resource| resource.loss(&stack.name)));
    let shown = draft.show(change);
    draft.step(shown, format!("{verb} stack {}", stack.name), [], op);
    Some(shown)
}
