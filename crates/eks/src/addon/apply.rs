//! Creating and updating add-ons.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use aws_sdk_eks::types::{
    AddonNamespaceConfigRequest, AddonPodIdentityAssociations, ResolveConflicts,
};
use futures::future::try_join_all;
use keelctl_aws::Service::Eks;
use keelctl_aws::{Aws, ErrorClass, Found, Pace};
use keelctl_plan::{Failure, Input, Secrets, StepContext, listed, word};
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};

use super::observe::LiveAddon;
use super::spec::Conflicts;
use crate::attached::apply::{once_visible, tag_map};
use crate::attached::model::{AddonSettings, Values, shown};
use crate::eks_update::Subject;
use crate::eks_update::gone;
use crate::eks_update::overtaken;
use crate::live::eks::ControlPlane;
use crate::names::tag;

/// EKS takes some minutes to notice that an add-on's pods have started.
const PATIENCE: Duration = Duration::from_secs(20 * 60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AddonOp {
    pub cluster: String,
    pub name: String,
    pub settings: AddonSettings,
    /// For a new one.
    pub tags: Tags,
    pub conflicts: Conflicts,
    pub verb: AddonVerb,
    /// Whether a new one can be healthy before there are nodes.
    pub awaits_health: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AddonVerb {
    Create,
    /// Has EKS forget one that failed, and makes it again. The software may be older than the
    /// add-on, and may be all that gives pods addresses, so it stays.
    Retry,
    /// Deletes it with its software, and makes it in another namespace.
    Move,
    /// Changes what differs from these settings, which the plan saw.
    Update(AddonSettings),
}

fn identities(settings: &AddonSettings) -> Vec<AddonPodIdentityAssociations> {
    let identity = |(account, role)| {
        let identity = AddonPodIdentityAssociations::builder().service_account(account);
        identity.role_arn(shown(role)).build().ok()
    };
    settings.identities.iter().filter_map(identity).collect()
}

fn values(settings: &AddonSettings) -> Option<String> {
    settings.values.as_ref().map(|values| values.0.expose().to_owned())
}

impl AddonOp {
    pub async fn run(&self, aws: &Aws, step: &StepContext) -> Result<(), Failure> {
        let mut wanted = self.settings.clone();
        for role in wanted.role.iter_mut().chain(wanted.identities.values_mut()) {
            *role = Input::Known(step.resolve(role)?);
        }
        let result = match &self.verb {
            AddonVerb::Update(was) => self.update(aws, was, &wanted, step).await,
            _ => self.create(aws, &wanted, step).await,
        };
        // EKS quotes a value that its schema refuses.
        let secrets = Secrets::new(wanted.values.iter().flat_map(Values::secrets));
        result.map_err(|mut failure| {
            secrets.hide(&mut failure.message);
            failure
        })
    }

    fn conflicts(&self) -> ResolveConflicts {
        word(self.conflicts).as_str().into()
    }

    /// EKS clears some settings that an update leaves out, so the others are sent as they are now.
    async fn update(
        &self,
        aws: &Aws,
        was: &AddonSettings,
        wanted: &AddonSettings,
        step: &StepContext,
    ) -> Result<(), Failure> {
        let Self { cluster, name, .. } = self;
        let roles: &Vec<&Input> = &self.settings.inputs().collect();
        let is_overtaken = &AtomicBool::new(false);
        let start = || async move {
            let live = crate::addon::observe::addon(aws, cluster, name).await?;
            let next = live.as_ref().and_then(|live| wanted.rebased(was, &live.model));
            let Some((live, next)) = live.zip(next) else {
                is_overtaken.store(true, Ordering::Relaxed);
                return Ok(None);
            };
            if live.model == next && live.status != "UPDATE_FAILED" {
                return Ok(None);
            }
            let cleared = live.model.values.is_some().then(|| "{}".to_owned());
            let request = aws.eks().update_addon().cluster_name(cluster).addon_name(name);
            let request = request
                .addon_version(&next.version)
                .resolve_conflicts(self.conflicts())
                .set_service_account_role_arn(next.role.as_ref().map(|it| shown(it).to_owned()))
                .set_configuration_values(values(&next).or(cleared))
                .set_pod_identity_associations(
                    (next.identities != live.model.identities).then(|| identities(&next)),
                );
            let send = || aws.call(Eks, "UpdateAddon", request.clone().send());
            Ok(once_visible(roles, step, send).await?.update)
        };
        let subject = Subject { addon: Some(name), ..Subject::cluster(cluster) };
        subject.update(aws, step, start).await.map_err(explain_conflict)?;
        match is_overtaken.load(Ordering::Relaxed) {
            true => Err(overtaken(&format!("add-on {name}"))),
            false => Ok(()),
        }
    }

    async fn create(
        &self,
        aws: &Aws,
        wanted: &AddonSettings,
        step: &StepContext,
    ) -> Result<(), Failure> {
        let Self { cluster, name, verb, .. } = self;
        if *verb == AddonVerb::Retry
            && crate::addon::observe::addon(aws, cluster, name)
                .await?
                .is_some_and(|it| !it.is_dead())
        {
            return Err(overtaken(&format!("add-on {name}")));
        }
        if *verb != AddonVerb::Create {
            delete(aws, (cluster, name), *verb == AddonVerb::Retry, step).await?;
        }
        let namespace = wanted
            .namespace
            .as_ref()
            .map(|it| AddonNamespaceConfigRequest::builder().namespace(it).build());
        let request = aws.eks().create_addon().cluster_name(cluster).addon_name(name);
        let request = request
            .addon_version(&wanted.version)
            .resolve_conflicts(self.conflicts())
            .set_namespace_config(namespace)
            .set_service_account_role_arn(wanted.role.as_ref().map(|it| shown(it).to_owned()))
            .set_configuration_values(values(wanted))
            .set_pod_identity_associations(Some(identities(wanted)).filter(|it| !it.is_empty()))
            .set_tags(tag_map(&self.tags));
        let roles: Vec<&Input> = self.settings.inputs().collect();
        let send = || aws.call(Eks, "CreateAddon", request.clone().send());
        if let Err(error) = once_visible(&roles, step, send).await
            && (error.class != ErrorClass::InUse
                || crate::addon::observe::addon(aws, cluster, name).await?.is_none())
        {
            return Err(error.into());
        }
        step.status(&wanted.version);
        if self.awaits_health { await_active(aws, cluster, name).await } else { Ok(()) }
    }
}

/// With `preserve`, its software stays in the cluster.
pub async fn delete(
    aws: &Aws,
    (cluster, name): (&str, &str),
    preserve: bool,
    step: &StepContext,
) -> Result<(), Failure> {
    step.status("deleting");
    let request = aws.eks().delete_addon().cluster_name(cluster).addon_name(name);
    aws.call(Eks, "DeleteAddon", request.preserve(preserve).send()).await.found()?;
    let pace = Pace::default();
    while let Some(addon) = crate::addon::observe::addon(aws, cluster, name).await? {
        if addon.status == "DELETE_FAILED" || pace.quiet_for() > PATIENCE {
            return Err(unhealthy(name, &addon));
        }
        pace.wait().await;
    }
    Ok(())
}

fn explain_conflict(failure: Failure) -> Failure {
    match keelctl_aws::is_addon_conflict(&failure.message) {
        true => failure.hint("Its objects in the cluster differ from EKS's. Put the settings that you need in its configurationValues, and let EKS's objects win with `resolveConflicts: overwrite`."),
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
        let addon = crate::addon::observe::addon(aws, cluster, name)
            .await?
            .ok_or_else(|| gone("add-on", name))?;
        if addon.status == "ACTIVE" {
            return Ok(());
        }
        if addon.status.ends_with("_FAILED") || pace.quiet_for() > PATIENCE {
            return Err(unhealthy(name, &addon));
        }
        pace.wait().await;
    }
}

pub async fn check(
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
        crate::eks_update::tag(
            aws,
            &arn,
            Tags::from([(tag::DEFAULT_ADDONS.to_owned(), "v1".to_owned())]),
        )
        .await?;
    }
    Ok(())
}
