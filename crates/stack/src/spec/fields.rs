//! The `spec` of a `CloudFormationStack`: the Flux controller's fields, and a few of our own.
//!
//! The command line and the controller both read these types, and the CRD is generated from them.
//! Those that hold parameters have no `Debug`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::Capability;
pub use crate::package::{path_in_source, rooted};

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
    /// Files of parameters, found as templatePath is. A later one wins, and stackParameters wins over all.
    pub parameter_files: Option<Vec<String>>,
    /// Existing resources to bring into the stack. An entry does nothing once its resource is there.
    pub imports: Option<Vec<ResourceImport>>,
    /// Resources that get another logical ID, or come from another stack. An entry does nothing once that is done.
    pub moved: Option<Vec<ResourceMove>>,
    /// The file of the stack's policy, found as templatePath is. Left out, the policy stays.
    pub stack_policy_path: Option<String>,
    /// Up to five SNS topics for the stack's events. Left out, they stay; an empty list removes them.
    #[serde(rename = "notificationARNs")]
    pub notification_arns: Option<Vec<String>>,
    /// The ARNs of up to five CloudWatch alarms that roll an operation back. Left out, they stay; an empty list removes them.
    pub rollback_alarms: Option<Vec<String>>,
    /// For how many minutes, up to 180, they are watched once all resources are deployed. Left out, it stays.
    pub rollback_monitoring_minutes: Option<i32>,
    /// Tags for the stack and its resources.
    pub stack_tags: Option<Vec<StackTag>>,
    /// Other CloudFormationStacks that must be ready first. The command line takes any kind.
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
    /// How often the controller checks the stack; by default, every ten minutes.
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
    /// Has the controller report, or put back, resources that were changed outside CloudFormation.
    pub drift_detection: Option<DriftDetection>,
}

impl Spec {
    /// `templatePath`, or its default.
    pub fn template_path(&self) -> &Path {
        Path::new(self.template_path.as_deref().unwrap_or(USUAL_TEMPLATE))
    }

    /// Whether drifted resources are to be put back.
    pub fn repairs_drift(&self) -> bool {
        self.drift_detection.as_ref().is_some_and(|it| it.mode == Some(DriftMode::Repair))
    }

    /// The parameters that are not written out, each with where it comes from.
    pub fn references(&self) -> impl Iterator<Item = (&String, &ValueFrom)> {
        let parameters = self.stack_parameters.iter().flatten();
        parameters.filter_map(|it| Some((&it.key, it.value_from.as_ref()?)))
    }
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

/// An existing resource, and its place in the template.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ResourceImport {
    /// Its name in the template.
    pub logical_id: String,
    /// What CloudFormation knows its type by, such as BucketName, with the value.
    pub identifier: BTreeMap<String, String>,
}

/// A resource's old address and its new one.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResourceMove {
    /// Its old logical ID, or stack/NAME/ID for one in another stack of the region.
    pub from: String,
    /// Its logical ID in this stack's template.
    pub to: String,
}

/// One value, or the items of a list.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum TextOrList {
    Text(String),
    List(Vec<String>),
}

/// CloudFormation takes a list as one text, with commas between the items.
fn joined<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    match Option::deserialize(from)? {
        None => Ok(None),
        Some(TextOrList::Text(text)) => Ok(Some(text)),
        Some(TextOrList::List(items)) if items.iter().any(|item| item.contains(',')) => {
            Err(D::Error::custom("an item holds a comma, at which CloudFormation would split it"))
        }
        Some(TextOrList::List(items)) => Ok(Some(items.join(","))),
    }
}

/// A parameter, with one of `value`, `valueFrom` and `usePreviousValue`.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct StackParameter {
    /// Its name in the template.
    pub key: String,
    /// Its value: text, a number, a boolean, or a list of those.
    #[serde(default, deserialize_with = "joined", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<TextOrList>", extend("x-verbatim" = true, "x-secret" = "checked"))]
    pub value: Option<String>,
    /// Where its value is. Give one of the three.
    pub value_from: Option<ValueFrom>,
    /// Keeps the value that the stack has.
    pub use_previous_value: Option<bool>,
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
    /// Whether to `report` drift, which is the default, or to `repair` it too.
    pub mode: Option<DriftMode>,
}

/// What to do about drift.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum DriftMode {
    Report,
    Repair,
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
