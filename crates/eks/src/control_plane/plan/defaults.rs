//! What a new control plane gets where its files are silent.

use std::collections::BTreeSet;

use ipnet::Ipv4Net;
use keelctl_manifest::FieldPath;
use keelctl_plan::listed;
use keelctl_stack::Tags;

use super::inputs::{Baseline, Inputs};
use crate::control_plane::model::cluster::{ClusterModel, ClusterRoles, CreateOnly, RoleSource};
use crate::control_plane::model::settings::{Placement, RemoteNetworks, Settings};
use crate::control_plane::spec::SupportType;
use crate::live::catalog::Support;
use crate::network::{IpFamily, Link, Links, VpcExports, default_vpc, ipv4_net, overlap};
use crate::spec::cluster::VersionChoice;
use crate::values::given;
use crate::{Context, Draft, Version};

/// The ranges that EKS chooses from for Services.
pub const SERVICE_CIDRS: [&str; 2] = ["10.100.0.0/16", "172.20.0.0/16"];

/// The cluster with all that is settled at creation, and the defaults for the rest.
pub fn default_cluster(cx: Context, draft: &mut Draft, inputs: &Inputs) -> Option<Baseline> {
    let (config, region) = (&cx.cluster.config, cx.cluster.region());
    let (vpc, iam) = (default_vpc(cx, draft)?, config.iam.clone().unwrap_or_default());
    let mut roles = ClusterRoles {
        service: given(&iam.service_role_arn)
            .cloned()
            .map_or(RoleSource::Own { boundary: None }, RoleSource::Given),
        service_policies: Vec::new(),
        tags_sessions: true,
        auto_mode_nodes: None,
        fargate: None,
    };
    roles.set_policy(ClusterRoles::CLUSTER_POLICY, true);
    roles.set_policy(ClusterRoles::VPC_CONTROLLER_POLICY, true);
    let placement = Placement {
        subnets: new_control_plane_subnets(cx, draft, &vpc.exports)?,
        groups: [vpc.security.control_plane.clone()].into(),
    };
    let settings = Settings { placement, ..Settings::default() };
    let creator =
        config.access_config.as_ref().and_then(|it| it.bootstrap_cluster_creator_admin_permissions);
    let applied = ClusterModel {
        name: cx.name().to_owned(),
        partition: keelctl_aws::partition(region),
        version: Version::DEFAULT,
        vpc,
        remote_identity: None,
        roles,
        create_only: CreateOnly {
            ip_family: Some(config.ip_family().unwrap_or_default()),
            service_cidr: None,
            creator_is_admin: Some(creator.unwrap_or(true)),
            key_arn: config.secrets_encryption.as_ref().and_then(|it| it.key_arn.clone()),
        },
        settings: settings.clone(),
        tags: Tags::new(),
        default_addons: inputs.default_addons.clone(),
        choices: BTreeSet::new(),
        mirrored: BTreeSet::new(),
    };
    Some(Baseline { applied, live: settings, links: Links::default(), is_new: true })
}

fn new_control_plane_subnets(
    cx: Context,
    draft: &mut Draft,
    exports: &VpcExports,
) -> Option<BTreeSet<Link>> {
    if !exports.is_given() {
        let public = exports.public.iter().filter(|_| !cx.cluster.config.is_auto_mode());
        return Some(public.chain(&exports.private).cloned().collect());
    }
    // Some of the user's subnets may be in zones where EKS puts no control plane.
    let zone = |link: &Link| {
        Some(&cx.network.subnets.get(link.given()?)?.zone)
            .filter(|it| cx.catalog.zones.contains(*it))
    };
    let subnets: BTreeSet<Link> = exports
        .public
        .iter()
        .chain(&exports.private)
        .filter(|it| zone(it).is_some())
        .cloned()
        .collect();
    if subnets.iter().filter_map(zone).collect::<BTreeSet<_>>().len() < 2 {
        let has_list = cx.cluster.config.vpc.as_ref().is_some_and(|it| it.subnets.is_some());
        let path = FieldPath::dotted(if has_list { "vpc.subnets" } else { "vpc.id" });
        let help = format!(
            "List subnets in vpc.subnets, in two or more of {}.",
            listed(&cx.catalog.zones)
        );
        draft.reject(cx, &path, "a cluster in a VPC of yours needs subnets in two zones", help);
        return None;
    }
    Some(subnets)
}

/// It is spelt out, where eksctl leaves it to EKS, so that nodes can be planned before the cluster exists.
pub fn new_service_cidr(
    cx: Context,
    draft: &mut Draft,
    base: &Baseline,
    remote: &RemoteNetworks,
) -> Option<Ipv4Net> {
    let addresses = cx.cluster.config.kubernetes_network_config.clone().unwrap_or_default();
    let path = FieldPath::dotted("kubernetesNetworkConfig");
    if addresses.ip_family == Some(IpFamily::V6) {
        if given(&addresses.service_ipv6_cidr).is_some() {
            draft.reject(
                cx,
                &path.key("serviceIPv6CIDR"),
                "EKS chooses a new cluster's IPv6 range for Services",
                "Remove this field.",
            );
        }
        return None;
    }
    let ranges = base.vpc().ranges(cx);
    let mut choices: Vec<Ipv4Net> = SERVICE_CIDRS.into_iter().filter_map(ipv4_net).collect();
    if ranges.iter().any(|range| range.to_string().starts_with("10.")) {
        choices.reverse();
    }
    let choices = given(&addresses.service_ipv4_cidr)
        .and_then(|it| ipv4_net(it))
        .map_or(choices, |it| vec![it]);
    let is_free = |choice: &&Ipv4Net| {
        !ranges.iter().chain(&remote.nodes).chain(&remote.pods).any(|it| overlap(*it, **choice))
    };
    let cidr = choices.iter().find(is_free).copied();
    if cidr.is_none() {
        let message = format!(
            "Services cannot have {}, which the VPC or a remote network overlaps",
            listed(choices)
        );
        draft.reject(
            cx,
            &path.key("serviceIPv4CIDR"),
            message,
            "Give serviceIPv4CIDR a free range.",
        );
    }
    cidr
}

pub fn new_version(cx: Context, draft: &mut Draft, support: SupportType) -> Option<Version> {
    let offered = &cx.catalog.versions;
    let fits = |version: &Version| match offered.get(version) {
        Some(Support::Extended) => support == SupportType::Extended,
        other => other.is_some(),
    };
    let version = match cx.cluster.config.metadata.version()? {
        VersionChoice::Exactly(version) => version,
        VersionChoice::Latest => offered.keys().next_back().copied().unwrap_or(Version::DEFAULT),
        VersionChoice::Default => offered
            .keys()
            .copied()
            .find(|v| *v >= Version::DEFAULT && fits(v))
            .unwrap_or(Version::DEFAULT),
    };
    check_version(cx, draft, version, support).then_some(version)
}

/// Whether EKS offers `version` under that upgrade policy. If not, it is reported.
pub fn check_version(
    cx: Context,
    draft: &mut Draft,
    version: Version,
    support: SupportType,
) -> bool {
    let offered = &cx.catalog.versions;
    match (offered.get(&version), support) {
        (None, _) => draft.reject(
            cx,
            "metadata.version",
            format!("EKS does not offer Kubernetes {version}"),
            format!("It offers {}.", listed(offered.keys())),
        ),
        (Some(Support::Extended), SupportType::Standard) => draft.reject(
            cx,
            "upgradePolicy.supportType",
            format!("Kubernetes {version} is past standard support"),
            "Use EXTENDED, or a newer metadata.version.",
        ),
        _ => return true,
    }
    false
}
