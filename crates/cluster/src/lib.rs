//! The `Cluster` kind behind one facade: GKE, AKS and modules through OpenTofu, and Gardener.
//!
//! Internal to keelctl: its interface may change in any release.

use std::path::PathBuf;

use keelctl_cluster_spec::Provider;
pub use keelctl_cluster_spec::{Cluster, KIND, Manifest, Options, PoolStatus, Status};
use keelctl_kubeconfig::Entry;
use keelctl_plan::{Failure, Impact, Operation, Outputs, Plan, PlanError, StepContext};
use serde::{Deserialize, Serialize};

/// One step's work. It holds no secret.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Op {
    /// Work for OpenTofu or Terraform.
    Tofu(keelctl_tofu::Op),
    /// Work on a Shoot.
    Gardener(Box<keelctl_gardener::Op>),
}

impl Op {
    fn gardener(op: keelctl_gardener::Op) -> Self {
        Self::Gardener(Box::new(op))
    }
}

impl Operation for Op {
    fn impact(&self) -> Impact {
        match self {
            Self::Tofu(op) => op.impact(),
            Self::Gardener(op) => op.impact(),
        }
    }
}

/// Plans and applies `Cluster` documents. It holds their folders' locks until it is dropped.
pub struct Engine {
    tofu: keelctl_tofu::Engine,
}

impl Engine {
    /// An engine that keeps its folders in `state_dir`, which it does not touch yet.
    pub fn new(state_dir: PathBuf) -> Self {
        Self { tofu: keelctl_tofu::Engine::new(state_dir) }
    }

    /// Plans making the cluster what its files say.
    pub async fn plan(&self, cluster: &Cluster, options: &Options) -> Result<Plan<Op>, PlanError> {
        Ok(match cluster.provider() {
            Provider::Gardener(it) => {
                keelctl_gardener::plan(cluster, it, options).await?.map(Op::gardener)
            }
            _ => self.tofu.plan(cluster, options).await?.map(Op::Tofu),
        })
    }

    /// Plans deleting the cluster.
    pub async fn plan_destroy(&self, cluster: &Cluster) -> Result<Plan<Op>, PlanError> {
        Ok(match cluster.provider() {
            Provider::Gardener(it) => {
                keelctl_gardener::plan_destroy(cluster, it).await?.map(Op::gardener)
            }
            _ => self.tofu.plan_destroy(cluster).await?.map(Op::Tofu),
        })
    }

    /// Carries out one step. The future may be dropped at any point.
    pub async fn run(&self, op: &Op, context: &StepContext) -> Result<Outputs, Failure> {
        match op {
            Op::Tofu(op) => self.tofu.run(op, context).await?,
            Op::Gardener(op) => op.run(context).await?,
        }
        Ok(Outputs::new())
    }

    /// Interrupts each running tofu once, and waits for it to save its state and end.
    pub async fn wind_down(&self) {
        self.tofu.wind_down().await;
    }

    /// The cluster's health and versions.
    pub async fn status(&self, cluster: &Cluster) -> Result<Status, PlanError> {
        match cluster.provider() {
            Provider::Gardener(it) => Ok(keelctl_gardener::status(cluster, it).await?),
            _ => self.tofu.status(cluster).await,
        }
    }

    /// What apply would send, as relative paths and their contents.
    pub async fn render(&self, cluster: &Cluster) -> Result<Vec<(PathBuf, String)>, PlanError> {
        let files = match cluster.provider() {
            Provider::Gardener(it) => keelctl_gardener::render(cluster, it).await?,
            _ => self.tofu.render(cluster).await?,
        };
        let folder = PathBuf::from(cluster.location()).join(cluster.name());
        Ok(files.into_iter().map(|(name, content)| (folder.join(name), content)).collect())
    }

    /// How kubectl reaches the cluster.
    pub async fn kubeconfig(&self, cluster: &Cluster) -> Result<Entry, PlanError> {
        Ok(match cluster.provider() {
            Provider::Gardener(it) => keelctl_gardener::kubeconfig(cluster, it).await?,
            _ => self.tofu.kubeconfig(cluster).await?,
        })
    }
}
