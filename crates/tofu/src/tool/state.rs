//! A state, as `tofu state pull` prints it.

use std::collections::BTreeMap;

use keelctl_cluster_spec::Labels;
use keelctl_plan::Failure;
use serde::Deserialize;
use serde_json::Value;

use super::Secrets;
use super::stream::Output;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct State {
    /// How often it has been written.
    pub serial: u64,
    pub outputs: BTreeMap<String, Output>,
    resources: Vec<Resource>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resource {
    module: Option<String>,
    mode: String,
    #[serde(rename = "type")]
    kind: String,
    name: String,
    instances: Vec<Instance>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Instance {
    index_key: Value,
    status: Option<String>,
    pub attributes: Value,
    sensitive_attributes: Vec<Vec<PathStep>>,
}

#[derive(Deserialize)]
struct PathStep {
    value: Value,
}

/// The attributes that keelctl reads of a built-in module's cluster.
#[derive(Deserialize)]
pub struct StoredCluster {
    pub id: Option<String>,
    /// GKE only. An import turns it on.
    pub deletion_protection: Option<bool>,
    /// GKE only: the labels that tofu set.
    pub resource_labels: Option<Labels>,
    /// AKS only: the one system pool.
    default_node_pool: Option<Vec<Named>>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

impl StoredCluster {
    /// `None` for null, which is how tofu writes a resource that does not exist.
    pub fn read(attributes: &Value) -> Result<Option<Self>, Failure> {
        // The parser's own message could quote a credential.
        Option::deserialize(attributes)
            .map_err(|_| Failure::new("keelctl cannot read what tofu has stored of the cluster"))
    }

    pub fn system_pool(&self) -> Option<&str> {
        Some(&self.default_node_pool.as_ref()?.first()?.name)
    }
}

impl Instance {
    /// Whether its creation ended in an error, for which tofu would replace it.
    pub fn is_tainted(&self) -> bool {
        self.status.as_deref() == Some("tainted")
    }
}

impl State {
    /// The managed resources, by address.
    pub fn instances(&self) -> impl Iterator<Item = (String, &Instance)> {
        self.resources.iter().filter(|it| it.mode == "managed").flat_map(|resource| {
            let Resource { module, kind, name, .. } = resource;
            resource.instances.iter().map(move |instance| {
                let module = module.as_ref().map(|it| format!("{it}.")).unwrap_or_default();
                let address = match &instance.index_key {
                    Value::Null => format!("{module}{kind}.{name}"),
                    key => format!("{module}{kind}.{name}[{key}]"),
                };
                (address, instance)
            })
        })
    }

    pub fn get(&self, address: &str) -> Option<&Instance> {
        self.instances().find(|(it, _)| it == address).map(|(_, instance)| instance)
    }

    pub fn output(&self, name: &str) -> Option<&str> {
        self.outputs.get(name)?.value.as_str()
    }

    pub fn is_empty(&self) -> bool {
        self.instances().next().is_none()
    }

    pub fn add_secrets_to(&self, secrets: &mut Secrets) {
        self.outputs.values().filter(|it| it.sensitive).for_each(|it| secrets.add(&it.value));
        for instance in self.resources.iter().flat_map(|resource| &resource.instances) {
            for path in &instance.sensitive_attributes {
                secrets.add(path.iter().fold(&instance.attributes, |value, step| {
                    // An attribute's name stands alone; an index comes with its type.
                    let key = step.value.get("value").unwrap_or(&step.value);
                    match key.as_u64().and_then(|at| usize::try_from(at).ok()) {
                        Some(at) => &value[at],
                        None => &value[key.as_str().unwrap_or_default()],
                    }
                }));
            }
        }
    }
}
