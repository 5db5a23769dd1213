//! The add-ons that keelctl knows by name: those that a new cluster gets, and those that get a
//! role without the files asking for one.

use super::spec::Addon;
use crate::Cluster;
use crate::pod_roles::model::IDENTITY_AGENT;

pub const CNI: &str = "vpc-cni";
pub const EBS: &str = "aws-ebs-csi-driver";
pub const EFS: &str = "aws-efs-csi-driver";
/// These run on every node, so they are healthy even with none.
pub const DAEMONS: [&str; 3] = [CNI, "kube-proxy", IDENTITY_AGENT];
const METRICS: &str = "metrics-server";
/// GuardDuty installs this by itself.
pub const OF_GUARD_DUTY: &str = "aws-guardduty-agent";

/// AWS's own add-ons, among which a misspelt name is looked for.
pub const WELL_KNOWN: [&str; 15] = [
    CNI,
    EBS,
    EFS,
    METRICS,
    IDENTITY_AGENT,
    OF_GUARD_DUTY,
    "adot",
    "amazon-cloudwatch-observability",
    "aws-fsx-csi-driver",
    "aws-mountpoint-s3-csi-driver",
    "cert-manager",
    "coredns",
    "external-dns",
    "kube-proxy",
    "snapshot-controller",
];

/// The add-ons that eksctl gives a cluster of this region unless told otherwise.
pub fn usual_addons(region: &str) -> Vec<&'static str> {
    let has_metrics_server = matches!(keelctl_aws::partition(region), "aws" | "aws-eusc");
    [CNI, "kube-proxy", "coredns"]
        .into_iter()
        .chain(has_metrics_server.then_some(METRICS))
        .collect()
}

/// Those that a new cluster gets. Auto Mode has networking built in, but only for its own nodes.
pub fn default_addons(cluster: &Cluster) -> Vec<&'static str> {
    let mut names = usual_addons(cluster.region());
    let needs_networking = !cluster.config.is_auto_mode() || cluster.groups().next().is_some();
    names.retain(|name| {
        !cluster.config.addons_config().disable_default_addons
            && (needs_networking || *name == METRICS)
    });
    names
}

/// Whether an add-on names a role for the OIDC provider, or gets one by default.
pub fn may_use_oidc(addon: &Addon) -> bool {
    addon.role().is_given() || [CNI, EBS, EFS].contains(&addon.name().as_str())
}

/// The service accounts that call AWS, of the add-ons that get a role unasked.
pub fn known_accounts(addon: &str) -> Option<&'static [&'static str]> {
    match addon {
        CNI => Some(&["aws-node"]),
        EBS => Some(&["ebs-csi-controller-sa"]),
        EFS => Some(&["efs-csi-controller-sa", "efs-csi-node-sa"]),
        _ => None,
    }
}
