//! `addons` and `addonsConfig`.

use crate::clouds::{FULL, NO_CLUSTER, PLAIN};

plans!(
    an_addon_is_added,
    PLAIN,
    [
        "addons: [{name: aws-ebs-csi-driver}]",
        "addons: [{name: aws-ebs-csi-driver}], iam.withOIDC: true",
        "addons: [{name: eks-pod-identity-agent}, {name: aws-ebs-csi-driver, useDefaultPodIdentityAssociations: true}]",
        "addons: [{name: eks-pod-identity-agent}], addonsConfig.autoApplyPodIdentityAssociations: true",
        "iam.withOIDC: true",
    ]
);

plans!(
    versions_move_only_when_asked,
    PLAIN,
    [
        "addons: [{name: vpc-cni}]",
        "addons: [{name: vpc-cni, version: latest}]",
        "addons: [{name: vpc-cni, version: '1.19'}]",
        "addons: [{name: kube-proxy, version: v1.36.0}]",
        "addons: [{name: vpc-cnl}]",
    ]
);

plans!(
    values_and_tags_are_compared_by_meaning,
    FULL,
    [
        "addons[2].configurationValues: 'replicas: 3'",
        "addons[2].configurationValues: 'replicas: 2'",
        "addons[2].configurationValues: ~, addons[2].tags: ~",
        "addons[2].namespaceConfig.namespace: other",
    ]
);

plans!(
    an_addon_moves_between_the_ways_to_a_role,
    FULL,
    [
        "addons[1]: {name: vpc-cni}",
        "addons[1]: {name: vpc-cni, serviceAccountRoleARN: 'IAM:role/b'}",
        "--prune addons[3].useDefaultPodIdentityAssociations: true",
        "--prune addons[4].podIdentityAssociations: ~",
        "--prune addons[4].podIdentityAssociations: [{namespace: kube-system, serviceAccountName: ebs-csi-controller-sa, roleARN: 'IAM:role/a'}]",
    ]
);

plans!(
    prune_takes_an_addon_and_its_role_but_no_default_one,
    FULL,
    ["addons: []", "--prune addons: []",]
);

#[test]
fn the_agent_is_pruned_in_the_same_run_as_the_last_pod_identity() {
    let cloud = crate::support::Cloud::live(
        "pod_identity",
        crate::clouds::THEIR_ROLES,
        "addons: [{name: eks-pod-identity-agent}]\niam: {podIdentityAssociations: [{namespace: a, serviceAccountName: b, roleARN: 'IAM:role/a'}]}",
    );
    assert_eq!(cloud.plan("--prune addons: []").actions(), [""; 0]);
    assert_eq!(
        cloud.plan("--prune addons: []\niam: {podIdentityAssociations: []}").actions(),
        ["delete podidentity/a/b", "delete addon/eks-pod-identity-agent"]
    );
}

#[test]
fn the_defaults_follow_the_kind_of_cluster() {
    let addons = |body: &str| {
        let mut all = NO_CLUSTER.plan(body).actions();
        all.retain(|it| it.contains("addon/"));
        all.join(" ").replace("create addon/", "")
    };
    assert_eq!(addons("autoModeConfig: {enabled: true}"), "metrics-server");
    assert_eq!(
        addons("addonsConfig: {disableDefaultAddons: true}\naddons: [{name: coredns}]"),
        "coredns"
    );
    assert_eq!(
        addons(
            "addonsConfig: {autoApplyPodIdentityAssociations: true}\naddons: [{name: eks-pod-identity-agent}]"
        ),
        "eks-pod-identity-agent vpc-cni/aws-node/role vpc-cni kube-proxy coredns metrics-server"
    );
    let ipv6 = NO_CLUSTER.plan("kubernetesNetworkConfig: {ipFamily: IPv6}\niam: {withOIDC: true}");
    ipv6.ok().says("ec2:AssignIpv6Addresses");
}
