//! A small manifest type with one field of each form.

#![allow(dead_code, reason = "each test file uses a part")]

use std::collections::BTreeMap;

use keelctl_manifest::{Document, DocumentType, Problems, parse};
use schemars::JsonSchema;
use serde::Deserialize;

pub const KINDS: &[DocumentType] =
    &[DocumentType { api_version: "eksctl.io/v1alpha5", kind: "ClusterConfig" }];
pub const HEADER: &str = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\n";

#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("x-refused" = ["iam", "karpenter"]))]
pub struct Config {
    pub version: Option<String>,
    pub address: Option<std::net::Ipv4Addr>,
    pub tags: BTreeMap<String, String>,
    pub groups: Vec<Group>,
    pub policy: Option<serde_json::Map<String, serde_json::Value>>,
    #[schemars(extend("x-verbatim" = true))]
    pub script: Option<Vec<String>>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub name: String,
    pub size: Option<u32>,
    pub effect: Option<Effect>,
    pub ssh: Option<Ssh>,
    pub taints: Option<Taints>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ssh {
    #[serde(default)]
    pub allow: bool,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
pub enum Effect {
    NoExecute,
    /// A documented variant has a different schema.
    NoSchedule,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Taints {
    List(Vec<Taint>),
    Map(BTreeMap<String, String>),
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Taint {
    pub key: String,
}

pub fn document(name: &str, text: &str) -> Document {
    let (mut documents, problems) = parse(name, text, KINDS);
    assert!(problems.is_empty() && documents.len() == 1, "{problems}");
    documents.remove(0)
}

/// Reads a document whose body starts on line 3.
pub fn read(body: &str) -> (Option<Config>, Problems) {
    let mut problems = Problems::default();
    let config = document("c.yaml", &format!("{HEADER}{body}")).read(&mut problems);
    (config, problems)
}

/// A folder of public test data, which is kept beside the repository.
pub fn shared_data(folder: &str) -> std::path::PathBuf {
    let path =
        std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data").join(folder);
    assert!(path.is_dir(), "{} is missing", path.display());
    path
}
