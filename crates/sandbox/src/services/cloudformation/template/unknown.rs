//! The stand-in for a value that is known only once its resource exists.

use serde_json::Value;

use crate::fields::Fields;

/// Stands for a value that depends on a resource yet to be made. Change sets show it as it is.
pub const UNKNOWN: &str = "{{changeSet:KNOWN_AFTER_APPLY}}";

pub fn is_unknown(value: &Value) -> bool {
    match value {
        Value::String(text) => text == UNKNOWN,
        Value::Array(items) => items.iter().any(is_unknown),
        _ => value.entries().any(|(_, value)| is_unknown(value)),
    }
}
