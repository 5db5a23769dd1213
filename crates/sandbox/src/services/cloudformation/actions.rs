//! The actions that start or steer a stack's operations.

use std::sync::Arc;

use serde_json::{Value, json};

use super::execution;
use super::lookup::{check_name, with_stack};
use super::request::{NO_UPDATES, cause, check_retry, once};
use super::state::{Definition, Stack, Status};
use crate::error::{Result, invalid, refuse};
use crate::fields::Fields;
use crate::services::quotas::STACKS;
use crate::world::Cx;

pub fn create(cx: &mut Cx, input: &Value) -> Result<Value> {
    let name = input.need("StackName")?;
    check_name("stackName", &name)?;
    if input.has("OnFailure") && input.has("DisableRollback") {
        invalid!("You cannot specify both DisableRollback and OnFailure");
    }
    let cause = cause(cx, "CREATE_STACK", input)?;
    if let Some(stack) = cx.cfn.find(&name) {
        if cause
            .token
            .is_some_and(|token| stack.tokens.get(&token).is_some_and(|used| used == "CreateStack"))
        {
            return Ok(json!({"StackId": stack.id}));
        }
        refuse!("AlreadyExistsException", "Stack [{name}] already exists");
    }
    STACKS.check(cx, cx.cfn.live().count() + 1)?;
    let mut stack = Stack {
        protected: input.is("EnableTerminationProtection"),
        policy: super::policy::read(input)?,
        ..Stack::new(cx, &name)
    };
    let definition = Definition::read(cx, &stack, input)?;
    definition.check_capabilities(true)?;
    stack.tokens.extend(cause.token.clone().map(|token| (token, "CreateStack".to_owned())));
    stack.deploy(cx, Arc::new(definition), cause);
    let reply = json!({"StackId": stack.id, "OperationId": stack.cause.id});
    cx.cfn.stacks.insert(stack.id.clone(), stack);
    Ok(reply)
}

pub fn update(cx: &mut Cx, input: &Value) -> Result<Value> {
    once(cx, &input.need("StackName")?, "UpdateStack", input, |cx, stack| {
        let cause = cause(cx, "UPDATE_STACK", input)?;
        stack.check_updatable()?;
        check_retry(stack, &cause)?;
        let definition = Definition::read(cx, stack, input)?;
        definition.check_capabilities(true)?;
        if stack.is_unchanged_by(cx, &definition) {
            invalid!("{NO_UPDATES}");
        }
        execution::make_obsolete(cx, stack);
        stack.deploy(cx, Arc::new(definition), cause);
        Ok(())
    })
}

pub fn delete(cx: &mut Cx, input: &Value) -> Result<Value> {
    let name = input.need("StackName")?;
    if cx.cfn.find(&name).is_none() {
        return Ok(json!({}));
    }
    once(cx, &name, "DeleteStack", input, |cx, stack| {
        let (retain, force) =
            (input.texts("RetainResources"), input["DeletionMode"] == "FORCE_DELETE_STACK");
        if matches!(stack.status, Status::DeleteInProgress | Status::DeleteComplete) {
            return Ok(());
        }
        if stack.protected
            || stack
                .root_id
                .as_ref()
                .and_then(|root| cx.cfn.find(root))
                .is_some_and(|root| root.protected)
        {
            invalid!("Stack [{name}] cannot be deleted while TerminationProtection is enabled");
        }
        if stack.operation.is_some() && stack.status != Status::CreateInProgress {
            invalid!("Stack [{name}] cannot be deleted while in status {}", stack.status);
        }
        if (force || !retain.is_empty()) && stack.status != Status::DeleteFailed {
            invalid!(
                "Invalid operation on stack [{}]. When you delete a stack, specify which resources to retain, or force the deletion, only when the stack is in the DELETE_FAILED state.",
                stack.id
            );
        }
        if let Some(id) = retain.iter().find(|id| !stack.resources.contains_key(*id)) {
            invalid!(
                "The specified resources to retain must be in a valid state. Resource {id} is not."
            );
        }
        let cause = cause(cx, "DELETE_STACK", input)?;
        let deletion = stack.delete(cx, cause);
        (deletion.skip, deletion.force) = (retain, force);
        Ok(())
    })
}

pub fn cancel_update(cx: &mut Cx, input: &Value) -> Result<Value> {
    once(cx, &input.need("StackName")?, "CancelUpdateStack", input, |_, stack| {
        if stack.status != Status::UpdateInProgress {
            invalid!("CancelUpdateStack cannot be called from current stack status");
        }
        stack.cancel();
        Ok(())
    })
}

pub fn continue_rollback(cx: &mut Cx, input: &Value) -> Result<Value> {
    once(cx, &input.need("StackName")?, "ContinueUpdateRollback", input, |cx, stack| {
        if stack.status != Status::UpdateRollbackFailed {
            invalid!(
                "Stack {} is in {} state and ContinueUpdateRollback cannot be called from it",
                stack.id,
                stack.status
            );
        }
        if stack.parent_id.is_some() {
            invalid!("ContinueUpdateRollback cannot be invoked on child stacks");
        }
        let skip = input.texts("ResourcesToSkip");
        for entry in &skip {
            // A nested stack's resource is named STACK_NAME.LogicalId.
            let (owner, id) = match entry.split_once('.') {
                Some((child, id)) => (cx.cfn.find(child), id),
                None => (Some(&*stack), entry.as_str()),
            };
            if owner
                .and_then(|owner| owner.resources.get(id))
                .is_none_or(|resource| resource.status != Status::UpdateFailed)
            {
                invalid!(
                    "The resource {entry} cannot be skipped: only resources in UPDATE_FAILED state can be"
                );
            }
        }
        stack.cause = cause(cx, "CONTINUE_ROLLBACK", input)?;
        resume_rollback(cx, stack, &skip);
        Ok(())
    })
}

fn resume_rollback(cx: &mut Cx, stack: &mut Stack, skip: &[String]) {
    let stuck = |child: &&Stack| {
        child.parent_id.as_ref() == Some(&stack.id) && child.status == Status::UpdateRollbackFailed
    };
    for id in cx.cfn.live().filter(stuck).map(|child| child.id.clone()).collect::<Vec<_>>() {
        let resume = |cx: &mut Cx, child: &mut Stack| {
            child.cause = stack.cause.clone();
            resume_rollback(cx, child, skip);
            Ok(())
        };
        with_stack(cx, &id, resume).ok();
    }
    let prefix = if stack.parent_id.is_some() { format!("{}.", stack.name) } else { String::new() };
    let own =
        skip.iter().filter_map(|entry| entry.strip_prefix(&prefix)).map(str::to_owned).collect();
    stack.roll_back(cx, Some("User Initiated".to_owned())).skip = own;
}

pub fn roll_back(cx: &mut Cx, input: &Value) -> Result<Value> {
    once(cx, &input.need("StackName")?, "RollbackStack", input, |cx, stack| {
        if !matches!(stack.status, Status::CreateFailed | Status::UpdateFailed) {
            invalid!("RollbackStack cannot be called from current stack status {}", stack.status);
        }
        stack.cause = cause(cx, "ROLLBACK", input)?;
        execution::make_obsolete(cx, stack);
        stack.roll_back(cx, Some("User Initiated".to_owned()));
        Ok(())
    })
}

pub fn protect(cx: &mut Cx, input: &Value) -> Result<Value> {
    input.need("EnableTerminationProtection")?;
    with_stack(cx, &input.need("StackName")?, |_, stack| {
        if stack.parent_id.is_some() {
            invalid!(
                "Termination protection cannot be changed on a nested stack. Change it on the root stack."
            );
        }
        if matches!(stack.status, Status::DeleteInProgress | Status::DeleteComplete) {
            invalid!(
                "Termination protection cannot be changed on stack {} in state {}",
                stack.id,
                stack.status
            );
        }
        stack.protected = input.is("EnableTerminationProtection");
        Ok(json!({"StackId": stack.id}))
    })
}
