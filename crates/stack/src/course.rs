//! The way forward from each state that a stack can be in.

use keelctl_plan::{Action, Address, Change, Draft, Plan, Refusal, Section, Shown};

use crate::{LiveStack, Phase, Recovery, StackOp};

/// How a stack gets to a desired template.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Course {
    /// There is none, or only an empty shell.
    Create,
    /// What is there can only be deleted, so it is deleted and made again.
    Recreate,
    /// It takes an update.
    Update,
    /// It must come to rest first: see [`plan_rest`].
    Rest,
}

impl Course {
    /// The course for a stack, or for none.
    pub fn of(stack: Option<&LiveStack>) -> Self {
        let unfinished = stack.and_then(|stack| stack.unfinished.as_ref());
        match stack.map(|stack| stack.status.phase()) {
            _ if stack.is_some_and(|stack| stack.is_retried) => Course::Update,
            Some(Phase::UpdateFailed) if unfinished.is_some_and(|it| !it.was_ever_stable) => {
                Course::Recreate
            }
            None | Some(Phase::Shell | Phase::Deleted) => Course::Create,
            Some(Phase::NeverCreated | Phase::DeleteFailed) => Course::Recreate,
            Some(Phase::Stable) => Course::Update,
            Some(Phase::Busy | Phase::UpdateFailed | Phase::RollbackFailed | Phase::Unknown) => {
                Course::Rest
            }
        }
    }
}

/// Plans bringing `stack` to rest. What it holds then is not known yet, so the plan is partial.
/// `skip` names the resources that a continued rollback leaves as they are.
pub fn plan_rest<Op: From<StackOp>>(
    plan: &mut Plan<Op>,
    section: &mut Section,
    address: &Address,
    stack: &LiveStack,
    skip: &[String],
) {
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
            section.refusals.push(Refusal::new(
                address,
                format!(
                    "stack {} is {}, from which no safe way is known",
                    stack.name, stack.status
                ),
                "Repair or delete the stack in CloudFormation, then run this again.",
            ));
            return;
        }
    };
    let mut change = Change::new(address.clone(), Action::Wait)
        .note(format!("stack {} is {}: first {first}", stack.name, stack.status));
    change.notes.extend(
        skip.iter().map(|id| format!("{id} is skipped, and then differs from the template")),
    );
    let undone = stack.unfinished.iter().flat_map(|unfinished| &unfinished.made);
    change.destroys.extend(undone.filter_map(|resource| resource.loss(&stack.name)));
    section.changes.push(change);
    plan.add_step(&section.target, format!("{verb} stack {}", stack.name), [], op);
}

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
