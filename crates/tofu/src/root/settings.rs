//! What the built-in modules for GKE and AKS are made of.

use serde_json::Value;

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
