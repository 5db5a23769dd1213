//! The recorded clouds that the tests share. Each is in `recordings`, under the name given here.

use std::sync::LazyLock;

use crate::support::{Cloud, WEB};

type Shared = LazyLock<Cloud>;

const THEIR_NETWORK: Option<&str> = Some(include_str!("stacks/their-vpc.yaml"));
const THEIR_THINGS: Option<&str> = Some(include_str!("stacks/their-things.yaml"));
pub const THEIR_ROLES: Option<&str> = Some(include_str!("stacks/their-roles.yaml"));

/// No cluster, and a VPC that one could use.
pub static NO_CLUSTER: Shared =
    LazyLock::new(|| Cloud::without_cluster("no_cluster", THEIR_NETWORK));

/// A cluster with one managed group, and every default.
pub static PLAIN: Shared = LazyLock::new(|| Cloud::live("plain", THEIR_ROLES, WEB));

/// A group of each kind, in a VPC of the user's that has all that a group can refer to.
pub static BOTH_KINDS: Shared = LazyLock::new(|| {
    let body = "
vpc: {subnets: ((Subnets))}
managedNodeGroups: [{name: web, minSize: 1, desiredCapacity: 1, maxSize: 2}]
nodeGroups: [{name: own, minSize: 1, desiredCapacity: 1, maxSize: 2}]";
    Cloud::live("both_kinds", THEIR_THINGS, body)
});

/// Groups with many fields set, on a version that is well behind.
pub static TUNED: Shared =
    LazyLock::new(|| Cloud::live("tuned", None, include_str!("clusters/tuned.yaml")));

/// A control plane with most of its settings on, and no groups.
pub static SETTINGS: Shared = LazyLock::new(|| {
    Cloud::live("settings", THEIR_NETWORK, include_str!("clusters/settings.yaml"))
});

/// One of everything that can be declared beside the control plane and the groups.
pub static FULL: Shared =
    LazyLock::new(|| Cloud::live("full", THEIR_ROLES, include_str!("clusters/full.yaml")));

/// A cluster that admits nodes and people through `aws-auth` alone.
pub static AWS_AUTH: Shared = LazyLock::new(|| {
    let body = "
accessConfig: {authenticationMode: CONFIG_MAP}
nodeGroups:
  - {name: own, desiredCapacity: 1}
  - name: given
    desiredCapacity: 1
    iam: {instanceRoleARN: 'IAM:role/nodes', instanceProfileARN: 'IAM:instance-profile/nodes'}
iamIdentityMappings:
  - {arn: 'IAM:role/a', username: ops, groups: ['system:masters']}
  - arn: 'IAM:role/nodes'
    username: 'system:node:{{EC2PrivateDNSName}}'
    groups: ['system:bootstrappers', 'system:nodes']";
    Cloud::live("aws_auth", THEIR_ROLES, body)
});

/// A cluster with a private endpoint, whose pods all run on Fargate.
pub static FARGATE: Shared = LazyLock::new(|| {
    let body = "
availabilityZones: [us-west-2b, us-west-2a]
vpc: {clusterEndpoints: {publicAccess: false, privateAccess: true}}
fargateProfiles: [{name: all, selectors: [{namespace: kube-system}]}]";
    Cloud::live("fargate", THEIR_ROLES, body)
});
