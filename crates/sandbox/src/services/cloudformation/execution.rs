//! How a stack's operations change the execution status of its change sets.

use super::state::{Execution, Stack};
use crate::world::Cx;

pub fn mark(cx: &mut Cx, root_id: &str, execution: Execution) {
    cx.cfn
        .change_sets
        .values_mut()
        .filter(|set| set.root_id() == root_id)
        .for_each(|set| set.execution = execution);
}

/// Records the outcome of the change set behind a stack's operation, if there is one.
pub fn finish(cx: &mut Cx, stack: &Stack, succeeded: bool) {
    if let Some(id) = &stack.cause.change_set_id {
        mark(cx, id, if succeeded { Execution::ExecuteComplete } else { Execution::ExecuteFailed });
    }
}

pub fn make_obsolete(cx: &mut Cx, stack: &Stack) {
    let waiting = cx
        .cfn
        .change_sets
        .values_mut()
        .filter(|set| set.stack_id == stack.id && set.execution == Execution::Available);
    waiting.for_each(|set| set.execution = Execution::Obsolete);
}
