//! A step of any engine.

use keelctl_stack::{Deployment, StackOp};
use serde::{Deserialize, Serialize};

/// An operation of any engine.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Op {
    Eks(keelctl_eks::Op),
    Stack(StackOp),
    Cluster(keelctl_cluster::Op),
    Group(keelctl_asg::Op),
}

impl From<keelctl_asg::Op> for Op {
    fn from(op: keelctl_asg::Op) -> Self {
        Op::Group(op)
    }
}

impl From<keelctl_eks::Op> for Op {
    fn from(op: keelctl_eks::Op) -> Self {
        Op::Eks(op)
    }
}

impl From<StackOp> for Op {
    fn from(op: StackOp) -> Self {
        Op::Stack(op)
    }
}

impl From<keelctl_cluster::Op> for Op {
    fn from(op: keelctl_cluster::Op) -> Self {
        Op::Cluster(op)
    }
}

impl Op {
    pub(crate) fn deployment(&self) -> Option<&Deployment> {
        match self {
            Op::Eks(op) => op.deployment(),
            Op::Stack(op) => op.deployment(),
            Op::Cluster(_) | Op::Group(_) => None,
        }
    }
}
