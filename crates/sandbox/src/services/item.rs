//! An entry in the inventory of what exists.

use serde_json::Value;

/// A thing that exists, under CloudFormation's names for its type and properties.
pub struct Item {
    pub kind: String,
    pub id: String,
    pub properties: Value,
}

impl Item {
    pub fn new(kind: &str, id: &str, properties: Value) -> Item {
        Item { kind: kind.to_owned(), id: id.to_owned(), properties }
    }
}
