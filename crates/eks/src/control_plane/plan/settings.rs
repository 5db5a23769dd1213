//! From the file to the control plane's settings: defaults for a new one, live values for an old one.

use std::collections::BTreeSet;

use keelctl_manifest::FieldPath;
use keelctl_plan::{listed, word};

use super::inputs::Baseline;
use crate::context::Context;
use crate::control_plane::model::cluster::{Choice, ClusterModel};
use crate::control_plane::model::settings::{
    ApiServer, AutoMode, Controllers, Endpoints, LogType, Placement, RemoteNetworks, Scoring,
    Settings, Span,
};
use crate::control_plane::spec::NodePool;
use crate::control_plane::template::roles::AUTO_MODE_ROLE;
use crate::draft::Draft;
use crate::network::link::Link;
use crate::network::spec::{EgressMode, given, given_list, nets};
use crate::network::topology::Topology;

pub fn wanted_settings(cx: Context, draft: &mut Draft, base: &Baseline) -> Settings {
    let config = &cx.cluster.config;
    let (applied, live, usual) = (&base.applied.settings, &base.live, Settings::default());
    macro_rules! wanted {
        ($section:ident, $in_file:expr, $($part:ident).+, $path:literal) => {
            base.wanted($path, config.$section.as_ref().map($in_file), [applied, live, &usual].map(|it| it.$($part).+.clone()))
        };
    }
    let strategy = config.kube_scheduler_config.as_ref().and_then(|it| it.strategy());
    let resources = strategy.and_then(|it| given_list(&it.resources));
    let weights = resources
        .map(|all| all.iter().map(|it| (it.name.clone(), it.weight.unwrap_or(1))).collect());
    let logging = config
        .cloud_watch
        .as_ref()
        .and_then(|it| it.cluster_logging.as_ref()?.enable_types.as_ref());
    let logging = logging
        .map(|choices| choices.iter().flat_map(|it| LogType::chosen_by(*it)).copied().collect());
    let authentication = config.access_config.as_ref().and_then(|it| it.authentication_mode);
    let egress = config.vpc.as_ref().and_then(|vpc| vpc.control_plane_egress_mode);
    let remote = config
        .remote_network_config
        .as_ref()
        .map(|it| RemoteNetworks { nodes: it.nodes(), pods: it.pods() });
    let settings = Settings {
        // EKS lets neither go back, so omitting one leaves it.
        authentication: authentication.unwrap_or(live.authentication),
        egress: egress.unwrap_or(live.egress),
        logging: wanted!(cloud_watch, |_| logging, logging, "clusterLogging.enableTypes"),
        support: wanted!(
            upgrade_policy,
            |it| it.support_type,
            support,
            "upgradePolicy.supportType"
        ),
        endpoints: wanted_endpoints(cx, draft, base),
        placement: wanted_placement(cx, draft, base),
        remote: remote.unwrap_or_else(|| live.remote.clone()),
        auto_mode: wanted_auto_mode(cx, draft, base),
        zonal_shift: wanted!(
            zonal_shift_config,
            |it| it.enabled,
            zonal_shift,
            "zonalShiftConfig.enabled"
        ),
        tier: wanted!(
            control_plane_scaling_config,
            |it| it.tier,
            tier,
            "controlPlaneScalingConfig.tier"
        ),
        api_server: ApiServer {
            event_ttl: wanted!(
                kube_api_server_config,
                |it| Span::parse(it.event_ttl.as_ref()?),
                api_server.event_ttl,
                "eventTTL"
            ),
            min_port: wanted!(
                kube_api_server_config,
                |it| it.service_node_port_range.as_ref()?.min_port,
                api_server.min_port,
                "serviceNodePortRange.minPort"
            ),
            max_port: wanted!(
                kube_api_server_config,
                |it| it.service_node_port_range.as_ref()?.max_port,
                api_server.max_port,
                "serviceNodePortRange.maxPort"
            ),
        },
        scoring: Scoring {
            kind: wanted!(
                kube_scheduler_config,
                |it| it.strategy()?.kind,
                scoring.kind,
                "scoringStrategy.type"
            ),
            weights: wanted!(
                kube_scheduler_config,
                |_| weights,
                scoring.weights,
                "scoringStrategy.resources"
            ),
        },
        controllers: Controllers {
            autoscaler_period: wanted!(
                kube_controller_manager_config,
                |it| Span::parse(it.sync_period()?),
                controllers.autoscaler_period,
                "horizontalPodAutoscalerSyncPeriod"
            ),
        },
    };
    check_transitions(cx, draft, base, &settings);
    settings
}

fn check_transitions(cx: Context, draft: &mut Draft, base: &Baseline, wanted: &Settings) {
    let live = &base.live;
    for (goes_back, field, from, to) in [
        (
            wanted.authentication < live.authentication,
            "authenticationMode",
            word(live.authentication),
            word(wanted.authentication),
        ),
        (
            wanted.egress == EgressMode::AwsManaged && live.egress != wanted.egress,
            "controlPlaneEgressMode",
            word(live.egress),
            word(wanted.egress),
        ),
    ] {
        if goes_back && !base.is_new {
            let reason = format!("EKS cannot take {field} back from {from} to {to}");
            draft.refuse(&cx.address(), reason, format!("Set it to {from}, or leave it out."));
        }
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
            &FieldPath::dotted(field),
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
        draft.reject(cx, &FieldPath::dotted("vpc.clusterEndpoints.privateAccess"), message, help);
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
