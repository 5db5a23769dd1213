//! A step of any kind.

use std::any::Any;
use std::sync::Arc;

use keelctl_kind::Work;
use keelctl_plan::{Impact, Operation};

/// All kinds' steps in one graph.
pub(crate) type Graph = keelctl_plan::Plan<Op>;

/// An operation, and the place in the list of kinds of the engine that runs it.
#[derive(Clone, Debug)]
pub(crate) struct Op {
    pub(crate) kind: usize,
    pub(crate) role: Role,
    pub(crate) work: Arc<dyn Work>,
}

/// The role that leads to another account. `None` is the run's own.
pub(crate) type Role = Option<Arc<str>>;

impl Op {
    /// One engine's plan as a part of the whole.
    pub(crate) fn of_kind(
        kind: usize,
        role: &Role,
        plan: keelctl_plan::Plan<Arc<dyn Work>>,
    ) -> Graph {
        plan.map(|work| Op { kind, role: role.clone(), work })
    }

    /// The operation, if it is a `T`.
    pub(crate) fn get<T: Work>(&self) -> Option<&T> {
        (&*self.work as &dyn Any).downcast_ref()
    }
}

impl Operation for Op {
    fn impact(&self) -> Impact {
        self.work.impact()
    }
}
