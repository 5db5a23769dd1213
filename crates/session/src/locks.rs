//! Holding the targets that a plan changes, so that no other run changes them meanwhile.

use std::collections::BTreeSet;

use futures::future::{join_all, select_all};
use keelctl_kind::Lock;
use keelctl_plan::Failure;

use crate::accounts::Accounts;
use crate::op::Graph;

pub(crate) struct Locks(Vec<Box<dyn Lock>>);

impl Locks {
    /// All of them, or none.
    pub(crate) async fn take(accounts: &Accounts, plan: &Graph) -> Result<Self, Failure> {
        let writing = plan.steps.iter().filter(|step| !step.serves().is_empty());
        // Documents of two kinds may have one address and region.
        let writing: BTreeSet<_> =
            writing.map(|it| (&it.op.role, it.op.kind, &it.target)).collect();
        let mut takings = Vec::new();
        for (role, kind, target) in writing {
            takings.push(async move { accounts.engines(role).all[kind].lock(target).await });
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
        select_all(self.0.iter_mut().map(|lock| lock.hold()).collect::<Vec<_>>()).await.0
    }

    pub(crate) async fn release(self) {
        join_all(self.0.into_iter().map(Lock::release).collect::<Vec<_>>()).await;
    }
}
