//! What all features use to write CloudFormation templates in eksctl's layout, and to read them back.

pub mod deployed;
pub mod read;

use keelctl_stack::Tags;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

pub use self::read::Unreadable;
use crate::names;

/// The version of what keelctl records in a template's `Metadata`.
pub const MEMO_FORMAT: u32 = 1;

pub const CONTROL_PLANE: &str = "ControlPlane";

/// A template being put together.
#[derive(Default)]
pub struct Builder {
    pub resources: Map<String, Value>,
    pub outputs: Map<String, Value>,
}

impl Builder {
    /// Adds a resource, leaving out what is `null`, and gives a reference to it.
    pub fn add(&mut self, id: &str, resource_type: &str, properties: Value) -> Value {
        let mut resource = json!({"Type": resource_type});
        resource["Properties"] = without_nulls(properties);
        self.resources.insert(id.to_owned(), resource);
        reference(id)
    }

    /// Adds a resource with eksctl's `Name` tag.
    pub fn add_named(&mut self, id: &str, resource_type: &str, properties: Value) -> Value {
        self.add_tagged(id, resource_type, properties, &Tags::new())
    }

    /// The same with more tags, which may override that one.
    pub fn add_tagged(
        &mut self,
        id: &str,
        resource_type: &str,
        mut properties: Value,
        tags: &Tags,
    ) -> Value {
        properties["Tags"] = tag_list(in_stack_name(&format!("/{id}")), tags);
        self.add(id, resource_type, properties)
    }

    /// Sets an attribute, such as `DependsOn`, of a resource that was added.
    pub fn set(&mut self, id: &str, attribute: &str, value: Value) {
        if let Some(resource) = self.resources.get_mut(id) {
            resource[attribute] = value;
        }
    }

    /// A resource's metadata, unlike the template's, can be updated alone.
    pub fn remember(&mut self, id: &str, memo: &impl Serialize) {
        let mut memo = without_nulls(json!(memo));
        memo["formatVersion"] = MEMO_FORMAT.into();
        self.set(id, "Metadata", json!({"keelctl": memo}));
    }

    pub fn output(&mut self, name: &str, value: Value) {
        self.outputs.insert(name.to_owned(), json!({"Value": value}));
    }

    pub fn export(&mut self, name: &str, value: Value) {
        let export =
            json!({"Value": value, "Export": {"Name": in_stack_name(&format!("::{name}"))}});
        self.outputs.insert(name.to_owned(), export);
    }

    pub fn finish(self, description: &str) -> Value {
        json!({
            "AWSTemplateFormatVersion": "2010-09-09",
            "Description": description,
            "Resources": self.resources,
            "Outputs": self.outputs,
        })
    }
}

pub fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(map) => map
            .into_iter()
            .filter(|(_, v)| !v.is_null())
            .map(|(k, v)| (k, without_nulls(v)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

pub fn reference(id: &str) -> Value {
    json!({"Ref": id})
}

pub fn attribute(id: &str, name: &str) -> Value {
    json!({"Fn::GetAtt": [id, name]})
}

/// The stack's name followed by `suffix`, which is never a user's text.
pub fn in_stack_name(suffix: &str) -> Value {
    json!({"Fn::Sub": format!("${{AWS::StackName}}{suffix}")})
}

pub fn import(cluster: &str, output: &str) -> Value {
    json!({"Fn::ImportValue": format!("{}::{output}", names::cluster_stack(cluster))})
}

pub fn tag_list(default_name: Value, tags: &Tags) -> Value {
    let name = (!tags.contains_key("Name")).then(|| json!({"Key": "Name", "Value": default_name}));
    name.into_iter()
        .chain(tags.iter().map(|(key, value)| json!({"Key": key, "Value": value})))
        .collect()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// What [`Builder::remember`] recorded. A template that eksctl wrote has nothing.
pub fn recall<T: DeserializeOwned>(template: &Value, id: &str) -> Result<Option<T>, Unreadable> {
    let memo = &template["Resources"][id]["Metadata"]["keelctl"];
    match read::value::<u32>(&memo["formatVersion"], id) {
        _ if memo.is_null() => Ok(None),
        Ok(version) if version > MEMO_FORMAT => Err("was written by a newer keelctl".to_owned()),
        _ => T::deserialize(memo)
            .map(Some)
            .map_err(|_| format!("has keelctl metadata on {id} that cannot be read")),
    }
}
