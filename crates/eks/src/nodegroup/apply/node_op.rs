//! The operations on a node group's machines, and on what they need in the cluster.

use keelctl_aws::Aws;
use keelctl_nodes::{Connect, Goal, Support, Taint, Terms};
use keelctl_plan::{Failure, Input, Outputs, StepContext};
use keelctl_stack::{Deployment, Stacks, ascii_json};
use serde::{Deserialize, Serialize};

use super::pool::Pool;
use super::resize::Resize;
use super::tuning::Tuning;
use crate::apply::Op;
use crate::kube_access::Access;
use crate::names::tag;
use crate::nodegroup::template::launch::fill_in_cluster;
use crate::nodegroup::user_data::Join;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum NodeOp {
    /// Replace a self-managed group's outdated nodes, or give back a surge.
    Renew {
        goal: Goal,
        terms: Terms,
    },
    /// Drain every node. With `taints`, which it is about to get, only of the pods that those evict.
    Drain {
        taints: Vec<Taint>,
        terms: Terms,
    },
    /// Uncordon a managed group's nodes.
    Restore,
    Resize(Box<Resize>),
    /// Set or clear the mark of a resize that the template does not have yet.
    MarkResize(Option<String>),
    Tune(Tuning),
    /// Put into the cluster what nodes of these types need.
    Install {
        support: Support,
        instance_types: Vec<String>,
    },
}

impl Op {
    /// The terms on which it evicts pods, if it does.
    pub(crate) fn terms(&mut self) -> Option<&mut Terms> {
        match self {
            Op::Roll(roll) => Some(&mut roll.terms),
            Op::Nodes { op: NodeOp::Renew { terms, .. } | NodeOp::Drain { terms, .. }, .. } => {
                Some(terms)
            }
            Op::Nodes { op: NodeOp::Resize(resize), .. } if resize.most_lost > 0 => {
                Some(&mut resize.terms)
            }
            _ => None,
        }
    }
}

impl NodeOp {
    pub async fn run(&self, aws: &Aws, pool: &Pool, step: &StepContext) -> Result<(), Failure> {
        match self {
            Self::Renew { goal, terms } => pool.roll(aws, *goal, terms, step).await,
            Self::Drain { taints, terms } => pool.drain(aws, (taints, terms), step).await,
            Self::Restore => pool.restore(aws).await,
            Self::Resize(resize) => resize.run(aws, pool, step).await,
            Self::MarkResize(mark) => {
                pool.machines(aws).await?.mark(tag::RESIZE, mark.clone()).await
            }
            Self::Tune(tuning) => tuning.run(aws, pool).await,
            Self::Install { support, instance_types } => {
                let door = Access::find(aws, &pool.cluster).await?.door(aws);
                Ok(door
                    .patiently(|api| async move { support.install(&api, instance_types).await })
                    .await?)
            }
        }
    }
}

/// A new group whose user data has blanks for what an earlier step makes known of the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JoiningGroup {
    pub deployment: Deployment,
    pub cluster: String,
    pub endpoint: Input,
    pub authority: Input,
    pub service_cidr: Input,
}

impl JoiningGroup {
    pub async fn run(&self, stacks: &Stacks, step: &StepContext) -> Result<Outputs, Failure> {
        let [endpoint, authority, cidr] =
            [&self.endpoint, &self.authority, &self.service_cidr].map(|it| step.resolve(it));
        let join = Join::new(&self.cluster, Some(&endpoint?), Some(&authority?), Some(&cidr?));
        let mut template = serde_json::from_str(&self.deployment.template).unwrap_or_default();
        fill_in_cluster(&mut template, &join).ok_or_else(|| {
            Failure::new("the cluster's endpoint and certificate cannot be put into user data")
        })?;
        stacks
            .deploy(
                &Deployment { template: ascii_json(&template), ..self.deployment.clone() },
                step,
            )
            .await
    }
}
