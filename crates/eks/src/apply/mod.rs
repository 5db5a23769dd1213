//! Carrying out the operations that a plan holds.

pub mod item;

use keelctl_plan::{Address, Failure, Impact, Operation, Outputs, StepContext};
use keelctl_stack::{Deletion, Deployment, StackOp, Stacks, Tags};
use serde::{Deserialize, Serialize};

use self::item::ItemOp;
use crate::Version;
use crate::control_plane::apply::guard::Guard;
use crate::control_plane::apply::update::ControlPlaneOp;
use crate::control_plane::model::settings::Setting;
use crate::destroy::leftovers::Sweep;
use crate::eks_update::{await_rest, tag};
use crate::item::apply::ClusterStep;
use crate::item_stack::Completion;
use crate::karpenter::nodes::KarpenterNodes;
use crate::network::give_public_addresses;
use crate::nodegroup::apply::op::GroupOp;
use crate::template::CONTROL_PLANE;
use crate::upgrade::insights;

/// One operation on a cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Op {
    /// Create, delete or wait for a stack.
    Stack(StackOp),
    /// Update a stack, for the change at `serves`.
    UpdateStack { serves: Address, deployment: Box<Deployment>, guard: Option<Box<Guard>> },
    /// Wait until EKS has finished with the control plane, or with one group.
    AwaitRest { cluster: String, group: Option<String> },
    /// Change the control plane outside its stack.
    ControlPlane { cluster: String, op: ControlPlaneOp },
    /// Have EKS check again whether the cluster, which is on `version`, can be upgraded.
    RefreshInsights { cluster: String, version: Version },
    /// Have these subnets give new instances public addresses.
    GivePublicAddresses { subnets: Vec<String> },
    /// Put back tags that were changed outside the stack.
    Tag { arn: String, tags: Tags },
    /// Remove what the cluster's own software left in the VPC.
    Sweep(Box<Sweep>),
    /// Act on a node group outside its stack.
    Group(GroupOp),
    /// Make, change or delete one of a cluster's items outside any stack.
    Item { cluster: String, op: Box<ItemOp> },
    /// Create or update a stack whose template needs the outputs of earlier steps.
    Complete(Completion),
}

impl From<StackOp> for Op {
    fn from(op: StackOp) -> Self {
        Op::Stack(op)
    }
}

impl From<GroupOp> for Op {
    fn from(op: GroupOp) -> Self {
        Op::Group(op)
    }
}

impl Operation for Op {
    fn impact(&self) -> Impact {
        match self {
            Op::AwaitRest { .. } => Impact::Reads,
            Op::UpdateStack { .. }
            | Op::Complete(_)
            | Op::GivePublicAddresses { .. }
            | Op::RefreshInsights { .. }
            | Op::Tag { .. } => Impact::Writes,
            Op::Stack(op) => op.impact(),
            Op::ControlPlane { op, .. } => op.impact(),
            Op::Sweep(sweep) => sweep.impact(),
            Op::Group(op) => op.impact(),
            Op::Item { op, .. } => op.impact(),
        }
    }
}

impl ControlPlaneOp {
    /// This operation on the cluster of that name.
    pub fn on(self, cluster: &str) -> Op {
        Op::ControlPlane { cluster: cluster.to_owned(), op: self }
    }
}

impl Op {
    /// An operation on an item of the cluster of that name.
    pub fn item(cluster: &str, op: impl Into<ItemOp>) -> Self {
        Op::Item { cluster: cluster.to_owned(), op: Box::new(op.into()) }
    }

    /// Whether all that it does is to set tags in EKS.
    pub fn only_tags(&self) -> bool {
        matches!(self, Op::Item { op, .. } if matches!(&**op, ItemOp::Retag(it) if it.remove.is_empty()))
    }

    /// The deletion of a stack that this is, if it is one.
    pub fn deletion(&self) -> Option<&Deletion> {
        match self {
            Op::Stack(StackOp::Delete(deletion)) => Some(deletion),
            Op::Sweep(sweep) => sweep.deletion(),
            _ => None,
        }
    }

    /// Whether it moves the control plane to the next version.
    pub fn is_upgrade(&self) -> bool {
        matches!(self, Op::ControlPlane { op: ControlPlaneOp::Upgrade { .. }, .. })
    }

    /// Whether it turns the public endpoint off, after which the caller may not reach the cluster.
    pub fn closes_endpoint(&self) -> bool {
        let is_public =
            |it: &Setting, public| matches!(it, Setting::Endpoints(it) if it.public == public);
        match self {
            Op::ControlPlane { op: ControlPlaneOp::Configure { setting, .. }, .. } => {
                is_public(setting, false)
            }
            Op::UpdateStack { deployment, guard: Some(guard), .. } => {
                let template: serde_json::Value =
                    serde_json::from_str(&deployment.template).unwrap_or_default();
                let network =
                    &template["Resources"][CONTROL_PLANE]["Properties"]["ResourcesVpcConfig"];
                network["EndpointPublicAccess"] == false
                    && guard.seen.iter().any(|it| is_public(it, true))
            }
            _ => false,
        }
    }

    /// Whether it deletes Karpenter's NodePools, which needs its controller.
    pub fn ends_karpenters_nodes(&self) -> bool {
        matches!(self, Op::Item { op, .. } if matches!(**op, ItemOp::KarpenterNodes(KarpenterNodes::Remove { .. })))
    }

    /// The create or update that this is, if it is one.
    pub fn deployment(&self) -> Option<&Deployment> {
        match self {
            Op::UpdateStack { deployment, .. }
            | Op::Complete(Completion { deployment, .. })
            | Op::Stack(StackOp::Deploy(deployment)) => Some(deployment),
            Op::Group(op) => op.deployment(),
            _ => None,
        }
    }

    /// Carries it out, and returns when the cloud has finished.
    pub async fn run(&self, stacks: &Stacks, step: &StepContext) -> Result<Outputs, Failure> {
        let aws = stacks.aws();
        match self {
            Op::Stack(op) => return stacks.run(op, step).await,
            Op::UpdateStack { deployment, guard: Some(guard), .. } => {
                return guard.deploy(stacks, deployment, step).await;
            }
            Op::UpdateStack { deployment, .. } => return stacks.deploy(deployment, step).await,
            Op::AwaitRest { cluster, group } => {
                await_rest(aws, cluster, group.as_deref(), step).await?
            }
            Op::ControlPlane { cluster, op } => op.run(aws, cluster, step).await?,
            Op::RefreshInsights { cluster, version } => {
                insights::refresh(aws, cluster, *version, step).await?
            }
            Op::GivePublicAddresses { subnets } => give_public_addresses(aws, subnets).await?,
            Op::Tag { arn, tags } => tag(aws, arn, tags.clone()).await?,
            Op::Sweep(sweep) => sweep.run(stacks, step).await?,
            Op::Group(op) => return op.run(stacks, step).await,
            Op::Item { cluster, op } => return op.run(ClusterStep { aws, cluster, step }).await,
            Op::Complete(completion) => return completion.run(stacks, step).await,
        }
        Ok(Outputs::new())
    }
}
