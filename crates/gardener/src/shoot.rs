//! The parts of a Shoot that keelctl reads and writes.

use keelctl_cluster_spec::Labels;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub const GROUP: &str = "core.gardener.cloud";
pub const VERSION: &str = "v1beta1";

pub type Object = Map<String, Value>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Shoot {
    pub metadata: Metadata,
    pub spec: Spec,
    #[serde(skip_serializing)]
    pub status: Status,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub labels: Labels,
    pub annotations: Labels,
    #[serde(skip_serializing)]
    pub resource_version: Option<String>,
    #[serde(skip_serializing)]
    pub uid: String,
    #[serde(skip_serializing)]
    pub generation: i64,
    #[serde(skip_serializing)]
    pub deletion_timestamp: Option<String>,
}

/// What is not listed here is never sent, so it stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub region: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cloud_profile: Option<Named>,
    #[serde(skip_serializing)]
    pub cloud_profile_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials_binding_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_binding_name: Option<String>,
    pub kubernetes: Kubernetes,
    pub networking: Networking,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hibernation: Option<Hibernation>,
    pub provider: Provider,
    #[serde(skip_serializing)]
    pub maintenance: Maintenance,
}

impl Spec {
    /// The name of its CloudProfile, which older Shoots have in a field of its own.
    pub fn profile(&self) -> Option<&String> {
        self.cloud_profile.as_ref().map(|it| &it.name).or(self.cloud_profile_name.as_ref())
    }

    pub fn worker(&self, name: &str) -> Option<&Worker> {
        self.provider.workers.iter().find(|worker| worker.name == name)
    }

    pub fn is_hibernated(&self) -> bool {
        self.hibernation.as_ref().is_some_and(|it| it.enabled)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Named {
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Kubernetes {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Networking {
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub services: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hibernation {
    pub enabled: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Maintenance {
    pub confine_spec_update_rollout: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Provider {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub infrastructure_config: Option<Object>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub control_plane_config: Option<Object>,
    pub workers: Vec<Worker>,
}

/// A patch replaces the list of workers, so each keeps the fields that keelctl does not know.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Worker {
    pub name: String,
    pub machine: Machine,
    pub minimum: u32,
    pub maximum: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume: Option<Volume>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zones: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    #[serde(flatten)]
    pub rest: Object,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(flatten)]
    pub rest: Object,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Volume {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<String>,
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    #[serde(flatten)]
    pub rest: Object,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub value: String,
    pub effect: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    pub last_operation: Option<Operation>,
    pub last_errors: Vec<LastError>,
    pub conditions: Vec<Condition>,
    pub hibernated: bool,
    pub advertised_addresses: Vec<AdvertisedAddress>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    #[serde(rename = "type")]
    pub kind: String,
    pub state: State,
    #[serde(default)]
    pub progress: u32,
    #[serde(default)]
    pub description: String,
    pub last_update_time: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum State {
    Processing,
    Succeeded,
    /// Gardener tries again by itself.
    Error,
    /// Gardener has given up.
    Failed,
    Aborted,
    #[serde(other)]
    Pending,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct LastError {
    pub description: String,
    pub codes: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub message: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct AdvertisedAddress {
    pub name: String,
    pub url: String,
}

/// What differs between two objects, as RFC 7386 has it: a null removes a key, and lists are whole.
pub fn merge_patch(before: &Value, after: &Value) -> Object {
    let keys = [before, after].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
    let entry = |key: &String| match (&before[key], &after[key]) {
        (old, new) if old == new => None,
        (old, new) if old.is_object() && new.is_object() => {
            Some((key.clone(), merge_patch(old, new).into()))
        }
        (_, new) => Some((key.clone(), new.clone())),
    };
    keys.filter_map(entry).collect()
}

impl Shoot {
    /// The object to apply.
    pub fn to_json(&self) -> Value {
        json!({
            "apiVersion": format!("{GROUP}/{VERSION}"),
            "kind": "Shoot",
            "metadata": self.metadata,
            "spec": self.spec,
        })
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// The last operation, unless it is about an older spec.
    pub fn operation(&self) -> Option<&Operation> {
        let is_current = self.status.observed_generation >= self.metadata.generation;
        self.status.last_operation.as_ref().filter(|_| is_current)
    }

    pub fn has_succeeded(&self) -> bool {
        self.operation().is_some_and(|operation| operation.state == State::Succeeded)
    }

    pub fn has_failed(&self) -> bool {
        self.operation().is_some_and(|operation| operation.state == State::Failed)
    }

    /// `Create Processing`, `Hibernated` and the like.
    pub fn summary(&self) -> String {
        match self.operation() {
            _ if self.has_succeeded() && self.status.hibernated => "Hibernated".to_owned(),
            Some(operation) => format!("{} {:?}", operation.kind, operation.state),
            None => "Pending".to_owned(),
        }
    }

    /// Why the last operation is not getting on, in Gardener's words.
    pub fn errors(&self) -> Vec<String> {
        let is_stuck = |it: &&Operation| matches!(it.state, State::Error | State::Failed);
        let Some(operation) = self.operation().filter(is_stuck) else { return Vec::new() };
        if self.status.last_errors.is_empty() {
            return vec![operation.description.clone()];
        }
        let describe = |error: &LastError| match error.codes.as_slice() {
            [] => error.description.clone(),
            codes => format!("{} ({})", error.description, codes.join(", ")),
        };
        self.status.last_errors.iter().map(describe).collect()
    }

    /// Errors, and the health checks that do not pass.
    pub fn issues(&self) -> Vec<String> {
        let failing = (self.status.conditions.iter())
            .filter(|it| !self.status.hibernated && it.status != "True")
            .map(|it| format!("{} is {}: {}", it.kind, it.status, it.message));
        self.errors().into_iter().chain(failing).collect()
    }

    /// Whether each health check that does not pass is one that Gardener is still giving time.
    pub fn is_only_progressing(&self) -> bool {
        self.status.conditions.iter().all(|it| matches!(&*it.status, "True" | "Progressing"))
    }

    pub fn endpoint(&self) -> Option<String> {
        let addresses = &self.status.advertised_addresses;
        let external = addresses.iter().find(|address| address.name == "external");
        external.or(addresses.first()).map(|address| address.url.clone())
    }
}
