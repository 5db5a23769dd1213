//! The cases for the fields outside node groups, from the YAML files beside this one.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::paths::set;

const FILES: [&str; 3] =
    [include_str!("network.yaml"), include_str!("workloads.yaml"), include_str!("others.yaml")];

/// `((Name))` stands for an output of `given`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Case {
    pub name: String,
    /// A template of what is there before the cluster.
    pub given: Option<Value>,
    /// The cluster.
    base: Map<String, Value>,
    /// Whether it is only planned, for fields that count at creation.
    pub is_new: bool,
    /// Edits that are planned with each field, for fields that count only in an update.
    pub pending: Map<String, Value>,
    /// Each has to change the plan.
    pub fields: Map<String, Value>,
    /// The crate `workloads` plans each, so it only has to be accepted here.
    pub installs: Map<String, Value>,
    /// Each has to be an error that names it.
    pub rejects: Map<String, Value>,
    /// Each has to be a warning that names it.
    pub warns: Map<String, Value>,
}

impl Case {
    pub fn all() -> Vec<Self> {
        FILES.iter().flat_map(|text| serde_saphyr::from_str::<Vec<Self>>(text).unwrap()).collect()
    }

    /// The whole document of its cluster.
    pub fn document(&self) -> Value {
        let mut document = json!({"apiVersion": "eksctl.io/v1alpha5", "kind": "ClusterConfig"});
        self.base.iter().for_each(|(path, value)| set(&mut document, path, value));
        set(&mut document, "metadata.name", &json!("shop"));
        set(&mut document, "metadata.region", &json!("us-west-2"));
        document
    }
}
