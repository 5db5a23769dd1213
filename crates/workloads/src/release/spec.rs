//! The `HelmRelease` document.

use std::collections::BTreeSet;

use keelctl_eks::KarpenterChart;
use keelctl_kind::{Described, Links};
use keelctl_manifest::{Document, DocumentType, FieldPath, PlainDocument, Problem, Problems};
use keelctl_plan::Address;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::wanted::Wanted;
use crate::cluster::{Checker, Clusters, Dependency, Metadata};
use crate::fields::{VALUES, leaves, merge};
use crate::helm::chart::{Chart, version_numbers};
use crate::object::items;

pub const KIND: DocumentType =
    DocumentType { api_version: "keelctl/v1alpha1", kind: "HelmRelease" };
/// Helm's own limit.
const LONGEST_NAME: usize = 53;

/// A Helm release on a cluster.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HelmRelease {
    /// The release's name and namespace.
    metadata: Metadata,
    /// Its cluster, chart and values.
    spec: HelmReleaseSpec,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct HelmReleaseSpec {
    /// The name of a ClusterConfig or a Cluster in these files, or of a live EKS cluster.
    cluster: String,
    /// That cluster's region, where its name alone does not tell.
    region: Option<String>,
    /// A name in `repo`, an `oci://` reference, the URL of a package, or a path.
    chart: String,
    /// The URL of a chart repository.
    repo: Option<String>,
    /// The chart's exact version. A path, a package's URL and a digest need none.
    version: Option<String>,
    /// Files of values. A later one wins, and `values` wins over all.
    values_files: Option<Vec<String>>,
    /// Values for the chart.
    #[schemars(extend("x-secret" = true))]
    values: Option<Map<String, Value>>,
    /// The documents, of any kind, that are applied before it and destroyed after it.
    depends_on: Option<Vec<Dependency>>,
    /// How long each hook, and then its workloads, may take to be ready. The default is `10m`.
    timeout: Option<String>,
}

/// A `HelmRelease` that has been read and checked.
#[derive(Clone)]
pub struct Release {
    pub(crate) wanted: Wanted,
    pub(crate) document: Document,
}

impl Release {
    pub(crate) fn read(document: Document, problems: &mut Problems) -> Option<Self> {
        let HelmRelease { metadata, spec } = document.read(problems)?;
        let HelmReleaseSpec {
            cluster,
            region,
            chart,
            repo,
            version,
            values_files,
            values,
            depends_on,
            timeout,
        } = spec;
        let mut check = Checker { document: &document, problems };
        let placement = check.placement(
            (&metadata, LONGEST_NAME),
            (cluster, region),
            depends_on,
            timeout.as_deref(),
        );
        let files = values_files.iter().flat_map(|_| document.included());
        let mut layers: Vec<_> = files.flat_map(|it| it.documents.clone()).collect();
        layers.extend(values.and(document.plain_at(&FieldPath::dotted("spec.values"))));
        let values = merged(&layers, check.problems);
        let chart = read_chart(&mut check, chart, repo, version)?;
        let texts: Vec<_> =
            layers.iter().flat_map(PlainDocument::secrets).map(|(text, _)| text).collect();
        let mut secrets = Vec::new();
        for (path, value) in leaves(VALUES, &values) {
            let is_in =
                |text: &&String| value == **text || items(&value).iter().any(|it| it == *text);
            secrets.extend(texts.iter().filter(is_in).map(|text| (path.clone(), text.clone())));
        }
        Some(Self { wanted: Wanted { placement, chart, values, secrets }, document })
    }

    /// Gives each of `releases` its cluster, now that all documents are read.
    pub fn bind(
        releases: &mut [Self],
        (clusters, names): (&Clusters, &BTreeSet<String>),
        problems: &mut Problems,
    ) {
        let mut seen = BTreeSet::new();
        for Self { wanted, document, .. } in releases {
            let mut check = Checker { document, problems };
            wanted.placement.bind((clusters, names), &mut check);
            let placement = &mut wanted.placement;
            let is_in_its_place = placement.name == KarpenterChart::NAME
                && document.text_at(&FieldPath::dotted("metadata.namespace")).is_none()
                && clusters.config_of(&placement.cluster).is_some_and(KarpenterChart::is_in);
            if is_in_its_place {
                KarpenterChart::NAME.clone_into(&mut placement.namespace);
            }
            if !seen.insert((wanted.address(), wanted.placement.cluster.clone())) {
                let message = format!("{} is declared twice", wanted.address());
                check.fault("metadata.name", message, "Keep one. An overlay can add values to it.");
            }
        }
    }
}

fn merged(layers: &[PlainDocument], problems: &mut Problems) -> Value {
    let mut values = json!({});
    for layer in layers {
        match layer.value(problems) {
            more @ Value::Object(_) => merge(&mut values, more),
            _ => {
                let problem = Problem::new("a file of values must be a mapping").without_snippet();
                problems.push(problem.at(layer.locate(&FieldPath::root())));
            }
        }
    }
    values
}

fn is_url(text: &str) -> bool {
    text.starts_with("https://") || text.starts_with("http://")
}

fn read_chart(
    check: &mut Checker,
    mut reference: String,
    mut repo: Option<String>,
    version: Option<String>,
) -> Option<Chart> {
    for (field, text) in [("spec.chart", Some(&reference)), ("spec.repo", repo.as_ref())] {
        let host = text.and_then(|it| it.split_once("://")?.1.split('/').next());
        if host.is_some_and(|it| it.contains('@')) {
            let help =
                "Sign in with `helm registry login`, or add the repository with `helm repo add`.";
            check.fault(field, "a URL with a password would be on helm's command line", help);
        }
    }
    if let Some(registry) = repo.take_if(|it| it.starts_with("oci://")) {
        reference = format!("{}/{reference}", registry.trim_end_matches('/'));
    }
    if repo.as_ref().is_some_and(|it| !is_url(it)) {
        check.fault(
            "spec.repo",
            "this is not a repository's URL",
            "It starts with https:// or oci://.",
        );
    }
    let is_name = reference.starts_with(char::is_alphanumeric) && !reference.contains('/');
    if repo.is_some() && !is_name {
        let help = "Give the chart's name alone, or leave `repo` out.";
        check.fault("spec.chart", "beside `repo`, this must be a name in that repository", help);
    }
    let is_oci = reference.starts_with("oci://");
    let is_versioned = repo.is_some() || (is_oci && !reference.contains("@sha256:"));
    match &version {
        None if is_versioned => {
            let help = "Without it, a new chart would change the cluster by itself.";
            check.fault("spec.chart", "`spec.version` is required for this chart", help);
        }
        Some(_) if !is_versioned && !is_oci => {
            let message = "a chart that is a path or a package has its own version";
            check.fault("spec.version", message, "Leave this out, or name the chart's `repo`.");
        }
        Some(version) if version_numbers(version).is_none() => {
            let help = "Give one in full, such as 1.13.0. With a range, a new chart would change the cluster by itself.";
            check.fault("spec.version", format!("`{version}` is not an exact version"), help);
        }
        _ => {}
    }
    if repo.is_some() || is_oci || is_url(&reference) || keelctl_manifest::is_unknown(&reference) {
        return Some(Chart::Remote { reference, repo, version });
    }
    let path = check.document.folder_of(&FieldPath::dotted("spec.chart")).join(&reference);
    if !path.is_file() && !path.join("Chart.yaml").is_file() {
        let help =
            "A path is relative to this file. A chart in a repository needs `repo`, with its URL.";
        check.fault("spec.chart", format!("there is no chart at {}", path.display()), help);
        return None;
    }
    let unreadable = |error| {
        check.fault("spec.chart", format!("cannot read the chart: {error}"), "Check its folder.");
    };
    Chart::local(path).map_err(unreadable).ok()
}

impl Described for Release {
    fn address(&self) -> Address {
        self.wanted.address()
    }

    fn region(&self) -> Option<&str> {
        self.wanted.placement.region()
    }

    fn is_on_aws(&self) -> bool {
        self.wanted.placement.cluster.is_eks
    }

    fn document(&self) -> Option<&Document> {
        Some(&self.document)
    }

    fn included_files(&self) -> Vec<(String, &str)> {
        let files = self.document.included().iter().map(|it| (it.label.clone(), it.text.as_str()));
        let chart = match &self.wanted.chart {
            Chart::Local { digest, .. } => Some(("its chart".to_owned(), digest.as_str())),
            Chart::Remote { .. } => None,
        };
        files.chain(chart).collect()
    }

    fn links(&self, _: &str) -> Links {
        self.wanted.placement.links(&self.wanted.values)
    }
}
