//! The `CloudFormationStack` document: the Flux controller's fields, and a few of our own.

use std::collections::{BTreeMap, HashMap};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use keelctl_manifest::template::Template;
use keelctl_manifest::{Document, FieldPath, Problem, Problems};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Given, GivenValue, Stack};
use crate::Capability;
use crate::owner::Object;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CloudFormationStack {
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

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Spec {
    stack_name: Option<String>,
    template_path: Option<String>,
    source_ref: Option<SourceRef>,
    stack_parameters: Option<Vec<StackParameter>>,
    stack_tags: Option<Vec<StackTag>>,
    depends_on: Option<Vec<Reference>>,
    suspend: Option<bool>,
    region: Option<String>,
    #[serde(rename = "roleARN")]
    role_arn: Option<String>,
    capabilities: Option<Vec<Capability>>,
    termination_protection: Option<bool>,
    // These say when a controller acts. The command line acts when it is run.
    interval: Option<String>,
    poll_interval: Option<String>,
    retry_interval: Option<String>,
    #[serde(rename = "destroyStackOnDeletion")]
    _destroy_stack_on_deletion: Option<bool>,
}

/// On the command line, the source is the checkout at `--source-root`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SourceRef {
    #[serde(rename = "apiVersion")]
    _api_version: Option<String>,
    #[serde(rename = "kind")]
    _kind: SourceKind,
    #[serde(rename = "name")]
    _name: String,
    #[serde(rename = "namespace")]
    _namespace: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
enum SourceKind {
    GitRepository,
    Bucket,
    #[serde(rename = "OCIRepository")]
    OciRepository,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct StackParameter {
    key: String,
    #[schemars(extend("x-verbatim" = true))]
    value: Option<String>,
    value_from: Option<ValueFrom>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ValueFrom {
    stack_output: StackOutput,
}

/// An output of another stack.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct StackOutput {
    pub(crate) stack_name: String,
    pub(crate) output_key: String,
    /// By default, that of the stack that takes it.
    pub(crate) region: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct StackTag {
    key: String,
    value: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Reference {
    name: String,
    namespace: Option<String>,
}

/// Many stacks often share one template.
type Templates = HashMap<PathBuf, Result<Arc<Template>, Problem>>;

impl Stack {
    /// Reads the documents and their templates, and reports every fault.
    pub fn read_all(
        documents: Vec<Document>,
        source_root: Option<&Path>,
        problems: &mut Problems,
    ) -> Vec<Stack> {
        let mut templates = Templates::new();
        let mut stacks = Vec::new();
        for document in documents {
            // Any line of a document with parameters may hold a secret, so none is quoted.
            let has_parameters =
                document.text_at(&FieldPath::dotted("spec.stackParameters[0].key")).is_some();
            let mut found = Problems::default();
            stacks.extend(read(document, source_root, &mut templates, &mut found));
            found.iter().cloned().for_each(|it| {
                problems.push(if has_parameters { it.without_snippet() } else { it })
            });
        }
        stacks
    }
}

fn read(
    document: Document,
    source_root: Option<&Path>,
    templates: &mut Templates,
    problems: &mut Problems,
) -> Option<Stack> {
    let CloudFormationStack { metadata, spec, .. } = document.read(problems)?;
    let at = |path: &FieldPath, message: String| Problem::new(message).at(document.locate(path));
    let in_spec = |field: &str| FieldPath::dotted("spec").key(field);

    for (field, text) in [
        ("interval", &spec.interval),
        ("pollInterval", &spec.poll_interval),
        ("retryInterval", &spec.retry_interval),
    ] {
        if let Some(text) = text.as_ref().filter(|text| humantime::parse_duration(text).is_err()) {
            problems.push(
                at(&in_spec(field), format!("`{text}` is not a duration"))
                    .help("Write it like 5m or 1h30m."),
            );
        }
    }
    let mut parameters = BTreeMap::new();
    for (index, parameter) in spec.stack_parameters.iter().flatten().enumerate() {
        let (path, key) = (in_spec("stackParameters").index(index), &parameter.key);
        let value = match (&parameter.value, &parameter.value_from) {
            (Some(text), None) => GivenValue::Text(text.clone()),
            (None, Some(from)) => GivenValue::Output(from.stack_output.clone()),
            _ => {
                let problem =
                    at(&path, format!("parameter {key} needs either `value` or `valueFrom`"));
                problems
                    .push(problem.help("For an empty value, write value: \"\".").without_snippet());
                continue;
            }
        };
        if parameters.insert(key.clone(), Given { value, path: path.clone() }).is_some() {
            problems.push(
                at(&path, format!("parameter {key} is given twice"))
                    .help("Remove one.")
                    .without_snippet(),
            );
        }
    }
    let mut tags = BTreeMap::new();
    for (index, StackTag { key, value }) in spec.stack_tags.iter().flatten().enumerate() {
        if tags.insert(key.clone(), value.clone()).is_some() {
            problems.push(
                at(&in_spec("stackTags").index(index), format!("the tag {key} is given twice"))
                    .help("Remove one."),
            );
        }
    }

    let template = template_file(&document, &spec, source_root).and_then(|path| {
        templates.entry(path).or_insert_with_key(|path| Template::read(path).map(Arc::new)).clone()
    });
    let place = |problem: Problem| {
        match (problem.location(), &spec.source_ref) {
        (Some(_), _) => problem,
        (None, _) if problem.help_text().is_some() => problem.at(document.locate(&in_spec("templatePath"))),
        (None, source) => problem.at(document.locate(&in_spec("templatePath"))).help(match source {
            Some(_) => "With a sourceRef, templatePath starts at --source-root, by default the git root.",
            None => "With no sourceRef, templatePath starts at the manifest's folder.",
        }),
    }
    };
    let template = template.map_err(|problem| problems.push(place(problem))).ok()?;

    let in_namespace = |Reference { name, namespace }| Object {
        name,
        namespace: namespace.or(metadata.namespace.clone()),
    };
    let all = [Capability::Iam, Capability::NamedIam, Capability::AutoExpand];
    let stack = Stack {
        name: spec.stack_name.unwrap_or_else(|| metadata.name.clone()),
        region: spec.region,
        template,
        parameters,
        tags: Some(tags),
        // The Flux controller grants them all.
        capabilities: spec.capabilities.unwrap_or(all.into()).into_iter().collect(),
        role: spec.role_arn,
        protection: spec.termination_protection,
        depends_on: spec.depends_on.into_iter().flatten().map(in_namespace).collect(),
        is_suspended: spec.suspend.unwrap_or_default(),
        object: Some(Object { name: metadata.name, namespace: metadata.namespace }),
        document: Some(document),
    };
    stack.check(problems);
    Some(stack)
}

fn template_file(
    document: &Document,
    spec: &Spec,
    source_root: Option<&Path>,
) -> Result<PathBuf, Problem> {
    let path = Path::new(spec.template_path.as_deref().unwrap_or("template.yaml"));
    let folder = document.path().and_then(Path::parent).unwrap_or(Path::new(""));
    let plain = |path: &Path| {
        path.components().filter(|part| *part != Component::CurDir).collect::<PathBuf>()
    };
    if spec.source_ref.is_none() {
        return Ok(plain(&folder.join(path)));
    }
    // The controller sees only the source, so a path that works here must work there.
    let mut inside = PathBuf::new();
    for part in path.components() {
        match part {
            Component::Normal(name) => inside.push(name),
            Component::ParentDir if !inside.pop() => {
                return Err(Problem::new("templatePath leads out of the source")
                    .help("Give a path inside it."));
            }
            _ => {}
        }
    }
    let git_root = || {
        let folder = std::fs::canonicalize(folder.join(".")).ok()?;
        folder.ancestors().find(|ancestor| ancestor.join(".git").exists()).map(Path::to_owned)
    };
    let root = source_root.map(Path::to_owned).or_else(git_root).ok_or_else(|| {
        Problem::new("this manifest has a sourceRef, but is in no git checkout")
            .help("Pass --source-root with the folder that holds the source.")
    })?;
    Ok(plain(&root.join(inside)))
}
