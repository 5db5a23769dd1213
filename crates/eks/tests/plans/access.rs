//! Who may use a cluster: access entries, `aws-auth` and identity providers.

use crate::clouds::{AWS_AUTH, FULL, PLAIN};

const ADMIN: &str =
    "accessPolicies: [{policyARN: EKS/ClusterAdminPolicy, accessScope: {type: cluster}}]";

plans!(
    access_is_granted,
    PLAIN,
    [
        format!("accessConfig.accessEntries: [{{principalARN: 'IAM:role/a', {ADMIN}}}]"),
        "accessConfig.accessEntries: [{principalARN: 'IAM:role/nodes', type: EC2_LINUX}]",
        "accessConfig.accessEntries: [{principalARN: 'IAM:user/sandbox', kubernetesGroups: [viewers]}]",
        "iamIdentityMappings: [{arn: 'IAM:role/a', username: ops}, {account: '111122223333'}, {serviceName: emr-containers, namespace: emr}]",
        "identityProviders: [{type: oidc, name: staff, issuerURL: 'https://staff.example', clientID: kube}]",
    ]
);

plans!(
    access_is_narrowed,
    FULL,
    [
        "accessConfig.accessEntries[].accessPolicies: ~, accessConfig.accessEntries[].kubernetesGroups: ~",
        "iamIdentityMappings[].groups: [viewers]",
        "identityProviders[].clientID: other",
    ]
);

plans!(
    access_is_taken_away_only_with_prune,
    FULL,
    [
        "accessConfig.accessEntries: [], iamIdentityMappings: [], identityProviders: []",
        "--prune accessConfig.accessEntries: []",
        "--prune iamIdentityMappings: []",
        "--prune identityProviders: []",
    ]
);

plans!(
    a_cluster_moves_to_access_entries,
    AWS_AUTH,
    [
        "accessConfig.authenticationMode: API_AND_CONFIG_MAP",
        "accessConfig: {authenticationMode: API}, iamIdentityMappings: ~",
        format!(
            "accessConfig: {{authenticationMode: API, accessEntries: [{{principalARN: 'IAM:user/sandbox', {ADMIN}}}]}}, iamIdentityMappings: ~"
        ),
        format!(
            "accessConfig: {{authenticationMode: API, accessEntries: [{{principalARN: 'IAM:user/sandbox', {ADMIN}}}]}}, iamIdentityMappings: ~, nodeGroups: ~"
        ),
        "accessConfig: {accessEntries: [{principalARN: 'IAM:role/b'}]}",
    ]
);

plans!(
    ending_aws_auth_names_whom_it_shuts_out,
    FULL,
    [
        "accessConfig.authenticationMode: API, iamIdentityMappings: ~",
        format!(
            "accessConfig.authenticationMode: API, iamIdentityMappings: ~, accessConfig.accessEntries[1]: {{principalARN: 'IAM:role/a', {ADMIN}}}"
        ),
    ]
);

#[test]
fn a_declared_row_that_nodes_join_by_is_not_given_to_someone_else() {
    AWS_AUTH
        .edit("iamIdentityMappings[1].username: ci, iamIdentityMappings[1].groups: [viewers]")
        .refuses("nodes join the cluster through its present row");
}

plans!(a_row_that_nodes_join_by_is_not_pruned, AWS_AUTH, ["--prune iamIdentityMappings: []"]);
