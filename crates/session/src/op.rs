//! A step of any kind.

use std::any::Any;
use std::sync::Arc;

use keelctl_kind::Work;
use keelctl_plan::{Impact, Operation};
use keelctl_stack::{Deployment, StackOp};

/// All kinds' steps in one graph.
pub(crate) type Graph = keelctl_plan::Plan<Op>;

/// An operation, and the place in the list of kinds of the engine that runs it.
#[derive(Clone, Debug)]
pub(crate) struct Op {
    pub(crate) kind: usize,
    pub(crate) work: Arc<dyn Work>,
}

impl Op {
    /// The operation, if it is a `T`.
    pub(crate) fn get<T: Work>(&self) -> Option<&T> {
        (&*self.work as &dyn Any).downcast_ref()
    }

    /// The create or update of a stack that it is, a user's or a cluster's.
    pub(crate) fn deployment(&self) -> Option<&Deployment> {
        let of_cluster = || self.get::<keelctl_eks::Op>()?.deployment();
        self.get().and_then(StackOp::deployment).or_else(of_cluster)
    }
}

impl Operation for Op {
    fn impact(&self) -> Impact {
        self.work.impact()
    }
}
