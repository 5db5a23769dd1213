//! A Kubernetes object of any kind.

use std::collections::BTreeMap;

pub use keelctl_eks::controller_of;
use keelctl_manifest::PlainDocument;
use keelctl_plan::Failure;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// An annotation on what keelctl applies itself: its document's address within the cluster.
pub const OWNER: &str = "keelctl/owner-v1";
const CRD: (&str, &str) = ("apiextensions.k8s.io", "CustomResourceDefinition");

/// What tells an object from all others. Inventories store it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ObjectId {
    /// Empty for the core group.
    pub group: String,
    pub kind: String,
    /// Empty once its kind is known to have none.
    pub namespace: String,
    pub name: String,
}

/// Objects as the cluster has them.
pub type LiveObjects = BTreeMap<ObjectId, Value>;

impl ObjectId {
    pub fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        let [group, kind, namespace, name] = [group, kind, namespace, name].map(str::to_owned);
        Self { group, kind, namespace, name }
    }

    pub fn of_namespace(name: &str) -> Self {
        Self::new("", "Namespace", "", name)
    }

    /// Its group and kind.
    pub fn sort(&self) -> (&str, &str) {
        (&self.group, &self.kind)
    }

    pub fn is_crd(&self) -> bool {
        self.sort() == CRD
    }

    pub fn is_namespace(&self) -> bool {
        self.sort() == ("", "Namespace")
    }

    pub fn is_secret(&self) -> bool {
        self.sort() == ("", "Secret")
    }

    /// Whether its kind is no part of Kubernetes.
    pub fn is_custom(&self) -> bool {
        self.group.contains('.') && !self.group.ends_with(".k8s.io")
    }

    /// Whether it ends by itself, and may then be cleared away.
    pub fn is_transient(&self) -> bool {
        matches!(self.sort(), ("batch", "Job") | ("", "Pod"))
    }

    /// `Kind/name`, with its namespace between them unless that is the `usual` one.
    pub fn label(&self, usual: &str) -> String {
        let Self { kind, namespace, name, .. } = self;
        match namespace.is_empty() || namespace == usual {
            true => format!("{kind}/{name}"),
            false => format!("{kind}/{namespace}/{name}"),
        }
    }
}

/// An object as a chart or a file has it. It has no `Debug`, since it may be a Secret.
#[derive(Clone)]
pub struct Object {
    pub id: ObjectId,
    pub body: Value,
}

impl Object {
    /// `namespace` is for one that names none. `None` if it lacks an `apiVersion`, a `kind` or a name.
    pub fn new(body: Value, namespace: &str) -> Option<Self> {
        let filled = |value| Value::as_str(value).filter(|it| !it.is_empty());
        let group = filled(&body["apiVersion"])?.split_once('/').map_or("", |(group, _)| group);
        let namespace = filled(&body["metadata"]["namespace"]).unwrap_or(namespace);
        let (kind, name) = (filled(&body["kind"])?, filled(&body["metadata"]["name"])?);
        let mut id = ObjectId::new(group, kind, namespace, name);
        if id.is_crd() || id.is_namespace() {
            id.namespace.clear();
        }
        Some(Self { id, body })
    }

    /// Those that Helm printed or stored. One whose name the cluster generates is passed over.
    pub fn all_in(manifest: &str, namespace: &str) -> Result<Vec<Self>, Failure> {
        let documents = PlainDocument::parse("the chart's manifest", manifest)
            .map_err(|problems| Failure::new(problems.to_string()))?;
        let bodies = documents.into_iter().flat_map(unlisted);
        Ok(bodies.filter_map(|body| Self::new(body, namespace)).collect())
    }

    pub fn annotated(mut self, key: &str, value: &str) -> Self {
        let annotations = &mut self.body["metadata"]["annotations"];
        if !annotations.is_object() {
            *annotations = Value::Object(Default::default());
        }
        annotations[key] = value.into();
        self
    }

    pub fn api_version(&self) -> &str {
        self.body["apiVersion"].as_str().unwrap_or_default()
    }

    /// The group and kind that it defines, if it is a CRD.
    pub fn defined_sort(&self) -> Option<(&str, &str)> {
        let spec = &self.body["spec"];
        spec["group"].as_str().zip(spec["names"]["kind"].as_str()).filter(|_| self.id.is_crd())
    }
}

/// The items of a `List`, or else the document itself.
pub fn unlisted(mut document: Value) -> Vec<Value> {
    let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    match document.get_mut("items") {
        Some(Value::Array(items)) if is_list => std::mem::take(items),
        _ => vec![document],
    }
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

/// Whether its resource policy says to keep it, read as Helm reads that of a chart's object.
pub fn is_kept(object: &Value) -> bool {
    annotation(object, "helm.sh/resource-policy")
        .is_some_and(|it| it.trim().eq_ignore_ascii_case("keep"))
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The namespace and name of the Helm release that has a live object.
pub fn release_of(object: &Value) -> Option<(&str, &str)> {
    annotation(object, "meta.helm.sh/release-namespace")
        .zip(annotation(object, "meta.helm.sh/release-name"))
}
