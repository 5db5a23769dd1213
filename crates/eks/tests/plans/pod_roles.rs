//! IAM roles for pods: service accounts and Pod Identity associations.

use crate::clouds::{FULL, NO_CLUSTER, PLAIN};

const READER: &str =
    "metadata: {name: app, namespace: web}, attachPolicyARNs: [AWS/AmazonS3ReadOnlyAccess]";

plans!(
    a_role_is_given,
    PLAIN,
    [
        format!("iam: {{withOIDC: true, serviceAccounts: [{{{READER}}}]}}"),
        format!("iam: {{withOIDC: true, serviceAccounts: [{{{READER}, roleOnly: true}}]}}"),
        "addons: [{name: eks-pod-identity-agent}], iam.podIdentityAssociations: [{namespace: a, serviceAccountName: b, createServiceAccount: true, wellKnownPolicies: {autoScaler: true}}]",
    ]
);

#[test]
fn roles_need_their_provider_or_agent() {
    NO_CLUSTER
        .plan(&format!("iam: {{withOIDC: false, serviceAccounts: [{{{READER}}}]}}"))
        .refuses("Set iam.withOIDC: true");
    NO_CLUSTER
        .plan("iam: {podIdentityAssociations: [{namespace: a, serviceAccountName: b, roleARN: 'IAM:role/a'}]}")
        .refuses("Add eks-pod-identity-agent to `addons`");
}

plans!(
    a_service_account_changes_its_role,
    FULL,
    [
        "iam.serviceAccounts[]: {metadata: {name: app, namespace: web}, attachRoleARN: 'IAM:role/b'}",
        "--prune iam.serviceAccounts[]: {metadata: {name: app, namespace: web}, attachRoleARN: 'IAM:role/b'}",
        "iam.serviceAccounts[1]: {metadata: {name: given}, attachPolicyARNs: [AWS/AmazonS3ReadOnlyAccess]}",
        "iam.serviceAccounts[].roleName: other",
        "iam.serviceAccounts[].tags: ~, iam.serviceAccounts[].metadata.labels: ~",
    ]
);

plans!(
    an_association_changes_its_role,
    FULL,
    [
        "--prune iam.podIdentityAssociations[]: {namespace: jobs, serviceAccountName: runner, roleARN: 'IAM:role/b'}",
        "iam.podIdentityAssociations[1]: {namespace: jobs, serviceAccountName: given, permissionPolicyARNs: [AWS/AmazonS3ReadOnlyAccess]}",
    ]
);

plans!(
    roles_go_only_with_prune,
    FULL,
    [
        "iam.serviceAccounts: [], iam.podIdentityAssociations: []",
        "--prune iam.serviceAccounts: []",
        "--prune iam.podIdentityAssociations: []",
        "--prune iam: {withOIDC: false, serviceAccounts: []}, karpenter: ~",
    ]
);

#[test]
fn prune_keeps_a_role_that_something_still_names() {
    let outcome = FULL.edit(
        "--prune iam.serviceAccounts[]: {metadata: {name: other}, attachRoleARN: 'IAM:role/app'}",
    );
    assert_eq!(
        outcome.actions(),
        ["create serviceaccount/default/other", "delete serviceaccount/web/app"]
    );
}
