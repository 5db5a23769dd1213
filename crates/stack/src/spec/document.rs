//! Reading the `CloudFormationStack` document.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use keelctl_manifest::template::Template;
use keelctl_manifest::{Document, FieldPath, Problem, Problems};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::fields::{Holder, Origin, Reference, Spec, StackTag, path_in_source, rooted};
use super::settings::Surroundings;
use super::{Given, GivenValue, Stack};
use crate::package::{Disk, Package, Reader, plain};
use crate::{Capability, Object, Tags};

/// One CloudFormation stack.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CloudFormationStack {
    metadata: Metadata,
    spec: Spec,
    /// The controller's report, in a document that was exported from a cluster.
    #[serde(rename = "status")]
    _status: Option<Value>,
}

/// Beyond these two, metadata is Kubernetes' business.
#[derive(Deserialize, JsonSchema)]
struct Metadata {
    name: String,
    namespace: Option<String>,
}

/// Many stacks often share their files. Each reader is for one source's root, or for none.
type Readers = HashMap<Option<PathBuf>, Reader>;

impl Stack {
    /// Reads the documents and their templates, and reports every fault.
    pub fn read_all(
        documents: Vec<Document>,
        source_root: Option<&Path>,
        problems: &mut Problems,
    ) -> Vec<Stack> {
        let mut readers = Readers::new();
        documents.iter().filter_map(|it| read(it, source_root, &mut readers, problems)).collect()
    }
}

/// A spec that is checked as far as it can be without its template.
pub(super) struct CheckedSpec<'a> {
    spec: &'a Spec,
    document: Option<&'a Document>,
    parameters: BTreeMap<String, Given>,
    tags: Tags,
}

fn in_spec(field: &str) -> FieldPath {
    FieldPath::dotted(&format!("spec.{field}"))
}

impl<'a> CheckedSpec<'a> {
    pub(super) fn check(
        spec: &'a Spec,
        document: Option<&'a Document>,
        problems: &mut Problems,
    ) -> Self {
        let mut fault = |path: &FieldPath, message: String, help: &str| {
            let problem = Problem::new(message).help(help);
            problems.push(match document {
                Some(document) => problem.at(document.locate(path)),
                None => problem,
            })
        };
        for (field, text) in [
            ("interval", spec.interval.as_ref()),
            ("pollInterval", spec.poll_interval.as_ref()),
            ("retryInterval", spec.retry_interval.as_ref()),
            (
                "driftDetection.interval",
                spec.drift_detection.as_ref().and_then(|it| it.interval.as_ref()),
            ),
        ] {
            if let Some(text) = text.filter(|text| humantime::parse_duration(text).is_err()) {
                let message = format!("`{text}` is not a duration");
                fault(&in_spec(field), message, &format!("Write {field} like 5m or 1h30m."));
            }
        }
        let mut parameters = BTreeMap::new();
        for (index, parameter) in spec.stack_parameters.iter().flatten().enumerate() {
            let (path, key) = (in_spec("stackParameters").index(index), &parameter.key);
            // What is written there instead may be `Key=Value`, with a secret.
            if key.contains(['=', ':', ' ']) {
                let message = format!("`{path}.key` is not the name of a parameter");
                fault(&path, message, "Give the name in `key`, and its value in `value`.");
                continue;
            }
            let origin = parameter.value_from.as_ref().map(|from| from.origin());
            let keeps = parameter.use_previous_value.unwrap_or_default();
            let value = match (&parameter.value, origin) {
                (None, None) if keeps => GivenValue::Previous,
                _ if keeps => {
                    let message = format!("parameter {key} has both a value and usePreviousValue");
                    fault(&path, message, "Remove one.");
                    continue;
                }
                (Some(text), None) => GivenValue::Text(text.clone()),
                (None, Some(Some(Origin::Stack(from)))) => GivenValue::Output(from.clone()),
                (None, Some(Some(Origin::Cluster(holder, from)))) => {
                    GivenValue::InCluster(holder, from.name.clone())
                }
                (None, Some(None)) => {
                    let message = format!("the valueFrom of parameter {key} must name one thing");
                    fault(&path, message, "Give stackOutput, secretKeyRef or configMapKeyRef.");
                    continue;
                }
                _ => {
                    let message = format!("parameter {key} needs either `value` or `valueFrom`");
                    fault(&path, message, "For an empty value, write value: \"\".");
                    continue;
                }
            };
            if parameters.insert(key.clone(), Given { value, path: path.clone() }).is_some() {
                fault(&path, format!("parameter {key} is given twice"), "Remove one.");
            }
        }
        let mut tags = Tags::new();
        for (index, StackTag { key, value }) in spec.stack_tags.iter().flatten().enumerate() {
            if tags.insert(key.clone(), value.clone()).is_some() {
                let path = in_spec("stackTags").index(index);
                fault(&path, format!("the tag {key} is given twice"), "Remove one.");
            }
        }
        Self { spec, document, parameters, tags }
    }

    pub(super) fn into_stack(
        self,
        object: Object,
        package: Arc<Package>,
        around: &Surroundings,
        problems: &mut Problems,
    ) -> Stack {
        let Self { spec, document, parameters, tags } = self;
        let in_namespace = |Reference { name, namespace }: &Reference| Object {
            name: name.clone(),
            namespace: namespace.clone().or(object.namespace.clone()),
        };
        let name = spec.stack_name.clone().unwrap_or_else(|| object.name.clone());
        // The Flux controller grants them all.
        let capabilities = spec.capabilities.as_deref().unwrap_or(&Capability::ALL);
        let mut stack = Stack {
            region: spec.region.clone(),
            parameters,
            tags: Some(tags),
            capabilities: capabilities.iter().copied().collect(),
            role: spec.role_arn.clone(),
            assumed_role: spec.assume_role_arn.clone(),
            protection: spec.termination_protection,
            depends_on: spec.depends_on.iter().flatten().map(in_namespace).collect(),
            is_suspended: spec.suspend.unwrap_or_default(),
            repairs_drift: spec.repairs_drift(),
            object: Some(object),
            document: document.cloned(),
            ..Stack::new(name, package)
        };
        stack.read_settings(spec, around, problems);
        stack.read_transfers(spec, problems);
        stack.read_placeholders(problems);
        for (key, _) in stack.declarations().filter(|(key, _)| !stack.is_secret(key)) {
            if let Some(Given { value: GivenValue::InCluster(Holder::Secret, name), path }) =
                stack.parameters.get(key)
            {
                let message =
                    format!("parameter {key} comes from Secret {name}, but is not NoEcho");
                let help = "CloudFormation would show it to all. Declare it with NoEcho: true.";
                problems.push(stack.problem(path, message).help(help));
            }
        }
        stack
    }
}

fn read(
    document: &Document,
    source_root: Option<&Path>,
    readers: &mut Readers,
    problems: &mut Problems,
) -> Option<Stack> {
    let CloudFormationStack { metadata, spec, .. } = document.read(problems)?;
    super::for_controller::check(&spec, document, problems);
    let written = CheckedSpec::check(&spec, Some(document), problems);
    let package = template_file(document, &spec, source_root).and_then(|(path, root)| {
        keelctl_manifest::require_regular_file(&path)?;
        let new = || Reader::new(Arc::new(Disk { root: root.clone() }));
        let reader = readers.entry(root.clone()).or_insert_with(new);
        let package = match reader.known(&path) {
            Some(package) => package,
            None => reader.read(Template::read(&path)?, &path, problems),
        };
        Ok((package, reader.files.clone()))
    });
    let place = |problem: Problem| {
        let field = document.locate(&in_spec("templatePath"));
        let start = match spec.source_ref {
            Some(_) => {
                "With a sourceRef, templatePath starts at --source-root, by default the git root."
            }
            None => "With no sourceRef, templatePath starts at the manifest's folder.",
        };
        match (problem.location(), problem.help_text()) {
            (Some(_), _) => problem,
            (None, Some(_)) => problem.at(field),
            (None, None) => problem.at(field).help(start),
        }
    };
    let (package, files) = package.map_err(|problem| problems.push(place(problem))).ok()?;
    let object = Object { name: metadata.name, namespace: metadata.namespace };
    let folder_of =
        |path: &FieldPath| files.root().map_or_else(|| document.folder_of(path), Path::to_owned);
    let around = Surroundings { files: &*files, folder_of: &folder_of };
    let stack = written.into_stack(object, package, &around, problems);
    // The checks quote values, so a secret must not get to a parameter that is not NoEcho.
    let shown = stack.parameters.iter().filter(|(key, _)| !stack.is_secret(key));
    let mut leaks =
        shown.filter_map(|(_, it)| document.secret_at(&it.path.key("value"))).peekable();
    if leaks.peek().is_some() {
        let help = "CloudFormation would show it to all. Declare the parameter with NoEcho: true.";
        leaks.for_each(|problem| problems.push(problem.help(help)));
        return None;
    }
    drop(leaks);
    stack.check(problems);
    Some(stack)
}

/// The template, and the root of the source if the document has one.
fn template_file(
    document: &Document,
    spec: &Spec,
    source_root: Option<&Path>,
) -> Result<(PathBuf, Option<PathBuf>), Problem> {
    let path = spec.template_path();
    let folder = document.folder_of(&in_spec("templatePath"));
    if spec.source_ref.is_none() {
        return Ok((plain(&folder.join(path)), None));
    }
    let git_root = || {
        let folder = std::fs::canonicalize(folder.join(".")).ok()?;
        folder.ancestors().find(|ancestor| ancestor.join(".git").exists()).map(Path::to_owned)
    };
    let root = source_root.map(Path::to_owned).or_else(git_root).ok_or_else(|| {
        Problem::new("this manifest has a sourceRef, but is in no git checkout")
            .help("Pass --source-root with the folder that holds the source.")
    })?;
    // The controller sees only the source, so a path that works here must work there.
    let file = plain(&root.join(rooted(path)));
    if path_in_source(path).is_none() && !file.exists() {
        return Err(
            Problem::new("templatePath leads out of the source").help("Give a path inside it.")
        );
    }
    Ok((file, Some(plain(&root))))
}
