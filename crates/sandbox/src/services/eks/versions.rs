//! The Kubernetes and add-on versions on offer, as of December 2026.

use std::ops::RangeInclusive;

use serde_json::{Value, json};

use crate::fields::Fields;

pub const DEFAULT: u32 = 36;
pub const SUPPORTED: RangeInclusive<u32> = 32..=36;
const FIRST_STANDARD: u32 = 35;
/// A minor version, its release, and the ends of its standard and extended support.
const CALENDAR: [(u32, &str, &str, &str); 7] = [
    (36, "2026-06-02", "2027-08-02", "2028-08-02"),
    (35, "2026-01-27", "2027-03-27", "2028-03-27"),
    (34, "2025-10-02", "2026-12-02", "2027-12-02"),
    (33, "2025-05-29", "2026-07-29", "2027-07-29"),
    (32, "2025-01-23", "2026-03-23", "2027-03-23"),
    (31, "2024-09-26", "2025-11-26", "2026-11-26"),
    (30, "2024-05-23", "2025-07-23", "2026-07-23"),
];

/// Reads `1.34` as 34.
pub fn minor(version: &str) -> Option<u32> {
    version.strip_prefix("1.")?.parse().ok().filter(|minor| name(*minor) == version)
}

pub fn name(minor: u32) -> String {
    format!("1.{minor}")
}

pub fn patch(minor: u32) -> String {
    format!("1.{minor}.4")
}

pub fn is_extended(minor: u32) -> bool {
    minor < FIRST_STANDARD
}

/// A query parameter that may be given once or several times.
pub fn repeated(input: &Value, key: &str) -> Vec<String> {
    input.text(key).map_or_else(|| input.texts(key), |one| vec![one])
}

pub fn describe_clusters(input: &Value) -> Vec<Value> {
    let epoch = |day: &str| format!("{day}T00:00:00Z").parse().ok().map(jiff::Timestamp::as_second);
    let asked = repeated(input, "clusterVersions");
    let statuses = [input.text("status"), input.text("versionStatus")];
    let everything =
        input.is("includeAll") || !asked.is_empty() || statuses.iter().any(Option::is_some);
    let rows = CALENDAR.iter().filter_map(|&(minor, released, standard, extended)| {
        let status = match minor {
            _ if !SUPPORTED.contains(&minor) => "UNSUPPORTED",
            _ if is_extended(minor) => "EXTENDED_SUPPORT",
            _ => "STANDARD_SUPPORT",
        };
        let wanted = (everything || SUPPORTED.contains(&minor))
            && (asked.is_empty() || asked.contains(&name(minor)))
            && (!input.is("defaultOnly") || minor == DEFAULT)
            && statuses.iter().flatten().all(|asked| asked.to_uppercase().replace('-', "_") == status);
        wanted.then(|| {
            json!({
                "clusterVersion": name(minor), "clusterType": "eks", "defaultPlatformVersion": "eks.1",
                "defaultVersion": minor == DEFAULT, "releaseDate": epoch(released),
                "endOfStandardSupportDate": epoch(standard), "endOfExtendedSupportDate": epoch(extended),
                "status": status.to_lowercase().replace('_', "-"), "versionStatus": status,
                "kubernetesPatchVersion": patch(minor),
            })
        })
    });
    rows.collect()
}

/// An add-on's version, the Kubernetes versions that it fits, and those whose default it is.
pub type Build = (&'static str, RangeInclusive<u32>, &'static [u32]);

pub struct Offer {
    pub name: &'static str,
    kind: &'static str,
    /// Newest first.
    pub builds: &'static [Build],
}

const ALL: &[u32] = &[32, 33, 34, 35, 36];

pub static ADDONS: &[Offer] = &[
    Offer {
        name: "vpc-cni",
        kind: "networking",
        builds: &[
            ("v1.22.1-eksbuild.1", 32..=36, &[]),
            ("v1.21.1-eksbuild.3", 32..=36, &[35, 36]),
            ("v1.20.4-eksbuild.2", 32..=35, &[32, 33, 34]),
            ("v1.19.6-eksbuild.7", 32..=34, &[]),
        ],
    },
    Offer {
        name: "kube-proxy",
        kind: "networking",
        builds: &[
            ("v1.36.1-eksbuild.2", 36..=36, &[]),
            ("v1.36.0-eksbuild.2", 36..=36, &[36]),
            ("v1.35.3-eksbuild.2", 35..=36, &[]),
            ("v1.35.0-eksbuild.2", 35..=36, &[35]),
            ("v1.34.3-eksbuild.2", 34..=35, &[]),
            ("v1.34.0-eksbuild.2", 34..=35, &[34]),
            ("v1.33.3-eksbuild.4", 33..=34, &[33]),
            ("v1.32.6-eksbuild.12", 32..=33, &[32]),
        ],
    },
    Offer {
        name: "coredns",
        kind: "networking",
        builds: &[
            ("v1.14.2-eksbuild.1", 35..=36, &[36]),
            ("v1.13.2-eksbuild.1", 33..=36, &[35]),
            ("v1.12.3-eksbuild.1", 33..=35, &[33, 34]),
            ("v1.11.4-eksbuild.2", 32..=34, &[32]),
        ],
    },
    Offer {
        name: "metrics-server",
        kind: "observability",
        builds: &[("v0.8.1-eksbuild.1", 32..=36, ALL), ("v0.7.2-eksbuild.4", 32..=34, &[])],
    },
    Offer {
        name: "aws-ebs-csi-driver",
        kind: "storage",
        builds: &[("v1.56.0-eksbuild.1", 32..=36, ALL), ("v1.48.0-eksbuild.2", 32..=35, &[])],
    },
    Offer {
        name: "aws-efs-csi-driver",
        kind: "storage",
        builds: &[("v2.3.0-eksbuild.1", 32..=36, ALL)],
    },
    Offer {
        name: "amazon-cloudwatch-observability",
        kind: "observability",
        builds: &[("v4.8.0-eksbuild.1", 32..=36, ALL)],
    },
    Offer {
        name: "eks-pod-identity-agent",
        kind: "security",
        builds: &[("v1.3.10-eksbuild.2", 32..=36, ALL), ("v1.3.8-eksbuild.2", 32..=35, &[])],
    },
];

pub fn describe_addons(input: &Value) -> Vec<Value> {
    let asked = input.text("kubernetesVersion");
    let build = |addon: &str, (version, fits, defaults): &Build| {
        let minors = fits
            .clone()
            .rev()
            .filter(|minor| asked.as_ref().is_none_or(|asked| *asked == name(*minor)));
        let compatibilities: Vec<_> = minors
            .map(|m| json!({"clusterVersion": name(m), "platformVersions": ["*"], "defaultVersion": defaults.contains(&m)}))
            .collect();
        (!compatibilities.is_empty()).then(|| {
            json!({
                "addonVersion": version, "architecture": ["amd64", "arm64"], "computeTypes": ["ec2"],
                "compatibilities": compatibilities, "requiresConfiguration": false, "requiresIamPermissions": account(addon).is_some(),
            })
        })
    };
    let offers =
        ADDONS.iter().filter(|offer| input.text("addonName").is_none_or(|name| name == offer.name));
    let rows = offers.filter_map(|offer| {
        let builds: Vec<_> = offer.builds.iter().filter_map(|it| build(offer.name, it)).collect();
        (!builds.is_empty()).then(|| {
            json!({"addonName": offer.name, "type": offer.kind, "owner": "aws", "publisher": "eks", "addonVersions": builds,
                "defaultNamespace": usual_namespace(offer.name)})
        })
    });
    rows.collect()
}

/// The add-ons that call AWS, each with its service account and the policy that EKS recommends.
pub const CALLERS: [(&str, &str, &str); 4] = [
    ("vpc-cni", "aws-node", "AmazonEKS_CNI_Policy"),
    ("aws-ebs-csi-driver", "ebs-csi-controller-sa", "service-role/AmazonEBSCSIDriverPolicy"),
    ("aws-efs-csi-driver", "efs-csi-controller-sa", "service-role/AmazonEFSCSIDriverPolicy"),
    ("amazon-cloudwatch-observability", "cloudwatch-agent", "CloudWatchAgentServerPolicy"),
];

pub fn account(addon: &str) -> Option<&'static str> {
    CALLERS.iter().find(|(name, ..)| *name == addon).map(|(_, account, _)| *account)
}

pub fn usual_namespace(addon: &str) -> &'static str {
    if addon == "amazon-cloudwatch-observability" { "amazon-cloudwatch" } else { "kube-system" }
}
