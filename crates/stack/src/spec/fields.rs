//! The `spec` of a `CloudFormationStack`: the Flux controller's fields, and a few of our own.
//!
//! The command line and the controller both read these types, and the CRD is generated from them.
//! Those that hold parameters have no `Debug`.

use std::fmt;
use std::path::{Component, Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::Capability;

const USUAL_TEMPLATE: &str = "template.yaml";

/// The stack that is wanted.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Spec {
    /// The stack's name; by default, the object's. Changing it leaves the old stack behind.
    #[schemars(length(min = 1, max = 128))]
    pub stack_name: Option<String>,
    /// The template's file in the source.
    #[schemars(extend("default" = USUAL_TEMPLATE))]
    pub template_path: Option<String>,
    /// The Flux source that holds the template.
    pub source_ref: Option<SourceRef>,
    /// Values for the template's parameters. One that is left out takes its default, but a NoEcho one keeps its value.
    pub stack_parameters: Option<Vec<StackParameter>>,
    /// Tags for the stack and its resources.
    pub stack_tags: Option<Vec<StackTag>>,
    /// Other CloudFormationStacks that must be ready first.
    pub depends_on: Option<Vec<Reference>>,
    /// Leaves the stack alone, even when the object is deleted.
    #[schemars(extend("default" = false))]
    pub suspend: Option<bool>,
    /// The stack's region. Changing it leaves the old stack behind.
    pub region: Option<String>,
    /// The role that CloudFormation uses on the stack's resources.
    #[serde(rename = "roleARN")]
    pub role_arn: Option<String>,
    /// The role that is assumed to call CloudFormation, which may be in another account.
    #[serde(rename = "assumeRoleARN")]
    pub assume_role_arn: Option<String>,
    /// What the template may do; by default, all three.
    pub capabilities: Option<Vec<Capability>>,
    /// Turns termination protection on or off. Left out, it stays as it is.
    pub termination_protection: Option<bool>,
    /// How often the controller checks the stack.
    pub interval: Option<String>,
    /// How often the controller polls a running operation.
    #[schemars(extend("default" = "5s"))]
    pub poll_interval: Option<String>,
    /// How long the controller waits after a first failure; by default, the interval.
    pub retry_interval: Option<String>,
    /// Has the controller delete the stack, and all that it holds, when the object is deleted.
    #[schemars(extend("default" = false))]
    pub destroy_stack_on_deletion: Option<bool>,
    /// A ConfigMap or Secret in the object's namespace, which the controller fills with the outputs.
    pub write_outputs_to: Option<OutputsTarget>,
    /// Has the controller report resources that were changed outside CloudFormation.
    pub drift_detection: Option<DriftDetection>,
}

impl Spec {
    /// `templatePath`, or its default.
    pub fn template_path(&self) -> &Path {
        Path::new(self.template_path.as_deref().unwrap_or(USUAL_TEMPLATE))
    }

    /// The parameters that are not written out, each with where it comes from.
    pub fn references(&self) -> impl Iterator<Item = (&String, &ValueFrom)> {
        let parameters = self.stack_parameters.iter().flatten();
        parameters.filter_map(|it| Some((&it.key, it.value_from.as_ref()?)))
    }
}

/// `path` from a source's root, with no `.` or `..`. `None` if it leads out of the source.
pub fn path_in_source(path: &Path) -> Option<PathBuf> {
    let mut inside = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => inside.push(name),
            Component::ParentDir if !inside.pop() => return None,
            _ => {}
        }
    }
    Some(inside)
}

/// `path` from a source's root, as Flux reads it: a `..` at the root stays there.
pub fn rooted(path: &Path) -> PathBuf {
    path.components()
        .fold(PathBuf::new(), |so_far, part| path_in_source(&so_far.join(part)).unwrap_or_default())
}

/// A Flux source. On the command line, it is the checkout at `--source-root`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct SourceRef {
    /// The source is read at whichever version the cluster serves.
    pub api_version: Option<String>,
    /// The source's kind.
    pub kind: SourceKind,
    /// The source's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The source's namespace; by default, the object's.
    #[schemars(length(min = 1, max = 63))]
    pub namespace: Option<String>,
}

/// The kinds of Flux source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
pub enum SourceKind {
    GitRepository,
    Bucket,
    #[serde(rename = "OCIRepository")]
    OciRepository,
}

impl fmt::Display for SourceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            SourceKind::GitRepository => "GitRepository",
            SourceKind::Bucket => "Bucket",
            SourceKind::OciRepository => "OCIRepository",
        })
    }
}

/// A parameter, with either `value` or `valueFrom`.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct StackParameter {
    /// Its name in the template.
    pub key: String,
    /// Its value.
    #[schemars(extend("x-verbatim" = true, "x-secret" = "checked"))]
    pub value: Option<String>,
    /// Where its value is. Give one of the three.
    pub value_from: Option<ValueFrom>,
}

/// Where a parameter's value is.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ValueFrom {
    /// An output of another stack.
    pub stack_output: Option<StackOutput>,
    /// A key of a Secret in the object's namespace. The parameter must be NoEcho.
    pub secret_key_ref: Option<KeyRef>,
    /// A key of a ConfigMap in the object's namespace.
    pub config_map_key_ref: Option<KeyRef>,
}

/// The one thing that a [`ValueFrom`] names.
#[derive(Clone, Copy, Debug)]
pub enum Origin<'a> {
    /// An output.
    Stack(&'a StackOutput),
    /// A key in the cluster.
    Cluster(Holder, &'a KeyRef),
}

impl ValueFrom {
    /// `None` unless it names exactly one thing.
    pub fn origin(&self) -> Option<Origin<'_>> {
        match (&self.stack_output, &self.secret_key_ref, &self.config_map_key_ref) {
            (Some(output), None, None) => Some(Origin::Stack(output)),
            (None, Some(key), None) => Some(Origin::Cluster(Holder::Secret, key)),
            (None, None, Some(key)) => Some(Origin::Cluster(Holder::ConfigMap, key)),
            _ => None,
        }
    }
}

/// An output of another stack.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct StackOutput {
    /// That stack's name.
    pub stack_name: String,
    /// The output's name.
    pub output_key: String,
    /// By default, that of the stack that takes it.
    pub region: Option<String>,
}

/// One key of a Secret or a ConfigMap.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyRef {
    /// The Secret's or ConfigMap's name.
    pub name: String,
    /// The key in its data.
    pub key: String,
}

/// The kinds of Kubernetes object that hold values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Holder {
    ConfigMap,
    Secret,
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Where the outputs go.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OutputsTarget {
    /// With Secret, the status shows the outputs' names only.
    pub kind: Holder,
    /// Its name. One that something else made is never overwritten.
    pub name: String,
}

/// When to look for drift.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DriftDetection {
    /// How often; by default, the object's interval.
    pub interval: Option<String>,
}

/// A tag.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StackTag {
    /// Its key.
    pub key: String,
    /// Its value.
    pub value: String,
}

/// Another CloudFormationStack.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reference {
    /// Its name.
    pub name: String,
    /// Its namespace; by default, this object's.
    pub namespace: Option<String>,
}
