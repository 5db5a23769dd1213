//! Adding, editing, replacing and removing node groups. `fields` has each field by itself.

use crate::clouds::{AWS_AUTH, BOTH_KINDS, FULL, PLAIN, TUNED};
use crate::support::{KEY, WEB};

plans!(
    a_group_is_added,
    PLAIN,
    [
        "managedNodeGroups[1]: {name: more, privateNetworking: true, availabilityZones: [us-west-2b]}",
        "nodeGroups: [{name: own}]",
        "nodeGroups: [{name: own, iam: {instanceRoleARN: 'IAM:role/nodes', instanceProfileARN: 'IAM:instance-profile/nodes'}}]",
        "nodeGroups: [{name: hpc, instanceType: p4d.24xlarge, efaEnabled: true, privateNetworking: true}]",
    ]
);

plans!(
    each_family_and_processor_of_a_managed_group,
    PLAIN,
    [
        "managedNodeGroups[1]: {name: new, instanceType: m7g.large}",
        "managedNodeGroups[1]: {name: new, instanceType: g5.xlarge}",
        "managedNodeGroups[1]: {name: new, instanceType: inf2.xlarge}",
        "managedNodeGroups[1]: {name: new, amiFamily: Bottlerocket}",
        "managedNodeGroups[1]: {name: new, amiFamily: Ubuntu2404}",
        "managedNodeGroups[1]: {name: new, amiFamily: WindowsServer2022CoreContainer}",
    ]
);

plans!(
    each_family_and_processor_of_a_self_managed_group,
    PLAIN,
    [
        "nodeGroups: [{name: new, instanceType: m7g.large}]",
        "nodeGroups: [{name: new, instanceType: g5.xlarge}]",
        "nodeGroups: [{name: new, amiFamily: Bottlerocket}]",
        "nodeGroups: [{name: new, amiFamily: Ubuntu2404}]",
        "nodeGroups: [{name: new, amiFamily: WindowsServer2022CoreContainer}]",
    ]
);

plans!(
    a_managed_group_is_resized,
    TUNED,
    [
        "managedNodeGroups[].desiredCapacity: 1",
        "managedNodeGroups[].desiredCapacity: ~, managedNodeGroups[].maxSize: 2",
        "managedNodeGroups[].desiredCapacity: ~, managedNodeGroups[].minSize: 4",
        "managedNodeGroups[].desiredCapacity: 4, managedNodeGroups[].volumeSize: 200",
    ]
);

plans!(
    a_self_managed_group_is_resized,
    TUNED,
    [
        "nodeGroups[].desiredCapacity: 1",
        "nodeGroups[].desiredCapacity: 0, nodeGroups[].minSize: 0",
        "nodeGroups[].desiredCapacity: 5, nodeGroups[].maxSize: 5",
        "nodeGroups[].desiredCapacity: 1, nodeGroups[].volumeSize: 200",
    ]
);

#[test]
fn handing_the_size_to_the_autoscaler_moves_no_node() {
    for list in ["managedNodeGroups", "nodeGroups"] {
        assert_eq!(TUNED.edit(&format!("{list}[].desiredCapacity: ~")).actions(), [""; 0]);
    }
}

plans!(
    fields_are_dropped_from_a_managed_group,
    TUNED,
    [
        "managedNodeGroups[].labels: ~, managedNodeGroups[].taints: ~, managedNodeGroups[].updateConfig: ~",
        "managedNodeGroups[].nodeRepairConfig: ~",
        "managedNodeGroups[].propagateASGTags: ~",
        "managedNodeGroups[].tags: ~",
        "managedNodeGroups[].ssh: ~",
        "managedNodeGroups[].iam: ~",
        "managedNodeGroups[].additionalVolumes: ~, managedNodeGroups[].volumeEncrypted: ~",
        "managedNodeGroups[].preBootstrapCommands: ~, managedNodeGroups[].maxPodsPerNode: ~",
        "managedNodeGroups[].spot: ~",
        "managedNodeGroups[1].bottlerocket: ~",
    ]
);

plans!(
    fields_are_dropped_from_a_self_managed_group,
    TUNED,
    [
        "nodeGroups[].labels: ~",
        "nodeGroups[].kubeletExtraConfig: ~, nodeGroups[].cpuCredits: ~",
        "nodeGroups[].maxInstanceLifetime: ~, nodeGroups[].asgSuspendProcesses: ~, nodeGroups[].asgMetricsCollection: ~",
        "nodeGroups[].iam.withAddonPolicies: ~",
        "nodeGroups[].iam.instanceRoleName: ~",
        "nodeGroups[1].instancesDistribution: ~",
    ]
);

plans!(
    machines_change,
    TUNED,
    [
        "managedNodeGroups[].instanceTypes: [m5.large, c5.large]",
        "managedNodeGroups[1].instanceSelector.allow: '^c6i'",
        "managedNodeGroups[1].bottlerocket.settings.motd: other",
        "nodeGroups[1].instancesDistribution.instanceTypes: [m5.large, m6i.large]",
        "nodeGroups[].instanceType: t4g.large",
        "nodeGroups[].privateNetworking: true",
    ]
);

plans!(
    an_ssh_key_is_changed,
    TUNED,
    [format!("managedNodeGroups[].ssh.publicKey: {}", KEY.replace("Hh8g", "Hh8h"))]
);

plans!(
    several_groups_roll_one_at_a_time,
    TUNED,
    [
        "managedNodeGroups[].volumeSize: 200, nodeGroups[].volumeSize: 200, nodeGroups[1].volumeSize: 200",
        "managedNodeGroups[].spot: false, nodeGroups[].volumeSize: 200",
        "--update-ami",
    ]
);

plans!(
    a_group_that_is_left_out_goes_only_with_prune,
    TUNED,
    [
        "managedNodeGroups: []",
        "--prune managedNodeGroups: []",
        "--prune nodeGroups: []",
        "--prune nodeGroups: [], managedNodeGroups: []",
        "--prune nodeGroups[].name: renamed, nodeGroups[].iam: ~",
    ]
);

plans!(
    a_group_changes_its_kind,
    BOTH_KINDS,
    [
        "managedNodeGroups: [], nodeGroups[1]: {name: web}",
        "nodeGroups: [], managedNodeGroups[1]: {name: own}",
    ]
);

plans!(
    aws_auth_follows_the_groups,
    AWS_AUTH,
    [
        "nodeGroups[2].name: more",
        "managedNodeGroups: [{name: web}]",
        "--prune nodeGroups[].name: renamed",
        "nodeGroups[].iam.instanceRoleName: named",
    ]
);

plans!(
    a_group_is_replaced_beside_what_runs_on_it,
    FULL,
    ["managedNodeGroups[].instanceType: m6i.large", "--prune managedNodeGroups[].name: renamed",]
);

plans!(
    edits_that_would_break_the_cluster_are_losses,
    PLAIN,
    [
        "managedNodeGroups[].taints: {a: 'b:NoExecute'}",
        "--prune managedNodeGroups: [{name: renamed, minSize: 0, maxSize: 9}]",
        "managedNodeGroups[].iam.attachPolicyARNs: [AWS/AmazonS3ReadOnlyAccess]",
        "vpc.nat.gateway: Disable, managedNodeGroups[].privateNetworking: true",
    ]
);

#[test]
fn the_plan_says_where_aws_removes_nodes_with_no_drain() {
    let outcome = BOTH_KINDS.edit("nodeGroups[].maxInstanceLifetime: 86400");
    outcome.ok().says("reach the lifetime, with no drain");
}

#[test]
fn no_text_of_a_script_or_a_setting_is_shown() {
    for field in [
        "preBootstrapCommands: ['export TOKEN=hunter2']",
        "amiFamily: Bottlerocket\n    bottlerocket: {settings: {motd: hunter2}}",
    ] {
        PLAIN.plan(&format!("{WEB}    {field}")).ok().says("(hidden)").never_says("hunter2");
    }
}
