//! The clusters of one run, which both kinds share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use keelctl_cluster::ClusterKind;
use keelctl_eks::{Access, KarpenterChart};
use keelctl_kind::Settings;
use keelctl_manifest::Document;
use keelctl_nodes::{ApiError, ClusterApi, Connect};
use keelctl_plan::{Failure, PlanError, Target};
use keelctl_stack::Regions;
use tokio::sync::OnceCell;

use crate::cluster::{ClusterId, Clusters, Placement, problem};
use crate::host::Host;
use crate::losses::Extent;
use crate::object::ObjectId;

/// All that the files say of clusters, and of what runs on them.
#[derive(Default)]
pub struct Files {
    pub clusters: Clusters,
    pub releases: Vec<Placement>,
    pub sets: Vec<(Placement, Vec<ObjectId>)>,
}

impl Files {
    pub fn config_of(&self, id: &ClusterId) -> Option<&keelctl_eks::Cluster> {
        self.clusters.config_of(id)
    }

    /// Whether a `HelmRelease` takes the place of the chart of the cluster's `karpenter` section.
    pub fn has_own_karpenter(&self, id: &ClusterId) -> bool {
        self.releases.iter().any(|it| it.cluster == *id && it.name == KarpenterChart::NAME)
    }
}

/// What holds for one plan.
#[derive(Default)]
struct Round {
    files: Arc<Files>,
    lookups: HashMap<ClusterId, Arc<OnceCell<Reach>>>,
}

/// The way to each cluster that documents may name.
#[derive(Clone)]
pub struct Hosts {
    pub regions: Regions,
    pub settings: Settings,
    pub cluster_kind: ClusterKind,
    round: Arc<Mutex<Round>>,
}

/// How far a cluster can be reached.
#[derive(Clone)]
pub enum Reach {
    Absent,
    /// It exists, and its API is out of reach or does not let the caller in.
    Closed(ApiError),
    Open(Arc<Host>),
}

impl Hosts {
    /// It calls nothing until it is used.
    pub fn new(regions: Regions, settings: &Settings) -> Self {
        let cluster_kind = ClusterKind::new(settings);
        Self { regions, settings: settings.clone(), cluster_kind, round: Arc::default() }
    }

    fn round(&self) -> MutexGuard<'_, Round> {
        self.round.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn refresh(&self, files: Files) {
        *self.round() = Round { files: Arc::new(files), lookups: HashMap::new() };
    }

    pub fn files(&self) -> Arc<Files> {
        self.round().files.clone()
    }

    pub fn is_declared(&self, id: &ClusterId) -> bool {
        self.files().clusters.all().any(|(it, _)| it == *id)
    }

    /// Whether `--target` and `--exclude` may leave it in.
    pub fn selects(&self, target: &Target) -> bool {
        self.settings.selection().may_select(target)
    }

    /// How much a destroy takes of the cluster. Leaving out any part of it keeps the control plane.
    pub fn extent_of_destroy(&self, id: &ClusterId) -> Extent {
        let (selection, cluster) = (self.settings.selection(), id.target());
        let is_whole = selection.targets(&cluster.address, &cluster.region)
            && !selection.excludes.iter().any(|it| selection.reaches(it, &cluster));
        if is_whole && self.is_declared(id) { Extent::Cluster } else { Extent::Objects }
    }

    async fn find(&self, id: &ClusterId) -> Result<Option<Host>, Failure> {
        let files = self.files();
        let Some(cluster) = files.clusters.others.iter().find(|it| ClusterId::of_other(it) == *id)
        else {
            let aws = self.regions.get(&id.region).await.aws().clone();
            return Ok(Access::if_serving(&aws, &id.name).await?.map(|it| Host::of_eks(aws, it)));
        };
        match self.cluster_kind.kubeconfig_if_made(cluster).await {
            Ok(None) => Ok(None),
            Ok(Some(entry)) => Host::of_entry(entry).await.map(Some),
            Err(PlanError::Cloud(failure)) => Err(failure),
            Err(PlanError::Files(problems)) => Err(Failure::new(problems.to_string())),
        }
    }

    /// For a step, by which time the cluster has been made.
    pub async fn require(&self, id: &ClusterId) -> Result<Arc<Host>, Failure> {
        let gone = || Failure::new(format!("{} does not exist", id.target()));
        self.find(id).await?.map(Arc::new).ok_or_else(gone)
    }

    pub async fn reach(&self, id: &ClusterId) -> Result<Reach, Failure> {
        let lookup = self.round().lookups.entry(id.clone()).or_default().clone();
        lookup.get_or_try_init(|| self.look(id)).await.cloned()
    }

    async fn look(&self, id: &ClusterId) -> Result<Reach, Failure> {
        let Some(host) = self.find(id).await? else { return Ok(Reach::Absent) };
        let ask = |api: ClusterApi| async move {
            let namespaces = kube::Api::<k8s_openapi::api::core::v1::Namespace>::all(api.client());
            match namespaces.get_opt("kube-system").await {
                // A caller that is let in may still be confined to some namespaces.
                Err(kube::Error::Api(status)) if status.code == 403 => Ok(()),
                other => other.map(drop).map_err(ApiError::from),
            }
        };
        match host.with_brief_retries(ask).await {
            Ok(()) => Ok(Reach::Open(Arc::new(host))),
            Err(error @ (ApiError::Unreachable(_) | ApiError::Denied(_))) => {
                Ok(Reach::Closed(error))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// The same for a document, whose cluster must exist or be in the files.
    pub async fn reach_for(&self, id: &ClusterId, document: &Document) -> Result<Reach, PlanError> {
        match self.reach(id).await? {
            Reach::Absent if !self.is_declared(id) => {
                let message = format!("there is no cluster named {} in {}", id.name, id.region);
                let help = "Add its ClusterConfig or Cluster to the files, or check the name and the region.";
                let problem = problem(document, "spec.cluster", message).help(help);
                Err(PlanError::Files(problem.missing(&id.name).into()))
            }
            reach => Ok(reach),
        }
    }
}
