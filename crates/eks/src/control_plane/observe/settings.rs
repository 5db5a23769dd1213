//! The control plane's settings, as the EKS API describes them.

use std::collections::BTreeMap;

use aws_sdk_eks::types as sdk;
use keelctl_plan::from_word;

use crate::control_plane::model::settings::{
    ApiServer, AutoMode, Controllers, Endpoints, Placement, RemoteNetworks, Scoring, Settings, Span,
};
use crate::control_plane::spec::AuthenticationMode;
use crate::network::{Link, nets};

impl Settings {
    pub fn of(cluster: &sdk::Cluster, vpc: &sdk::VpcConfigResponse) -> Self {
        let links = |ids: &[String]| ids.iter().cloned().map(Link::Given).collect();
        let log_setups = cluster.logging().into_iter().flat_map(sdk::Logging::cluster_logging);
        let log_types =
            log_setups.filter(|setup| setup.enabled == Some(true)).flat_map(sdk::LogSetup::types);
        let remote = cluster.remote_network_config().into_iter();
        let autoscaler = cluster
            .kube_controller_manager_config()
            .and_then(|it| it.horizontal_pod_autoscaler_controller_config());
        let period =
            autoscaler.and_then(|it| Span::parse(it.horizontal_pod_autoscaler_sync_period()?));
        Self {
            authentication: cluster
                .access_config()
                .and_then(|it| from_word(it.authentication_mode()?.as_str()))
                .unwrap_or(AuthenticationMode::ConfigMap),
            logging: log_types.filter_map(|kind| from_word(kind.as_str())).collect(),
            support: cluster
                .upgrade_policy()
                .and_then(|it| from_word(it.support_type()?.as_str()))
                .unwrap_or_default(),
            endpoints: Endpoints::new(
                vpc.endpoint_public_access,
                vpc.endpoint_private_access,
                nets(vpc.public_access_cidrs()),
            ),
            placement: Placement {
                subnets: links(vpc.subnet_ids()),
                groups: links(vpc.security_group_ids()),
            },
            egress: vpc
                .control_plane_egress_mode()
                .and_then(|it| from_word(it.as_str()))
                .unwrap_or_default(),
            remote: RemoteNetworks {
                nodes: nets(
                    remote
                        .clone()
                        .flat_map(|it| it.remote_node_networks())
                        .flat_map(|it| it.cidrs()),
                ),
                pods: nets(
                    remote.flat_map(|it| it.remote_pod_networks()).flat_map(|it| it.cidrs()),
                ),
            },
            auto_mode: cluster.compute_config().filter(|it| it.enabled == Some(true)).map(|it| {
                AutoMode {
                    pools: it.node_pools().iter().filter_map(|pool| from_word(pool)).collect(),
                    role: it
                        .node_role_arn
                        .clone()
                        .filter(|_| !it.node_pools().is_empty())
                        .map(Link::Given),
                }
            }),
            is_protected: cluster.deletion_protection == Some(true),
            zonal_shift: cluster.zonal_shift_config().is_some_and(|it| it.enabled == Some(true)),
            tier: cluster
                .control_plane_scaling_config()
                .and_then(|it| from_word(it.tier()?.as_str()))
                .unwrap_or_default(),
            api_server: cluster.kube_api_server_config().map(api_server).unwrap_or_default(),
            scoring: cluster
                .kube_scheduler_config()
                .and_then(|it| it.node_resources_fit()?.scoring_strategy())
                .map(scoring)
                .unwrap_or_default(),
            controllers: period
                .map(|autoscaler_period| Controllers { autoscaler_period })
                .unwrap_or_default(),
        }
    }
}

fn api_server(server: &sdk::KubeApiServerConfigResponse) -> ApiServer {
    let (usual, ports) = (ApiServer::default(), server.service_node_port_range());
    let port = |port: Option<i32>| port.and_then(|it| u16::try_from(it).ok()).filter(|it| *it > 0);
    ApiServer {
        event_ttl: server.event_ttl().and_then(Span::parse).unwrap_or(usual.event_ttl),
        min_port: port(ports.map(|it| it.min_port)).unwrap_or(usual.min_port),
        max_port: port(ports.map(|it| it.max_port)).unwrap_or(usual.max_port),
    }
}

fn scoring(strategy: &sdk::ScoringStrategy) -> Scoring {
    let weights = strategy.resources().iter();
    let weights: BTreeMap<String, u8> = weights
        .filter_map(|it| Some((it.name.clone()?, it.weight.unwrap_or(1).try_into().ok()?)))
        .collect();
    Scoring {
        kind: strategy.r#type().and_then(|it| from_word(it.as_str())).unwrap_or_default(),
        weights: if weights.is_empty() { Scoring::default().weights } else { weights },
    }
}
