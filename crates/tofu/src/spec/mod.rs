//! What tofu is given: root modules, variables and backends.
//!
//! Users' values travel as JSON variables. Only checked names are put into module text.

pub mod aks;
pub mod gke;
pub mod module;
mod site;

use keelctl_cluster_spec::Cluster;
use serde_json::{Value, json};

pub use self::site::Site;
use crate::folder::{self, Files};

pub const VARIABLES: &str = "keelctl_.auto.tfvars.json";
pub const BACKEND_SETTINGS: &str = "keelctl_backend.json";
/// The label or tag on a pool that keelctl made.
pub const POOL_MARK: &str = "keelctl-pool";

/// The text of a built-in module.
pub struct Templates {
    pub provider: &'static str,
    pub lookup: &'static str,
    pub cluster: &'static str,
    pub pool: &'static str,
    pub kept_pool: &'static str,
}

/// The attributes that keep their live values: all that the files do not set.
#[derive(Default)]
pub struct Ignored(Vec<String>);

impl Ignored {
    /// Adds the attributes in `names`, which spaces separate.
    pub fn add(&mut self, block: &str, names: &str) -> &mut Self {
        self.0.extend(names.split_whitespace().map(|name| format!("{block}{name}")));
        self
    }

    pub fn add_if(&mut self, condition: bool, block: &str, names: &str) -> &mut Self {
        if condition { self.add(block, names) } else { self }
    }

    pub fn to_hcl(&self) -> String {
        format!("[\n{}    ]", self.0.iter().map(|it| format!("      {it},\n")).collect::<String>())
    }
}

/// A resource's variables, and its `ignore_changes`.
pub struct Settings {
    pub variables: Value,
    pub ignored: String,
}

/// A built-in root module.
pub struct Root<'a> {
    pub site: &'a Site,
    pub cluster: Settings,
    pub pools: Vec<(&'a str, Settings)>,
    /// Pools to hold in the state as they are.
    pub kept: Vec<&'a str>,
    /// Pools that are left out so that tofu deletes them.
    pub removed: Vec<&'a str>,
    /// Addresses and IDs.
    pub imports: Vec<(String, String)>,
}

impl Root<'_> {
    pub fn files(&self) -> Files {
        let templates = self.site.templates();
        let fill = |text: &str, name, ignored| {
            text.replace("{{name}}", name).replace("{{ignored}}", ignored)
        };
        let pool = |name, text| (format!("keelctl_pool_{name}.tf"), text);
        let pools: Value =
            self.pools.iter().map(|(name, it)| (*name, it.variables.clone())).collect();
        let variables = json!({"site": self.site.variables(), "cluster": self.cluster.variables, "pools": pools});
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

/// The root module that only reads.
pub fn lookup(site: &Site) -> Files {
    vec![
        ("keelctl_provider.tf".to_owned(), site.templates().provider.to_owned()),
        ("keelctl_lookup.tf".to_owned(), site.templates().lookup.to_owned()),
        json_file(VARIABLES, &json!({"site": site.variables()})),
    ]
}

fn json_file(name: &str, value: &Value) -> (String, String) {
    (name.to_owned(), format!("{value:#}\n"))
}

/// Strings in a `.tf.json` file are templates.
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
