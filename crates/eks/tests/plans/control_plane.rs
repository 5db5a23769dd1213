//! Edits to the settings of a live control plane.

use crate::clouds::{AWS_AUTH, BOTH_KINDS, FARGATE, FULL, PLAIN, SETTINGS, TUNED};
use crate::support::{Snapshot, WEB};

#[test]
fn a_file_that_was_applied_plans_only_checks() {
    let mut snapshot = Snapshot::against(&crate::support::Outcome::of_file(Default::default()));
    for (name, cloud) in [
        ("plain", &PLAIN),
        ("both_kinds", &BOTH_KINDS),
        ("tuned", &TUNED),
        ("settings", &SETTINGS),
        ("full", &FULL),
        ("aws_auth", &AWS_AUTH),
        ("fargate", &FARGATE),
    ] {
        snapshot.add(name, &cloud.unchanged());
        assert_eq!(cloud.unchanged().actions(), [""; 0], "{name}");
        assert_eq!(cloud.edit("--prune").actions(), [""; 0], "{name}");
    }
    assert_plans!(snapshot);
}

#[test]
fn a_file_that_declares_nothing_changes_nothing_even_with_prune() {
    for cloud in [&PLAIN, &BOTH_KINDS, &TUNED, &SETTINGS, &FULL, &AWS_AUTH, &FARGATE] {
        assert_eq!(cloud.plan("--prune").actions(), [""; 0]);
    }
}

plans!(
    settings_are_turned_on,
    PLAIN,
    [
        "cloudWatch.clusterLogging: {enableTypes: ['*'], logRetentionInDays: 30}",
        "zonalShiftConfig.enabled: true, vpc.clusterEndpoints.privateAccess: true",
        "secretsEncryption.keyARN: 'arn:aws:kms:us-west-2:123456789012:key/k'",
        "upgradePolicy.supportType: STANDARD",
        "iam: {vpcResourceControllerPolicy: false, serviceRolePermissionsBoundary: AWS/PowerUserAccess}",
        "vpc.controlPlaneEgressMode: CUSTOMER_ROUTED",
    ]
);

plans!(
    a_dropped_field_returns_to_its_default,
    SETTINGS,
    [
        "cloudWatch: {}",
        "cloudWatch.clusterLogging.logRetentionInDays: ~",
        "upgradePolicy: {}, zonalShiftConfig: {}, controlPlaneScalingConfig: {}",
        "kubeAPIServerConfig: {}, kubeSchedulerConfig: {}",
        "iam: {}",
        "secretsEncryption: ~",
    ]
);

plans!(
    tags_reach_the_cluster_and_its_groups,
    TUNED,
    ["metadata.tags: {team: other, new: 7}", "metadata.tags: {}", "metadata.tags: ~",]
);

plans!(
    auto_mode_comes_after_its_roles,
    PLAIN,
    ["autoModeConfig.enabled: true", "autoModeConfig: {enabled: true, nodePools: []}",]
);

plans!(
    auto_mode_goes_before_its_roles_and_its_nodes_are_a_loss,
    SETTINGS,
    ["autoModeConfig.enabled: false", "autoModeConfig.nodePools: [system]",]
);

plans!(
    what_eks_cannot_undo_is_refused,
    SETTINGS,
    [
        "vpc.controlPlaneEgressMode: AWS_MANAGED",
        "accessConfig.authenticationMode: CONFIG_MAP",
        "secretsEncryption.keyARN: 'arn:aws:kms:us-west-2:123456789012:key/other'",
        "kubernetesNetworkConfig.serviceIPv4CIDR: 172.21.0.0/16",
    ]
);

#[test]
fn an_edit_that_would_replace_the_control_plane_is_refused_whatever_the_flags() {
    for (edit, reason) in [
        (
            "vpc: {cidr: 10.0.0.0/16}",
            "changing vpc.cidr from 192.168.0.0/16 to 10.0.0.0/16 would replace the control plane",
        ),
        ("availabilityZones: [us-west-2a, us-west-2c]", "would replace the control plane"),
        ("  version: '1.33'", "cannot go back to 1.33"),
    ] {
        for flags in ["", "--adopt --prune "] {
            FARGATE.plan(&format!("{flags}{edit}\n{WEB}")).refuses(reason);
        }
    }
    let reordered = FARGATE.plan("vpc: {}\navailabilityZones: [us-west-2a, us-west-2b]");
    assert_eq!(reordered.actions(), [""; 0], "the order of zones mattered only at creation");
}
