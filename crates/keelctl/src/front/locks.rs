//! Holding the clusters that a plan changes, so that no other run changes them meanwhile.

use std::collections::BTreeSet;

use futures::future::{join_all, select_all};
use keelctl_eks::Lock;
use keelctl_plan::Failure;

use super::op::Op;
use crate::{Plan, Session};

pub(crate) struct Locks(Vec<Lock>);

impl Locks {
    /// All of them, or none.
    pub(crate) async fn take(session: &Session, plan: &Plan) -> Result<Self, Failure> {
        let of_eks = plan.0.steps.iter().filter(|step| matches!(step.op, Op::Eks(_)));
        let clusters: BTreeSet<_> = of_eks.map(|step| step.target.to_string()).collect();
        let changed = plan.sections().iter().filter(|section| !section.changes.is_empty());
        let mut takings = Vec::new();
        for target in changed.map(|it| &it.target).filter(|it| clusters.contains(&it.to_string())) {
            takings.push(async move {
                let name = target.address.as_str().rsplit('/').next().unwrap_or_default();
                Lock::take(session.regions.get(&target.region).await.aws(), name).await
            });
        }
        let (mut locks, mut failure) = (Self(Vec::new()), None);
        for taken in join_all(takings).await {
            match taken {
                Ok(lock) => locks.0.extend(lock),
                Err(error) => failure = Some(error),
            }
        }
        let Some(failure) = failure else { return Ok(locks) };
        locks.release().await;
        Err(failure)
    }

    /// Keeps them, and returns only if one is lost.
    pub(crate) async fn hold(&mut self) -> Failure {
        if self.0.is_empty() {
            return std::future::pending().await;
        }
        select_all(self.0.iter_mut().map(|lock| Box::pin(lock.hold()))).await.0
    }

    pub(crate) async fn release(self) {
        join_all(self.0.into_iter().map(Lock::release)).await;
    }
}
