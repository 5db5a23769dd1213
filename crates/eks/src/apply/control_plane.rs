//! Changing the control plane through the EKS API.

use aws_sdk_eks::types::{self as sdk, LogSetup, Logging, UpgradePolicyRequest, VpcConfigRequest};
use keelctl_aws::Aws;
use keelctl_aws::Service::Eks;
use keelctl_plan::{Failure, StepContext};

use super::update::{Subject, await_rest};
use crate::model::{LogType, Setting};
use crate::observe::ControlPlane;
use crate::spec::SupportType;
use crate::version::Version;

pub(super) async fn upgrade(
    aws: &Aws,
    cluster: &str,
    version: Version,
    step: &StepContext,
) -> Result<(), Failure> {
    let start = || async move {
        if ControlPlane::read(aws, cluster).await?.is_some_and(|live| live.version >= version) {
            return Ok(None);
        }
        let request = aws.eks().update_cluster_version().name(cluster).version(version).send();
        Ok(aws.call(Eks, "UpdateClusterVersion", request).await?.update)
    };
    Subject::cluster(cluster).update(aws, step, start).await?;
    await_rest(aws, cluster, None, step).await
}

pub(super) async fn configure(
    aws: &Aws,
    cluster: &str,
    setting: &Setting,
    step: &StepContext,
) -> Result<(), Failure> {
    let start = || async move {
        if ControlPlane::read(aws, cluster).await?.is_some_and(|live| live.settings.has(setting)) {
            return Ok(None);
        }
        let request = aws.eks().update_cluster_config().name(cluster);
        let request = match setting {
            Setting::Logging(on) => {
                let setups = [true, false].into_iter().filter_map(|enabled| {
                    let types =
                        LogType::ALL.into_iter().filter(|kind| on.contains(kind) == enabled);
                    let types: Vec<sdk::LogType> = types.map(|kind| kind.as_str().into()).collect();
                    (!types.is_empty()).then(|| {
                        LogSetup::builder().enabled(enabled).set_types(Some(types)).build()
                    })
                });
                request
                    .logging(Logging::builder().set_cluster_logging(Some(setups.collect())).build())
            }
            Setting::Support(support) => {
                let support = if *support == SupportType::Standard {
                    sdk::SupportType::Standard
                } else {
                    sdk::SupportType::Extended
                };
                request
                    .upgrade_policy(UpgradePolicyRequest::builder().support_type(support).build())
            }
            Setting::Endpoints(endpoints) => {
                let vpc = VpcConfigRequest::builder().endpoint_public_access(endpoints.public);
                request.resources_vpc_config(vpc.endpoint_private_access(endpoints.private).build())
            }
        };
        Ok(aws.call(Eks, "UpdateClusterConfig", request.send()).await?.update)
    };
    Subject::cluster(cluster).update(aws, step, start).await
}
