//! Changing `metadata.version`.

use crate::clouds::{AWS_AUTH, FARGATE, FULL, PLAIN, SETTINGS, TUNED};

plans!(
    one_version_moves_the_control_plane_then_addons_then_nodes,
    PLAIN,
    [
        "metadata.version: '1.35'",
        "metadata.version: '1.35', managedNodeGroups[].volumeSize: 100",
        "metadata.version: '1.35', managedNodeGroups[].instanceType: m6i.large",
        "metadata.version: '1.35', managedNodeGroups[1].name: more",
        "metadata.version: latest",
    ]
);

plans!(
    several_versions_are_announced_and_made_one_at_a_time,
    TUNED,
    [
        "metadata.version: '1.33'",
        "metadata.version: '1.36'",
        "metadata.version: '1.36', upgradePolicy.supportType: STANDARD",
    ]
);

plans!(
    what_could_not_follow_is_named_before_the_first_step,
    TUNED,
    [
        "metadata.version: '1.34', managedNodeGroups: ~",
        "metadata.version: '1.36', nodeGroups: ~",
        "metadata.version: '1.33', managedNodeGroups: ~, nodeGroups: ~",
        "metadata.version: '1.35', addons: [{name: kube-proxy, version: v1.32.6-eksbuild.12}]",
        "metadata.version: '1.34', managedNodeGroups[2]: {name: old, amiFamily: AmazonLinux2}",
        "metadata.version: '1.40'",
    ]
);

plans!(declared_addons_follow, FULL, ["metadata.version: '1.35'", "metadata.version: '1.36'"]);

plans!(self_managed_groups_follow, AWS_AUTH, ["metadata.version: '1.35'"]);

plans!(pods_on_fargate_are_named, FARGATE, ["metadata.version: '1.35'"]);

plans!(
    settings_change_beside_the_version,
    SETTINGS,
    [
        "metadata.version: '1.36', cloudWatch.clusterLogging.enableTypes: [api]",
        "metadata.version: '1.36', metadata.forceUpdateVersion: true",
    ]
);
