//! What eksctl writes or takes, keelctl takes.

use crate::clouds::NO_CLUSTER;
use crate::dry_run::{PRINTED, PRINTED_GROUP, printed_managed};
use crate::support::{Outcome, validate};

#[test]
fn the_output_of_a_dry_run_plans_as_the_short_file_does_with_no_warning() {
    let own =
        "  containerRuntime: containerd\n  securityGroups: {withLocal: true, withShared: true}\n";
    let no_arns = "nodeRoleARN: 'arn:::::', permissionsBoundaryARN: 'arn:::::'";
    for (printed, short) in [
        (printed_managed("volumeSize: 80"), "managedNodeGroups: [{name: web}]"),
        (printed_managed("spot: true"), "managedNodeGroups: [{name: web, spot: true}]"),
        (format!("nodeGroups:\n{PRINTED_GROUP}{own}"), "nodeGroups: [{name: web}]"),
        (
            format!(
                "autoModeConfig: {{enabled: true, nodePools: [general-purpose, system], {no_arns}}}"
            ),
            "autoModeConfig: {enabled: true}",
        ),
    ] {
        let long = NO_CLUSTER.plan(&format!("{PRINTED}{printed}")).ok();
        assert!(long.problems.is_empty(), "{long}");
        let changes = |outcome: Outcome| outcome.plan.changes().cloned().collect::<Vec<_>>();
        assert_eq!(changes(long), changes(NO_CLUSTER.plan(short).ok()), "{printed}");
    }
}

#[test]
fn what_eksctl_and_aws_take_is_taken_and_what_eksctl_passes_over_is_a_warning() {
    let role = "'arn:aws:iam::123456789012:role/a'";
    let own = |fields: &str| format!("nodeGroups: [{{name: a, {fields}}}]");
    let managed = |fields: &str| format!("managedNodeGroups: [{{name: a, {fields}}}]");
    let account = |fields: &str| {
        format!(
            "iam: {{serviceAccounts: [{{metadata: {{name: a}}, attachRoleARN: {role}, {fields}}}]}}"
        )
    };
    let long_key = format!("{}.example.com/role", "a".repeat(60));
    for (body, warning) in [
        (printed_managed("launchTemplate: {id: lt-0123}"), None),
        ("privateCluster: {enabled: true}\nvpc: {nat: {gateway: Single}}".into(), None),
        ("remoteNetworkConfig: {iam: {provider: SSM}, remoteNodeNetworks: [], remotePodNetworks: []}".into(), None),
        ("  tags: {alpha.eksctl.io/cluster-name: shop}\n  annotations: {a: '{{ b }}'}".into(), None),
        ("upgradePolicy: {supportType: ''}\nx-notes: {a: b}".into(), None),
        (own(&format!("labels: {{{long_key}: a, eks.amazonaws.com/capacityType: SPOT}}")), None),
        (own("labels: {topology.kubernetes.io/zone: a, kubernetes.io/os: linux}"), None),
        (own(&format!("iam: {{instanceRoleARN: {role}}}, tags: {{teams: 'a,b'}}")), None),
        (managed("subnets: [subnet-1, subnet-1], instanceSelector: {memory: ''}"), None),
        (own("labels: {alpha.eksctl.io/nodegroup-name: old}"), Some("always has `a` there")),
        (own("disableIMDSv1: false, disablePodIMDS: true"), Some("needs IMDSv1 off")),
        (managed("bottlerocket: {enableAdminContainer: true}"), Some("of another family")),
        (managed("amiFamily: WindowsServer2022CoreContainer, maxPodsPerNode: 9"), Some("Windows group")),
        (account("roleName: b"), Some("`roleName` has no effect beside `attachRoleARN`")),
        (account("roleOnly: true"), Some("nothing to make")),
        (
            format!("addons: [{{name: vpc-cni, serviceAccountRoleARN: {role}, useDefaultPodIdentityAssociations: true}}]"),
            Some("beside a role or policies"),
        ),
    ] {
        let warnings = validate(&body).ok().problems;
        let named = warnings.iter().map(|it| warning.filter(|part| it.message().contains(part)));
        assert_eq!(Vec::from_iter(named), Vec::from_iter(warning.map(Some)), "{body}: {warnings}");
    }
    for fields in ["labels: {kubernetes.io/os: linux}".into(), format!("labels: {{{long_key}: a}}")]
    {
        validate(&managed(&fields)).fails("label");
    }
}
