//! Changing the control plane, and what belongs to it, outside its stack.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use aws_sdk_eks::operation::update_cluster_config::builders::UpdateClusterConfigFluentBuilder as Request;
use aws_sdk_eks::types as sdk;
use ipnet::IpNet;
use keelctl_aws::Service::{Eks, Logs};
use keelctl_aws::{Aws, ErrorClass, Found};
use keelctl_plan::{Failure, Impact, Operation, StepContext, word};
use keelctl_stack::Tags;
use serde::{Deserialize, Serialize};

use crate::control_plane::model::settings::{AutoMode, LogType, Scoring, Setting};
use crate::eks_update::{Subject, await_deletion, await_rest, gone, overtaken, when_idle};
use crate::names::tag;
use crate::network::Link;
use crate::{ControlPlane, Version, names};

/// An operation on the control plane that goes through a service's API.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ControlPlaneOp {
    /// Upgrade it by one minor version. With `force`, upgrade insights do not stop that.
    Upgrade { version: Version, force: bool, rollback_minutes: Option<u16> },
    /// Have it encrypt its secrets with a KMS key.
    Encrypt { key_arn: String },
    /// Set how long its logs are kept. With no `days`, for ever.
    RetainLogs { days: Option<u16> },
    /// Give it a setting that its stack would not send, unless it no longer is as it `was`.
    Configure { setting: Setting, was: Option<Setting> },
    /// Delete one that no stack holds.
    Delete,
}

impl Operation for ControlPlaneOp {
    fn impact(&self) -> Impact {
        match self {
            Self::Upgrade { .. }
            | Self::Encrypt { .. }
            | Self::RetainLogs { .. }
            | Self::Configure { .. } => Impact::Writes,
            Self::Delete => Impact::Deletes("AWS::EKS::Cluster"),
        }
    }
}

impl ControlPlaneOp {
    pub async fn run(&self, aws: &Aws, cluster: &str, step: &StepContext) -> Result<(), Failure> {
        match self {
            Self::Upgrade { version, force, rollback_minutes } => {
                upgrade(aws, cluster, *version, *force, *rollback_minutes, step).await
            }
            Self::Encrypt { key_arn } => encrypt(aws, cluster, key_arn, step).await,
            Self::Delete => delete(aws, cluster, step).await,
            Self::RetainLogs { days } => retain_logs(aws, cluster, *days).await,
            Self::Configure { setting, was } => {
                configure(aws, cluster, setting, was.as_ref(), step).await
            }
        }
    }
}

async fn upgrade(
    aws: &Aws,
    cluster: &str,
    version: Version,
    force: bool,
    rollback_minutes: Option<u16>,
    step: &StepContext,
) -> Result<(), Failure> {
    let start = || async move {
        if ControlPlane::read(aws, cluster).await?.is_some_and(|live| live.version >= version) {
            return Ok(None);
        }
        let rollback = rollback_minutes
            .map(|it| sdk::RollbackConfig::builder().timeout_minutes(it.into()).build());
        let request = aws.eks().update_cluster_version().name(cluster).version(version);
        let request = request.set_force(force.then_some(true)).set_rollback_config(rollback);
        Ok(aws.call(Eks, "UpdateClusterVersion", request.send()).await?.update)
    };
    Subject::cluster(cluster).update(aws, step, start).await?;
    await_rest(aws, cluster, None, step).await
}

pub async fn configure(
    aws: &Aws,
    cluster: &str,
    setting: &Setting,
    was: Option<&Setting>,
    step: &StepContext,
) -> Result<(), Failure> {
    let is_overtaken = &AtomicBool::new(false);
    let start = || async move {
        if let Some(ControlPlane { settings, .. }) = ControlPlane::read(aws, cluster).await? {
            if settings.has(setting) {
                return Ok(None);
            }
            if was.is_some_and(|was| !settings.has(was)) {
                is_overtaken.store(true, Ordering::Relaxed);
                return Ok(None);
            }
        }
        let request = with_setting(aws.eks().update_cluster_config().name(cluster), setting);
        Ok(aws.call(Eks, "UpdateClusterConfig", request.send()).await?.update)
    };
    Subject::cluster(cluster).update(aws, step, start).await?;
    if is_overtaken.load(Ordering::Relaxed) {
        return Err(overtaken(&format!("the {} of {cluster}", setting.name())));
    }
    await_rest(aws, cluster, None, step).await
}

fn with_setting(request: Request, setting: &Setting) -> Request {
    let vpc = sdk::VpcConfigRequest::builder();
    let ids =
        |links: &BTreeSet<Link>| Some(links.iter().filter_map(Link::given).cloned().collect());
    let texts = |nets: &BTreeSet<IpNet>| nets.iter().map(ToString::to_string).collect::<Vec<_>>();
    match setting {
        Setting::Authentication(mode) => request.access_config(
            sdk::UpdateAccessConfigRequest::builder()
                .authentication_mode(word(mode).as_str().into())
                .build(),
        ),
        Setting::Logging(on) => request.logging(logging(on)),
        Setting::Support(support) => request.upgrade_policy(
            sdk::UpgradePolicyRequest::builder()
                .support_type(word(support).as_str().into())
                .build(),
        ),
        Setting::Endpoints(endpoints) => {
            let vpc = vpc
                .endpoint_public_access(endpoints.public)
                .endpoint_private_access(endpoints.private);
            request.resources_vpc_config(
                vpc.set_public_access_cidrs(endpoints.ranges().as_ref().map(texts)).build(),
            )
        }
        Setting::Placement(placement) => request.resources_vpc_config(
            vpc.set_subnet_ids(ids(&placement.subnets))
                .set_security_group_ids(ids(&placement.groups))
                .build(),
        ),
        Setting::Egress(mode) => request.resources_vpc_config(
            vpc.control_plane_egress_mode(word(mode).as_str().into()).build(),
        ),
        Setting::Remote(remote) => {
            let [nodes, pods] =
                [&remote.nodes, &remote.pods].map(|nets| (!nets.is_empty()).then(|| texts(nets)));
            let nodes = nodes
                .into_iter()
                .map(|cidrs| sdk::RemoteNodeNetwork::builder().set_cidrs(Some(cidrs)).build());
            let pods = pods
                .into_iter()
                .map(|cidrs| sdk::RemotePodNetwork::builder().set_cidrs(Some(cidrs)).build());
            let config = sdk::RemoteNetworkConfigRequest::builder()
                .set_remote_node_networks(Some(nodes.collect()));
            request
                .remote_network_config(config.set_remote_pod_networks(Some(pods.collect())).build())
        }
        Setting::AutoMode(auto_mode) => with_auto_mode(request, auto_mode.as_ref()),
        Setting::ZonalShift(on) => {
            request.zonal_shift_config(sdk::ZonalShiftConfigRequest::builder().enabled(*on).build())
        }
        Setting::Protection(on) => request.deletion_protection(*on),
        Setting::Tier(tier) => request.control_plane_scaling_config(
            sdk::ControlPlaneScalingConfig::builder().tier(word(tier).as_str().into()).build(),
        ),
        Setting::ApiServer(server) => {
            let ports = sdk::ServiceNodePortRange::builder()
                .min_port(server.min_port.into())
                .max_port(server.max_port.into());
            let config =
                sdk::KubeApiServerConfigRequest::builder().event_ttl(server.event_ttl.to_string());
            request.kube_api_server_config(config.service_node_port_range(ports.build()).build())
        }
        Setting::Scoring(scoring) => request.kube_scheduler_config(scheduler(scoring)),
        Setting::Controllers(controllers) => {
            let autoscaler = sdk::HorizontalPodAutoscalerControllerConfigRequest::builder()
                .horizontal_pod_autoscaler_sync_period(controllers.autoscaler_period.to_string());
            let config = sdk::KubeControllerManagerConfigRequest::builder();
            request.kube_controller_manager_config(
                config.horizontal_pod_autoscaler_controller_config(autoscaler.build()).build(),
            )
        }
    }
}

fn logging(on: &BTreeSet<LogType>) -> sdk::Logging {
    let setups = [true, false].into_iter().filter_map(|enabled| {
        let types = LogType::ALL.into_iter().filter(|kind| on.contains(kind) == enabled);
        let types: Vec<sdk::LogType> = types.map(|kind| word(kind).as_str().into()).collect();
        (!types.is_empty())
            .then(|| sdk::LogSetup::builder().enabled(enabled).set_types(Some(types)).build())
    });
    sdk::Logging::builder().set_cluster_logging(Some(setups.collect())).build()
}

/// EKS turns compute, load balancing and storage on and off only together.
fn with_auto_mode(request: Request, auto_mode: Option<&AutoMode>) -> Request {
    let on = auto_mode.is_some();
    let compute = sdk::ComputeConfigRequest::builder()
        .enabled(on)
        .set_node_pools(auto_mode.map(|it| it.pools.iter().map(word).collect()))
        .set_node_role_arn(auto_mode.and_then(|it| it.role.as_ref()?.given().cloned()));
    let balancing = sdk::ElasticLoadBalancing::builder().enabled(on);
    let storage = sdk::BlockStorage::builder().enabled(on);
    request
        .compute_config(compute.build())
        .kubernetes_network_config(
            sdk::KubernetesNetworkConfigRequest::builder()
                .elastic_load_balancing(balancing.build())
                .build(),
        )
        .storage_config(sdk::StorageConfigRequest::builder().block_storage(storage.build()).build())
}

fn scheduler(scoring: &Scoring) -> sdk::KubeSchedulerConfigRequest {
    let weights = scoring.weights.iter().map(|(name, weight)| {
        sdk::ResourceWeight::builder().name(name).weight((*weight).into()).build()
    });
    let strategy = sdk::ScoringStrategy::builder()
        .r#type(word(scoring.kind).as_str().into())
        .set_resources(Some(weights.collect()));
    let fit = sdk::NodeResourcesFitConfig::builder().scoring_strategy(strategy.build());
    sdk::KubeSchedulerConfigRequest::builder().node_resources_fit(fit.build()).build()
}

async fn encrypt(
    aws: &Aws,
    cluster: &str,
    key_arn: &str,
    step: &StepContext,
) -> Result<(), Failure> {
    let start = || async move {
        if ControlPlane::read(aws, cluster).await?.is_some_and(|live| live.key_arn.is_some()) {
            return Ok(None);
        }
        let config = sdk::EncryptionConfig::builder()
            .provider(sdk::Provider::builder().key_arn(key_arn).build());
        let request = aws
            .eks()
            .associate_encryption_config()
            .cluster_name(cluster)
            .encryption_config(config.build());
        Ok(aws.call(Eks, "AssociateEncryptionConfig", request.send()).await?.update)
    };
    Subject::cluster(cluster).update(aws, step, start).await?;
    await_rest(aws, cluster, None, step).await
}

/// The cluster's tag is there for as long as the retention may be, so that no cut leaves it unowned.
async fn retain_logs(aws: &Aws, cluster: &str, days: Option<u16>) -> Result<(), Failure> {
    let arn = ControlPlane::read(aws, cluster).await?.ok_or_else(|| gone("cluster", cluster))?.arn;
    let (logs, group) = (aws.logs(), names::log_group(cluster));
    let Some(days) = days else {
        let forget = logs.delete_retention_policy().log_group_name(group);
        aws.call(Logs, "DeleteRetentionPolicy", forget.send()).await.found()?;
        return Ok(crate::eks_update::untag(aws, &arn, vec![tag::LOG_RETENTION.into()]).await?);
    };
    crate::eks_update::tag(
        aws,
        &arn,
        Tags::from([(tag::LOG_RETENTION.to_owned(), "v1".to_owned())]),
    )
    .await?;
    let put =
        || logs.put_retention_policy().log_group_name(&group).retention_in_days(days.into()).send();
    if aws.call(Logs, "PutRetentionPolicy", put()).await.found()?.is_none() {
        // EKS makes the group only once there is something to log.
        let create = logs.create_log_group().log_group_name(&group);
        match aws.call(Logs, "CreateLogGroup", create.send()).await {
            Err(error) if error.class != ErrorClass::AlreadyExists => return Err(error.into()),
            _ => aws.call(Logs, "PutRetentionPolicy", put()).await?,
        };
    }
    Ok(())
}

async fn delete(aws: &Aws, cluster: &str, step: &StepContext) -> Result<(), Failure> {
    let send = || async move {
        if ControlPlane::read(aws, cluster).await?.is_some_and(|it| it.status != "DELETING") {
            let request = aws.eks().delete_cluster().name(cluster).send();
            aws.call(Eks, "DeleteCluster", request).await.found()?;
        }
        Ok(())
    };
    when_idle(step, send).await?;
    let read = || async move {
        Ok(ControlPlane::read(aws, cluster).await?.map(|it| (it.status, it.issues)))
    };
    await_deletion(step, cluster, "FAILED", read).await
}
