//! The properties of a deployed `AWS::EKS::Cluster`, as far as keelctl reads them.

use std::collections::BTreeSet;

use ipnet::{IpNet, Ipv4Net};
use serde::Deserialize;

use crate::Version;
use crate::control_plane::model::settings::{
    ApiServer, AutoMode, Controllers, Endpoints, LogType, Placement, RemoteNetworks, Scoring,
    Settings, Span,
};
use crate::control_plane::spec::{AuthenticationMode, NodePool, ScoringType, SupportType, Tier};
use crate::network::{EgressMode, LinkExpr};
use crate::template::read::{Expr, Tag};
use crate::values::unless_default;

/// Declares structs that mirror CloudFormation's, in which any property may be left out.
macro_rules! optional_properties {
    ($($name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "PascalCase", default)]
        pub struct $name {
            $(pub $field: $type,)*
        }
    )*};
}

optional_properties! {
    ClusterProperties {
        name: Option<Expr>,
        version: Option<Expr<Version>>,
        role_arn: Option<Expr>,
        tags: Vec<Tag>,
        encryption_config: Vec<Encryption>,
        kubernetes_network_config: Addresses,
        access_config: AccessProperties,
        resources_vpc_config: VpcConfig,
        logging: Logging,
        upgrade_policy: Policy,
        remote_network_config: RemoteConfig,
        compute_config: Compute,
        zonal_shift_config: Switch,
        deletion_protection: bool,
        control_plane_scaling_config: Scaling,
        kube_api_server_config: Server,
        kube_scheduler_config: Scheduler,
        kube_controller_manager_config: ControllerManager,
    }
    Encryption { provider: KeyProvider }
    KeyProvider { key_arn: Option<String> }
    Addresses { ip_family: Option<String>, service_ipv4_cidr: Option<Ipv4Net> }
    AccessProperties {
        authentication_mode: Option<AuthenticationMode>,
        bootstrap_cluster_creator_admin_permissions: Option<bool>,
    }
    VpcConfig {
        subnet_ids: Vec<LinkExpr>,
        security_group_ids: Vec<LinkExpr>,
        endpoint_public_access: Option<bool>,
        endpoint_private_access: bool,
        public_access_cidrs: Vec<IpNet>,
        control_plane_egress_mode: EgressMode,
    }
    Logging { cluster_logging: LogTypes }
    LogTypes { enabled_types: Vec<EnabledType> }
    EnabledType { r#type: Option<LogType> }
    Policy { support_type: SupportType }
    RemoteConfig { remote_node_networks: Vec<Ranges>, remote_pod_networks: Vec<Ranges> }
    Ranges { cidrs: Vec<IpNet> }
    Compute { enabled: bool, node_pools: BTreeSet<NodePool>, node_role_arn: Option<LinkExpr> }
    Switch { enabled: bool }
    Scaling { tier: Tier }
    Server { event_ttl: Option<SpanText>, service_node_port_range: Ports }
    Ports { min_port: Option<u16>, max_port: Option<u16> }
    Scheduler { node_resources_fit: Fit }
    Fit { scoring_strategy: Strategy }
    Strategy { r#type: ScoringType, resources: Vec<Weight> }
    Weight { name: String, weight: Option<u8> }
    ControllerManager { horizontal_pod_autoscaler_controller_config: Autoscaler }
    Autoscaler { horizontal_pod_autoscaler_sync_period: Option<SpanText> }
}

/// A duration such as `15s`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct SpanText(Span);

impl TryFrom<String> for SpanText {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Span::parse(&text).map(Self).ok_or("expected a duration")
    }
}

impl ClusterProperties {
    /// Its settings, with EKS's defaults for what it leaves out.
    pub fn settings(&self) -> Settings {
        let (usual, vpc) = (Settings::default(), &self.resources_vpc_config);
        let nets = |list: &[IpNet]| list.iter().map(IpNet::trunc).collect();
        let remote = |all: &[Ranges]| all.first().map(|it| nets(&it.cidrs)).unwrap_or_default();
        let links = |list: &[LinkExpr]| list.iter().map(|it| it.0.clone()).collect();
        let (compute, server) = (&self.compute_config, &self.kube_api_server_config);
        let strategy = &self.kube_scheduler_config.node_resources_fit.scoring_strategy;
        let weights = strategy.resources.iter().map(|it| (it.name.clone(), it.weight.unwrap_or(1)));
        let manager = &self.kube_controller_manager_config;
        let autoscaler = &manager.horizontal_pod_autoscaler_controller_config;
        let log_types = &self.logging.cluster_logging.enabled_types;
        let (access, ports) = (&self.access_config, &server.service_node_port_range);
        Settings {
            authentication: access.authentication_mode.unwrap_or(AuthenticationMode::ConfigMap),
            logging: log_types.iter().filter_map(|it| it.r#type).collect(),
            support: self.upgrade_policy.support_type,
            endpoints: Endpoints::new(
                vpc.endpoint_public_access.unwrap_or(true),
                vpc.endpoint_private_access,
                nets(&vpc.public_access_cidrs),
            ),
            placement: Placement {
                subnets: links(&vpc.subnet_ids),
                groups: links(&vpc.security_group_ids),
            },
            egress: vpc.control_plane_egress_mode,
            remote: RemoteNetworks {
                nodes: remote(&self.remote_network_config.remote_node_networks),
                pods: remote(&self.remote_network_config.remote_pod_networks),
            },
            auto_mode: compute.enabled.then(|| AutoMode {
                pools: compute.node_pools.clone(),
                role: compute.node_role_arn.as_ref().map(|it| it.0.clone()),
            }),
            zonal_shift: self.zonal_shift_config.enabled,
            is_protected: self.deletion_protection,
            tier: self.control_plane_scaling_config.tier,
            api_server: ApiServer {
                event_ttl: server.event_ttl.map_or(usual.api_server.event_ttl, |it| it.0),
                min_port: ports.min_port.unwrap_or(usual.api_server.min_port),
                max_port: ports.max_port.unwrap_or(usual.api_server.max_port),
            },
            scoring: Scoring {
                kind: strategy.r#type,
                weights: unless_default(weights.collect()).unwrap_or(usual.scoring.weights),
            },
            controllers: (autoscaler.horizontal_pod_autoscaler_sync_period)
                .map_or(usual.controllers, |it| Controllers { autoscaler_period: it.0 }),
        }
    }
}
