//! What a program asks of a session.

use futures::future::try_join_all;
use keelctl_eks::EksKind;
use keelctl_kind::{PlanOptions, Previews};

use crate::references::{Purpose, resolve};
use crate::{Applied, Error, Goal, Manifests, Operator, Plan, Run, Session, Status, Unattended};

impl Session {
    /// What [`Session::apply`] would do. It changes nothing, bar change sets made and deleted again.
    pub async fn plan(&self, manifests: &Manifests, options: &PlanOptions) -> Result<Plan, Error> {
        let mut run = Run::new(self, manifests, Goal::Converge(*options)).await?;
        run.plan(Previews::for_review(options), &mut Unattended::default()).await
    }

    /// What [`Session::destroy`] would do.
    pub async fn plan_destroy(&self, manifests: &Manifests) -> Result<Plan, Error> {
        let mut run = Run::new(self, manifests, Goal::Destroy).await?;
        run.plan(Previews::None, &mut Unattended::default()).await
    }

    /// Makes the cloud what the files say, and verifies that it is.
    pub async fn apply(
        &self,
        manifests: &Manifests,
        options: &PlanOptions,
        operator: &mut impl Operator,
    ) -> Result<Applied, Error> {
        Run::new(self, manifests, Goal::Converge(*options)).await?.converge(operator).await
    }

    /// Deletes what the files describe, and verifies that it is gone.
    pub async fn destroy(
        &self,
        manifests: &Manifests,
        operator: &mut impl Operator,
    ) -> Result<Applied, Error> {
        Run::new(self, manifests, Goal::Destroy).await?.converge(operator).await
    }

    /// The health and versions of what the files describe. It only reads.
    pub async fn status(&self, manifests: &Manifests) -> Result<Status, Error> {
        let accounts = self.accounts(manifests, None).await?;
        let (manifests, _) = resolve(&accounts, manifests, (Purpose::Find, &|_| true)).await?;
        let mut status = Status::default();
        for role in accounts.roles(&manifests) {
            let (engines, own) = (accounts.engines(&role), accounts.documents(&manifests, &role));
            let reads = engines.all.iter().zip(own.kinds.iter()).map(|(it, own)| it.status(&**own));
            let reports = try_join_all(reads.collect::<Vec<_>>()).await;
            // The first failure drops the other reads, which may hold a backend's lock.
            accounts.wind_down().await;
            reports?.into_iter().for_each(|report| report(&mut status));
        }
        Ok(status)
    }

    /// The same for every EKS cluster of the default region, whoever made it.
    pub async fn status_of_region(&self) -> Result<Status, Error> {
        self.accounts(&Manifests::default(), None).await?;
        let eks = EksKind::new(self.regions.clone(), &self.settings);
        let clusters = eks.status_of_region(&self.default_region().await?).await?;
        Ok(Status { clusters, ..Status::default() })
    }
}
