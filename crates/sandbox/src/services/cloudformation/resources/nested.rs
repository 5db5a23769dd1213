//! Nested stacks.

use std::sync::Arc;

use serde_json::{Value, json};

use super::handler::{BASE, Job, Kind};
use crate::clock::Time;
use crate::error::{Result, invalid};
use crate::faults::Verb;
use crate::fields::{Fields, tag_list};
use crate::services::cloudformation::lookup::with_stack;
use crate::services::cloudformation::state::{
    Cause, Definition, OnFailure, STACK_TYPE, Stack, Status,
};
use crate::world::Cx;

/// AWS limits a hierarchy's size. A limit on depth also stops a template that nests itself.
const DEEPEST: usize = 8;

pub static KINDS: &[Kind] = &[Kind {
    name: STACK_TYPE,
    properties: "TemplateURL! Parameters{ NotificationARNs[ TimeoutInMinutes Tags[",
    drift: None,
    create,
    update,
    delete: |cx, job| {
        with_stack(cx, job.id, |cx, child| {
            if !matches!(child.status, Status::DeleteInProgress | Status::DeleteComplete) {
                child.delete(cx, cause(job, "DELETE_STACK", OnFailure::Rollback));
            }
            Ok(())
        })
    },
    poll,
    read: |cx, id, _| {
        let outputs = cx.cfn.stack(id)?.outputs.iter();
        Ok(outputs
            .map(|output| (format!("Outputs.{}", output.output_key), output.output_value.clone()))
            .collect())
    },
    ..BASE
}];

pub fn check_depth(ancestors: usize) -> Result<()> {
    if ancestors >= DEEPEST {
        invalid!("Stacks in the sandbox can be nested at most {DEEPEST} deep");
    }
    Ok(())
}

/// The resource's properties as a request to create or update a stack.
pub fn request(properties: &Value, parent: &Definition) -> Value {
    let given = properties.tags("Parameters").into_iter();
    let parameters: Value =
        given.map(|(key, value)| json!({"ParameterKey": key, "ParameterValue": value})).collect();
    json!({
        "TemplateURL": properties["TemplateURL"], "Parameters": parameters, "Tags": tag_list(&properties.tags("Tags")),
        "Capabilities": parent.capabilities, "NotificationARNs": properties["NotificationARNs"],
    })
}

fn cause(job: &Job, kind: &str, on_failure: OnFailure) -> Cause {
    Cause { kind: kind.to_owned(), change_set_id: None, on_failure, ..job.stack.cause.clone() }
}

fn definition(cx: &Cx, child: &Stack, job: &Job) -> Result<Arc<Definition>> {
    let definition = Definition::read(cx, child, &request(job.new, &job.stack.definition))?;
    definition.check_capabilities(true)?;
    Ok(Arc::new(definition))
}

fn create(cx: &mut Cx, job: &Job) -> Result<String> {
    let ancestors =
        std::iter::successors(Some(job.stack), |stack| cx.cfn.find(stack.parent_id.as_ref()?));
    check_depth(ancestors.count() - 1)?;
    let name = job.name(cx, "", 128);
    let mut child = Stack {
        parent_id: Some(job.stack.id.clone()),
        root_id: job.stack.root_id.clone().or_else(|| Some(job.stack.id.clone())),
        ..Stack::new(cx, &name)
    };
    let definition = definition(cx, &child, job)?;
    // A child that fails is left for its parent's rollback to delete.
    child.deploy(cx, definition, cause(job, "CREATE_STACK", OnFailure::DoNothing));
    let id = child.id.clone();
    cx.cfn.stacks.insert(id.clone(), child);
    Ok(id)
}

fn update(cx: &mut Cx, job: &Job) -> Result<()> {
    with_stack(cx, job.id, |cx, child| {
        let undoing = job.stack.status == Status::UpdateRollbackInProgress;
        match child.status {
            // It is undoing the update by itself, or has tried to.
            Status::UpdateRollbackInProgress
            | Status::UpdateRollbackCompleteCleanupInProgress
            | Status::UpdateRollbackFailed
                if undoing => {}
            Status::UpdateFailed if undoing => {
                child.roll_back(cx, None);
            }
            _ => {
                child.check_updatable()?;
                let definition = definition(cx, child, job)?;
                if !child.is_unchanged_by(cx, &definition) {
                    let on_failure =
                        if undoing { OnFailure::Rollback } else { job.stack.cause.on_failure };
                    child.deploy(cx, definition, cause(job, "UPDATE_STACK", on_failure));
                }
            }
        }
        Ok(())
    })
}

fn poll(cx: &mut Cx, id: &str, verb: Verb, since: Time) -> Result<bool> {
    let child = cx.cfn.stack(id)?;
    let untouched = child.updated != Some(since) && child.status != Status::UpdateRollbackFailed;
    let (succeeded, done) = match verb {
        _ if child.operation.is_some() => return Ok(false),
        Verb::Create => (child.status == Status::CreateComplete, "created"),
        Verb::Update => (child.status == Status::UpdateComplete || untouched, "updated"),
        Verb::Delete => (child.status == Status::DeleteComplete, "deleted"),
    };
    match &child.reason {
        _ if succeeded => Ok(true),
        Some(reason) if verb != Verb::Update => {
            invalid!("Embedded stack {id} was not successfully {done}: {reason}")
        }
        _ => invalid!(
            "Embedded stack {id} was not successfully {done}. Currently in {}.",
            child.status
        ),
    }
}
