//! The requests that a controller wants to send to its cluster.

use serde_json::{Value, json};

use crate::fields::Fields;
use crate::wire::http::Request;

#[derive(Default)]
pub struct Writes(pub Vec<Request>);

impl Writes {
    pub fn create(&mut self, path: &str, object: &Value) {
        self.0.push(Request::json("POST", path, object));
    }

    /// A merge patch that holds only for this very state of `object`.
    pub fn patch(&mut self, path: &str, object: &Value, mut patch: Value) {
        patch["metadata"].set("resourceVersion", object["metadata"]["resourceVersion"].clone());
        self.0.push(Request::json("PATCH", path, &patch));
    }

    pub fn delete(&mut self, path: &str, object: &Value) {
        let options =
            json!({"gracePeriodSeconds": 0, "preconditions": {"uid": object["metadata"]["uid"]}});
        self.0.push(Request::json("DELETE", path, &options));
    }
}
