//! Fargate profiles, Karpenter, capabilities and GitOps.

use crate::clouds::{FARGATE, FULL, NO_CLUSTER, PLAIN};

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
        "--prune karpenter: ~",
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

#[test]
fn gitops_is_a_command_whose_words_stay_words() {
    NO_CLUSTER
        .plan("gitops: {flux: {gitProvider: github, flags: {owner: 'a; b', private: true, password: hunter2}}}")
        .ok()
        .says("not managed; run: flux bootstrap github '--owner=a; b'")
        .says("--private=true")
        .never_says("hunter2");
}
