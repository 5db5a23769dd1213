//! Making, updating and deleting add-ons, and waiting until they are healthy.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use aws_sdk_eks::types::{
    AddonNamespaceConfigRequest, AddonPodIdentityAssociations, ResolveConflicts,
};
use futures::future::try_join_all;
use keelctl_aws::Service::Eks;
use keelctl_aws::{ErrorClass, Found};
use keelctl_plan::{Failure, Impact, Input, Pace, Secrets, listed, word};
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};

use super::model::{AddonSettings, Values};
use super::observe::{LiveAddon, read_addon};
use super::spec::Conflicts;
use crate::ControlPlane;
use crate::eks_update::{Subject, gone, overtaken};
use crate::item::apply::{ClusterStep, tag_map};
use crate::item::object::shown;
use crate::names::tag;

/// EKS takes some minutes to notice that an add-on's pods have started.
const PATIENCE: Duration = Duration::from_secs(20 * 60);
/// An add-on takes tens of seconds, and as a rule other work goes on meanwhile.
const PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AddonOp {
    Put(Box<PutAddon>),
    /// With `preserves`, its software stays in the cluster.
    Delete {
        name: String,
        preserves: bool,
    },
    /// Waits until these are healthy. With `records`, it then notes that the default ones were made.
    Check {
        awaited: Vec<String>,
        records: bool,
    },
}

impl AddonOp {
    pub fn impact(&self) -> Impact {
        let deletes = Impact::Deletes("AWS::EKS::Addon");
        match self {
            Self::Check { records: false, .. } => Impact::Reads,
            Self::Check { records: true, .. } => Impact::Writes,
            Self::Delete { .. } => deletes,
            Self::Put(put) => match put.verb {
                AddonVerb::Create | AddonVerb::Update(_) => Impact::Writes,
                AddonVerb::Retry | AddonVerb::Move => deletes,
            },
        }
    }

    pub async fn run(&self, on: ClusterStep<'_>) -> Result<(), Failure> {
        match self {
            Self::Put(put) => put.run(on).await,
            Self::Delete { name, preserves } => delete(on, name, *preserves).await,
            Self::Check { awaited, records } => check(on, awaited, *records).await,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PutAddon {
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

impl PutAddon {
    async fn run(&self, on: ClusterStep<'_>) -> Result<(), Failure> {
        let mut wanted = self.settings.clone();
        for role in wanted.role.iter_mut().chain(wanted.identities.values_mut()) {
            *role = Input::Known(on.step.resolve(role)?);
        }
        let result = match &self.verb {
            AddonVerb::Update(was) => self.update(on, was, &wanted).await,
            _ => self.create(on, &wanted).await,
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
        on: ClusterStep<'_>,
        was: &AddonSettings,
        wanted: &AddonSettings,
    ) -> Result<(), Failure> {
        let (ClusterStep { aws, cluster, step }, name) = (on, &self.name);
        let roles: &Vec<&Input> = &self.settings.inputs().collect();
        let is_overtaken = &AtomicBool::new(false);
        let start = || async move {
            let live = read_addon(aws, cluster, name).await?;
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
            Ok(on.once_visible(roles, send).await?.update)
        };
        let subject = Subject { addon: Some(name), ..Subject::cluster(cluster) };
        subject.update(aws, step, start).await.map_err(explain_conflict)?;
        match is_overtaken.load(Ordering::Relaxed) {
            true => Err(overtaken(&format!("add-on {name}"))),
            false => Ok(()),
        }
    }

    async fn create(&self, on: ClusterStep<'_>, wanted: &AddonSettings) -> Result<(), Failure> {
        let (ClusterStep { aws, cluster, step }, Self { name, verb, .. }) = (on, self);
        if *verb == AddonVerb::Retry
            && read_addon(aws, cluster, name).await?.is_some_and(|it| !it.is_dead())
        {
            return Err(overtaken(&format!("add-on {name}")));
        }
        if *verb != AddonVerb::Create {
            delete(on, name, *verb == AddonVerb::Retry).await?;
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
        if let Err(error) = on.once_visible(&roles, send).await
            && (error.class != ErrorClass::InUse || read_addon(aws, cluster, name).await?.is_none())
        {
            return Err(error.into());
        }
        step.status(&wanted.version);
        if self.awaits_health { await_active(on, name).await } else { Ok(()) }
    }
}

async fn delete(on: ClusterStep<'_>, name: &str, preserve: bool) -> Result<(), Failure> {
    let ClusterStep { aws, cluster, step } = on;
    step.status("deleting");
    let request = aws.eks().delete_addon().cluster_name(cluster).addon_name(name);
    aws.call(Eks, "DeleteAddon", request.preserve(preserve).send()).await.found()?;
    let look = |waited| async move {
        match read_addon(aws, cluster, name).await? {
            Some(it) if it.status == "DELETE_FAILED" || waited > PATIENCE => {
                Err(unhealthy(name, &it))
            }
            addon => Ok(addon.is_none().then_some(())),
        }
    };
    Pace::slowing_to(PAUSE).poll(look).await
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

async fn await_active(on: ClusterStep<'_>, name: &str) -> Result<(), Failure> {
    let look = |waited| async move {
        match read_addon(on.aws, on.cluster, name).await?.ok_or_else(|| gone("add-on", name))? {
            it if it.status == "ACTIVE" => Ok(Some(())),
            it if it.status.ends_with("_FAILED") || waited > PATIENCE => Err(unhealthy(name, &it)),
            _ => Ok(None),
        }
    };
    Pace::slowing_to(PAUSE).poll(look).await
}

async fn check(on: ClusterStep<'_>, awaited: &[String], records: bool) -> Result<(), Failure> {
    let ClusterStep { aws, cluster, step } = on;
    step.status("waiting for their pods");
    try_join_all(awaited.iter().map(|name| await_active(on, name))).await?;
    step.status(format!("{} active", awaited.len()));
    if records {
        let live =
            ControlPlane::read(aws, cluster).await?.ok_or_else(|| gone("cluster", cluster))?;
        let record = Tags::from([(tag::DEFAULT_ADDONS.to_owned(), tag::MARK.to_owned())]);
        crate::eks_update::tag(aws, &live.arn, record).await?;
    }
    Ok(())
}
