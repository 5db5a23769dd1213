//! Kubernetes' `Status` objects, which report a failure.

use serde_json::{Value, json};

use super::Store;
use super::kinds::Place;
use crate::error::{Result, refuse};
use crate::wire::http::Response;

pub fn status(code: u16, reason: &str, message: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {},
        "status": if code < 300 { "Success" } else { "Failure" },
        "reason": reason, "message": message, "code": code,
    })
}

pub fn failure(code: u16, reason: &str, message: &str) -> Response {
    Response::json(code, &status(code, reason, message))
}

pub fn existing(store: &Store, place: &Place) -> Result<Value> {
    match store.get(place.kind.resource, &place.namespace, &place.name) {
        Some(object) => Ok(object.clone()),
        None => refuse!(404 "NotFound", "{} \"{}\" not found", place.kind.qualified(), place.name),
    }
}
