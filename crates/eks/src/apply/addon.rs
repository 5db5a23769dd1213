//! Creating and updating add-ons.

use std::time::Duration;

use aws_sdk_eks::types::{AddonNamespaceConfigRequest, AddonPodIdentityAssociations};
use futures::future::try_join_all;
use keelctl_aws::Service::Eks;
use keelctl_aws::{Aws, ErrorClass, Found, Pace};
use keelctl_plan::{Failure, StepContext, listed};
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};

use super::attached::tag_map;
use super::gone;
use super::update::Subject;
use crate::model::AddonSettings;
use crate::names::tag;
use crate::observe::{self, ControlPlane, LiveAddon};
use crate::spec::Conflicts;

/// EKS takes some minutes to notice that an add-on's pods have started.
const PATIENCE: Duration = Duration::from_secs(20 * 60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AddonOp {
    pub cluster: String,
    pub name: String,
    /// All of them, changed or not: EKS clears some that an update leaves out.
    pub settings: AddonSettings,
    /// For a new one.
    pub tags: Tags,
    pub conflicts: Conflicts,
    pub verb: AddonVerb,
    /// Whether a new one can be healthy before there are nodes.
    pub awaits_health: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AddonVerb {
    Create,
    Recreate,
    /// It says which of the settings that an update has to clear are there now.
    Update {
        has_values: bool,
        changes_identities: bool,
    },
}

impl AddonOp {
    pub(super) async fn run(&self, aws: &Aws, step: &StepContext) -> Result<(), Failure> {
        let Self { cluster, name, settings, .. } = self;
        let role = settings.role.as_ref().map(|role| step.resolve(role)).transpose()?;
        let mut identities = Vec::new();
        for (account, role) in &settings.identities {
            let identity = AddonPodIdentityAssociations::builder().service_account(account);
            identities.extend(identity.role_arn(step.resolve(role)?).build());
        }
        let values = settings.values.clone().map(|values| values.0);
        let conflicts = format!("{:?}", self.conflicts).to_uppercase().as_str().into();

        if let AddonVerb::Update { has_values, changes_identities } = self.verb {
            let request = aws.eks().update_addon().cluster_name(cluster).addon_name(name);
            let request = &request
                .addon_version(&settings.version)
                .resolve_conflicts(conflicts)
                .set_service_account_role_arn(role)
                .set_configuration_values(values.or(has_values.then(|| "{}".to_owned())))
                .set_pod_identity_associations(changes_identities.then_some(identities));
            let start = || async move {
                let live = observe::addon(aws, cluster, name).await?;
                if live.is_some_and(|it| it.model == *settings && it.status != "UPDATE_FAILED") {
                    return Ok(None);
                }
                Ok(aws.call(Eks, "UpdateAddon", request.clone().send()).await?.update)
            };
            let subject = Subject { addon: Some(name), ..Subject::cluster(cluster) };
            return subject.update(aws, step, start).await.map_err(explain_conflict);
        }

        if self.verb == AddonVerb::Recreate {
            delete(aws, cluster, name, step).await?;
        }
        let namespace = settings
            .namespace
            .as_ref()
            .map(|it| AddonNamespaceConfigRequest::builder().namespace(it).build());
        let request = aws.eks().create_addon().cluster_name(cluster).addon_name(name);
        let request = request
            .addon_version(&settings.version)
            .resolve_conflicts(conflicts)
            .set_namespace_config(namespace)
            .set_service_account_role_arn(role)
            .set_configuration_values(values)
            .set_pod_identity_associations(Some(identities).filter(|it| !it.is_empty()))
            .set_tags(tag_map(&self.tags));
        if let Err(error) = aws.call(Eks, "CreateAddon", request.send()).await
            && (error.class != ErrorClass::InUse
                || observe::addon(aws, cluster, name).await?.is_none())
        {
            return Err(error.into());
        }
        step.status(&settings.version);
        if self.awaits_health { await_active(aws, cluster, name).await } else { Ok(()) }
    }
}

pub(super) async fn delete(
    aws: &Aws,
    cluster: &str,
    name: &str,
    step: &StepContext,
) -> Result<(), Failure> {
    step.status("deleting");
    let request = aws.eks().delete_addon().cluster_name(cluster).addon_name(name);
    aws.call(Eks, "DeleteAddon", request.send()).await.found()?;
    let pace = Pace::default();
    while let Some(addon) = observe::addon(aws, cluster, name).await? {
        if addon.status == "DELETE_FAILED" || pace.quiet_for() > PATIENCE {
            return Err(unhealthy(name, &addon));
        }
        pace.wait().await;
    }
    Ok(())
}

fn explain_conflict(failure: Failure) -> Failure {
    match failure.message.contains("ConfigurationConflict") {
        true => failure.hint("Its objects in the cluster differ from EKS's. To let EKS's win, set `resolveConflicts: overwrite` on the add-on."),
        false => failure,
    }
}

fn unhealthy(name: &str, addon: &LiveAddon) -> Failure {
    let namespace = addon.model.namespace.as_deref().unwrap_or("kube-system");
    let failure =
        Failure::new(format!("add-on {name} is {}: {}", addon.status, listed(&addon.issues)));
    explain_conflict(failure.hint(format!(
        "`kubectl -n {namespace} get pods` says more. Fix the cause and run this again."
    )))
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
            return Err(unhealthy(name, &addon));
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
