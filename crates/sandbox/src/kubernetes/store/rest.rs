//! Routes a request to its verb, and serves the reading ones.

use serde_json::{Value, json};

use super::kinds::Place;
use super::selector::Selector;
use super::status::{existing, failure};
use super::write::Write;
use super::{Store, Watch, discovery, key_of};
use crate::clock::Time;
use crate::error::{ApiError, Result, refuse};
use crate::fields::{Fields, without_nulls};
use crate::wire::{Request, Response};

pub enum Answer {
    Whole(Response),
    Stream(Watch),
}

pub fn answer(store: &mut Store, minor: u32, now: Time, request: &Request) -> Answer {
    route(store, minor, now, request)
        .unwrap_or_else(|error| Answer::Whole(failure(error.status, error.code, &error.message)))
}

fn route(store: &mut Store, minor: u32, now: Time, request: &Request) -> Result<Answer> {
    let unknown = || {
        ApiError::new("NotFound", "the server could not find the requested resource").status(404)
    };
    if ["/healthz", "/livez", "/readyz"].contains(&request.path.as_str()) {
        return Ok(Answer::Whole(Response::new(200, "text/plain", "ok")));
    }
    let Some(place) = Place::parse(&request.path) else {
        let document = discovery::document(&request.path, minor).ok_or_else(unknown)?;
        return Ok(Answer::Whole(Response::json(200, &document)));
    };
    let is_eviction = place.subresource == "eviction" && place.kind.resource == "pods";
    let is_status = place.subresource == "status" && place.kind.has_status;
    if !(place.subresource.is_empty() || is_eviction || is_status) {
        return Err(unknown());
    }
    let is_watch = matches!(request.parameter("watch"), Some("true" | "1"));
    let write = Write { store, place: &place, request, now };
    let response = match (request.method.as_str(), place.name.is_empty(), is_eviction) {
        ("GET", true, _) if is_watch => return watch(&place, request).map(Answer::Stream),
        ("GET", true, _) => list(store, &place, request)?,
        ("GET", false, false) => {
            let object = existing(store, &place)?;
            let table = as_table(&place, request, &[&object], &json!({}));
            Response::json(200, &table.unwrap_or(object))
        }
        ("POST", true, _) => write.create()?,
        ("POST", false, true) => write.evict()?,
        ("PUT", false, false) => write.replace()?,
        ("PATCH", false, false) => write.patch()?,
        ("DELETE", false, false) if !is_status => write.delete()?,
        _ => {
            refuse!(405 "MethodNotAllowed", "the server does not allow this method on the requested resource")
        }
    };
    Ok(Answer::Whole(response))
}

fn number(request: &Request, name: &str) -> Option<u64> {
    request.parameter(name)?.parse().ok().filter(|number| *number > 0)
}

fn watch(place: &Place, request: &Request) -> Result<Watch> {
    if request.parameter("sendInitialEvents") == Some("true") {
        refuse!(422 "Invalid", "sendInitialEvents is forbidden for watch unless the WatchList feature gate is enabled");
    }
    Ok(Watch {
        resource: place.kind.resource,
        selector: Selector::of(place, request)?,
        seen: number(request, "resourceVersion"),
        timeout_seconds: number(request, "timeoutSeconds"),
        is_over: false,
    })
}

fn list(store: &Store, place: &Place, request: &Request) -> Result<Response> {
    let selector = Selector::of(place, request)?;
    // The token is the last key, so that no object is missed when an earlier one goes.
    let after = request.parameter("continue").unwrap_or("");
    if !after.is_empty() && !after.contains('/') {
        refuse!("BadRequest", "continue key is not valid");
    }
    let all = store.all(place.kind.resource);
    let mut rest = all.filter(|object| key_of(object).as_str() > after && selector.selects(object));
    let limit = number(request, "limit").and_then(|limit| limit.try_into().ok());
    let items: Vec<&Value> = rest.by_ref().take(limit.unwrap_or(usize::MAX)).collect();
    let next = rest.next().and(items.last()).map(|last| key_of(last));
    let metadata = json!({"resourceVersion": store.revision.to_string(), "continue": next});
    let metadata = without_nulls(metadata);
    let body = as_table(place, request, &items, &metadata).unwrap_or_else(|| {
        let kind = format!("{}List", place.kind.name);
        json!({"apiVersion": place.kind.api_version, "kind": kind, "metadata": metadata, "items": items})
    });
    Ok(Response::json(200, &body))
}

/// The columns that `kubectl get nodes` asks the server for. For other kinds it makes do without.
fn as_table(place: &Place, request: &Request, nodes: &[&Value], metadata: &Value) -> Option<Value> {
    if place.kind.resource != "nodes" || !request.header("accept")?.contains("as=Table") {
        return None;
    }
    let columns = ["Name", "Status", "Version"].map(|name| json!({"name": name, "type": "string"}));
    let rows = nodes.iter().map(|node| {
        let mut conditions = node["status"].list("conditions").iter();
        let is_ready = conditions.any(|it| it["type"] == "Ready" && it["status"] == "True");
        let cordon = if node["spec"].is("unschedulable") { ",SchedulingDisabled" } else { "" };
        let status = format!("{}{cordon}", if is_ready { "Ready" } else { "NotReady" });
        let version = &node["status"]["nodeInfo"]["kubeletVersion"];
        json!({"cells": [node["metadata"]["name"], status, version], "object": node})
    });
    Some(json!({
        "apiVersion": "meta.k8s.io/v1", "kind": "Table", "metadata": metadata,
        "columnDefinitions": columns, "rows": rows.collect::<Value>(),
    }))
}
