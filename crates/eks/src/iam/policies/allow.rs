//! A short way to write policy statements.

use serde_json::{Value, json};

/// One statement that allows actions.
pub(super) struct Allow(Value);

/// A policy document with this list of statements.
pub fn document(statements: Value) -> Value {
    json!({"Version": "2012-10-17", "Statement": statements})
}

/// Allows a service's actions, which are separated by white space, on any resource.
pub(super) fn allow(service: &str, actions: &str) -> Allow {
    Allow(json!({"Effect": "Allow", "Action": [], "Resource": "*"})).and(service, actions)
}

impl Allow {
    /// Allows another service's actions too.
    pub(super) fn and(mut self, service: &str, actions: &str) -> Self {
        let more = actions.split_whitespace().map(|name| json!(format!("{service}:{name}")));
        self.0["Action"] =
            self.0["Action"].as_array().into_iter().flatten().cloned().chain(more).collect();
        self
    }

    /// Narrows it to ARNs, each given from its service on.
    pub(super) fn on(mut self, arns: &[&str]) -> Self {
        let whole = |arn| json!({"Fn::Sub": format!("arn:${{AWS::Partition}}:{arn}")});
        self.0["Resource"] = arns.iter().map(whole).collect();
        self
    }

    pub(super) fn when(mut self, operator: &str, key: &str, value: impl Into<Value>) -> Self {
        self.0["Condition"][operator][key] = value.into();
        self
    }
}

pub(super) fn list(statements: Vec<Allow>) -> Value {
    statements.into_iter().map(|statement| statement.0).collect()
}
