//! Creating and updating add-ons.

use std::time::Duration;

use aws_sdk_eks::types::ResolveConflicts;
use futures::future::try_join_all;
use keelctl_aws::Service::Eks;
use keelctl_aws::{Aws, ErrorClass, Found, Pace};
use keelctl_plan::{Failure, StepContext, listed};
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};

use super::gone;
use super::update::Subject;
use crate::names::tag;
use crate::observe::{self, ControlPlane};

/// EKS takes some minutes to notice that an add-on's pods have started.
const PATIENCE: Duration = Duration::from_secs(20 * 60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AddonOp {
    pub cluster: String,
    pub name: String,
    pub version: String,
    pub verb: AddonVerb,
    /// Whether a new one can be healthy before there are nodes.
    pub awaits_health: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AddonVerb {
    Create,
    Recreate,
    Update,
}

impl AddonOp {
    pub(super) async fn run(&self, aws: &Aws, step: &StepContext) -> Result<(), Failure> {
        match self.verb {
            AddonVerb::Update => return self.update(aws, step).await,
            AddonVerb::Recreate => self.delete(aws, step).await?,
            AddonVerb::Create => {}
        }
        self.create(aws).await?;
        step.status(&self.version);
        if self.awaits_health { await_active(aws, &self.cluster, &self.name).await } else { Ok(()) }
    }

    async fn create(&self, aws: &Aws) -> Result<(), Failure> {
        let request = aws
            .eks()
            .create_addon()
            .cluster_name(&self.cluster)
            .addon_name(&self.name)
            .addon_version(&self.version);
        match aws.call(Eks, "CreateAddon", request.send()).await {
            Err(error)
                if error.class == ErrorClass::InUse
                    && observe::addon(aws, &self.cluster, &self.name).await?.is_some() =>
            {
                Ok(())
            }
            created => Ok(created.map(drop)?),
        }
    }

    async fn delete(&self, aws: &Aws, step: &StepContext) -> Result<(), Failure> {
        step.status("deleting the failed one");
        let request = aws.eks().delete_addon().cluster_name(&self.cluster).addon_name(&self.name);
        aws.call(Eks, "DeleteAddon", request.send()).await.found()?;
        let pace = Pace::default();
        while let Some(addon) = observe::addon(aws, &self.cluster, &self.name).await? {
            if addon.status == "DELETE_FAILED" || pace.quiet_for() > PATIENCE {
                return Err(unhealthy(&addon));
            }
            pace.wait().await;
        }
        Ok(())
    }

    async fn update(&self, aws: &Aws, step: &StepContext) -> Result<(), Failure> {
        let AddonOp { cluster, name, version, .. } = self;
        let start = || async move {
            if observe::addon(aws, cluster, name)
                .await?
                .is_some_and(|live| live.version == *version && live.status != "UPDATE_FAILED")
            {
                return Ok(None);
            }
            let request = aws
                .eks()
                .update_addon()
                .cluster_name(cluster)
                .addon_name(name)
                .addon_version(version);
            // What users changed inside the cluster is theirs.
            Ok(aws
                .call(
                    Eks,
                    "UpdateAddon",
                    request.resolve_conflicts(ResolveConflicts::Preserve).send(),
                )
                .await?
                .update)
        };
        Subject { addon: Some(name), ..Subject::cluster(cluster) }.update(aws, step, start).await
    }
}

fn unhealthy(addon: &crate::AddonStatus) -> Failure {
    Failure::new(format!("add-on {} is {}: {}", addon.name, addon.status, listed(&addon.issues)))
        .hint("`kubectl -n kube-system get pods` says more. Fix the cause and run this again.")
}

async fn await_active(aws: &Aws, cluster: &str, name: &str) -> Result<(), Failure> {
    let pace = Pace::default();
    loop {
        let addon =
            observe::addon(aws, cluster, name).await?.ok_or_else(|| gone("add-on", name))?;
        if addon.status == "ACTIVE" {
            return Ok(());
        }
        if addon.status.ends_with("_FAILED") || pace.quiet_for() > PATIENCE {
            return Err(unhealthy(&addon));
        }
        pace.wait().await;
    }
}

pub(super) async fn check(
    aws: &Aws,
    cluster: &str,
    awaited: &[String],
    records: bool,
    step: &StepContext,
) -> Result<(), Failure> {
    step.status("waiting for their pods");
    try_join_all(awaited.iter().map(|name| await_active(aws, cluster, name))).await?;
    step.status(format!("{} active", awaited.len()));
    if records {
        let arn =
            ControlPlane::read(aws, cluster).await?.ok_or_else(|| gone("cluster", cluster))?.arn;
        super::tag(aws, &arn, Tags::from([(tag::DEFAULT_ADDONS.to_owned(), "v1".to_owned())]))
            .await?;
    }
    Ok(())
}
