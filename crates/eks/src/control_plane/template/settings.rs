//! The control plane's settings as properties of its resource.

use std::collections::{BTreeMap, BTreeSet};

use ipnet::IpNet;
use serde_json::{Value, json};

use crate::access::spec::AuthenticationMode;
use crate::control_plane::model::cluster::Link;
use crate::control_plane::model::settings::{
    ApiServer, AutoMode, Controllers, Endpoints, LogType, Placement, RemoteNetworks, Scoring,
    Setting, Settings, Span,
};
use crate::template::link::ids;
use crate::template::{items, scalar, typed};

impl Setting {
    /// Whether a control plane's properties say anything of this kind of setting.
    pub fn is_spelt_in(&self, properties: &Value) -> bool {
        let pointer = match self {
            Setting::Authentication(_) => "/AccessConfig/AuthenticationMode",
            Setting::Logging(_) => "/Logging",
            Setting::Support(_) => "/UpgradePolicy",
            Setting::Endpoints(_) | Setting::Placement(_) => "/ResourcesVpcConfig",
            Setting::Egress(_) => "/ResourcesVpcConfig/ControlPlaneEgressMode",
            Setting::Remote(_) => "/RemoteNetworkConfig",
            Setting::AutoMode(_) => "/ComputeConfig",
            Setting::ZonalShift(_) => "/ZonalShiftConfig",
            Setting::Tier(_) => "/ControlPlaneScalingConfig",
            Setting::ApiServer(_) => "/KubeApiServerConfig",
            Setting::Scoring(_) => "/KubeSchedulerConfig",
            Setting::Controllers(_) => "/KubeControllerManagerConfig",
        };
        properties.pointer(pointer).is_some()
    }
}

impl Settings {
    /// A setting at its default is left out, unless it differed in `was`: leaving a property out
    /// does not reset it.
    pub fn render(&self, was: Option<&Settings>) -> Value {
        let (usual, both) = (Settings::default(), [Some(self), was]);
        macro_rules! spelt {
            ($($part:tt)+) => {
                both.iter().flatten().any(|it| it.$($part)+ != usual.$($part)+)
            };
        }
        let Settings { endpoints, placement, remote, api_server, scoring, .. } = self;
        let log_types: Value = self.logging.iter().map(|kind| json!({"Type": kind})).collect();
        let networks = |cidrs: &BTreeSet<IpNet>| {
            if cidrs.is_empty() { json!([]) } else { json!([{"Cidrs": cidrs}]) }
        };
        let weights: Value = scoring
            .weights
            .iter()
            .map(|(name, weight)| json!({"Name": name, "Weight": weight}))
            .collect();
        let auto_mode = spelt!(auto_mode).then(|| json!({"Enabled": self.auto_mode.is_some()}));
        let compute = self.auto_mode.as_ref().map(|AutoMode { pools, role }| {
            json!({"Enabled": true, "NodePools": pools, "NodeRoleArn": role.as_ref().map(Link::arn)})
        });
        json!({
            "ResourcesVpcConfig": {
                "SubnetIds": ids(&placement.subnets),
                "SecurityGroupIds": ids(&placement.groups),
                "EndpointPublicAccess": endpoints.public,
                "EndpointPrivateAccess": endpoints.private,
                "PublicAccessCidrs": endpoints.ranges().filter(|_| spelt!(endpoints.limit())),
                "ControlPlaneEgressMode": spelt!(egress).then_some(self.egress),
            },
            "KubernetesNetworkConfig": {"ElasticLoadBalancing": auto_mode},
            "AccessConfig": {"AuthenticationMode": self.authentication},
            "Logging": spelt!(logging).then(|| json!({"ClusterLogging": {"EnabledTypes": log_types}})),
            "UpgradePolicy": {"SupportType": self.support},
            "StorageConfig": auto_mode.as_ref().map(|it| json!({"BlockStorage": it})),
            "ComputeConfig": compute.or(auto_mode.clone()),
            "RemoteNetworkConfig": spelt!(remote).then(|| json!({
                "RemoteNodeNetworks": networks(&remote.nodes),
                "RemotePodNetworks": spelt!(remote.pods).then(|| networks(&remote.pods)),
            })),
            "ZonalShiftConfig": spelt!(zonal_shift).then(|| json!({"Enabled": self.zonal_shift})),
            "ControlPlaneScalingConfig": spelt!(tier).then(|| json!({"Tier": self.tier})),
            "KubeApiServerConfig": spelt!(api_server).then(|| json!({
                "EventTtl": api_server.event_ttl.to_string(),
                "ServiceNodePortRange": {"MinPort": api_server.min_port, "MaxPort": api_server.max_port},
            })),
            "KubeSchedulerConfig": spelt!(scoring).then(|| json!({
                "NodeResourcesFit": {"ScoringStrategy": {"Type": scoring.kind, "Resources": weights}},
            })),
            "KubeControllerManagerConfig": spelt!(controllers).then(|| json!({
                "HorizontalPodAutoscalerControllerConfig": {
                    "HorizontalPodAutoscalerSyncPeriod": self.controllers.autoscaler_period.to_string(),
                },
            })),
        })
    }

    /// What a control plane's properties say, with EKS's defaults for what they leave out.
    pub fn read(cluster: &Value) -> Self {
        let usual = Settings::default();
        let (vpc, compute, server) = (
            &cluster["ResourcesVpcConfig"],
            &cluster["ComputeConfig"],
            &cluster["KubeApiServerConfig"],
        );
        let nets = |list: &Value| {
            items(list).iter().filter_map(scalar::<IpNet>).map(|net| net.trunc()).collect()
        };
        let remote = |key: &str| nets(&cluster["RemoteNetworkConfig"][key][0]["Cidrs"]);
        let span = |value: &Value| value.as_str().and_then(Span::parse);
        let log_types = items(&cluster["Logging"]["ClusterLogging"]["EnabledTypes"]);
        let strategy = &cluster["KubeSchedulerConfig"]["NodeResourcesFit"]["ScoringStrategy"];
        let weights = items(&strategy["Resources"]).iter();
        let weights: BTreeMap<String, u8> = weights
            .filter_map(|it| Some((typed(&it["Name"])?, scalar(&it["Weight"]).unwrap_or(1))))
            .collect();
        let autoscaler =
            &cluster["KubeControllerManagerConfig"]["HorizontalPodAutoscalerControllerConfig"];
        Self {
            authentication: typed(&cluster["AccessConfig"]["AuthenticationMode"])
                .unwrap_or(AuthenticationMode::ConfigMap),
            logging: log_types
                .iter()
                .filter_map(|entry| LogType::parse(entry["Type"].as_str()?))
                .collect(),
            support: typed(&cluster["UpgradePolicy"]["SupportType"]).unwrap_or_default(),
            endpoints: Endpoints::new(
                scalar(&vpc["EndpointPublicAccess"]).unwrap_or(true),
                scalar(&vpc["EndpointPrivateAccess"]).unwrap_or(false),
                nets(&vpc["PublicAccessCidrs"]),
            ),
            placement: Placement {
                subnets: Link::read_all(&vpc["SubnetIds"]),
                groups: Link::read_all(&vpc["SecurityGroupIds"]),
            },
            egress: typed(&vpc["ControlPlaneEgressMode"]).unwrap_or_default(),
            remote: RemoteNetworks {
                nodes: remote("RemoteNodeNetworks"),
                pods: remote("RemotePodNetworks"),
            },
            auto_mode: (scalar(&compute["Enabled"]) == Some(true)).then(|| AutoMode {
                pools: typed(&compute["NodePools"]).unwrap_or_default(),
                role: Link::read(&compute["NodeRoleArn"]),
            }),
            zonal_shift: scalar(&cluster["ZonalShiftConfig"]["Enabled"]).unwrap_or(false),
            tier: typed(&cluster["ControlPlaneScalingConfig"]["Tier"]).unwrap_or_default(),
            api_server: ApiServer {
                event_ttl: span(&server["EventTtl"]).unwrap_or(usual.api_server.event_ttl),
                min_port: scalar(&server["ServiceNodePortRange"]["MinPort"])
                    .unwrap_or(usual.api_server.min_port),
                max_port: scalar(&server["ServiceNodePortRange"]["MaxPort"])
                    .unwrap_or(usual.api_server.max_port),
            },
            scoring: Scoring {
                kind: typed(&strategy["Type"]).unwrap_or_default(),
                weights: if weights.is_empty() { usual.scoring.weights } else { weights },
            },
            controllers: span(&autoscaler["HorizontalPodAutoscalerSyncPeriod"])
                .map_or(usual.controllers, |autoscaler_period| Controllers { autoscaler_period }),
        }
    }
}
