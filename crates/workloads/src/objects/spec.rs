//! The `KubernetesObjects` document.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_kind::{Described, Links};
use keelctl_manifest::{
    Document, DocumentType, FieldPath, Location, PlainDocument, Problem, Problems,
};
use keelctl_plan::Address;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::inventory::address;
use crate::cluster::{Checker, Clusters, Dependency, Metadata, Placement};
use crate::object::{Object, unlisted};

pub const KIND: DocumentType =
    DocumentType { api_version: "keelctl/v1alpha1", kind: "KubernetesObjects" };
const LONGEST_NAME: usize = 63;
/// What `kubectl get -o yaml` prints, and only the cluster may set.
const SET_BY_CLUSTER: [&str; 6] =
    ["creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"];

/// Plain Kubernetes manifests on a cluster.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KubernetesObjects {
    /// The name of the set, and the namespace of its objects.
    metadata: Metadata,
    /// Its cluster and its files.
    spec: KubernetesObjectsSpec,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct KubernetesObjectsSpec {
    /// The name of a ClusterConfig or a Cluster in these files, or of a live EKS cluster.
    cluster: String,
    /// That cluster's region, where its name alone does not tell.
    region: Option<String>,
    /// Files of manifests, or folders of such files. Their strings may hold references.
    paths: Vec<String>,
    /// The documents, of any kind, that are applied before it and destroyed after it.
    depends_on: Option<Vec<Dependency>>,
    /// How long it waits for a CRD, and then for its workloads. The default is `10m`.
    timeout: Option<String>,
}

/// A `KubernetesObjects` document that has been read and checked.
#[derive(Clone)]
pub struct ObjectSet {
    pub(crate) placement: Placement,
    pub(crate) objects: Vec<Object>,
    /// Where each of them is written.
    locations: Vec<Location>,
    /// The values in them that came from a secret.
    pub(crate) secrets: Vec<String>,
    pub(crate) document: Document,
}

impl ObjectSet {
    pub(crate) fn read(document: Document, problems: &mut Problems) -> Option<Self> {
        let KubernetesObjects { metadata, spec } = document.read(problems)?;
        let KubernetesObjectsSpec { cluster, region, paths, depends_on, timeout } = spec;
        let mut check = Checker { document: &document, problems };
        let placement = check.placement(
            (&metadata, LONGEST_NAME),
            (cluster, region),
            depends_on,
            timeout.as_deref(),
        );
        let files = document.included().iter().filter(|_| !paths.is_empty());
        let manifests: Vec<_> = files.flat_map(|it| &it.documents).collect();
        let found = manifests.iter().flat_map(|it| objects_in(it, &placement.namespace, problems));
        let (objects, locations) = found.unzip();
        let secrets = manifests.iter().flat_map(|it| it.secrets()).map(|(text, _)| text).collect();
        Some(Self { placement, objects, locations, secrets, document })
    }

    /// Gives each of `sets` its cluster, now that all documents are read.
    pub fn bind(sets: &mut [Self], known: (&Clusters, &BTreeSet<String>), problems: &mut Problems) {
        let (mut names, mut places) = (BTreeSet::new(), BTreeMap::new());
        for Self { placement, document, objects, locations, .. } in sets {
            let mut check = Checker { document, problems };
            placement.bind(known, &mut check);
            if !names.insert((placement.cluster.clone(), placement.name.clone())) {
                let message = format!("{} is declared twice", address(placement));
                check.fault("metadata.name", message, "Give one of them another name.");
                continue;
            }
            for (object, location) in objects.iter().zip(locations.iter()) {
                if let Some(first) =
                    places.insert((placement.cluster.clone(), object.id.clone()), location.clone())
                {
                    let message = format!("{} is also declared at {first}", object.id.label(""));
                    problems
                        .push(Problem::new(message).at(location.clone()).help("Keep one of them."));
                }
            }
        }
    }
}

fn objects_in(
    manifest: &PlainDocument,
    namespace: &str,
    problems: &mut Problems,
) -> Vec<(Object, Location)> {
    let (location, mut found) = (manifest.locate(&FieldPath::dotted("kind")), Vec::new());
    let (value, secrets) = (manifest.value(problems), manifest.secrets());
    let is_secret = |body: &Value| body["apiVersion"] == "v1" && body["kind"] == "Secret";
    for (_, location) in
        secrets.into_iter().filter(|_| !unlisted(value.clone()).iter().all(is_secret))
    {
        let problem =
            Problem::new("this refers to a secret, and only a Secret keeps one").at(location);
        problems.push(problem.help("Put it into a Secret, and have this object name that."));
    }
    for body in unlisted(value) {
        let api_version = body["apiVersion"].as_str().unwrap_or_default();
        let fault =
            |message: &str, help: &str| Problem::new(message).at(location.clone()).help(help);
        if api_version.starts_with("kustomize.config.k8s.io/") {
            let help =
                "Name the manifests themselves, or a file with the output of `kubectl kustomize`.";
            problems.push(fault("keelctl does not run Kustomize", help));
        } else if api_version.starts_with("keelctl/") || api_version.starts_with("eksctl.io/") {
            let help = "Keep the manifests in files or folders of their own.";
            problems.push(fault("this document is keelctl's, and no Kubernetes object", help));
        } else if let Some(mut object) = Object::new(body, namespace) {
            if let Some(Value::Object(metadata)) = object.body.get_mut("metadata") {
                metadata.retain(|key, _| !SET_BY_CLUSTER.contains(&key.as_str()));
            }
            object.body.as_object_mut().and_then(|it| it.shift_remove("status"));
            match [&object.id.name, &object.id.namespace]
                .iter()
                .any(|it| it.contains(['/', '?', '%', '#']))
            {
                true => problems.push(fault(
                    "this object's name or namespace is not valid",
                    "Leave out `/`, `?`, `%` and `#`.",
                )),
                false => found.push((object, location.clone())),
            }
        } else {
            let help = "Each needs an `apiVersion`, a `kind` and a `metadata.name`.";
            problems.push(fault("this is not a Kubernetes object", help).without_snippet());
        }
    }
    found
}

impl Described for ObjectSet {
    fn address(&self) -> Address {
        address(&self.placement)
    }

    fn region(&self) -> Option<&str> {
        self.placement.region()
    }

    fn is_on_aws(&self) -> bool {
        self.placement.cluster.is_eks
    }

    fn document(&self) -> Option<&Document> {
        Some(&self.document)
    }

    fn included_files(&self) -> Vec<(String, &str)> {
        self.document.included().iter().map(|it| (it.label.clone(), it.text.as_str())).collect()
    }

    fn links(&self, _: &str) -> Links {
        self.placement.links(&self.objects.iter().map(|it| it.body.clone()).collect())
    }
}
