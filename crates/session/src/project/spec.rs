//! The fields of a `Project` document.

use keelctl_manifest::DocumentType;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

pub(crate) const KIND: DocumentType =
    DocumentType { api_version: "keelctl/v1alpha1", kind: "Project" };

/// One set of files, and the environments that it is deployed to.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ProjectDocument")]
pub(crate) struct Manifest {
    pub(super) metadata: Metadata,
    pub(super) spec: Spec,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ProjectMetadata")]
pub(super) struct Metadata {
    /// With an environment's name, it marks what that environment has deployed.
    pub(super) name: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "ProjectSpec")]
pub(super) struct Spec {
    /// The files and folders of every environment, as for `-f`.
    #[serde(default)]
    pub(super) files: Vec<String>,
    /// The values of `${var.NAME}`.
    #[serde(default)]
    #[schemars(extend("x-verbatim" = true))]
    pub(super) vars: Map<String, Value>,
    /// The environments.
    pub(super) environments: Vec<Environment>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Environment {
    /// Its name, which is also `${var.environment}`.
    pub(super) name: String,
    /// The number of its AWS account. Credentials of any other are refused.
    pub(super) account: Option<String>,
    /// The region of the documents that name none.
    pub(super) region: Option<String>,
    /// The profile of the shared AWS configuration that has its credentials.
    pub(super) profile: Option<String>,
    /// A role to assume with those credentials.
    #[serde(rename = "assumeRoleARN")]
    pub(super) assume_role_arn: Option<String>,
    /// The environments that must be applied and verified before it starts.
    #[serde(default)]
    pub(super) after: Vec<String>,
    /// Its values of `${var.NAME}`, which win over the project's.
    #[serde(default)]
    #[schemars(extend("x-verbatim" = true))]
    pub(super) vars: Map<String, Value>,
    /// Files and folders that only it has.
    #[serde(default)]
    pub(super) files: Vec<String>,
    /// Files of partial documents, which are laid over the others in this order.
    #[serde(default)]
    pub(super) overlays: Vec<String>,
}
