//! Making and deleting Fargate profiles.

use std::collections::BTreeSet;
use std::time::Duration;

use aws_sdk_eks::types::FargateProfileSelector;
use k8s_openapi::api::apps::v1::Deployment;
use keelctl_aws::Service::Eks;
use keelctl_aws::{ErrorClass, Found};
use keelctl_nodes::{ApiError, ClusterApi};
use keelctl_plan::{Failure, Impact, Input, Pace, listed};
use keelctl_stack::Tags;
use kube::api::{Api, Patch, PatchParams};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::observe::read_profile;
use super::spec::Selector;
use crate::eks_update::gone;
use crate::item::apply::{ClusterStep, tag_map};
use crate::network::SubnetId;

/// EKS works on one profile of a cluster at a time, and deleting one waits for its pods.
const IN_TURN: (ErrorClass, Duration) = (ErrorClass::InUse, Duration::from_secs(30 * 60));
const WAITING: &str = "waiting for another profile";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FargateOp {
    Create(NewProfile),
    /// Waits until the profile of this name is active.
    Await(String),
    Delete(String),
    /// Has coredns's pods made again, since only a new pod gets a profile.
    RestartDns,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NewProfile {
    pub name: String,
    pub selectors: BTreeSet<Selector>,
    pub role: Input,
    pub subnets: Vec<SubnetId>,
    pub tags: Tags,
}

impl FargateOp {
    pub fn impact(&self) -> Impact {
        match self {
            Self::Await(_) => Impact::Reads,
            Self::Create(_) | Self::RestartDns => Impact::Writes,
            Self::Delete(_) => Impact::Deletes("AWS::EKS::FargateProfile"),
        }
    }

    pub async fn run(&self, on: ClusterStep<'_>) -> Result<(), Failure> {
        match self {
            Self::Create(profile) => create(on, profile).await,
            Self::Await(name) => await_active(on, name).await,
            Self::Delete(name) => delete(on, name).await,
            Self::RestartDns => on.kubernetes(restart_dns).await,
        }
    }
}

async fn create(on: ClusterStep<'_>, profile: &NewProfile) -> Result<(), Failure> {
    let ClusterStep { aws, cluster, step } = on;
    let NewProfile { name, selectors, role, subnets, tags } = profile;
    let subnets: Vec<_> = subnets.iter().map(|it| it.resolve(step)).collect::<Result<_, _>>()?;
    let selectors = selectors.iter().map(|Selector { namespace, labels }| {
        FargateProfileSelector::builder().namespace(namespace).set_labels(tag_map(labels)).build()
    });
    let request = aws.eks().create_fargate_profile().cluster_name(cluster);
    let request = &request
        .fargate_profile_name(name)
        .pod_execution_role_arn(step.resolve(role)?)
        .set_subnets(Some(subnets).filter(|subnets| !subnets.is_empty()))
        .set_selectors(Some(selectors.collect()))
        .set_tags(tag_map(tags));
    let create = || async move {
        if read_profile(aws, cluster, name).await?.is_none() {
            let send = || aws.call(Eks, "CreateFargateProfile", request.clone().send());
            on.once_visible(&[role], send).await?;
        }
        Ok(())
    };
    on.retry(IN_TURN, WAITING, create).await?;
    await_active(on, name).await
}

/// Waits until EKS has finished with a profile, and says whether there is one.
async fn await_rest(on: ClusterStep<'_>, name: &str) -> Result<bool, Failure> {
    let look = |_| async move {
        let Some(live) = read_profile(on.aws, on.cluster, name).await? else {
            return Ok(Some(false));
        };
        let status = live.status.as_str();
        on.step.status(status);
        if status.ends_with("_FAILED") {
            let message = format!("Fargate profile {name} is {status}: {}", listed(&live.issues));
            return Err(Failure::new(message).hint("Fix the cause and run this again."));
        }
        Ok((!["CREATING", "DELETING"].contains(&status)).then_some(true))
    };
    Pace::default().poll(look).await
}

async fn await_active(on: ClusterStep<'_>, name: &str) -> Result<(), Failure> {
    if await_rest(on, name).await? { Ok(()) } else { Err(gone("Fargate profile", name)) }
}

async fn delete(on: ClusterStep<'_>, name: &str) -> Result<(), Failure> {
    let request = on.aws.eks().delete_fargate_profile().cluster_name(on.cluster);
    let request = request.fargate_profile_name(name);
    let send = || on.aws.call(Eks, "DeleteFargateProfile", request.clone().send());
    on.retry(IN_TURN, WAITING, send).await.found()?;
    await_rest(on, name).await.map(drop)
}

async fn restart_dns(api: ClusterApi) -> Result<(), ApiError> {
    let annotations = json!({"eks.amazonaws.com/compute-type": "fargate"});
    let patch = json!({"spec": {"template": {"metadata": {"annotations": annotations}}}});
    let deployments: Api<Deployment> = Api::namespaced(api.client(), "kube-system");
    deployments.patch("coredns", &PatchParams::default(), &Patch::Merge(patch)).await?;
    Ok(())
}
