//! Fargate profiles, Karpenter and capabilities.

use crate::clouds::{FARGATE, FULL, PLAIN};

plans!(
    each_is_added,
    PLAIN,
    [
        "fargateProfiles: [{name: a, selectors: [{namespace: a}]}, {name: b, selectors: [{namespace: b}], podExecutionRoleARN: 'IAM:role/a'}]",
        "iam.withOIDC: true, karpenter: {version: 1.8.1, createServiceAccount: true}",
        "capabilities: [{name: kro, type: KRO}, {name: ack, type: ACK, roleArn: 'IAM:role/a'}]",
    ]
);

plans!(
    each_goes_only_with_prune,
    FULL,
    [
        "fargateProfiles: [], capabilities: [], karpenter: ~",
        "--prune fargateProfiles: []",
        "--prune capabilities: []",
        "--prune --adopt karpenter: ~",
        "--prune --adopt karpenter: ~, managedNodeGroups: ~, fargateProfiles: ~",
        "karpenter.withSpotInterruptionQueue: false",
    ]
);

plans!(
    the_last_place_for_dns_is_not_given_up_unasked,
    FARGATE,
    [
        "--prune fargateProfiles: []",
        "--prune fargateProfiles: [], managedNodeGroups: [{name: web, privateNetworking: true}]",
        "--prune fargateProfiles[].name: other",
        "fargateProfiles[].selectors[].namespace: other",
        "fargateProfiles[].selectors[1].namespace: other",
    ]
);
