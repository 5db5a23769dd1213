//! The control plane's settings as properties of its resource.

use std::collections::BTreeSet;

use ipnet::IpNet;
use serde_json::{Value, json};

use crate::control_plane::model::settings::{AutoMode, Setting, Settings};
use crate::network::Link;
use crate::network::link::ids;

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
            Setting::Protection(_) => "/DeletionProtection",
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
            "DeletionProtection": spelt!(is_protected).then_some(self.is_protected),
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
}
