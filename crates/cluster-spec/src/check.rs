//! Reads documents into clusters, with the checks that need no cloud. The rules for names and
//! labels are each cloud's own.

use std::collections::BTreeSet;

use ipnet::IpNet;
use keelctl_manifest::{Document, FieldPath, Problem, Problems};
use regex_lite::Regex;

use crate::{Cluster, Gardener, Manifest, Module, NodePool, Provider, Spec, owner};

/// A pattern, and the same in words.
struct Rule(&'static str, &'static str);

const GKE_NAME: Rule = Rule(
    "[a-z]([-a-z0-9]{0,38}[a-z0-9])?",
    "Use at most 40 lower-case letters, digits and inner hyphens, a letter first.",
);
const NAME: Rule = Rule(
    "[A-Za-z0-9]([-_A-Za-z0-9]{0,61}[A-Za-z0-9])?",
    "Use at most 63 letters, digits, and inner hyphens or underscores.",
);
const DNS_LABEL: Rule = Rule(
    "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?",
    "Use at most 63 lower-case letters, digits and inner hyphens.",
);
const AKS_POOL: Rule =
    Rule("[a-z][a-z0-9]{0,11}", "Use at most 12 lower-case letters and digits, a letter first.");
const WORKER: Rule = Rule(
    "[a-z0-9]([-a-z0-9]{0,13}[a-z0-9])?",
    "Use at most 15 lower-case letters, digits and inner hyphens.",
);
const LOCATION: Rule =
    Rule("[A-Za-z0-9][-_A-Za-z0-9]*", "Use the short name, such as europe-west3 or westeurope.");
const PROJECT: Rule = Rule("[a-z][-.:a-z0-9]*", "Use the project's ID, not its name or number.");
const RESOURCE_GROUP: Rule = Rule(r"[^\s/?#%]{1,90}", "Use the resource group's name, not its ID.");
const SUBNET_ID: Rule = Rule("/subscriptions/.+/subnets/[^/]+", "Use the subnet's resource ID.");
const GOOGLE_KEY: Rule = Rule(
    "[a-z][-_a-z0-9]{0,62}",
    "Use at most 63 lower-case letters, digits, hyphens and underscores, a letter first.",
);
const GOOGLE_VALUE: Rule =
    Rule("[-_a-z0-9]{0,63}", "Use at most 63 lower-case letters, digits, hyphens and underscores.");
const AZURE_KEY: Rule =
    Rule(r"[^<>%&\\?/]{1,512}", r"Use at most 512 characters, and none of < > % & \ ? /.");
const AZURE_VALUE: Rule = Rule("(?s).{0,256}", "Use at most 256 characters.");
const KUBERNETES_KEY: Rule = Rule(
    "([a-z0-9]([-.a-z0-9]*[a-z0-9])?/)?[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?",
    "Use a Kubernetes label key, such as `team` or `example.com/team`.",
);
const KUBERNETES_VALUE: Rule = Rule(
    "([A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?)?",
    "Use at most 63 letters, digits, and inner hyphens, underscores or dots.",
);
const ANYTHING: Rule = Rule("(?s).*", "");
const WORD: Rule = Rule(r"\S+", "Use one word.");
const IDENTIFIER: Rule = Rule("[A-Za-z_][-_A-Za-z0-9]*", "Use the name that OpenTofu knows it by.");
const RESOURCE: Rule = Rule(
    r#"(module\.[-\w]+(\[(\d+|"[-\w./ ]*")\])?\.)*\w+\.[-\w]+(\[(\d+|"[-\w./ ]*")\])?"#,
    "Use a resource's address, such as google_container_cluster.main.",
);

/// Azure allows 50 tags, and keelctl needs two.
const MOST_LABELS: usize = 48;
const LONGEST_SHOOT_AND_PROJECT: usize = 21;

struct Checker<'a> {
    cluster: &'a Cluster,
    problems: &'a mut Problems,
}

impl Cluster {
    /// Merges the documents that name the same cluster and location, and reports every problem in them.
    pub fn read_all(documents: Vec<Document>, problems: &mut Problems) -> Vec<Cluster> {
        let merged =
            Document::merge_alike(documents, &["metadata.name", "spec.location"], problems);
        merged.into_iter().filter_map(|document| Self::read(document, problems)).collect()
    }

    fn read(document: Document, problems: &mut Problems) -> Option<Self> {
        let mut own = Problems::default();
        let manifest: Option<Manifest> = document.read(&mut own);
        let had_errors = own.has_errors();
        problems.extend(own);
        let manifest = manifest?;
        match <[Provider; 1]>::try_from(providers_in(&manifest.spec)) {
            Ok([provider]) => {
                let cluster = Self { manifest, provider, document };
                check(&cluster, problems);
                Some(cluster)
            }
            // The reader leaves out a section that has an error.
            Err(given) if given.is_empty() && had_errors => None,
            Err(_) => {
                let message = "`spec` needs exactly one of `gke`, `aks`, `gardener` and `module`";
                problems
                    .push(Problem::new(message).at(document.locate(&FieldPath::dotted("spec"))));
                None
            }
        }
    }
}

fn providers_in(spec: &Spec) -> Vec<Provider> {
    let given = [
        spec.gke.clone().map(Provider::Gke),
        spec.aks.clone().map(Provider::Aks),
        spec.gardener.clone().map(Box::new).map(Provider::Gardener),
        spec.module.clone().map(Provider::Module),
    ];
    given.into_iter().flatten().collect()
}

fn check(cluster: &Cluster, problems: &mut Problems) {
    let mut checker = Checker { cluster, problems };
    checker.common();
    match cluster.provider() {
        Provider::Gke(gke) => checker.gke(&gke.project),
        Provider::Aks(aks) => checker.aks(&aks.resource_group),
        Provider::Gardener(gardener) => checker.gardener(gardener),
        Provider::Module(module) => checker.module(module),
    }
}

impl Checker<'_> {
    fn report(&mut self, field: &str, message: impl Into<String>, help: &str) {
        self.problems.push(self.cluster.problem(field, message).help(help));
    }

    fn require(&mut self, field: &str, value: &str, Rule(pattern, help): &Rule) {
        if !Regex::new(&format!("^(?:{pattern})$")).is_ok_and(|rule| rule.is_match(value)) {
            self.report(field, format!("`{value}` is not valid in `{field}`"), help);
        }
    }

    fn unsupported(&mut self, field: &str, is_given: bool, help: &str) {
        if is_given {
            let provider = self.cluster.provider().name();
            self.report(field, format!("`{field}` is not supported with `{provider}`"), help);
        }
    }

    fn common(&mut self) {
        let (spec, network) = (self.cluster.spec(), self.cluster.network());
        match (&spec.location, self.cluster.provider()) {
            (Some(location), _) => self.require("spec.location", location, &LOCATION),
            (None, Provider::Module(_)) => {}
            (None, _) => self.report("spec", "`spec.location` is missing", "Name the region."),
        }
        for (field, range) in [
            ("spec.network.nodeCIDR", network.node_cidr),
            ("spec.network.podCIDR", network.pod_cidr),
            ("spec.network.serviceCIDR", network.service_cidr),
        ] {
            let is_range =
                |text: &String| text.parse::<IpNet>().is_ok_and(|net| net == net.trunc());
            if let Some(range) = range.filter(|range| !is_range(range)) {
                self.report(field, format!("`{range}` is not a range"), "Write it as 10.0.0.0/16.");
            }
        }
        if let Some(backend) = &spec.backend {
            self.require("spec.backend.type", &backend.kind, &IDENTIFIER);
        }
        let mut names = BTreeSet::new();
        for (field, pool) in pools(self.cluster) {
            if !names.insert(&pool.name) {
                let message = format!("two node pools are named `{}`", pool.name);
                self.report(&format!("{field}.name"), message, "Rename one.");
            }
            self.pool(&field, pool);
        }
    }

    fn pool(&mut self, field: &str, pool: &NodePool) {
        self.require(&format!("{field}.machineType"), &pool.machine_type, &WORD);
        if pool.min_size > pool.max_size {
            let message = format!("minSize {} is above maxSize {}", pool.min_size, pool.max_size);
            self.report(&format!("{field}.minSize"), message, "Lower it, or raise maxSize.");
        }
        if pool.disk_size_gb == Some(0) {
            self.report(&format!("{field}.diskSizeGB"), "a disk needs a size", "Or leave it out.");
        }
        if pool.zones.as_ref().is_some_and(Vec::is_empty) {
            self.report(&format!("{field}.zones"), "no zone is listed", "Or leave it out.");
        }
        let labels = pool.labels.iter().map(|(key, value)| ("labels", key, value));
        let taints = pool.taints.iter().map(|taint| ("taints", &taint.key, &taint.value));
        for (list, key, value) in labels.chain(taints) {
            self.require(&format!("{field}.{list}"), key, &KUBERNETES_KEY);
            self.require(&format!("{field}.{list}"), value, &KUBERNETES_VALUE);
        }
    }

    fn names(&mut self, cluster: &Rule, pool: &Rule) {
        self.require("metadata.name", self.cluster.name(), cluster);
        for (field, NodePool { name, .. }) in pools(self.cluster) {
            self.require(&format!("{field}.name"), name, pool);
        }
    }

    fn labels(&mut self, keys: &Rule, values: &Rule) {
        let Some(labels) = &self.cluster.spec().labels else { return };
        if labels.len() > MOST_LABELS {
            self.report("spec.labels", "too many labels", &format!("Use at most {MOST_LABELS}."));
        }
        for (key, value) in labels {
            let field = format!("spec.labels.{key}");
            if key.starts_with(owner::PREFIX) {
                self.report(&field, format!("the label `{key}` is keelctl's own"), "Rename it.");
            }
            self.require(&field, key, keys);
            self.require(&field, value, values);
        }
    }

    fn gke(&mut self, project: &str) {
        self.names(&GKE_NAME, &GKE_NAME);
        self.labels(&GOOGLE_KEY, &GOOGLE_VALUE);
        self.require("spec.gke.project", project, &PROJECT);
        let has_range = self.cluster.network().node_cidr.is_some();
        self.unsupported("spec.network.nodeCIDR", has_range, "Nodes take the subnet's range.");
    }

    fn aks(&mut self, resource_group: &str) {
        self.names(&NAME, &AKS_POOL);
        self.labels(&AZURE_KEY, &AZURE_VALUE);
        self.require("spec.aks.resourceGroup", resource_group, &RESOURCE_GROUP);
        let network = self.cluster.network();
        self.unsupported("spec.network.name", network.name.is_some(), "The subnet's ID names it.");
        let has_range = network.node_cidr.is_some();
        self.unsupported("spec.network.nodeCIDR", has_range, "Nodes take the subnet's range.");
        if let Some(subnet) = &network.subnet {
            self.require("spec.network.subnet", subnet, &SUBNET_ID);
        }
        for (field, pool) in pools(self.cluster) {
            if let Some(kind) = &pool.disk_type {
                let rule = Rule("Managed|Ephemeral", "Use Managed or Ephemeral.");
                self.require(&format!("{field}.diskType"), kind, &rule);
            }
        }
    }

    fn gardener(&mut self, gardener: &Gardener) {
        let (spec, network) = (self.cluster.spec(), self.cluster.network());
        self.names(&DNS_LABEL, &WORKER);
        self.labels(&KUBERNETES_KEY, &KUBERNETES_VALUE);
        self.require("spec.gardener.project", &gardener.project, &DNS_LABEL);
        if let Some(namespace) = &gardener.namespace {
            self.require("spec.gardener.namespace", namespace, &DNS_LABEL);
        }
        if self.cluster.name().len() + gardener.project.len() > LONGEST_SHOOT_AND_PROJECT {
            let help =
                format!("With the project's it may have {LONGEST_SHOOT_AND_PROJECT} characters.");
            self.report("metadata.name", "this name is too long for Gardener", &help);
        }
        if gardener.credentials_binding.is_some() && gardener.secret_binding.is_some() {
            let message = "`credentialsBinding` and `secretBinding` are both set";
            self.report("spec.gardener.secretBinding", message, "Keep one.");
        }
        let in_config = "Set it in `spec.gardener.infrastructureConfig`.";
        self.unsupported("spec.network.name", network.name.is_some(), in_config);
        self.unsupported("spec.network.subnet", network.subnet.is_some(), in_config);
        self.unsupported("spec.backend", spec.backend.is_some(), "The Shoot is the state.");
        let absent = "A Shoot has no such setting.";
        self.unsupported("spec.privateEndpoint", spec.private_endpoint == Some(true), absent);
        for (field, pool) in pools(self.cluster) {
            self.unsupported(&format!("{field}.spot"), pool.spot == Some(true), absent);
        }
    }

    fn module(&mut self, module: &Module) {
        let spec = self.cluster.spec();
        self.names(&NAME, &NAME);
        self.labels(&ANYTHING, &ANYTHING);
        let help = "Pass it in `spec.module.variables`.";
        self.unsupported("spec.network", spec.network.is_some(), help);
        self.unsupported("spec.privateEndpoint", spec.private_endpoint.is_some(), help);
        if module.source.trim().is_empty() {
            self.report(
                "spec.module.source",
                "the source is empty",
                "Name a folder or an address.",
            );
        }
        match (&module.address, &module.import_id) {
            (Some(address), _) => self.require("spec.module.address", address, &RESOURCE),
            (None, Some(_)) => {
                let help = "Add `address`, the resource that the ID is imported into.";
                self.report("spec.module.importID", "`importID` needs `address`", help);
            }
            (None, None) => {}
        }
        for name in module.variables.keys().filter(|name| name.starts_with("keelctl_")) {
            let message = format!("keelctl sets the variable `{name}` itself");
            self.report(&format!("spec.module.variables.{name}"), message, "Remove it.");
        }
    }
}

fn pools(cluster: &Cluster) -> impl Iterator<Item = (String, &NodePool)> {
    cluster.pools().iter().enumerate().map(|(at, pool)| (format!("spec.nodePools[{at}]"), pool))
}
