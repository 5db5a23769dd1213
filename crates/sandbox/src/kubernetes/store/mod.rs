//! A small Kubernetes API server: objects of a fixed set of kinds, and the verbs on them.

mod discovery;
mod eviction;
mod kinds;
mod patch;
mod protobuf;
pub mod rest;
mod selector;
pub mod status;
mod watch;
mod write;

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::rest::{Answer, answer};
pub use self::watch::Watch;
use crate::clock::Time;
use crate::fields::Fields;

const MOST_EVENTS: usize = 2000;
const NAMESPACES: [&str; 4] = ["default", "kube-node-lease", "kube-public", "kube-system"];

#[derive(Default, Serialize, Deserialize)]
pub struct Store {
    revision: u64,
    /// By resource, then by `namespace/name`.
    objects: BTreeMap<String, BTreeMap<String, Value>>,
    /// What each field manager last applied, by the object's UID.
    applied: BTreeMap<String, BTreeMap<String, Value>>,
    /// The latest changes, one for each revision.
    #[serde(skip)]
    events: VecDeque<Event>,
}

struct Event {
    revision: u64,
    resource: String,
    before: Option<Value>,
    /// For a deletion, the object's last state.
    after: Value,
    is_deletion: bool,
}

fn key_of(object: &Value) -> String {
    let metadata = &object["metadata"];
    format!("{}/{}", metadata.text_or("namespace", ""), metadata.text_or("name", ""))
}

/// A time as Kubernetes writes it.
pub fn timestamp(time: Time) -> String {
    format!("{:.0}", time.timestamp())
}

impl Store {
    /// The store of a new cluster.
    pub fn new(now: Time) -> Store {
        let mut store = Store::default();
        for name in NAMESPACES {
            let namespace = json!({
                "apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name},
                "status": {"phase": "Active"},
            });
            store.add("namespaces", namespace, now);
        }
        store
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn get(&self, resource: &str, namespace: &str, name: &str) -> Option<&Value> {
        self.objects.get(resource)?.get(&format!("{namespace}/{name}"))
    }

    pub fn all(&self, resource: &str) -> impl Iterator<Item = &Value> + use<'_> {
        self.objects.get(resource).into_iter().flat_map(BTreeMap::values)
    }

    /// Takes the objects that a real server holds in place of its own.
    pub fn mirror(&mut self, resource: &str, objects: Vec<Value>) {
        let keyed = objects.into_iter().map(|object| (key_of(&object), object));
        self.objects.insert(resource.to_owned(), keyed.collect());
    }

    fn add(&mut self, resource: &str, mut object: Value, now: Time) -> Value {
        object["metadata"].set("uid", uuid::Uuid::new_v4().to_string());
        object["metadata"].set("creationTimestamp", timestamp(now));
        self.put(resource, object)
    }

    fn put(&mut self, resource: &str, object: Value) -> Value {
        self.record(resource, object, false)
    }

    fn remove(&mut self, resource: &str, object: Value) -> Value {
        if resource == "namespaces" {
            let name = &object["metadata"]["name"];
            for resource in self.objects.keys().cloned().collect::<Vec<_>>() {
                let inside = self.all(&resource).filter(|it| it["metadata"]["namespace"] == *name);
                for object in inside.cloned().collect::<Vec<_>>() {
                    self.remove(&resource, object);
                }
            }
        }
        self.applied.remove(&object["metadata"].text_or("uid", ""));
        self.record(resource, object, true)
    }

    fn record(&mut self, resource: &str, mut object: Value, is_deletion: bool) -> Value {
        self.revision += 1;
        object["metadata"].set("resourceVersion", self.revision.to_string());
        let all = self.objects.entry(resource.to_owned()).or_default();
        let before = match is_deletion {
            true => all.remove(&key_of(&object)),
            false => all.insert(key_of(&object), object.clone()),
        };
        if self.events.len() == MOST_EVENTS {
            self.events.pop_front();
        }
        let (revision, resource) = (self.revision, resource.to_owned());
        let after = object.clone();
        self.events.push_back(Event { revision, resource, before, after, is_deletion });
        object
    }
}
