//! Edits to the VPC and the endpoints of a live cluster.

use crate::clouds::{BOTH_KINDS, FARGATE, PLAIN, SETTINGS, TUNED};

plans!(
    the_nat_mode_changes_and_an_address_that_goes_is_a_loss,
    PLAIN,
    ["vpc.nat.gateway: HighlyAvailable", "vpc.nat.gateway: Disable",]
);

plans!(nat_is_kept_for_private_nodes, TUNED, ["vpc.nat.gateway: Disable"]);

#[test]
fn nat_is_kept_for_profiles_that_are_not_in_the_files() {
    FARGATE
        .plan("vpc: {nat: {gateway: Disable}}")
        .refuses("Fargate profile all would lose their way out");
}

plans!(
    ranges_and_subnets_are_added,
    PLAIN,
    [
        "vpc.autoAllocateIPv6: true",
        "vpc.hostnameType: resource-name",
        "vpc.extraCIDRs: [10.8.0.0/16]",
        "localZones: [us-west-2-lax-1a]",
        "remoteNetworkConfig.remoteNodeNetworks: [{cidrs: [10.80.0.0/24]}]",
    ]
);

plans!(
    ranges_and_subnets_are_removed,
    SETTINGS,
    [
        "vpc.extraCIDRs: []",
        "localZones: []",
        "remoteNetworkConfig: {remoteNodeNetworks: []}",
        "remoteNetworkConfig.remotePodNetworks: []",
        "remoteNetworkConfig.vpcGatewayID: ((Vpn))",
    ]
);

plans!(
    closing_the_endpoint_never_shuts_nodes_out_unasked,
    PLAIN,
    [
        "vpc.publicAccessCIDRs: [203.0.113.0/24]",
        "vpc.publicAccessCIDRs: [203.0.113.0/24], vpc.clusterEndpoints.privateAccess: true",
        "vpc.clusterEndpoints: {publicAccess: false, privateAccess: true}, managedNodeGroups[1].name: more",
    ]
);

plans!(
    a_limit_on_the_endpoint_is_not_lifted_by_omission,
    SETTINGS,
    ["vpc.publicAccessCIDRs: ~", "vpc.publicAccessCIDRs: []",]
);

#[test]
fn only_the_files_own_word_opens_the_public_endpoint() {
    assert_eq!(FARGATE.plan("vpc: {nat: {gateway: Single}}").actions(), [""; 0]);
    FARGATE.plan("vpc: {clusterEndpoints: {privateAccess: false}}").fails("would have no endpoint");
    let opened = FARGATE.plan("vpc: {clusterEndpoints: {publicAccess: true}}");
    assert_eq!(opened.actions(), ["update cluster/shop"]);
}

plans!(
    the_control_plane_moves_within_the_users_vpc,
    BOTH_KINDS,
    [
        "vpc.controlPlaneOnPrivateSubnets: true",
        "vpc.controlPlaneSubnetIDs: [((PrivateA)), ((PrivateB))]",
        "vpc.controlPlaneSecurityGroupIDs: [((One))]",
        "vpc.subnets: {private: {pa: {id: ((PrivateA))}, pb: {id: ((PrivateB))}}}",
    ]
);
