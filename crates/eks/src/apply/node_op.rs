//! The operations on a node group's machines, and on what they need in the cluster.

use keelctl_aws::Aws;
use keelctl_nodes::{Connect, Goal, Limits, Support};
use keelctl_plan::{Failure, Input, Outputs, StepContext};
use keelctl_stack::{Deployment, Stacks, ascii_json};
use serde::{Deserialize, Serialize};

use super::{Pool, Tuning};
use crate::Access;
use crate::names::tag;
use crate::spec::Sizes;
use crate::template::fill_in_cluster;
use crate::user_data::Join;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum NodeOp {
    /// Replace a self-managed group's outdated nodes, or give back a surge.
    Renew {
        goal: Goal,
        limits: Limits,
    },
    /// Drain every node.
    Drain {
        limits: Limits,
    },
    /// Undo a managed group's unfinished drain.
    Restore,
    Resize {
        sizes: Sizes,
        limits: Limits,
    },
    /// Set or clear the mark of a resize that the template does not have yet.
    MarkResize(bool),
    Tune(Tuning),
    /// Put into the cluster what nodes of these types need.
    Install {
        support: Support,
        instance_types: Vec<String>,
    },
}

impl NodeOp {
    pub(super) async fn run(
        &self,
        aws: &Aws,
        pool: &Pool,
        step: &StepContext,
    ) -> Result<(), Failure> {
        match self {
            Self::Renew { goal, limits } => pool.roll(aws, *goal, limits, step).await,
            Self::Drain { limits } => pool.drain(aws, limits, step).await,
            Self::Restore => pool.restore(aws).await,
            Self::Resize { sizes, limits } => pool.resize(aws, *sizes, limits, step).await,
            Self::MarkResize(is_on) => pool.machines(aws).await?.mark(tag::RESIZE, *is_on).await,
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
    pub(super) async fn run(
        &self,
        stacks: &Stacks,
        step: &StepContext,
    ) -> Result<Outputs, Failure> {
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
