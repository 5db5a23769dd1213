//! The verbs that change an object.

use base64::prelude::*;
use serde_json::{Value, json};

use super::kinds::Place;
use super::status::{existing, status};
use super::{Store, eviction, patch, protobuf, timestamp};
use crate::clock::Time;
use crate::error::{ApiError, Result, refuse};
use crate::fields::{Fields, without_nulls};
use crate::wire::{Request, Response};

/// The metadata that only the server sets.
const OWN_METADATA: [&str; 5] = [
    "uid",
    "resourceVersion",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
];

pub struct Write<'a> {
    pub store: &'a mut Store,
    pub place: &'a Place,
    pub request: &'a Request,
    pub now: Time,
}

fn bad_request(error: impl ToString) -> ApiError {
    ApiError::new("BadRequest", error.to_string())
}

impl Write<'_> {
    fn content_type(&self) -> &str {
        self.request.header("content-type").and_then(|text| text.split(';').next()).unwrap_or("")
    }

    fn body(&self) -> Result<Value> {
        let bytes = &self.request.body;
        if bytes.is_empty() {
            return Ok(json!({}));
        }
        if self.content_type().ends_with("protobuf") {
            let message = "the sandbox does not read this kind as protobuf; send JSON";
            let unsupported = || ApiError::new("UnsupportedMediaType", message).status(415);
            return protobuf::decode(bytes).ok_or_else(unsupported);
        }
        match serde_json::from_slice(bytes) {
            Err(_) if self.content_type().ends_with("yaml") => {
                serde_saphyr::from_str(&String::from_utf8_lossy(bytes)).map_err(bad_request)
            }
            parsed => parsed.map_err(bad_request),
        }
    }

    fn is_dry_run(&self) -> bool {
        self.request.parameter("dryRun").is_some()
    }

    /// The object as it is stored, unless a real server would refuse it.
    fn checked(&self, object: Value) -> Result<Value> {
        let (kind, mut object) = (self.place.kind, without_nulls(object));
        if !object["metadata"].is_object() || object.text("kind").is_some_and(|it| it != kind.name)
        {
            refuse!("BadRequest", "the body is not a {} with metadata", kind.name);
        }
        object.set("apiVersion", kind.api_version);
        object.set("kind", kind.name);
        let metadata = &mut object["metadata"];
        if kind.is_namespaced {
            if metadata.text("namespace").is_some_and(|it| it != self.place.namespace) {
                refuse!(
                    "BadRequest",
                    "the namespace of the provided object does not match the namespace sent on the request"
                );
            }
            metadata.set("namespace", self.place.namespace.as_str());
        }
        let name = metadata.text_or("name", "");
        if !self.place.name.is_empty() && name != self.place.name {
            refuse!(
                "BadRequest",
                "the name of the object ({name}) does not match the name on the URL ({})",
                self.place.name
            );
        }
        if let Some(problem) = problem_of(&object) {
            refuse!(422 "Invalid", "{} \"{name}\" is invalid: {problem}", kind.name);
        }
        for (key, text) in object.tags("stringData") {
            object["data"].set(&key, BASE64_STANDARD.encode(text));
        }
        object.as_object_mut().and_then(|map| map.shift_remove("stringData"));
        Ok(object)
    }

    pub fn create(mut self) -> Result<Response> {
        Ok(Response::json(201, &self.add(self.body()?)?))
    }

    fn add(&mut self, mut object: Value) -> Result<Value> {
        let Place { kind, namespace, .. } = self.place;
        if let Some(prefix) = object["metadata"].text("generateName")
            && !object["metadata"].has("name")
        {
            object["metadata"].set("name", format!("{prefix}{:05x}", self.store.revision));
        }
        let mut object = self.checked(object)?;
        let name = object["metadata"].text_or("name", "");
        if kind.is_namespaced && self.store.get("namespaces", "", namespace).is_none() {
            refuse!(404 "NotFound", "namespaces \"{namespace}\" not found");
        }
        if self.store.get(kind.resource, namespace, &name).is_some() {
            refuse!(409 "AlreadyExists", "{} \"{name}\" already exists", kind.qualified());
        }
        if !object["metadata"].text_or("resourceVersion", "").is_empty() {
            refuse!(500 "InternalError", "resourceVersion should not be set on objects to be created");
        }
        let mut status = first_status(kind.resource);
        if !status.is_null() {
            // A test may give a status at once, since no controller will.
            json_patch::merge(&mut status, object.get("status").unwrap_or(&json!({})));
            object.set("status", status);
        }
        Ok(if self.is_dry_run() { object } else { self.store.add(kind.resource, object, self.now) })
    }

    pub fn replace(mut self) -> Result<Response> {
        let old = existing(self.store, self.place)?;
        Ok(Response::json(200, &self.update(&old, self.body()?)?))
    }

    pub fn patch(mut self) -> Result<Response> {
        let body = self.body()?;
        if self.content_type() == "application/apply-patch+yaml" {
            return self.apply(body);
        }
        let old = existing(self.store, self.place)?;
        let mut new = old.clone();
        match self.content_type() {
            "application/merge-patch+json" => json_patch::merge(&mut new, &body),
            "application/strategic-merge-patch+json" => patch::strategic(&mut new, &body),
            "application/json-patch+json" => {
                let steps: json_patch::Patch = serde_json::from_value(body).map_err(bad_request)?;
                if json_patch::patch(&mut new, &steps).is_err() {
                    refuse!(422 "Invalid", "the server rejected our request due to an error in our request");
                }
            }
            other => {
                refuse!(415 "UnsupportedMediaType", "the body of the request was in an unknown format: {other}")
            }
        }
        Ok(Response::json(200, &self.update(&old, new)?))
    }

    fn apply(mut self, body: Value) -> Result<Response> {
        let Some(manager) = self.request.parameter("fieldManager") else {
            refuse!(422 "Invalid", "fieldManager: Required value: is required for apply patch");
        };
        let uid = |object: &Value| object["metadata"].text_or("uid", "");
        let (code, object) = match existing(self.store, self.place) {
            Ok(old) => {
                let mut new = old.clone();
                let before = self.store.applied.get(&uid(&old)).and_then(|all| all.get(manager));
                patch::release(&mut new, before.unwrap_or(&Value::Null), &body);
                patch::strategic(&mut new, &body);
                (200, self.update(&old, new)?)
            }
            Err(_) => (201, self.add(body.clone())?),
        };
        if !self.is_dry_run() {
            self.store.applied.entry(uid(&object)).or_default().insert(manager.to_owned(), body);
        }
        Ok(Response::json(code, &object))
    }

    fn check_unchanged(&self, old: &Value, expected: &Value) -> Result<()> {
        let differs = |key: &&str| {
            expected.text(key).is_some_and(|it| !it.is_empty() && old["metadata"][key] != it)
        };
        if ["uid", "resourceVersion"].iter().any(differs) {
            refuse!(
                409 "Conflict",
                "Operation cannot be fulfilled on {} \"{}\": the object has been modified; please apply your changes to the latest version and try again",
                self.place.kind.qualified(), self.place.name
            );
        }
        Ok(())
    }

    fn update(&mut self, old: &Value, new: Value) -> Result<Value> {
        let (kind, mut new) = (self.place.kind, self.checked(new)?);
        self.check_unchanged(old, &new["metadata"])?;
        if self.place.subresource == "status" {
            let status = std::mem::replace(&mut new, old.clone())["status"].take();
            new.set("status", status);
        } else if kind.has_status {
            new.set("status", old["status"].clone());
        }
        for key in OWN_METADATA {
            new["metadata"].set(key, old["metadata"][key].clone());
        }
        let new = without_nulls(new);
        Ok(match () {
            _ if new == *old || self.is_dry_run() => new,
            _ if is_finished(&new) => self.store.remove(kind.resource, new),
            _ => self.store.put(kind.resource, new),
        })
    }

    pub fn delete(mut self) -> Result<Response> {
        let object = existing(self.store, self.place)?;
        Ok(Response::json(200, &self.end(object, &self.body()?)?))
    }

    pub fn evict(mut self) -> Result<Response> {
        let (pod, body) = (existing(self.store, self.place)?, self.body()?);
        if body["metadata"]["name"] != self.place.name {
            refuse!("BadRequest", "name in URL does not match name in Eviction object");
        }
        if let Some(refusal) = eviction::refusal(self.store, &pod) {
            return Ok(refusal);
        }
        self.end(pod, &body["deleteOptions"])?;
        Ok(Response::json(201, &status(201, "", "")))
    }

    /// Removes an object, or marks it if it has finalizers or a kubelet to wait for.
    fn end(&mut self, mut object: Value, options: &Value) -> Result<Value> {
        self.check_unchanged(&object, &options["preconditions"])?;
        if self.is_dry_run() || !options.list("dryRun").is_empty() {
            return Ok(object);
        }
        let (resource, old) = (self.place.kind.resource, object.clone());
        let is_running = object["spec"].has("nodeName")
            && !matches!(object["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
        let asked = self.request.parameter("gracePeriodSeconds").and_then(|it| it.parse().ok());
        let grace = options.int("gracePeriodSeconds").or(asked).unwrap_or(30);
        let metadata = &mut object["metadata"];
        metadata
            .set("deletionTimestamp", metadata.text_or("deletionTimestamp", &timestamp(self.now)));
        metadata.set("deletionGracePeriodSeconds", if is_running { grace } else { 0 });
        Ok(match () {
            _ if is_finished(&object) => self.store.remove(resource, old),
            _ if object == old => object,
            _ => self.store.put(resource, object),
        })
    }
}

fn is_finished(object: &Value) -> bool {
    let metadata = &object["metadata"];
    metadata["deletionGracePeriodSeconds"] == 0 && metadata.list("finalizers").is_empty()
}

/// The status of a new object, with the members that clients take for granted.
fn first_status(resource: &str) -> Value {
    match resource {
        "pods" => json!({"phase": "Pending"}),
        "namespaces" => json!({"phase": "Active"}),
        "poddisruptionbudgets" => {
            json!({"disruptionsAllowed": 0, "currentHealthy": 0, "desiredHealthy": 0, "expectedPods": 0})
        }
        "daemonsets" => json!({
            "currentNumberScheduled": 0, "desiredNumberScheduled": 0, "numberMisscheduled": 0, "numberReady": 0,
        }),
        _ => Value::Null,
    }
}

fn is_word(text: &str, longest: usize, is_legal: fn(char) -> bool) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= longest
        && text.starts_with(is_edge)
        && text.ends_with(is_edge)
        && text.chars().all(is_legal)
}

fn problem_of(object: &Value) -> Option<String> {
    let metadata = &object["metadata"];
    let is_subdomain =
        |text: &str| is_word(text, 253, |c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.'));
    let is_label =
        |text: &str| is_word(text, 63, |c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let is_key = |key: &str| match key.split_once('/') {
        Some((prefix, name)) => is_subdomain(prefix) && is_label(name),
        None => is_label(key),
    };
    let name = metadata.text_or("name", "");
    let is_role = object.text_or("apiVersion", "").starts_with("rbac.") && !name.is_empty();
    if !is_subdomain(&name) && !is_role {
        return Some(format!(
            "metadata.name: Invalid value: \"{name}\": not a lowercase RFC 1123 subdomain"
        ));
    }
    let is_value = |value: &Value| value.as_str().is_some_and(|it| it.is_empty() || is_label(it));
    let label = metadata["labels"].entries().find(|(key, value)| !is_key(key) || !is_value(value));
    let mut annotations = metadata["annotations"].entries();
    let annotation =
        annotations.find(|(key, value)| !is_key(&key.to_lowercase()) || !value.is_string());
    let datum = object["data"].entries().find(|(_, value)| !value.is_string());
    let faults =
        [("metadata.labels", label), ("metadata.annotations", annotation), ("data", datum)];
    faults
        .into_iter()
        .find_map(|(field, entry)| Some(format!("{field}: Invalid value: \"{}\"", entry?.0)))
}
