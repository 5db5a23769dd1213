//! Drift detection: a stack's resources against the other services' inventories.

use serde_json::{Value, json};

use super::state::{Detection, Drifted, Resource, Stack, Status};
use super::{diff, resources};
use crate::error::{Result, invalid};
use crate::fields::{Fields, display, page, page_size, same, tag_list};
use crate::services::item::Item;
use crate::world::Cx;

const DETECT_SECONDS: u32 = 10;
const DETECTIONS_KEPT: usize = 200;

fn latest<'a>(cx: &'a Cx, stack: &Stack) -> Option<&'a Detection> {
    cx.cfn
        .detections
        .values()
        .rfind(|detection| detection.stack_id == stack.id && cx.clock.reached(detection.done))
}

pub fn information(cx: &Cx, stack: &Stack) -> Value {
    let latest = latest(cx, stack);
    json!({
        "StackDriftStatus": latest.map_or("NOT_CHECKED", Detection::verdict),
        "LastCheckTimestamp": latest.map(|detection| detection.started.iso()),
    })
}

pub fn detect(cx: &mut Cx, input: &Value) -> Result<Value> {
    let stack = cx.cfn.stack(&input.need("StackName")?)?;
    if !matches!(
        stack.status,
        Status::CreateComplete
            | Status::UpdateComplete
            | Status::UpdateRollbackComplete
            | Status::UpdateRollbackFailed
            | Status::ImportComplete
            | Status::ImportRollbackComplete
    ) {
        invalid!(
            "Drift detection is not available for stack {} in state {}",
            stack.name,
            stack.status
        );
    }
    let (inventory, only) = (cx.inventory(), input.texts("LogicalResourceIds"));
    let asked =
        stack.current().filter(|resource| only.is_empty() || only.contains(&resource.logical_id));
    let (unchecked, checked): (Vec<_>, Vec<_>) =
        asked.partition(|it| cx.faults.fails_drift_detection(&stack.name, &it.logical_id));
    let resources =
        checked.into_iter().filter_map(|it| compare(cx, stack, it, &inventory)).collect();
    let detection = Detection {
        stack_id: stack.id.clone(),
        resources,
        unchecked: unchecked.into_iter().map(|it| it.logical_id.clone()).collect(),
        started: cx.clock.now,
        done: cx.clock.after(DETECT_SECONDS),
    };
    if cx.cfn.detections.len() == DETECTIONS_KEPT {
        cx.cfn.detections.shift_remove_index(0);
    }
    let id = cx.ids.uuid();
    cx.cfn.detections.insert(id.clone(), detection);
    Ok(json!({"StackDriftDetectionId": id}))
}

fn compare(cx: &Cx, stack: &Stack, resource: &Resource, inventory: &[Item]) -> Option<Value> {
    let watched = resources::kind(&resource.kind).ok()?.drift?;
    let live = inventory
        .iter()
        .find(|item| item.kind == resource.kind && Some(&item.id) == resource.physical_id.as_ref());
    let declared = diff::masked(
        cx,
        stack,
        &stack.definition,
        &resource.logical_id,
        json!({"Properties": resource.properties}),
    );
    let (mut expected, mut actual) = (json!({}), json!({}));
    // As on AWS, only what the template sets is compared.
    for (name, value) in declared["Properties"]
        .entries()
        .filter(|(name, value)| watched.split(' ').any(|w| w == *name) && **value != "****")
    {
        let found = live.map_or(&Value::Null, |item| &item.properties);
        if name == "Tags" {
            let mut tags = found.tags(name);
            tags.retain(|key, _| !key.starts_with("aws:"));
            expected.set(name, json!(resource.properties.tags(name)));
            actual.set(name, json!(tags));
        } else {
            expected.set(name, value.clone());
            actual.set(name, only_declared(&found[name], value));
        }
    }
    let differences =
        diff::differences(String::new(), &expected, &actual).into_iter().filter(|_| live.is_some());
    let differences: Vec<_> = differences
        .map(|(path, expected, actual)| {
            let kind = if expected.is_null() { "ADD" } else if actual.is_null() { "REMOVE" } else { "NOT_EQUAL" };
            json!({"PropertyPath": path, "ExpectedValue": display(expected), "ActualValue": display(actual), "DifferenceType": kind})
        })
        .collect();
    let status = match live {
        None => "DELETED",
        Some(_) if differences.is_empty() => "IN_SYNC",
        Some(_) => "MODIFIED",
    };
    Some(json!({
        "StackId": stack.id, "LogicalResourceId": resource.logical_id, "PhysicalResourceId": resource.physical_id,
        "ResourceType": resource.kind, "StackResourceDriftStatus": status, "Timestamp": cx.clock.now.iso(),
        "ExpectedProperties": expected.to_string(), "ActualProperties": live.map(|_| actual.to_string()),
        "PropertyDifferences": differences,
    }))
}

/// What a drift-aware change set finds. Tags that others added are none of its business.
pub fn live_states(cx: &Cx, stack: &Stack) -> Drifted {
    let inventory = cx.inventory();
    let state = |resource: &Resource| {
        let found = compare(cx, stack, resource, &inventory)?;
        let Some(actual) = found.text("ActualProperties") else {
            return Some((resource.logical_id.clone(), None));
        };
        let (actual, mut live) =
            (serde_json::from_str::<Value>(&actual).ok()?, resource.properties.clone());
        for (name, value) in actual.entries().filter(|(name, _)| *name != "Tags") {
            live.set(name, value.clone());
        }
        let (ours, mut tags) = (resource.properties.tags("Tags"), actual.tags("Tags"));
        tags.retain(|key, _| ours.contains_key(key));
        if actual.has("Tags") && tags != ours {
            live.set("Tags", if live["Tags"].is_array() { tag_list(&tags) } else { json!(tags) });
        }
        (!same(&live, &resource.properties)).then(|| (resource.logical_id.clone(), Some(live)))
    };
    stack.current().filter_map(state).collect()
}

fn only_declared(live: &Value, declared: &Value) -> Value {
    match declared {
        Value::Object(map) => {
            map.iter().map(|(key, value)| (key.clone(), only_declared(&live[key], value))).collect()
        }
        _ => live.clone(),
    }
}

pub fn status(cx: &mut Cx, input: &Value) -> Result<Value> {
    let id = input.need("StackDriftDetectionId")?;
    let Some(detection) = cx.cfn.detections.get(&id) else {
        invalid!("Drift detection {id} does not exist")
    };
    let done = cx.clock.reached(detection.done);
    let reason = (done && !detection.unchecked.is_empty()).then(|| {
        format!("Failed to detect drift on resources [{}]", detection.unchecked.join(","))
    });
    let status = match (done, &reason) {
        (false, _) => "DETECTION_IN_PROGRESS",
        (true, Some(_)) => "DETECTION_FAILED",
        (true, None) => "DETECTION_COMPLETE",
    };
    Ok(json!({
        "StackId": detection.stack_id, "StackDriftDetectionId": id, "Timestamp": detection.started.iso(),
        "DetectionStatus": status, "DetectionStatusReason": reason,
        "StackDriftStatus": done.then(|| detection.verdict()), "DriftedStackResourceCount": done.then(|| detection.drifted()),
    }))
}

pub fn resources(cx: &mut Cx, input: &Value) -> Result<Value> {
    let (stack, filter) =
        (cx.cfn.stack(&input.need("StackName")?)?, input.texts("StackResourceDriftStatusFilters"));
    let all = latest(cx, stack).into_iter().flat_map(|detection| &detection.resources);
    let wanted = all.filter(|drift| {
        filter.is_empty() || filter.contains(&drift.text_or("StackResourceDriftStatus", ""))
    });
    let (drifts, next) =
        page(wanted, input.text("NextToken"), page_size(input, "MaxResults", 100))?;
    Ok(json!({"StackResourceDrifts": drifts, "NextToken": next}))
}
