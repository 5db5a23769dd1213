//! Models to CloudFormation templates in eksctl's layout, and back.

mod cluster;
mod cluster_roles;
mod connections;
mod declared_roles;
mod group;
mod group_security;
mod launch;
mod layout;
mod link;
mod managed;
mod migration;
mod network;
mod node_role;
pub mod read;
mod role;
mod self_managed;
mod settings;
mod side;

use keelctl_stack::Tags;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

pub use self::cluster::{AUTHORITY_OUTPUT, ENDPOINT_OUTPUT, IPV6_SERVICES_OUTPUT};
pub use self::cluster_roles::{AUTO_MODE_ROLE, FARGATE_OUTPUT, FARGATE_ROLE};
pub use self::connections::{CONTROL_PLANE_GROUP, SHARED_GROUP};
pub use self::declared_roles::{DeclaredRole, Refs, of_type};
pub use self::group::{
    Site, disarm, is_armed, is_own_group_resource, start_afresh, tunes_scaling_group,
};
pub use self::group_security::{drop_unused_ssh_group, keep_other_rules};
pub use self::launch::{fill_in_cluster, has_secrets, launch_data, launch_template_id};
pub use self::managed::{GROUP, LAUNCH_VERSION_OUTPUT, hold_nodes};
pub use self::network::private_route_table;
pub use self::node_role::{ACCESS_ENTRY, NODE_ROLE, NODE_ROLE_OUTPUT, PROFILE_OUTPUT};
pub use self::read::Unreadable;
pub use self::self_managed::{SCALING_GROUP, order_instance_types};
pub use self::side::{Blueprint, OLD_EBS_POLICY, ROLE_OUTPUT, SideMemo};
use crate::model::MEMO_FORMAT;
use crate::names;

pub const CONTROL_PLANE: &str = "ControlPlane";

/// A template being put together.
#[derive(Default)]
struct Builder {
    resources: Map<String, Value>,
    outputs: Map<String, Value>,
}

impl Builder {
    /// Adds a resource, leaving out what is `null`, and gives a reference to it.
    fn add(&mut self, id: &str, resource_type: &str, properties: Value) -> Value {
        let mut resource = json!({"Type": resource_type});
        resource["Properties"] = without_nulls(properties);
        self.resources.insert(id.to_owned(), resource);
        reference(id)
    }

    /// Adds a resource with eksctl's `Name` tag, which `tags` may override.
    fn add_named(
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
    fn set(&mut self, id: &str, attribute: &str, value: Value) {
        if let Some(resource) = self.resources.get_mut(id) {
            resource[attribute] = value;
        }
    }

    /// A resource's metadata, unlike the template's, can be updated alone.
    fn remember(&mut self, id: &str, memo: &impl Serialize) {
        let mut memo = without_nulls(json!(memo));
        memo["formatVersion"] = MEMO_FORMAT.into();
        self.set(id, "Metadata", json!({"keelctl": memo}));
    }

    fn output(&mut self, name: &str, value: Value) {
        self.outputs.insert(name.to_owned(), json!({"Value": value}));
    }

    fn export(&mut self, name: &str, value: Value) {
        let export =
            json!({"Value": value, "Export": {"Name": in_stack_name(&format!("::{name}"))}});
        self.outputs.insert(name.to_owned(), export);
    }

    fn finish(self, description: &str) -> Value {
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

fn reference(id: &str) -> Value {
    json!({"Ref": id})
}

fn attribute(id: &str, name: &str) -> Value {
    json!({"Fn::GetAtt": [id, name]})
}

/// The stack's name followed by `suffix`, which is never a user's text.
fn in_stack_name(suffix: &str) -> Value {
    json!({"Fn::Sub": format!("${{AWS::StackName}}{suffix}")})
}

fn import(cluster: &str, output: &str) -> Value {
    json!({"Fn::ImportValue": format!("{}::{output}", names::cluster_stack(cluster))})
}

fn tag_list(default_name: Value, tags: &Tags) -> Value {
    let name = (!tags.contains_key("Name")).then(|| json!({"Key": "Name", "Value": default_name}));
    name.into_iter()
        .chain(tags.iter().map(|(key, value)| json!({"Key": key, "Value": value})))
        .collect()
}

fn properties<'a>(template: &'a Value, id: &str) -> &'a Value {
    &template["Resources"][id]["Properties"]
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// CloudFormation takes numbers and booleans as strings too.
fn scalar<T: std::str::FromStr>(value: &Value) -> Option<T> {
    value.as_str().map_or_else(|| value.to_string().parse(), str::parse).ok()
}

fn typed<T: DeserializeOwned>(value: &Value) -> Option<T> {
    T::deserialize(value).ok()
}

/// What [`Builder::remember`] recorded. A template that eksctl wrote has nothing.
fn recall<T: DeserializeOwned>(template: &Value, id: &str) -> Result<Option<T>, Unreadable> {
    let memo = &template["Resources"][id]["Metadata"]["keelctl"];
    match scalar::<u32>(&memo["formatVersion"]) {
        _ if memo.is_null() => Ok(None),
        Some(version) if version > MEMO_FORMAT => Err("was written by a newer keelctl".to_owned()),
        _ => typed(memo)
            .map(Some)
            .ok_or_else(|| format!("has keelctl metadata on {id} that cannot be read")),
    }
}
