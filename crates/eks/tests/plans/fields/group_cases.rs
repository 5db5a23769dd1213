//! The cases for the fields of node groups, from `groups.yaml`.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::paths::fields_in;
use super::schema::Field;

pub const LISTS: [&str; 2] = ["managedNodeGroups", "nodeGroups"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    only: Option<String>,
    #[serde(default)]
    base: Map<String, Value>,
    fields: Map<String, Value>,
}

/// One field of one kind of group.
pub struct GroupCase {
    /// The other fields that the group needs for this one to count.
    pub base: Map<String, Value>,
    /// From the group.
    pub path: String,
    pub value: Value,
    /// As the schema has it.
    pub field: String,
    /// What the schema says that editing it does.
    pub mark: String,
}

impl GroupCase {
    pub fn all(list: &str, known: &[Field]) -> Vec<Self> {
        let entries: Vec<Entry> = serde_saphyr::from_str(include_str!("groups.yaml")).unwrap();
        let mut cases = Vec::new();
        for entry in entries.iter().filter(|it| it.only.as_ref().is_none_or(|only| only == list)) {
            for (path, value) in entry.fields.clone() {
                let field = fields_in(&format!("{list}.{path}"), &Value::Null).remove(0);
                if let Some(known) = known.iter().find(|it| it.path == field) {
                    let mark = known.edit.clone().unwrap();
                    cases.push(Self { base: entry.base.clone(), path, value, field, mark });
                }
            }
        }
        cases
    }
}
