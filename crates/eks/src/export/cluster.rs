//! The whole file, and the control plane's sections of it.

use std::collections::BTreeSet;

use keelctl_plan::{from_word, word};

use super::exporter::Exporter;
use crate::ClusterConfig;
use crate::access::spec::AccessConfig;
use crate::control_plane::model::cluster::{ClusterRoles, RoleSource};
use crate::control_plane::model::settings::{ApiServer, Controllers, Scoring};
use crate::control_plane::plan::defaults::SERVICE_CIDRS;
use crate::control_plane::spec::{
    AutoModeConfig, AutoscalerController, CloudWatch, ClusterLogging, ControlPlaneScaling,
    KubeApiServer, KubeControllerManager, KubeScheduler, NodePool, NodeResourcesFit, PortRange,
    ResourceWeight, ScoringStrategy, SecretsEncryption, UpgradePolicy, ZonalShift,
};
use crate::control_plane::template::roles::AUTO_MODE_ROLE;
use crate::marks::users_own;
use crate::network::{IpFamily, KubernetesNetwork, Link};
use crate::nodegroup::spec::kind::GroupKind;
use crate::pod_roles::spec::ClusterIam;
use crate::spec::cluster::Metadata;
use crate::values::{filled, if_off, if_on, texts, unless};

/// The ARN of a role of the user's, or else the boundary of ours.
fn arn_or_boundary(role: Option<&RoleSource>) -> (Option<String>, Option<String>) {
    match role {
        Some(RoleSource::Given(arn)) => (Some(arn.clone()), None),
        Some(RoleSource::Own { boundary }) => (None, boundary.clone()),
        None => (None, None),
    }
}

fn api_server(live: ApiServer) -> Option<KubeApiServer> {
    let usual = ApiServer::default();
    filled(KubeApiServer {
        event_ttl: unless(live.event_ttl, usual.event_ttl).map(|span| span.to_string()),
        service_node_port_range: filled(PortRange {
            min_port: unless(live.min_port, usual.min_port),
            max_port: unless(live.max_port, usual.max_port),
        }),
    })
}

fn scheduler(live: &Scoring) -> Option<KubeScheduler> {
    let usual = Scoring::default();
    let weight = |(name, weight): (&String, &u8)| ResourceWeight {
        name: name.clone(),
        weight: Some(*weight),
    };
    let strategy = ScoringStrategy {
        kind: Some(live.kind),
        resources: unless(&live.weights, &usual.weights)
            .map(|all| all.iter().map(weight).collect()),
    };
    let fit = NodeResourcesFit { scoring_strategy: Some(strategy) };
    (*live != usual).then_some(KubeScheduler { node_resources_fit: Some(fit) })
}

fn controller_manager(live: Controllers) -> Option<KubeControllerManager> {
    let period = unless(live, Controllers::default())?.autoscaler_period.to_string();
    let autoscaler = AutoscalerController { horizontal_pod_autoscaler_sync_period: Some(period) };
    Some(KubeControllerManager { horizontal_pod_autoscaler_controller_config: Some(autoscaler) })
}

impl Exporter<'_> {
    pub(super) fn config(&mut self) -> ClusterConfig {
        let (live, settings) = (self.live, &self.live.settings);
        if let Some(reason) = &self.seen.items.access.kubernetes_error {
            self.omit("what only the Kubernetes API tells", reason);
        }
        let vpc = self.vpc();
        ClusterConfig {
            metadata: Metadata {
                name: live.name.clone(),
                region: self.region.to_owned(),
                version: Some(live.version.to_string()),
                tags: users_own(&self.applied.tags),
                ..Metadata::default()
            },
            availability_zones: self.zones().filter(|_| vpc.subnets.is_none()),
            local_zones: self.applied.vpc.own.as_ref().and_then(|it| texts(&it.local_zones)),
            vpc: filled(vpc),
            private_cluster: self.private_cluster(),
            kubernetes_network_config: filled(KubernetesNetwork {
                ip_family: unless(live.ip_family, IpFamily::V4),
                service_ipv4_cidr: self
                    .applied
                    .create_only
                    .service_cidr
                    .map(|cidr| cidr.to_string())
                    .filter(|cidr| !SERVICE_CIDRS.contains(&cidr.as_str())),
                service_ipv6_cidr: None,
            }),
            remote_network_config: self.remote_networks(),
            secrets_encryption: filled(SecretsEncryption { key_arn: live.key_arn.clone() }),
            auto_mode_config: self.auto_mode(),
            zonal_shift_config: settings.zonal_shift.then_some(ZonalShift { enabled: Some(true) }),
            control_plane_scaling_config: filled(ControlPlaneScaling {
                tier: unless(settings.tier, Default::default()),
            }),
            kube_api_server_config: api_server(settings.api_server),
            kube_scheduler_config: scheduler(&settings.scoring),
            kube_controller_manager_config: controller_manager(settings.controllers),
            cloud_watch: self.logging(),
            deletion_protection: if_on(settings.is_protected),
            upgrade_policy: filled(UpgradePolicy {
                support_type: unless(settings.support, Default::default()),
            }),
            iam: filled(self.iam()),
            access_config: filled(AccessConfig {
                authentication_mode: unless(settings.authentication, Default::default()),
                bootstrap_cluster_creator_admin_permissions: self
                    .applied
                    .create_only
                    .creator_is_admin
                    .and_then(if_off),
                access_entries: filled(self.access_entries()),
            }),
            fargate_profiles: filled(self.fargate_profiles()),
            addons: filled(self.addons()),
            addons_config: self.addons_config(),
            iam_identity_mappings: filled(self.identity_mappings()),
            identity_providers: filled(self.identity_providers()),
            capabilities: filled(self.capabilities()),
            karpenter: self.karpenter(),
            gitops: None,
            managed_node_groups: filled(self.groups(GroupKind::Managed)),
            node_groups: filled(self.groups(GroupKind::SelfManaged)),
        }
    }

    fn logging(&self) -> Option<CloudWatch> {
        let types = self.live.settings.logging.iter().filter_map(|kind| from_word(&word(kind)));
        let logging = ClusterLogging {
            enable_types: Some(filled(types.collect())?),
            log_retention_in_days: self.seen.log_group.as_ref().and_then(|group| group.retention),
        };
        Some(CloudWatch { cluster_logging: Some(logging) })
    }

    fn auto_mode(&self) -> Option<AutoModeConfig> {
        let live = self.live.settings.auto_mode.as_ref()?;
        let both = BTreeSet::from([NodePool::GeneralPurpose, NodePool::System]);
        let is_users = |role: &&Link| self.links.logical(role) != Link::own(AUTO_MODE_ROLE);
        Some(AutoModeConfig {
            enabled: Some(true),
            node_pools: unless(&live.pools, &both).map(|pools| pools.iter().copied().collect()),
            node_role_arn: live.role.as_ref().filter(is_users).and_then(Link::given).cloned(),
            permissions_boundary_arn: arn_or_boundary(self.applied.roles.auto_mode_nodes.as_ref())
                .1,
        })
    }

    fn iam(&mut self) -> ClusterIam {
        let roles = &self.applied.roles;
        let (service, fargate) =
            (arn_or_boundary(Some(&roles.service)), arn_or_boundary(roles.fargate.as_ref()));
        let has_policy =
            service.0.is_some() || roles.has_policy(ClusterRoles::VPC_CONTROLLER_POLICY);
        ClusterIam {
            service_role_arn: service.0,
            service_role_permissions_boundary: service.1,
            vpc_resource_controller_policy: if_off(has_policy),
            fargate_pod_execution_role_arn: fargate.0,
            fargate_pod_execution_role_permissions_boundary: fargate.1,
            with_oidc: self.seen.items.pod_roles.oidc.as_ref().map(|_| true),
            service_accounts: filled(self.service_accounts()),
            pod_identity_associations: filled(self.pod_identities()),
        }
    }
}
