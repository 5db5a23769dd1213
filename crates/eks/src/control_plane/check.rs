//! The checks of the control plane's fields that need no cloud.

use keelctl_plan::listed;

use super::spec::AuthenticationMode;
use crate::control_plane::model::settings::{ApiServer, Span};
use crate::spec::check::at;
use crate::spec::cluster::VersionChoice;
use crate::values::{given, given_list};
use crate::{Checker, Version};

/// What CloudWatch Logs takes.
const RETENTIONS: [u16; 22] = [
    1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922,
    3288, 3653,
];

pub fn control_plane(check: &mut Checker) {
    upgrades(check);
    logs_and_key(check);
    auto_mode(check);
    cluster_roles(check);
    components(check);
}

fn upgrades(check: &mut Checker) {
    let metadata = &check.cluster.config.metadata;
    if let Some(VersionChoice::Exactly(version)) = metadata.version()
        && version < Version::OLDEST
    {
        let help = format!(
            "A live cluster is still read and upgraded. A new one needs {} or later.",
            Version::OLDEST
        );
        check.warn("metadata.version", format!("EKS has retired Kubernetes {version}"), help);
    }
    let minutes = metadata.rollback_config.as_ref().and_then(|it| it.timeout_minutes);
    if let Some(minutes) = minutes.filter(|it| !(120..=10080).contains(it)) {
        let path = at("metadata.rollbackConfig.timeoutMinutes");
        check.fault(&path, format!("EKS does not take {minutes} minutes"), "Use 120 to 10080.");
    }
}

fn logs_and_key(check: &mut Checker) {
    let (config, region) = (&check.cluster.config, check.cluster.region());
    if let Some(days) = config.cloud_watch.as_ref().and_then(|it| it.retention()) {
        let path = at("cloudWatch.clusterLogging.logRetentionInDays");
        let logging = config.cloud_watch.as_ref().and_then(|it| it.cluster_logging.as_ref());
        if !RETENTIONS.contains(&days) {
            check.fault(
                &path,
                format!("CloudWatch cannot keep logs for {days} days"),
                format!("Use one of {}.", listed(RETENTIONS)),
            );
        } else if logging.is_some_and(|it| given_list(&it.enable_types).is_none()) {
            check.fault(&path, "there are no logs to keep", "Set enableTypes too.");
        }
    }
    let Some(encryption) = &config.secrets_encryption else { return };
    let (path, arn) =
        (at("secretsEncryption.keyARN"), encryption.key_arn.as_deref().unwrap_or_default());
    match arn.split(':').collect::<Vec<_>>()[..] {
        ["arn", _, "kms", its_region, _, _] if its_region == region => {}
        ["arn", _, "kms", its_region, _, _] => {
            check.fault(
                &path,
                format!("this key is in {its_region}"),
                format!("EKS needs one in {region}."),
            );
        }
        _ => {
            let help = format!("It looks like arn:aws:kms:{region}:111122223333:key/ID.");
            check.fault(&path, "`keyARN` needs the ARN of a KMS key", help);
        }
    }
}

fn auto_mode(check: &mut Checker) {
    let Some(auto) = &check.cluster.config.auto_mode_config else { return };
    let (role, boundary) =
        (given(&auto.node_role_arn).is_some(), given(&auto.permissions_boundary_arn).is_some());
    let (role_path, boundary_path) =
        ("autoModeConfig.nodeRoleARN", "autoModeConfig.permissionsBoundaryARN");
    let (is_off, has_no_pool) =
        (auto.enabled != Some(true), auto.node_pools.as_ref().is_some_and(Vec::is_empty));
    let without = if is_off { "Auto Mode off" } else { "an empty `nodePools`" };
    check.clash(role && (is_off || has_no_pool), role_path, without);
    check.clash(boundary && (is_off || has_no_pool), boundary_path, without);
    check.clash(
        is_off && given_list(&auto.node_pools).is_some(),
        "autoModeConfig.nodePools",
        without,
    );
    check.clash(role && boundary, boundary_path, "`nodeRoleARN`");
}

fn cluster_roles(check: &mut Checker) {
    let config = &check.cluster.config;
    let iam = config.iam.clone().unwrap_or_default();
    let access = config.access_config.clone().unwrap_or_default();
    let auto = config.auto_mode_config.clone().unwrap_or_default();
    let remote = config.remote_network_config.clone().unwrap_or_default();
    for (path, arn, kind) in [
        ("iam.serviceRoleARN", &iam.service_role_arn, "role"),
        ("iam.serviceRolePermissionsBoundary", &iam.service_role_permissions_boundary, "policy"),
        ("iam.fargatePodExecutionRoleARN", &iam.fargate_pod_execution_role_arn, "role"),
        (
            "iam.fargatePodExecutionRolePermissionsBoundary",
            &iam.fargate_pod_execution_role_permissions_boundary,
            "policy",
        ),
        ("autoModeConfig.nodeRoleARN", &auto.node_role_arn, "role"),
        ("autoModeConfig.permissionsBoundaryARN", &auto.permissions_boundary_arn, "policy"),
        (
            "remoteNetworkConfig.iam.roleARN",
            &remote.iam.clone().unwrap_or_default().role_arn,
            "role",
        ),
    ] {
        if let Some(arn) = given(arn).filter(|arn| !keelctl_aws::is_iam_arn(arn, kind)) {
            let help = format!("It looks like arn:aws:iam::111122223333:{kind}/NAME.");
            check.fault(path, format!("`{arn}` is not the ARN of an IAM {kind}"), help);
        }
    }
    let service = given(&iam.service_role_arn).is_some();
    let fargate = given(&iam.fargate_pod_execution_role_arn).is_some();
    for (is_idle, path) in [
        (
            service && given(&iam.service_role_permissions_boundary).is_some(),
            "iam.serviceRolePermissionsBoundary",
        ),
        (
            service && iam.vpc_resource_controller_policy == Some(false),
            "iam.vpcResourceControllerPolicy",
        ),
        (
            fargate && given(&iam.fargate_pod_execution_role_permissions_boundary).is_some(),
            "iam.fargatePodExecutionRolePermissionsBoundary",
        ),
    ] {
        if is_idle {
            check.warn(
                path,
                format!("`{path}` has no effect on a role of yours"),
                "Set it on the role itself.",
            );
        }
    }
    if access.authentication_mode == Some(AuthenticationMode::ConfigMap) {
        let mode = "authenticationMode CONFIG_MAP";
        check.clash(config.is_auto_mode(), "autoModeConfig", mode);
        check.clash(!remote.nodes().is_empty(), "remoteNetworkConfig", mode);
        let path = "accessConfig.bootstrapClusterCreatorAdminPermissions";
        check.clash(
            access.bootstrap_cluster_creator_admin_permissions == Some(false),
            path,
            &format!("{mode}, when it is off"),
        );
    }
}

fn components(check: &mut Checker) {
    let config = &check.cluster.config;
    let server = config.kube_api_server_config.clone().unwrap_or_default();
    let period = config.kube_controller_manager_config.as_ref().and_then(|it| it.sync_period());
    for (path, text) in [
        ("kubeAPIServerConfig.eventTTL", server.event_ttl.as_ref()),
        (
            "kubeControllerManagerConfig.horizontalPodAutoscalerControllerConfig.horizontalPodAutoscalerSyncPeriod",
            period,
        ),
    ] {
        if let Some(text) = text.filter(|text| Span::parse(text).is_none()) {
            check.fault(
                path,
                format!("`{text}` is not a duration that EKS takes"),
                "Use one unit, as in 15s, 30m or 1h.",
            );
        }
    }
    let (ports, usual) = (server.service_node_port_range.unwrap_or_default(), ApiServer::default());
    let (min, max) =
        (ports.min_port.unwrap_or(usual.min_port), ports.max_port.unwrap_or(usual.max_port));
    if min == 0 || min > max {
        let path = at("kubeAPIServerConfig.serviceNodePortRange");
        check.fault(
            &path,
            format!("{min} to {max} is not a range of ports"),
            "Keep minPort above 0 and below maxPort.",
        );
    }
    let strategy = config.kube_scheduler_config.as_ref().and_then(|it| it.strategy());
    let resources = strategy.and_then(|it| given_list(&it.resources)).unwrap_or_default();
    let path = at("kubeSchedulerConfig.nodeResourcesFit.scoringStrategy.resources");
    check.distinct(&path, &resources.iter().map(|it| it.name.clone()).collect::<Vec<_>>());
    if resources.len() > 100 || resources.iter().any(|it| it.name.len() > 253) {
        let help = "EKS takes 100, each with a name of at most 253 characters.";
        check.fault(&path, "these resources are too many or too long", help);
    }
    for (index, resource) in resources.iter().enumerate() {
        check.is_given(
            &path.index(index).key("name"),
            &resource.name,
            "Name a resource, such as cpu.",
        );
        if let Some(weight) = resource.weight.filter(|it| !(1..=100).contains(it)) {
            check.fault(
                &path.index(index).key("weight"),
                format!("{weight} cannot be a weight"),
                "Use 1 to 100.",
            );
        }
    }
}
