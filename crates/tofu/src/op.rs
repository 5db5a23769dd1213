//! The work of a cluster's steps, as data: the planner fills it in, and `apply` carries it out.

use keelctl_plan::{Impact, Operation, Secret};

use crate::cluster_id::ClusterId;

/// One step's work. Tofu's own plan, which holds secrets, stays in the cluster's folder.
#[derive(Clone, Debug)]
pub enum Op {
    /// Runs `tofu apply`.
    Apply(PlanFile),
    /// Tells the state that a resource works, so that tofu does not replace it.
    Untaint { id: ClusterId, resource: String },
    /// Waits until neither the cluster nor a pool is being created or deleted.
    Settle { id: ClusterId },
    /// Checks the cluster, and its declared pools, each given with its fewest nodes.
    Check { id: ClusterId, pools: Vec<(String, u32)>, follows_write: bool },
    /// Checks that a module's cluster has at least `least` Ready nodes.
    CheckNodes {
        folder: String,
        /// How to reach it, if the plan knows that. Otherwise the state does by then.
        kubeconfig: Option<Secret>,
        least: u32,
        follows_write: bool,
    },
}

/// A plan that tofu made, which is kept in a cluster's folder until it is applied.
#[derive(Clone, Debug)]
pub struct PlanFile {
    pub folder: String,
    /// The hash of its content, so that no other plan is applied in its place.
    pub hash: String,
    /// What `tofu init` was run for. The plan is stale once the module or the backend has changed.
    pub init: String,
    /// Whether it deletes or replaces a resource.
    pub deletes: bool,
}

impl Operation for Op {
    fn impact(&self) -> Impact {
        match self {
            Self::Apply(file) if file.deletes => Impact::Deletes("a resource of the module"),
            Self::Apply(_) | Self::Untaint { .. } => Impact::Writes,
            Self::Settle { .. } | Self::Check { .. } | Self::CheckNodes { .. } => Impact::Reads,
        }
    }
}
