//! `Cluster` as a [`Kind`]. Each document goes to OpenTofu or to Gardener, by its provider.

use std::path::PathBuf;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use keelctl_cluster_spec::{Cluster, KIND, Manifest, Options, Provider, Status};
use keelctl_kind::{Described, Kind, Planned, Request, Settings, Work, state_folder};
use keelctl_kubeconfig::Entry;
use keelctl_manifest::{Document, Problems};
use keelctl_plan::{Failure, Impact, Operation, Outputs, Plan, PlanError, StepContext, Target};

/// Each cluster that is being read keeps a provider of some hundred megabytes in memory.
const MOST_AT_ONCE: usize = 4;

/// One step's work. It holds no secret.
#[derive(Debug)]
pub enum Op {
    /// Work for OpenTofu or Terraform.
    Tofu(keelctl_tofu::Op),
    /// Work on a Shoot.
    Gardener(Box<keelctl_gardener::Op>),
}

impl Operation for Op {
    fn impact(&self) -> Impact {
        match self {
            Op::Tofu(op) => op.impact(),
            Op::Gardener(op) => op.impact(),
        }
    }
}

impl Work for Op {}

/// The engine for `Cluster` documents. It holds their folders' locks until its last clone is dropped.
#[derive(Clone)]
pub struct ClusterKind {
    /// The failure matters only to files that have a `Cluster`.
    tofu: Result<Arc<keelctl_tofu::Engine>, Failure>,
}

impl ClusterKind {
    /// An engine that touches no folder until it is used.
    pub fn new(settings: &Settings) -> Self {
        let usual = || state_folder().map(|folder| folder.join("clusters"));
        let folder = match settings.is_sandbox {
            true => {
                Err(Failure::refused("--sandbox stands in for AWS alone, and a Cluster is real")
                    .hint("Leave out --sandbox, or the Cluster documents."))
            }
            false => settings.state_dir.clone().map_or_else(usual, Ok),
        };
        Self { tofu: folder.map(keelctl_tofu::Engine::new).map(Arc::new) }
    }

    /// How kubectl reaches the cluster.
    pub async fn kubeconfig(&self, cluster: &Cluster) -> Result<Entry, PlanError> {
        Ok(match (self.tofu()?, cluster.provider()) {
            (_, Provider::Gardener(it)) => keelctl_gardener::kubeconfig(cluster, it).await?,
            (tofu, _) => tofu.kubeconfig(cluster).await?,
        })
    }

    /// The same, or `None` if the cluster does not exist.
    pub async fn kubeconfig_if_made(&self, cluster: &Cluster) -> Result<Option<Entry>, PlanError> {
        match self.kubeconfig(cluster).await {
            Err(_) if self.status_of(cluster).await?.status == Status::absent(cluster).status => {
                Ok(None)
            }
            entry => entry.map(Some),
        }
    }

    /// Asked for with every provider, so that the sandbox keeps Gardener out of reach too.
    fn tofu(&self) -> Result<&keelctl_tofu::Engine, Failure> {
        self.tofu.as_deref().map_err(Failure::clone)
    }

    /// With no `options`, it plans the deletion.
    async fn plan_one(
        &self,
        cluster: &Cluster,
        options: Option<&Options>,
    ) -> Result<Plan<Op>, PlanError> {
        Ok(match (self.tofu()?, cluster.provider()) {
            (_, Provider::Gardener(it)) => keelctl_gardener::plan(cluster, it, options)
                .await?
                .map(|op| Op::Gardener(Box::new(op))),
            (tofu, _) => tofu.plan(cluster, options).await?.map(Op::Tofu),
        })
    }

    async fn plan_all(
        &self,
        clusters: &[Cluster],
        options: Option<&Options>,
    ) -> Result<Plan<Op>, PlanError> {
        let plans = clusters.iter().map(|cluster| self.plan_one(cluster, options)).collect();
        Ok(Plan::from_iter(few_at_once(plans).await?))
    }

    async fn status_of(&self, cluster: &Cluster) -> Result<Status, PlanError> {
        match (self.tofu()?, cluster.provider()) {
            (_, Provider::Gardener(it)) => Ok(keelctl_gardener::status(cluster, it).await?),
            (tofu, _) => tofu.status(cluster).await,
        }
    }
}

async fn few_at_once<T>(
    reads: Vec<impl Future<Output = Result<T, PlanError>>>,
) -> Result<Vec<T>, PlanError> {
    stream::iter(reads).buffered(MOST_AT_ONCE).try_collect().await
}

impl Kind for ClusterKind {
    const TYPE: keelctl_manifest::DocumentType = KIND;
    type Schema = Manifest;
    type Document = Cluster;
    type Op = Op;
    type Status = Status;

    fn read(documents: Vec<Document>, _: &Settings, problems: &mut Problems) -> Vec<Cluster> {
        Cluster::read_all(documents, problems)
    }

    async fn plan(
        &self,
        clusters: &[Cluster],
        request: &Request<'_>,
    ) -> Result<Planned<Op>, PlanError> {
        let options = Options { prune: request.options.prune, adopt: request.options.adopt };
        Ok(self.plan_all(clusters, Some(&options)).await?.into())
    }

    async fn plan_destroy(
        &self,
        clusters: &[Cluster],
        _: &[&dyn Described],
    ) -> Result<Plan<Op>, PlanError> {
        self.plan_all(clusters, None).await
    }

    async fn run(&self, _: &Target, op: &Op, context: &StepContext) -> Result<Outputs, Failure> {
        match op {
            Op::Tofu(op) => self.tofu()?.run(op, context).await?,
            Op::Gardener(op) => op.run(context).await?,
        }
        Ok(Outputs::new())
    }

    async fn status(&self, clusters: &[Cluster]) -> Result<Vec<Status>, PlanError> {
        let reads = clusters.iter().map(|cluster| self.status_of(cluster)).collect();
        few_at_once(reads).await
    }

    async fn render(&self, clusters: &[Cluster]) -> Result<Vec<(PathBuf, String)>, PlanError> {
        let mut all = Vec::new();
        for cluster in clusters {
            let files = match (self.tofu()?, cluster.provider()) {
                (_, Provider::Gardener(it)) => keelctl_gardener::render(cluster, it).await?,
                (tofu, _) => tofu.render(cluster).await?,
            };
            let folder = PathBuf::from(cluster.location()).join(cluster.name());
            all.extend(files.into_iter().map(|(name, content)| (folder.join(name), content)));
        }
        Ok(all)
    }

    /// Interrupts each running tofu once, and waits for it to save its state and end.
    async fn wind_down(&self) {
        if let Ok(tofu) = &self.tofu {
            tofu.wind_down().await;
        }
    }
}
