//! Why planning can fail.

use keelctl_manifest::Problems;

use crate::Failure;

/// Why there is no plan.
#[derive(Debug)]
pub enum PlanError {
    /// The files ask for something that the cloud does not have or allow.
    Files(Problems),
    /// A call failed.
    Cloud(Failure),
}

impl<E: Into<Failure>> From<E> for PlanError {
    fn from(error: E) -> Self {
        Self::Cloud(error.into())
    }
}
