//! Resources that stacks can make but that have no API here, such as queues and topics.
//! They have a name, which must be free, and properties.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::item::Item;
use crate::error::{Result, refuse};

/// Properties by type and physical ID.
#[derive(Default, Serialize, Deserialize)]
pub struct Inert(BTreeMap<String, BTreeMap<String, Value>>);

impl Inert {
    pub fn create(&mut self, kind: &str, id: String, properties: &Value) -> Result<String> {
        if self.get(kind, &id).is_some() {
            refuse!(
                "AlreadyExists",
                "Resource of type '{kind}' with identifier '{id}' already exists."
            );
        }
        self.put(kind, &id, properties);
        Ok(id)
    }

    pub fn get(&self, kind: &str, id: &str) -> Option<&Value> {
        self.0.get(kind)?.get(id)
    }

    pub fn put(&mut self, kind: &str, id: &str, properties: &Value) {
        self.0.entry(kind.to_owned()).or_default().insert(id.to_owned(), properties.clone());
    }

    pub fn delete(&mut self, kind: &str, id: &str) {
        self.0.get_mut(kind).and_then(|all| all.remove(id));
    }

    pub fn inventory(&self) -> impl Iterator<Item = Item> {
        self.0
            .iter()
            .flat_map(|(kind, all)| all.iter().map(|(id, p)| Item::new(kind, id, p.clone())))
    }
}
