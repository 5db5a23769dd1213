//! One cluster, as all the files that name it describe it, and the planning rules that hold for
//! every provider: upgrades, pruning and replacement.

use std::cmp::Ordering;
use std::path::{Path, PathBuf};

use keelctl_manifest::{Document, DocumentType, FieldPath, Problem};
use keelctl_plan::{Address, Draft, Fate, Fields, Loss, NoticeKind, Refusal, Target};

use crate::{Aks, Gardener, Gke, Manifest, Module, Network, NodePool, Spec, Version};

/// The documents that describe a [`Cluster`].
pub const KIND: DocumentType = DocumentType { api_version: "keelctl/v1alpha1", kind: "Cluster" };

/// How far a plan may reach.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Remove node pools that the files do not list.
    pub prune: bool,
    /// Take over what keelctl did not make.
    pub adopt: bool,
}

/// What makes the cluster.
#[derive(Clone, Debug)]
pub enum Provider {
    Gke(Gke),
    Aks(Aks),
    Gardener(Box<Gardener>),
    Module(Module),
}

impl Provider {
    /// Its key in the file.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Gke(_) => "gke",
            Self::Aks(_) => "aks",
            Self::Gardener(_) => "gardener",
            Self::Module(_) => "module",
        }
    }
}

/// A checked `Cluster` document.
#[derive(Clone, Debug)]
pub struct Cluster {
    pub(crate) manifest: Manifest,
    pub(crate) provider: Provider,
    pub(crate) document: Document,
}

impl Cluster {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.manifest.metadata.name
    }

    /// Its region or zone. Only a module may have none.
    pub fn location(&self) -> &str {
        self.spec().location.as_deref().unwrap_or("module")
    }

    /// Its address.
    pub fn address(&self) -> Address {
        Address::new("cluster", self.name())
    }

    /// The address of one of its node pools.
    pub fn pool_address(&self, pool: &str) -> Address {
        self.address().join("nodepool").join(pool)
    }

    /// Its address and location.
    pub fn target(&self) -> Target {
        Target { address: self.address(), region: self.location().to_owned() }
    }

    /// Its fields.
    pub fn spec(&self) -> &Spec {
        &self.manifest.spec
    }

    /// What makes it.
    pub fn provider(&self) -> &Provider {
        &self.provider
    }

    /// What would keep it from being created, though a live one may be described so.
    pub fn problem_if_new(&self) -> Option<Problem> {
        let problem = || self.problem("spec", "a new cluster needs a node pool");
        self.pools().is_empty().then(|| problem().help("Add one to `spec.nodePools`."))
    }

    /// The declared node pools.
    pub fn pools(&self) -> &[NodePool] {
        self.spec().node_pools.as_deref().unwrap_or_default()
    }

    /// The declared node pool of this name.
    pub fn pool(&self, name: &str) -> Option<&NodePool> {
        self.pools().iter().find(|pool| pool.name == name)
    }

    /// Its network settings, of which any may be unset.
    pub fn network(&self) -> Network {
        self.spec().network.clone().unwrap_or_default()
    }

    /// `path`, which is relative to the file that sets `field`.
    pub fn resolve(&self, field: &str, path: &Path) -> PathBuf {
        let path = self.document.folder_of(&FieldPath::dotted(field)).join(path);
        std::path::absolute(&path).unwrap_or(path)
    }

    /// A problem that points at a field, such as `spec.nodePools[0].name`.
    pub fn problem(&self, field: &str, message: impl Into<String>) -> Problem {
        Problem::new(message).at(self.document.locate(&FieldPath::dotted(field)))
    }

    /// The cluster-wide fields as a plan shows them.
    pub fn fields(&self) -> Fields {
        let (spec, network) = (self.spec(), self.network());
        let mut fields = Fields::default();
        fields.set("version", spec.version.as_ref().map(Version::to_string));
        fields.set("network.name", network.name);
        fields.set("network.subnet", network.subnet);
        fields.set("network.nodeCIDR", network.node_cidr);
        fields.set("network.podCIDR", network.pod_cidr);
        fields.set("network.serviceCIDR", network.service_cidr);
        fields.set("privateEndpoint", spec.private_endpoint);
        fields.set_each("labels", spec.labels.iter().flatten());
        fields
    }

    /// The version to upgrade to from `live`. Tells `draft` of one that cannot be reached.
    pub fn upgrade_from<Op>(&self, live: &str, draft: &mut Draft<Op>) -> Option<&Version> {
        let wanted = self.spec().version.as_ref()?;
        match wanted.compare(live) {
            Some(Ordering::Equal) => None,
            // These clouds upgrade clusters by themselves, which must not block every later apply.
            Some(Ordering::Less) => {
                let message =
                    format!("runs {live}, newer than version {wanted}, and cannot be downgraded");
                draft.notice(&self.address(), message);
                None
            }
            _ if wanted.skips_a_minor_from(live) => {
                let reason = format!("version {live} → {wanted} skips a minor version");
                draft.refuse(&self.address(), reason, "Upgrade one minor version at a time.");
                None
            }
            _ => Some(wanted),
        }
    }

    /// The refusal of an edit that only a new cluster could have.
    pub fn refuse_replacement(&self, what: &str) -> Refusal {
        Refusal::new(
            &self.address(),
            format!("changing {what} would replace the cluster, which apply never does"),
            "Put back the live value, or make a cluster of another name and move over.",
        )
    }

    /// Whether a live pool that the files do not list is removed. If not, tells `draft` why.
    pub fn prunes<Op>(
        &self,
        pool: &str,
        is_ours: bool,
        options: &Options,
        draft: &mut Draft<Op>,
    ) -> bool {
        let way = match (&self.spec().node_pools, is_ours || options.adopt) {
            (None, _) => "the files have no nodePools",
            (_, true) if options.prune => return true,
            _ if is_ours => "--prune removes it",
            _ => "keelctl did not make it; --prune with --adopt removes it",
        };
        let message = format!("not in these files; left alone ({way})");
        draft.notice_of(NoticeKind::Undeclared, &self.pool_address(pool), message);
        false
    }

    /// What must be asked for by name to destroy a cluster that has these pools.
    pub fn undeclared_losses<'a>(&self, live: impl Iterator<Item = &'a str>) -> Vec<Loss> {
        live.filter(|name| self.pool(name).is_none())
            .map(|name| Loss {
                part_of: Some(self.address()),
                ..Loss::new(self.pool_address(name), "node pool not in these files", Fate::Removed)
            })
            .collect()
    }
}
