//! Which cluster a document is for, and the other fields that both kinds have.

use std::collections::BTreeSet;
use std::time::Duration;

use keelctl_eks::KarpenterChart;
use keelctl_kind::{Links, Mentions, Settings, Source};
use keelctl_manifest::{Document, FieldPath, Problem, Problems, closest};
use keelctl_plan::{Address, Target, listed};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// One cluster. For a `Cluster` document, the region is its location.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClusterId {
    pub name: String,
    pub region: String,
    pub is_eks: bool,
}

impl ClusterId {
    pub fn of_eks(cluster: &keelctl_eks::Cluster) -> Self {
        Self { name: cluster.name().to_owned(), region: cluster.region().to_owned(), is_eks: true }
    }

    pub fn of_other(cluster: &keelctl_cluster_spec::Cluster) -> Self {
        let (name, region) = (cluster.name().to_owned(), cluster.location().to_owned());
        Self { name, region, is_eks: false }
    }

    pub fn address(&self) -> Address {
        Address::new("cluster", &self.name)
    }

    pub fn target(&self) -> Target {
        self.target_at(self.address())
    }

    /// That of something on it.
    pub fn target_at(&self, address: Address) -> Target {
        Target { address, region: self.region.clone() }
    }
}

/// The clusters that the files describe.
#[derive(Clone, Default)]
pub struct Clusters {
    /// The `ClusterConfig` documents.
    pub eks: Vec<keelctl_eks::Cluster>,
    /// The `Cluster` documents.
    pub others: Vec<keelctl_cluster_spec::Cluster>,
}

impl Clusters {
    pub(crate) fn config_of(&self, id: &ClusterId) -> Option<&keelctl_eks::Cluster> {
        self.eks.iter().find(|it| ClusterId::of_eks(it) == *id)
    }

    /// Each, with the name of its file.
    pub(crate) fn all(&self) -> impl Iterator<Item = (ClusterId, String)> {
        let file = |problem: Problem| problem.location().map(|it| it.file().to_owned());
        let eks = self.eks.iter().map(move |it| {
            (ClusterId::of_eks(it), file(it.problem(&FieldPath::root(), "")).unwrap_or_default())
        });
        let others = self.others.iter();
        eks.chain(
            others.map(move |it| {
                (ClusterId::of_other(it), file(it.problem("", "")).unwrap_or_default())
            }),
        )
    }
}

/// The name of a document, and its place in the cluster.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Metadata {
    /// Its name.
    pub name: String,
    /// The namespace of the objects that name none. It is made if it is missing. The default is `default`.
    pub namespace: Option<String>,
}

/// Another document, of any kind.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Dependency {
    /// Its `metadata.name`.
    pub name: String,
    /// Its `metadata.namespace`, where the name alone is ambiguous.
    pub namespace: Option<String>,
}

/// Where a thing was declared, which the cluster remembers. It tells which files may prune it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    /// In a section of the `ClusterConfig`.
    Section,
    /// In the same file as its cluster.
    Beside,
    #[default]
    Apart,
}

/// What a document of either kind says of where and when it is applied.
#[derive(Clone, Debug)]
pub struct Placement {
    pub name: String,
    pub namespace: String,
    /// Its region is empty while it is left to the settings.
    pub cluster: ClusterId,
    pub origin: Origin,
    pub depends_on: Vec<Dependency>,
    pub timeout: Duration,
}

impl Placement {
    pub fn new(cluster: ClusterId, namespace: &str, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            namespace: namespace.to_owned(),
            cluster,
            origin: Origin::Apart,
            depends_on: Vec::new(),
            timeout: DEFAULT_TIMEOUT,
        }
    }

    pub fn region(&self) -> Option<&str> {
        Some(self.cluster.region.as_str()).filter(|it| !it.is_empty())
    }

    /// With its region filled in.
    pub fn located(&self, settings: &Settings) -> Self {
        let region = settings.region_or(self.region()).to_owned();
        Self { cluster: ClusterId { region, ..self.cluster.clone() }, ..self.clone() }
    }

    /// `content` is all that the document sends to the cluster.
    pub fn links(&self, content: &Value) -> Links {
        let source = |name: &String, namespace| Source::Document { name: name.clone(), namespace };
        Links {
            mentions: Mentions::of(content),
            reads: self
                .depends_on
                .iter()
                .map(|it| source(&it.name, it.namespace.clone()))
                .collect(),
            provides: vec![source(&self.name, Some(self.namespace.clone()))],
            ..Links::default()
        }
    }

    /// Finds its cluster among those in the files. Any other is a live EKS cluster.
    /// `names` are those of all documents.
    pub fn bind(&mut self, (clusters, names): (&Clusters, &BTreeSet<String>), check: &mut Checker) {
        self.find_cluster(clusters, check);
        let has_section = clusters.config_of(&self.cluster).is_some_and(KarpenterChart::is_in);
        for (index, Dependency { name, .. }) in self.depends_on.iter().enumerate() {
            if !(names.contains(name) || (has_section && name == KarpenterChart::NAME)) {
                let help = match closest(name, names.iter().map(String::as_str)) {
                    Some(meant) => format!("Did you mean `{meant}`?"),
                    None => "Add its file, or leave this out.".to_owned(),
                };
                let field = format!("spec.dependsOn[{index}].name");
                check.fault(&field, format!("no document of these files is named `{name}`"), &help);
            }
        }
    }

    fn find_cluster(&mut self, clusters: &Clusters, check: &mut Checker) {
        let is_it = |id: &ClusterId| {
            id.name == self.cluster.name && self.region().is_none_or(|it| it == id.region)
        };
        match &clusters.all().filter(|(id, _)| is_it(id)).collect::<Vec<_>>()[..] {
            [] if self.region().is_some_and(|it| !keelctl_aws::is_region(it)) => {
                let help = "A region looks like us-west-2. A cluster elsewhere needs its `Cluster` document in the files.";
                check.fault("spec.region", "this is not an AWS region", help);
            }
            [] => {}
            [(id, file)] => {
                if check.document.locate(&FieldPath::root()).file() == file {
                    self.origin = Origin::Beside;
                }
                self.cluster = id.clone();
            }
            several => {
                let targets = listed(several.iter().map(|(id, _)| id.target()));
                let message = format!("the files have several clusters of this name: {targets}");
                check.fault("spec.cluster", message, "Say which with `spec.region`.");
            }
        }
    }
}

/// Checks one document.
pub struct Checker<'a> {
    pub document: &'a Document,
    pub problems: &'a mut Problems,
}

impl Checker<'_> {
    pub fn fault(&mut self, field: &str, message: impl Into<String>, help: &str) {
        self.problems.push(problem(self.document, field, message).help(help));
    }

    /// Reads the fields that both kinds have. `longest` is the limit of the name.
    pub fn placement(
        &mut self,
        (metadata, longest): (&Metadata, usize),
        (cluster, region): (String, Option<String>),
        depends_on: Option<Vec<Dependency>>,
        timeout: Option<&str>,
    ) -> Placement {
        let namespace = metadata.namespace.as_deref().unwrap_or("default");
        self.name("metadata.name", &metadata.name, longest, "-.");
        self.name("metadata.namespace", namespace, 63, "-");
        if cluster.is_empty() || cluster.contains(['/', '@', '*']) {
            let help = "Give the `metadata.name` of a ClusterConfig or a Cluster.";
            self.fault("spec.cluster", "this is not a cluster's name", help);
        }
        let cluster = ClusterId { name: cluster, region: region.unwrap_or_default(), is_eks: true };
        let mut placement = Placement::new(cluster, namespace, &metadata.name);
        placement.depends_on = depends_on.unwrap_or_default();
        match timeout.map(humantime::parse_duration) {
            None => {}
            Some(Ok(time)) if (1..=24 * 3600).contains(&time.as_secs()) => placement.timeout = time,
            Some(_) => {
                let help = "Give one from 1s to 24h, such as 90s or 15m.";
                self.fault("spec.timeout", "this is not a usable duration", help);
            }
        }
        placement
    }

    fn name(&mut self, field: &str, name: &str, longest: usize, marks: &str) {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let is_label = |it: &str| it.starts_with(is_plain) && it.ends_with(is_plain);
        let is_valid = name.len() <= longest
            && name.split('.').all(is_label)
            && name.chars().all(|c| is_plain(c) || marks.contains(c));
        if !is_valid {
            let help = format!(
                "Use at most {longest} lower-case letters, digits and dashes, and no dash at either end."
            );
            self.fault(field, format!("`{name}` is not a usable name"), &help);
        }
    }
}

pub fn problem(document: &Document, field: &str, message: impl Into<String>) -> Problem {
    Problem::new(message).at(document.locate(&FieldPath::dotted(field)))
}
