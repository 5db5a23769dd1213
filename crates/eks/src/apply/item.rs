//! The operations on a cluster's items, each handed to its feature.

use keelctl_plan::{Failure, Impact, Outputs};
use serde::{Deserialize, Serialize};

use crate::access::apply::op::AccessOp;
use crate::addon::apply::AddonOp;
use crate::capability::apply::RestoreCapability;
use crate::fargate::apply::FargateOp;
use crate::item::apply::{ClusterStep, Retag};
use crate::karpenter::apply::TagNetwork;
use crate::karpenter::nodes::KarpenterNodes;
use crate::nodegroup::apply::plugin::PluginOp;
use crate::pod_roles::apply::PodRoleOp;
use crate::role_drift::apply::RoleOp;

/// One operation on an item. Each can be repeated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ItemOp {
    Access(AccessOp),
    Addon(AddonOp),
    Capability(RestoreCapability),
    Fargate(FargateOp),
    Karpenter(TagNetwork),
    KarpenterNodes(KarpenterNodes),
    Plugin(PluginOp),
    PodRole(PodRoleOp),
    Retag(Retag),
    Role(RoleOp),
}

macro_rules! item_op_from {
    ($($variant:ident($op:ty)),*) => {$(
        impl From<$op> for ItemOp {
            fn from(op: $op) -> Self {
                Self::$variant(op)
            }
        }
    )*};
}

item_op_from! {
    Access(AccessOp), Addon(AddonOp), Capability(RestoreCapability), Fargate(FargateOp),
    Karpenter(TagNetwork), KarpenterNodes(KarpenterNodes), Plugin(PluginOp),
    PodRole(PodRoleOp), Retag(Retag), Role(RoleOp)
}

impl ItemOp {
    pub fn impact(&self) -> Impact {
        match self {
            Self::Access(op) => op.impact(),
            Self::Addon(op) => op.impact(),
            Self::Fargate(op) => op.impact(),
            Self::KarpenterNodes(op) => op.impact(),
            Self::Plugin(op) => op.impact(),
            Self::PodRole(op) => op.impact(),
            Self::Capability(_) | Self::Karpenter(_) | Self::Retag(_) | Self::Role(_) => {
                Impact::Writes
            }
        }
    }

    pub async fn run(&self, on: ClusterStep<'_>) -> Result<Outputs, Failure> {
        match self {
            Self::Access(op) => op.run(on).await?,
            Self::Addon(op) => op.run(on).await?,
            Self::Capability(op) => op.run(on).await?,
            Self::Fargate(op) => op.run(on).await?,
            Self::Karpenter(op) => op.run(on).await?,
            Self::KarpenterNodes(op) => Box::pin(op.run(on)).await?,
            Self::Plugin(op) => op.run(on).await?,
            Self::PodRole(op) => return op.run(on).await,
            Self::Retag(op) => op.run(on.aws).await?,
            Self::Role(op) => op.run(on).await?,
        }
        Ok(Outputs::new())
    }
}
