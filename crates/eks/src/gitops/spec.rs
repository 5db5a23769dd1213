//! The `gitops` section.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GitOps {
    /// How to bootstrap Flux.
    pub flux: Option<Flux>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Flux {
    /// The word after `flux bootstrap`, such as `github`.
    pub git_provider: String,
    /// That command's flags, without their dashes.
    pub flags: Option<BTreeMap<String, String>>,
}
