//! The root module that tofu is given: its text, variables, imports and backend.
//!
//! Users' values travel as JSON variables, so tofu never reads them as code. Only names that were
//! checked are put into a module's text.

pub mod aks;
pub mod gke;
pub mod module;
mod settings;

use keelctl_cluster_spec::Cluster;
use serde_json::{Value, json};

use self::settings::{Settings, Templates};
use crate::cluster_id::ClusterId;
use crate::folder::{self, Files};

pub const VARIABLES: &str = "keelctl_.auto.tfvars.json";
pub const BACKEND_SETTINGS: &str = "keelctl_backend.json";
/// A built-in root module.
pub struct Root<'a> {
    pub id: &'a ClusterId,
    pub cluster: Settings,
    pub pools: Vec<(&'a str, Settings)>,
    /// Pools to hold in the state as they are.
    pub kept: Vec<&'a str>,
    /// Pools that are left out so that tofu deletes them.
    pub removed: Vec<&'a str>,
    /// The resources to import, each as its address and its ID.
    pub imports: Vec<(String, String)>,
}

impl Root<'_> {
    pub fn files(&self) -> Files {
        let templates = templates(self.id);
        let fill = |text: &str, name, ignored| {
            text.replace("{{name}}", name).replace("{{ignored}}", ignored)
        };
        let pool = |name, text| (format!("keelctl_pool_{name}.tf"), text);
        let pools: Value =
            self.pools.iter().map(|(name, it)| (*name, it.variables.clone())).collect();
        let variables = json!({"site": self.id, "cluster": self.cluster.variables, "pools": pools});
        let mut files = vec![
            ("keelctl_provider.tf".to_owned(), templates.provider.to_owned()),
            ("keelctl_cluster.tf".to_owned(), fill(templates.cluster, "", &self.cluster.ignored)),
            json_file(VARIABLES, &variables),
        ];
        files.extend(
            self.pools.iter().map(|(name, it)| pool(name, fill(templates.pool, name, &it.ignored))),
        );
        files.extend(self.kept.iter().map(|name| pool(name, fill(templates.kept_pool, name, ""))));
        files.extend(imports(&self.imports));
        files
    }
}

pub fn templates(id: &ClusterId) -> &'static Templates {
    match id {
        ClusterId::Gke { .. } => &gke::TEMPLATES,
        ClusterId::Aks { .. } => &aks::TEMPLATES,
    }
}

/// The root module that only reads.
pub fn lookup(id: &ClusterId) -> Files {
    vec![
        ("keelctl_provider.tf".to_owned(), templates(id).provider.to_owned()),
        ("keelctl_lookup.tf".to_owned(), templates(id).lookup.to_owned()),
        json_file(VARIABLES, &json!({"site": id})),
    ]
}

fn json_file(name: &str, value: &Value) -> (String, String) {
    (name.to_owned(), format!("{value:#}\n"))
}

/// Escapes `text`, since the strings in a `.tf.json` file are templates.
fn literal(text: &str) -> String {
    text.replace("${", "$${").replace("%{", "%%{")
}

pub fn imports(imports: &[(String, String)]) -> Option<(String, String)> {
    let block = |(to, id): &(String, String)| json!({"to": to, "id": literal(id)});
    let blocks: Vec<Value> = imports.iter().map(block).collect();
    (!blocks.is_empty()).then(|| json_file("keelctl_import.tf.json", &json!({"import": blocks})))
}

/// The backend, as an override, so that it also stands in for one that a module declares.
pub fn backend(cluster: &Cluster) -> Files {
    let (kind, settings) = match &cluster.spec().backend {
        Some(backend) => (backend.kind.as_str(), json!(backend.config)),
        // Outside the module's folder, which is emptied when its source changes.
        None => ("local", json!({"path": format!("../{}", folder::STATE)})),
    };
    vec![
        json_file("keelctl_override.tf.json", &json!({"terraform": {"backend": {kind: {}}}})),
        json_file(BACKEND_SETTINGS, &settings),
    ]
}
