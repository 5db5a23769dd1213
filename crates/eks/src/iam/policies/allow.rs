//! A short way to write policy statements.

use serde_json::{Value, json};

/// One statement that allows actions.
pub(super) struct Allow(Value);

/// Allows, on any resource, each service's actions, which are separated by white space.
pub(super) fn allow(actions: &[(&str, &str)]) -> Allow {
    let qualified = actions.iter().flat_map(|(service, names)| {
        names.split_whitespace().map(move |name| format!("{service}:{name}"))
    });
    Allow(json!({"Effect": "Allow", "Action": qualified.collect::<Value>(), "Resource": "*"}))
}

impl Allow {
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
