//! The actions that read stacks.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::state::{OnFailure, Resource, Stack, Status};
use super::template::describe_parameters;
use super::{change_set, drift};
use crate::clock::Time;
use crate::error::{ApiError, Result, invalid};
use crate::fields::{Fields, page, tag_list};
use crate::world::Cx;

const PAGE: usize = 100;

fn newest_first<'a>(stacks: impl Iterator<Item = &'a Stack>) -> Vec<&'a Stack> {
    let mut stacks: Vec<_> = stacks.collect();
    stacks.sort_by_key(|stack| Reverse(stack.created));
    stacks
}

fn summary(cx: &Cx, stack: &Stack) -> Value {
    let cause = &stack.cause;
    let last = (!cause.kind.is_empty())
        .then(|| json!([{"OperationType": cause.kind, "OperationId": cause.id}]));
    json!({
        "StackId": stack.id, "StackName": stack.name, "StackStatus": stack.status, "StackStatusReason": stack.reason,
        "CreationTime": stack.created.iso(), "LastUpdatedTime": stack.updated.map(Time::iso),
        "DeletionTime": stack.deleted.map(Time::iso), "ParentId": stack.parent_id, "RootId": stack.root_id,
        "DriftInformation": drift::information(cx, stack), "LastOperations": last,
    })
}

fn detail(cx: &Cx, stack: &Stack, is_named: bool) -> Value {
    let (mut described, definition) = (summary(cx, stack), &stack.definition);
    let more = json!({
        "Description": definition.template.text("Description"), "ChangeSetId": stack.cause.change_set_id,
        "Parameters": describe_parameters(&definition.parameters), "Tags": tag_list(&definition.tags),
        "Outputs": (!stack.outputs.is_empty()).then_some(&stack.outputs),
        "Capabilities": (!definition.capabilities.is_empty()).then_some(&definition.capabilities),
        "RoleARN": definition.role_arn, "RollbackConfiguration": definition.rollback, "NotificationARNs": definition.notification_arns,
        "DisableRollback": stack.cause.on_failure == OnFailure::DoNothing,
        // AWS leaves this out of a listing.
        "EnableTerminationProtection": is_named.then_some(stack.protected),
    });
    more.entries().for_each(|(key, value)| described.set(key, value.clone()));
    described
}

pub fn stacks(cx: &mut Cx, input: &Value) -> Result<Value> {
    let is_named = input.text("StackName").is_some();
    let all = match input.text("StackName") {
        Some(name) => vec![cx.cfn.stack(&name)?],
        None => newest_first(cx.cfn.live()),
    };
    let (stacks, next) = page(all, input.text("NextToken"), PAGE)?;
    Ok(
        json!({"Stacks": stacks.iter().map(|stack| detail(cx, stack, is_named)).collect::<Value>(), "NextToken": next}),
    )
}

pub fn summaries(cx: &mut Cx, input: &Value) -> Result<Value> {
    let filter = input.texts("StackStatusFilter");
    let all = cx
        .cfn
        .stacks
        .values()
        .filter(|stack| filter.is_empty() || filter.contains(&stack.status.to_string()));
    let (stacks, next) = page(newest_first(all), input.text("NextToken"), PAGE)?;
    let summaries = stacks.iter().map(|stack| {
        let mut summary = summary(cx, stack);
        summary.set("TemplateDescription", stack.definition.template.text("Description"));
        summary
    });
    Ok(json!({"StackSummaries": summaries.collect::<Value>(), "NextToken": next}))
}

pub fn events(cx: &mut Cx, input: &Value) -> Result<Value> {
    let name = input.need("StackName")?;
    let Some(stack) = cx.cfn.find(&name) else { invalid!("Stack [{name}] does not exist") };
    // The token counts from the oldest event, so that new ones do not shift the pages.
    let end = input.text("NextToken").map_or(Some(stack.events.len()), |token| token.parse().ok());
    let older = end
        .and_then(|end| stack.events.get(..end))
        .ok_or_else(|| ApiError::validation("Invalid NextToken"))?;
    let events = older.iter().rev().take(PAGE).map(|event| {
        let mut event = json!(event);
        event.set("StackId", stack.id.as_str());
        event.set("StackName", stack.name.as_str());
        event
    });
    Ok(
        json!({"StackEvents": events.collect::<Value>(), "NextToken": (older.len() > PAGE).then(|| older.len() - PAGE)}),
    )
}

fn sorted(stack: &Stack) -> Vec<&Resource> {
    let mut all: Vec<_> = stack.current().chain(&stack.departed).collect();
    all.sort_by_key(|resource| &resource.logical_id);
    all
}

fn resource_row(stack: &Stack, resource: &Resource) -> Value {
    json!({
        "StackId": stack.id, "StackName": stack.name, "LogicalResourceId": resource.logical_id,
        "PhysicalResourceId": resource.physical_id, "ResourceType": resource.kind,
        "ResourceStatus": resource.status, "ResourceStatusReason": resource.reason,
        "Timestamp": resource.updated.iso(), "LastUpdatedTimestamp": resource.updated.iso(),
    })
}

pub fn resource_summaries(cx: &mut Cx, input: &Value) -> Result<Value> {
    let stack = cx.cfn.stack(&input.need("StackName")?)?;
    let (rows, next) = page(sorted(stack), input.text("NextToken"), PAGE)?;
    Ok(
        json!({"StackResourceSummaries": rows.iter().map(|r| resource_row(stack, r)).collect::<Value>(), "NextToken": next}),
    )
}

pub fn resources(cx: &mut Cx, input: &Value) -> Result<Value> {
    let stack = match input.text("PhysicalResourceId") {
        Some(id) => {
            let owner = cx
                .cfn
                .live()
                .find(|stack| stack.current().any(|r| r.physical_id.as_ref() == Some(&id)));
            owner.ok_or_else(|| ApiError::validation(format!("Stack for {id} does not exist")))?
        }
        None => cx.cfn.stack(&input.need("StackName")?)?,
    };
    let only = input.text("LogicalResourceId");
    let rows =
        sorted(stack).into_iter().filter(|r| only.as_ref().is_none_or(|id| *id == r.logical_id));
    Ok(
        json!({"StackResources": rows.take(PAGE).map(|r| resource_row(stack, r)).collect::<Value>()}),
    )
}

pub fn resource(cx: &mut Cx, input: &Value) -> Result<Value> {
    let (stack, id) = (cx.cfn.stack(&input.need("StackName")?)?, input.need("LogicalResourceId")?);
    let Some(resource) = sorted(stack).into_iter().find(|resource| resource.logical_id == id)
    else {
        invalid!("Resource {id} does not exist for stack {}", stack.name);
    };
    let mut row = resource_row(stack, resource);
    row.set("Metadata", (!resource.metadata.is_null()).then(|| resource.metadata.to_string()));
    Ok(json!({"StackResourceDetail": row}))
}

pub fn template(cx: &mut Cx, input: &Value) -> Result<Value> {
    let definition = if input.has("ChangeSetName") {
        &change_set::find(cx, input)?.definition
    } else {
        let stack = cx.cfn.stack(&input.need("StackName")?)?;
        if stack.status == Status::ReviewInProgress {
            return Ok(json!({"TemplateBody": "", "StagesAvailable": []}));
        }
        &stack.definition
    };
    let processed = definition.template.has("Transform") && input["TemplateStage"] != "Original";
    let body = if processed { definition.template.to_string() } else { definition.body.clone() };
    // AWS mangles the text on its way out. The stack itself has what was sent.
    Ok(
        json!({"TemplateBody": body.replace(|c: char| !c.is_ascii(), "?"), "StagesAvailable": ["Original", "Processed"]}),
    )
}

/// Of a stack's template. The AWS CLI asks it before an update.
pub fn template_summary(cx: &mut Cx, input: &Value) -> Result<Value> {
    let template = &cx.cfn.stack(&input.need("StackName")?)?.definition.template;
    let declare = |(key, it): (&String, &Value)| json!({"ParameterKey": key, "ParameterType": it["Type"], "NoEcho": it.is("NoEcho")});
    Ok(json!({"Parameters": template["Parameters"].entries().map(declare).collect::<Value>()}))
}
