//! Stack refactoring: resources get another logical ID or stack, and nothing else may change.

use std::sync::Arc;

use serde_json::{Value, json};

use super::lookup::with_stack;
use super::state::{Cause, Definition, Mapping, Refactor, STACK_TYPE, Stack, Status};
use super::{diff, execution};
use crate::error::{ApiError, Result, invalid};
use crate::fields::{Fields, same};
use crate::world::Cx;

const CREATE_SECONDS: u32 = 5;

pub fn create(cx: &mut Cx, input: &Value) -> Result<Value> {
    if input.is("EnableStackCreation") {
        invalid!("The sandbox does not implement EnableStackCreation");
    }
    if !(1..=5).contains(&input.list("StackDefinitions").len()) {
        invalid!("A stack refactor takes between 1 and 5 stack definitions");
    }
    let place = |it: &Value| -> Result<_> {
        Ok((cx.cfn.stack(&it.need("StackName")?)?.id.clone(), it.need("LogicalResourceId")?))
    };
    let mapping =
        |it: &Value| Ok(Mapping { from: place(&it["Source"])?, to: place(&it["Destination"])? });
    let mappings =
        input.list("ResourceMappings").iter().map(mapping).collect::<Result<Vec<_>>>()?;
    let (stacks, failure) = match plan(cx, input, &mappings) {
        Ok(stacks) => (stacks, None),
        Err(error) => (Vec::new(), Some(error.message)),
    };
    let (id, ready) = (cx.ids.uuid(), cx.clock.after(CREATE_SECONDS));
    cx.cfn
        .refactors
        .insert(id.clone(), Refactor { mappings, stacks, failure, ready, is_executed: false });
    Ok(json!({"StackRefactorId": id}))
}

/// The stack with the resources that it has once `mappings` are carried out.
fn rearranged(cx: &Cx, stack: &Stack, mappings: &[Mapping]) -> Result<Stack> {
    let mut after = stack.sketch();
    after
        .resources
        .retain(|id, _| mappings.iter().all(|it| (&it.from.0, &it.from.1) != (&stack.id, id)));
    for Mapping { from, to } in mappings.iter().filter(|it| it.to.0 == stack.id) {
        let Some(mut resource) = cx.cfn.stack(&from.0)?.resources.get(&from.1).cloned() else {
            invalid!("Resource {} does not exist in stack {}", from.1, from.0);
        };
        resource.logical_id.clone_from(&to.1);
        if resource.kind == STACK_TYPE && from.0 != to.0 {
            invalid!("The sandbox does not move a nested stack to another parent");
        }
        if after.resources.insert(to.1.clone(), resource).is_some() {
            invalid!("Resource {} already exists in stack {}", to.1, stack.id);
        }
    }
    Ok(after)
}

/// Each stack's ID, its last operation and its new definition.
fn plan(
    cx: &Cx,
    input: &Value,
    mappings: &[Mapping],
) -> Result<Vec<(String, String, Arc<Definition>)>> {
    let mut stacks = Vec::new();
    for given in input.list("StackDefinitions") {
        let stack = cx.cfn.stack(&given.need("StackName")?)?;
        stack.check_updatable()?;
        if stack.policy.is_some() {
            invalid!("Stack Refactor does not support stacks with a stack policy: {}", stack.id);
        }
        let (old, after) = (&stack.definition, rearranged(cx, stack, mappings)?);
        let kept =
            old.parameters.keys().map(|key| json!({"ParameterKey": key, "UsePreviousValue": true}));
        let mut request = given.clone();
        request.set("Parameters", kept.collect::<Value>());
        request.set("Capabilities", old.capabilities.clone());
        let definition = Definition::read(cx, &after, &request)?;
        for section in ["Parameters", "Conditions", "Mappings"] {
            if !same(&old.template[section], &definition.template[section]) {
                invalid!("The {section} of stack {} cannot change in a refactor", stack.name);
            }
        }
        // A resource takes the tags of its new stack, and AWS compares values, not expressions.
        let is_real = |it: &&super::state::Change| {
            it.details.is_empty()
                || it.details.iter().any(|it| it.attribute != "Tags" && it.certain)
        };
        if let Some(change) = diff::changes(cx, &after, &definition)?.iter().find(is_real) {
            invalid!(
                "Resource {} in stack {} does not match its present state. A refactor cannot create, delete or modify a resource.",
                change.logical_id,
                stack.name
            );
        }
        stacks.push((stack.id.clone(), stack.cause.id.clone(), Arc::new(definition)));
    }
    let mut named = mappings.iter().flat_map(|it| [&it.from.0, &it.to.0]);
    match named.find(|id| stacks.iter().all(|it| it.0 != **id)) {
        Some(id) => invalid!("Stack {id} is in a resource mapping, but has no stack definition"),
        None => Ok(stacks),
    }
}

fn find<'a>(cx: &'a Cx, input: &Value) -> Result<&'a Refactor> {
    let id = input.need("StackRefactorId")?;
    let missing = format!("Stack refactor {id} does not exist");
    cx.cfn
        .refactors
        .get(&id)
        .ok_or_else(|| ApiError::new("StackRefactorNotFoundException", missing).status(404))
}

fn statuses(cx: &Cx, refactor: &Refactor) -> (&'static str, &'static str) {
    let stacks = || refactor.stacks.iter().filter_map(|it| Some((cx.cfn.find(&it.0)?, &it.1)));
    let execution = match refactor.is_executed {
        _ if !cx.clock.reached(refactor.ready) => return ("CREATE_IN_PROGRESS", "UNAVAILABLE"),
        _ if refactor.failure.is_some() => return ("CREATE_FAILED", "UNAVAILABLE"),
        false if stacks().any(|(stack, last)| stack.cause.id != *last) => "OBSOLETE",
        false => "AVAILABLE",
        true if stacks().any(|(stack, _)| stack.operation.is_some()) => "EXECUTE_IN_PROGRESS",
        true if stacks().all(|(stack, _)| stack.status == Status::UpdateComplete) => {
            "EXECUTE_COMPLETE"
        }
        true => "EXECUTE_FAILED",
    };
    ("CREATE_COMPLETE", execution)
}

pub fn describe(cx: &mut Cx, input: &Value) -> Result<Value> {
    let refactor = find(cx, input)?;
    let (status, execution) = statuses(cx, refactor);
    Ok(json!({
        "StackRefactorId": input["StackRefactorId"], "Status": status, "ExecutionStatus": execution,
        "StatusReason": refactor.failure.as_ref().filter(|_| status == "CREATE_FAILED"),
        "StackIds": refactor.stacks.iter().map(|it| &*it.0).collect::<Value>(),
    }))
}

pub fn actions(cx: &mut Cx, input: &Value) -> Result<Value> {
    let place =
        |(stack, id): &(String, String)| json!({"StackName": stack, "LogicalResourceId": id});
    let actions = find(cx, input)?.mappings.iter().map(|it| {
        let mapping = json!({"Source": place(&it.from), "Destination": place(&it.to)});
        json!({"Action": "MOVE", "Entity": "RESOURCE", "Detection": "MANUAL", "ResourceMapping": mapping})
    });
    Ok(json!({"StackRefactorActions": actions.collect::<Value>()}))
}

/// The resources move at once. An update of each stack then gives them its tags, and its outputs.
pub fn execute(cx: &mut Cx, input: &Value) -> Result<Value> {
    let refactor = find(cx, input)?;
    let (_, execution) = statuses(cx, refactor);
    if execution != "AVAILABLE" {
        invalid!(
            "The stack refactor cannot be executed in its current execution status of [{execution}]"
        );
    }
    let mut due = Vec::new();
    for (id, _, definition) in &refactor.stacks {
        let after = rearranged(cx, cx.cfn.stack(id)?, &refactor.mappings)?;
        due.push((id.clone(), after.resources, definition.clone()));
    }
    for (id, resources, definition) in due {
        let cause =
            Cause { id: cx.ids.uuid(), kind: "UPDATE_STACK".to_owned(), ..Cause::default() };
        with_stack(cx, &id, |cx, stack| {
            execution::make_obsolete(cx, stack);
            (stack.resources, stack.definition) = (resources, definition.clone());
            stack.deploy(cx, definition, cause);
            Ok(())
        })?;
    }
    let own = cx.cfn.refactors.get_mut(&input.need("StackRefactorId")?);
    own.into_iter().for_each(|it| it.is_executed = true);
    Ok(json!({}))
}
