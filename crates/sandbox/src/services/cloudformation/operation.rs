//! A stack's state machine. Each status that is in progress is a phase of one of two sorts: it
//! brings the resources in line with the definition, or it deletes some of them.

use std::sync::Arc;

use super::resources::lambda::ALARM;
use super::state::Status::*;
use super::state::{Cause, Definition, OnFailure, Operation, Stack, Status, Task};
use super::template::unknown::UNKNOWN;
use super::{diff, execution, exports, policy, tasks};
use crate::error::{Result, invalid};
use crate::faults::Verb;
use crate::fields::Fields;
use crate::world::Cx;

const PHASE_SECONDS: u32 = 2;

fn enter<'a>(
    cx: &mut Cx,
    stack: &'a mut Stack,
    status: Status,
    reason: Option<String>,
) -> &'a mut Operation {
    let operation = Operation {
        begins: cx.clock.after(PHASE_SECONDS),
        former: stack.status,
        ..Operation::default()
    };
    stack.set_status(cx, status, reason);
    stack.operation.insert(operation)
}

fn user_initiated() -> Option<String> {
    Some("User Initiated".to_owned())
}

impl Stack {
    pub fn check_updatable(&self) -> Result<()> {
        if !matches!(
            self.status,
            CreateComplete
                | UpdateComplete
                | UpdateRollbackComplete
                | CreateFailed
                | UpdateFailed
                | ImportComplete
                | ImportRollbackComplete
        ) {
            invalid!("Stack:{} is in {} state and can not be updated.", self.id, self.status);
        }
        Ok(())
    }

    /// Starts a creation, or an update of a stack that has been created.
    pub fn deploy(&mut self, cx: &mut Cx, definition: Arc<Definition>, cause: Cause) {
        let previous = std::mem::replace(&mut self.definition, definition);
        self.cause = cause;
        if self.status == ReviewInProgress {
            enter(cx, self, CreateInProgress, user_initiated());
            return;
        }
        // After a failure that was not rolled back, the last good definition is older, or none.
        if !matches!(self.status, CreateFailed | UpdateFailed) {
            self.stable = Some(previous);
        }
        self.updated = Some(cx.clock.now);
        enter(cx, self, UpdateInProgress, user_initiated());
    }

    pub fn delete(&mut self, cx: &mut Cx, cause: Cause) -> &mut Operation {
        if let Some(mut interrupted) = self.operation.take() {
            tasks::cancel_all(cx, self, &mut interrupted);
            execution::finish(cx, self, false);
        }
        self.cause = cause;
        self.deleted = Some(cx.clock.now);
        enter(cx, self, DeleteInProgress, user_initiated())
    }

    pub fn cancel(&mut self) {
        if let Some(operation) = self.operation.as_mut().filter(|_| self.status == UpdateInProgress)
        {
            operation.abort = user_initiated();
            self.cause.on_failure = OnFailure::Rollback;
        }
    }

    /// Returns to the last good definition. A stack that never had one loses its resources.
    pub fn roll_back(&mut self, cx: &mut Cx, reason: Option<String>) -> &mut Operation {
        let Some(stable) = self.stable.clone() else {
            return enter(cx, self, RollbackInProgress, reason);
        };
        self.definition = stable;
        enter(cx, self, UpdateRollbackInProgress, reason)
    }
}

/// Does what is due in the stack's operation, and says whether there was anything.
pub fn step(cx: &mut Cx, stack: &mut Stack) -> bool {
    let Some(mut operation) =
        stack.operation.take_if(|operation| cx.clock.reached(operation.begins))
    else {
        return false;
    };
    let beginning = !std::mem::replace(&mut operation.begun, true);
    if beginning && let Err(error) = begin(cx, stack, &mut operation) {
        operation.abort = Some(error.message);
    }
    let progress = tasks::run(cx, stack, &mut operation);
    if progress || tasks::any_running(&operation) {
        stack.operation = Some(operation);
        return progress || beginning;
    }
    end(cx, stack, operation);
    true
}

fn begin(cx: &mut Cx, stack: &mut Stack, operation: &mut Operation) -> Result<()> {
    let definition = Arc::clone(&stack.definition);
    let keys: Vec<String> = match stack.status {
        CreateInProgress | UpdateInProgress => {
            if let (Some(body), Some(stable)) = (&stack.policy, &stack.stable) {
                let before = Stack { definition: stable.clone(), ..stack.sketch() };
                policy::check(body, &diff::changes(cx, &before, &definition)?)?;
            }
            for trigger in definition.rollback.list("RollbackTriggers") {
                let arn = trigger.text_or("Arn", "");
                let name = arn.split_once(":alarm:").unwrap_or_default().1;
                if cx.inert.get(ALARM, name).is_none() {
                    invalid!("The following rollback trigger does not exist: [{arn}]");
                }
            }
            let imports = exports::imports(cx, stack)?;
            stack.imports.extend(imports);
            exports::check(
                cx,
                stack,
                &exports::outputs(&stack.scope(cx, &definition), &definition.template)?,
            )?;
            definition.graph.keys().cloned().collect()
        }
        UpdateRollbackInProgress => {
            restore_replaced(cx, stack);
            definition.graph.keys().cloned().collect()
        }
        UpdateCompleteCleanupInProgress | UpdateRollbackCompleteCleanupInProgress => stack
            .resources
            .keys()
            .filter(|key| !definition.graph.contains_key(*key))
            .cloned()
            .collect(),
        _ => {
            exports::check(cx, stack, &[])?;
            exports::publish(cx, stack, Vec::new());
            stack.resources.keys().cloned().collect()
        }
    };
    operation.tasks = keys.into_iter().map(|key| (key, Task::Waiting)).collect();
    Ok(())
}

/// Puts each replaced resource back in its place, and leaves its successor to the cleanup.
fn restore_replaced(cx: &mut Cx, stack: &mut Stack) {
    let replaced = stack
        .resources
        .iter()
        .filter(|(key, resource)| **key != resource.logical_id && !resource.fresh);
    let replaced: Vec<_> =
        replaced.map(|(key, resource)| (key.clone(), resource.logical_id.clone())).collect();
    for (key, logical_id) in replaced {
        if let [Some(old), Some(new)] = stack.resources.get_disjoint_mut([&key, &logical_id]) {
            std::mem::swap(old, new);
            stack.set_resource_status(cx, &logical_id, UpdateComplete, None);
        }
    }
}

fn summary(operation: &Operation) -> Option<String> {
    let sentences = [(Verb::Create, "create"), (Verb::Update, "update"), (Verb::Delete, "delete")]
        .map(|(verb, word)| {
            let ids: Vec<_> = operation
                .failed
                .iter()
                .filter(|(at, _)| *at == verb)
                .map(|(_, id)| id.as_str())
                .collect();
            (!ids.is_empty()).then(|| {
                format!("The following resource(s) failed to {word}: [{}]. ", ids.join(", "))
            })
        });
    let blamed: String = sentences.into_iter().flatten().collect();
    operation.abort.clone().or((!blamed.is_empty()).then_some(blamed))
}

fn publish_outputs(cx: &mut Cx, stack: &mut Stack) -> Result<()> {
    let outputs =
        exports::outputs(&stack.scope(cx, &stack.definition), &stack.definition.template)?;
    if let Some(output) = outputs.iter().find(|output| output.output_value == UNKNOWN) {
        invalid!("Unable to retrieve the attribute that output {} refers to", output.output_key);
    }
    exports::check(cx, stack, &outputs)?;
    stack.imports = exports::imports(cx, stack)?;
    exports::publish(cx, stack, outputs);
    Ok(())
}

fn end(cx: &mut Cx, stack: &mut Stack, operation: Operation) {
    let mut failure = summary(&operation);
    if matches!(stack.status, CreateInProgress | UpdateInProgress) {
        failure = failure.or_else(|| {
            let error = publish_outputs(cx, stack).err()?;
            // AWS may say this once the resources are configured, and so before an output fails.
            let progress = "Eventual consistency check initiated".to_owned();
            stack.set_status(cx, stack.status, Some(progress));
            Some(error.message)
        });
        execution::finish(cx, stack, failure.is_none());
    }
    match (stack.status, failure, stack.cause.on_failure) {
        (CreateInProgress, None, _) => rest(cx, stack, CreateComplete, None),
        (CreateInProgress, reason, OnFailure::DoNothing) => {
            stack.set_status(cx, CreateFailed, reason)
        }
        (CreateInProgress, Some(reason), OnFailure::Delete) => {
            stack.deleted = Some(cx.clock.now);
            enter(
                cx,
                stack,
                DeleteInProgress,
                Some(format!("{}. Delete requested by user.", reason.trim_end_matches(['.', ' ']))),
            );
        }
        (CreateInProgress, Some(reason), OnFailure::Rollback) => {
            stack.roll_back(
                cx,
                Some(format!(
                    "{}. Rollback requested by user.",
                    reason.trim_end_matches(['.', ' '])
                )),
            );
        }
        (UpdateInProgress, None, _) => {
            enter(cx, stack, UpdateCompleteCleanupInProgress, None);
        }
        (UpdateInProgress, reason, OnFailure::DoNothing) => {
            stack.set_status(cx, UpdateFailed, reason)
        }
        (UpdateInProgress, reason, _) => {
            stack.roll_back(cx, reason);
        }
        (UpdateRollbackInProgress, None, _) => {
            // The outputs from before the update still stand if these cannot.
            publish_outputs(cx, stack).ok();
            enter(cx, stack, UpdateRollbackCompleteCleanupInProgress, None);
        }
        (UpdateRollbackInProgress, reason, _) => stack.set_status(cx, UpdateRollbackFailed, reason),
        (
            cleanup @ (UpdateCompleteCleanupInProgress | UpdateRollbackCompleteCleanupInProgress),
            failure,
            _,
        ) => {
            // What a cleanup cannot delete is no longer the stack's.
            stack.resources.retain(|key, _| stack.definition.graph.contains_key(key));
            let status = if cleanup == UpdateCompleteCleanupInProgress {
                UpdateComplete
            } else {
                UpdateRollbackComplete
            };
            rest(
                cx,
                stack,
                status,
                failure.map(|_| {
                    "Update successful. One or more resources could not be deleted.".to_owned()
                }),
            );
        }
        (RollbackInProgress, None, _) => {
            stack.imports.clear();
            stack.set_status(cx, RollbackComplete, None);
        }
        (RollbackInProgress, reason, _) => stack.set_status(cx, RollbackFailed, reason),
        (_, Some(reason), _) if operation.abort.is_some() => {
            stack.deleted = None;
            stack.set_status(cx, operation.former, Some(format!("Delete canceled. {reason}")));
        }
        (_, reason @ Some(_), _) => stack.set_status(cx, DeleteFailed, reason),
        (_, None, _) => {
            cx.cfn.change_sets.retain(|_, set| set.root_stack_id != stack.id);
            stack.set_status(cx, DeleteComplete, None);
        }
    }
}

/// Leaves the stack in a status from which it can be updated.
fn rest(cx: &mut Cx, stack: &mut Stack, status: Status, reason: Option<String>) {
    stack.stable = None;
    stack.resources.values_mut().for_each(|resource| resource.fresh = false);
    stack.set_status(cx, status, reason);
}
