//! From the file to the control plane's settings: defaults for a new one, live values for an old one.

use std::collections::BTreeSet;

use keelctl_manifest::FieldPath;
use keelctl_plan::{listed, word};

use super::inputs::Baseline;
use crate::control_plane::model::cluster::{Choice, ClusterModel};
use crate::control_plane::model::settings::{
    ApiServer, AutoMode, Controllers, Endpoints, LogType, Placement, RemoteNetworks, Scoring,
    Settings, Span,
};
use crate::control_plane::spec::NodePool;
use crate::control_plane::template::roles::AUTO_MODE_ROLE;
use crate::network::{EgressMode, Link, Topology, nets};
use crate::values::{given, given_list};
use crate::{Context, Draft};

pub fn wanted_settings(cx: Context, draft: &mut Draft, base: &Baseline) -> Settings {
    let config = &cx.cluster.config;
    let (applied, live, usual) = (&base.applied.settings, &base.live, Settings::default());
    // A setting, its name in a plan, and what its section says of it if the file has that section.
    macro_rules! wanted {
        ($($part:ident).+, $path:literal, $in_file:expr) => {
            base.wanted($path, $in_file, [applied, live, &usual].map(|it| it.$($part).+.clone()))
        };
    }
    let logging = config.cloud_watch.as_ref().map(|it| {
        let choices = it.cluster_logging.as_ref()?.enable_types.as_ref()?;
        Some(choices.iter().flat_map(|it| LogType::chosen_by(*it)).collect())
    });
    let support = config.upgrade_policy.as_ref().map(|it| it.support_type);
    let zonal_shift = config.zonal_shift_config.as_ref().map(|it| it.enabled);
    let tier = config.control_plane_scaling_config.as_ref().map(|it| it.tier);
    let server = config.kube_api_server_config.as_ref();
    let event_ttl = server.map(|it| Span::parse(it.event_ttl.as_ref()?));
    let min_port = server.map(|it| it.service_node_port_range.as_ref()?.min_port);
    let max_port = server.map(|it| it.service_node_port_range.as_ref()?.max_port);
    let scheduler = config.kube_scheduler_config.as_ref();
    let weights = scheduler.map(|it| {
        let resources = given_list(&it.strategy()?.resources)?;
        Some(resources.iter().map(|it| (it.name.clone(), it.weight.unwrap_or(1))).collect())
    });
    let manager = config.kube_controller_manager_config.as_ref();
    let period = manager.map(|it| Span::parse(it.sync_period()?));
    let authentication = config.access_config.as_ref().and_then(|it| it.authentication_mode);
    let egress = config.vpc.as_ref().and_then(|vpc| vpc.control_plane_egress_mode);
    let remote = config.remote_network_config.as_ref();
    let remote = remote.map(|it| RemoteNetworks { nodes: it.nodes(), pods: it.pods() });
    let settings = Settings {
        // EKS lets neither go back, so omitting one leaves it.
        authentication: authentication.unwrap_or(live.authentication),
        egress: egress.unwrap_or(live.egress),
        is_protected: config.deletion_protection.unwrap_or(live.is_protected),
        logging: wanted!(logging, "clusterLogging.enableTypes", logging),
        support: wanted!(support, "upgradePolicy.supportType", support),
        endpoints: wanted_endpoints(cx, draft, base),
        placement: wanted_placement(cx, draft, base),
        remote: remote.unwrap_or_else(|| live.remote.clone()),
        auto_mode: wanted_auto_mode(cx, draft, base),
        zonal_shift: wanted!(zonal_shift, "zonalShiftConfig.enabled", zonal_shift),
        tier: wanted!(tier, "controlPlaneScalingConfig.tier", tier),
        api_server: ApiServer {
            event_ttl: wanted!(api_server.event_ttl, "eventTTL", event_ttl),
            min_port: wanted!(api_server.min_port, "serviceNodePortRange.minPort", min_port),
            max_port: wanted!(api_server.max_port, "serviceNodePortRange.maxPort", max_port),
        },
        scoring: Scoring {
            kind: wanted!(
                scoring.kind,
                "scoringStrategy.type",
                scheduler.map(|it| it.strategy()?.kind)
            ),
            weights: wanted!(scoring.weights, "scoringStrategy.resources", weights),
        },
        controllers: Controllers {
            autoscaler_period: wanted!(
                controllers.autoscaler_period,
                "horizontalPodAutoscalerSyncPeriod",
                period
            ),
        },
    };
    check_transitions(cx, draft, base, &settings);
    settings
}

fn check_transitions(cx: Context, draft: &mut Draft, base: &Baseline, wanted: &Settings) {
    let live = &base.live;
    let mut refuse = |field: &str, from: String, to: String| {
        let reason = format!("EKS cannot take {field} back from {from} to {to}");
        draft.refuse(&cx.address(), reason, format!("Set it to {from}, or leave it out."));
    };
    if !base.is_new && wanted.authentication < live.authentication {
        refuse("authenticationMode", word(live.authentication), word(wanted.authentication));
    }
    if !base.is_new && wanted.egress == EgressMode::AwsManaged && live.egress != wanted.egress {
        refuse("controlPlaneEgressMode", word(live.egress), word(wanted.egress));
    }
    let needs_entries = [
        ("autoModeConfig", wanted.auto_mode.is_some()),
        ("remoteNetworkConfig", !wanted.remote.nodes.is_empty()),
    ];
    for (field, _) in needs_entries
        .into_iter()
        .filter(|(_, is_on)| *is_on && !wanted.authentication.has_access_entries())
    {
        let help = "Set accessConfig.authenticationMode: API_AND_CONFIG_MAP too.";
        draft.reject(
            cx,
            field,
            "this needs access entries, but the cluster has only aws-auth",
            help,
        );
    }
}

fn wanted_endpoints(cx: Context, draft: &mut Draft, base: &Baseline) -> Endpoints {
    let (config, live) = (&cx.cluster.config, &base.live.endpoints);
    let section = config.vpc.as_ref().map(|vpc| vpc.cluster_endpoints.unwrap_or_default());
    let in_file = section.unwrap_or_default();
    // Only the file's own word opens a cluster to the internet, or to more of it.
    let public = in_file.public_access.unwrap_or(live.public && !config.is_fully_private());
    let limit = config.vpc.as_ref().and_then(|vpc| vpc.public_access_cidrs.as_ref()).map(nets);
    if section.is_some() && limit.is_none() && public && !live.limit().is_empty() {
        draft.notice(
            &cx.address(),
            "its publicAccessCIDRs are not in these files; left alone (`[]` lifts the limit)",
        );
    }
    let private = base.wanted(
        "clusterEndpoints.privateAccess",
        section.map(|it| it.private_access),
        [base.applied.settings.endpoints.private, live.private, false],
    );
    // One endpoint has to stay, and a fully private cluster's nodes can reach only this one.
    let needs_private = !public || base.applied.vpc.is_fully_private;
    if in_file.private_access == Some(false) && needs_private {
        let (message, help) = match public {
            true => ("a fully private cluster's nodes need this endpoint", "Leave it on."),
            false => (
                "the cluster would have no endpoint, since its public one is off",
                "Set publicAccess: true too.",
            ),
        };
        draft.reject(cx, "vpc.clusterEndpoints.privateAccess", message, help);
    }
    Endpoints::new(public, private || needs_private, limit.unwrap_or_else(|| live.limit().clone()))
}

fn zones_of<'l>(
    cx: Context,
    base: &Baseline,
    links: impl IntoIterator<Item = &'l Link>,
) -> BTreeSet<String> {
    links.into_iter().filter_map(|link| base.vpc().zone_of(cx, link)).collect()
}

fn wanted_placement(cx: Context, draft: &mut Draft, base: &Baseline) -> Placement {
    let (applied, live) = (&base.applied, &base.live.placement);
    let Some(vpc) = &cx.cluster.config.vpc else { return live.clone() };
    let zones = zones_of(cx, base, &live.subnets);
    let exported = |halves: &[Topology]| -> BTreeSet<Link> {
        let links = halves.iter().flat_map(|half| applied.vpc.exports.half(*half));
        links
            .filter(|link| base.vpc().zone_of(cx, link).is_some_and(|it| zones.contains(&it)))
            .cloned()
            .collect()
    };
    let named = |ids: &[String]| {
        ids.iter().map(|id| base.links.logical(&Link::Given(id.clone()))).collect()
    };
    let (field, subnets) =
        match (given_list(&vpc.control_plane_subnet_ids), vpc.control_plane_on_private_subnets) {
            (Some(ids), _) => ("vpc.controlPlaneSubnetIDs", named(ids)),
            (None, Some(true)) => {
                ("vpc.controlPlaneOnPrivateSubnets", exported(&[Topology::Private]))
            }
            // As in eksctl, Auto Mode outweighs `false`.
            (None, said)
                if (said.is_some() && !cx.cluster.config.is_auto_mode())
                    || applied.choices.contains(&Choice::ControlPlaneSubnets) =>
            {
                ("vpc.controlPlaneOnPrivateSubnets", exported(&Topology::BOTH))
            }
            _ => ("vpc", live.subnets.clone()),
        };
    let groups = match given_list(&vpc.control_plane_security_group_ids) {
        Some(ids) => named(ids),
        None if applied.choices.contains(&Choice::ControlPlaneSecurityGroups) => {
            [applied.vpc.security.control_plane.clone()].into()
        }
        None => live.groups.clone(),
    };
    if subnets != live.subnets {
        check_placement(cx, draft, base, &FieldPath::dotted(field), &subnets, &zones);
    }
    Placement { subnets, groups }
}

fn check_placement(
    cx: Context,
    draft: &mut Draft,
    base: &Baseline,
    path: &FieldPath,
    subnets: &BTreeSet<Link>,
    zones: &BTreeSet<String>,
) {
    let new_zones = zones_of(cx, base, subnets);
    if let Some(stranger) = subnets.iter().find(|link| base.vpc().zone_of(cx, link).is_none()) {
        let message =
            format!("{} is not a subnet of the cluster's VPC", base.links.shown(stranger));
        draft.reject(cx, path, message, base.vpc().how_to_name_parts());
    } else if new_zones.len() < 2 {
        draft.reject(
            cx,
            path,
            "the control plane needs subnets in two zones or more",
            "Give it more.",
        );
    } else if !base.is_new && new_zones != *zones {
        let reason = format!(
            "EKS cannot move the control plane from {} to {}",
            listed(zones),
            listed(new_zones)
        );
        draft.refuse(
            &cx.address(),
            reason,
            "Give it a subnet in each of its zones, and in no other.",
        );
    }
}

fn wanted_auto_mode(cx: Context, draft: &mut Draft, base: &Baseline) -> Option<AutoMode> {
    let (applied, live) = (&base.applied.settings.auto_mode, &base.live.auto_mode);
    let Some(config) = &cx.cluster.config.auto_mode_config else { return live.clone() };
    let is_on = [applied.is_some(), live.is_some(), false];
    if !base.wanted("autoModeConfig.enabled", Some(config.enabled), is_on) {
        return None;
    }
    let both = BTreeSet::from([NodePool::GeneralPurpose, NodePool::System]);
    let pools_of = |it: &Option<AutoMode>| it.as_ref().map_or(both.clone(), |it| it.pools.clone());
    let in_file = config.node_pools.as_ref().map(|pools| pools.iter().copied().collect());
    let pools = [pools_of(applied), pools_of(live), both.clone()];
    let pools = base.wanted("autoModeConfig.nodePools", Some(in_file), pools);
    let named =
        given(&config.node_role_arn).map(|arn| base.links.logical(&Link::Given(arn.clone())));
    let running = live.as_ref().and_then(|it| it.role.clone());
    if let Some((from, to)) = running.as_ref().zip(named.as_ref()).filter(|(from, to)| from != to) {
        let (from, to) = (base.links.shown(from), base.links.shown(to));
        let reason = format!("EKS cannot change Auto Mode's node role from {from} to {to}");
        draft.refuse(&cx.address(), reason, "Put the value back, or apply `nodePools: []` first.");
    }
    let role = (!pools.is_empty()).then(|| running.or(named).unwrap_or(Link::own(AUTO_MODE_ROLE)));
    Some(AutoMode { pools, role })
}

/// The choices that the template is to remember.
pub fn choices(cx: Context, applied: &ClusterModel) -> BTreeSet<Choice> {
    let (vpc, iam) = (cx.cluster.config.vpc.as_ref(), cx.cluster.config.iam.as_ref());
    let subnets = vpc.map(|it| {
        given_list(&it.control_plane_subnet_ids).is_some()
            || it.control_plane_on_private_subnets == Some(true)
    });
    let all = [
        (Choice::ControlPlaneSubnets, subnets),
        (
            Choice::ControlPlaneSecurityGroups,
            vpc.map(|it| given_list(&it.control_plane_security_group_ids).is_some()),
        ),
        (
            Choice::NoVpcResourceController,
            iam.map(|it| it.vpc_resource_controller_policy == Some(false)),
        ),
        (Choice::FargateRole, None),
    ];
    all.into_iter()
        .filter(|(choice, in_file)| in_file.unwrap_or(applied.choices.contains(choice)))
        .map(|(choice, _)| choice)
        .collect()
}
