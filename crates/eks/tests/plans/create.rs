//! Plans for a cluster that does not exist yet.

use crate::clouds::NO_CLUSTER;
use crate::support::{KEY, Snapshot, WEB};

#[test]
fn a_bare_cluster() {
    assert_plans!(Snapshot::from(&NO_CLUSTER.unchanged()));
}

#[test]
fn a_cluster_with_one_of_everything() {
    assert_plans!(Snapshot::from(&NO_CLUSTER.plan(include_str!("clusters/full.yaml")).ok()));
}

#[test]
fn a_control_plane_with_most_settings() {
    assert_plans!(Snapshot::from(&NO_CLUSTER.plan(include_str!("clusters/settings.yaml")).ok()));
}

#[test]
fn groups_with_many_fields() {
    assert_plans!(Snapshot::from(&NO_CLUSTER.plan(include_str!("clusters/tuned.yaml")).ok()));
}

plans!(
    a_first_group_of_each_kind,
    NO_CLUSTER,
    [
        "managedNodeGroups: [{name: web}]",
        "nodeGroups: [{name: own}]",
        "nodeGroups: [{name: own}], accessConfig.authenticationMode: CONFIG_MAP",
        "managedNodeGroups: [{name: web}], iam.withOIDC: true",
        format!("managedNodeGroups: [{{name: web, ssh: {{publicKey: {KEY}}}}}]"),
    ]
);

plans!(
    each_kind_of_network,
    NO_CLUSTER,
    [
        "vpc.nat.gateway: Disable",
        "vpc.nat.gateway: HighlyAvailable, availabilityZones: [us-west-2a, us-west-2b]",
        "privateCluster.enabled: true, managedNodeGroups: [{name: web, privateNetworking: true}]",
        "vpc.clusterEndpoints: {publicAccess: false, privateAccess: true}",
        "kubernetesNetworkConfig.ipFamily: IPv6, iam.withOIDC: true",
        "localZones: [us-west-2-lax-1a]",
        "vpc.subnets.private: {a: {id: ((PrivateA))}, b: {id: ((PrivateB))}}",
        "vpc: {id: ((Vpc)), securityGroup: ((One)), subnets: {public: {a: {id: ((PublicA))}, b: {cidr: 10.20.1.0/24}}}}, nodeGroups: [{name: own}]",
    ]
);

#[test]
fn each_way_of_writing_a_thing_plans_as_the_clean_one_does() {
    for (clean, written) in [
        (
            "nodeGroups: [{name: a, minSize: 1}, {name: b, minSize: 1}]",
            "nodeGroups: # both\n- &a {name: a, minSize: 1}\n# again\n- {<<: *a, name: b}",
        ),
        (
            "nodeGroups: [{name: a}]",
            "vpc:\naddons: ~\nnodeGroups: [{name: a, ssh: null, labels: }]",
        ),
        (
            "nodeGroups: [{name: a, taints: [{key: k, value: v, effect: NoSchedule}]}]",
            "nodeGroups: [{name: a, taints: {k: 'v:NoSchedule'}}]",
        ),
        (
            "nodeGroups: [{name: a, iam: {withAddonPolicies: {awsLoadBalancerController: true}}}]",
            "nodeGroups: [{name: a, iam: {withAddonPolicies: {albIngress: true}}}]",
        ),
        (
            "vpc: {nat: {gateway: HighlyAvailable}}\naccessConfig: {authenticationMode: API}\nnodeGroups: [{name: a, volumeType: gp2, amiFamily: Bottlerocket}]",
            "vpc: {nat: {gateway: highlyavailable}}\naccessConfig: {authenticationMode: api}\nnodeGroups: [{name: a, volumeType: GP2, amiFamily: bottlerocket}]",
        ),
        (
            "nodeGroups: [{name: a, labels: {a: '1.10', b: 'true'}, tags: {c: '007', d: 'no'}}]",
            "nodeGroups: [{name: a, labels: {a: 1.10, b: true}, tags: {c: 007, d: no}}]",
        ),
    ] {
        let shown = |body| NO_CLUSTER.plan(body).ok().to_string();
        assert_eq!(shown(written), shown(clean), "{written}");
    }
}

#[test]
fn what_the_region_lacks_is_reported_with_its_line() {
    let groups = "managedNodeGroups:
  - {name: a, instanceType: m99.large}
  - {name: b, instanceType: c4.large, availabilityZones: [us-west-2d]}
  - {name: c, ssh: {publicKeyName: nobody}}
  - {name: d, ssh: {allow: true}}
  - {name: e, subnets: [subnet-0123]}
";
    let problems = NO_CLUSTER.plan(groups).problems;
    let errors =
        problems.iter().map(|it| format!("{}: {}", it.location().unwrap().line(), it.message()));
    assert_eq!(
        errors.collect::<Vec<_>>(),
        [
            "7: EC2 does not offer m99.large in us-west-2",
            "8: EC2 does not offer all of c4.large in us-west-2d",
            "9: us-west-2 has no key pair named `nobody`",
            "10: cannot use the key in ~/.ssh/id_rsa.pub: No such file or directory (os error 2)",
            "11: the cluster has no public subnet `subnet-0123`",
        ]
    );
}

#[test]
fn what_is_retired_stops_a_create() {
    NO_CLUSTER.plan("  version: 1.30").fails("EKS does not offer Kubernetes 1.30");
    NO_CLUSTER
        .plan("nodeGroups: [{name: a, amiFamily: AmazonLinux2}]")
        .fails("no image for Kubernetes 1.34");
}

#[test]
fn what_the_users_vpc_lacks_is_reported_with_its_line() {
    let two = "subnets: {private: {a: {id: ((PrivateA))}, b: {id: ((PrivateB))}}}";
    for (body, error) in [
        (format!("vpc: {{id: vpc-0123, {two}}}"), "us-west-2 has no VPC vpc-0123"),
        ("vpc: {id: ((Vpc))}".into(), "needs subnets in two zones"),
        (format!("vpc: {{cidr: 10.0.0.0/16, {two}}}"), "has no range 10.0.0.0/16"),
        ("vpc: {id: ((Vpc)), subnets: {private: {us-west-2a: {}}}}".into(), "this could be any of"),
        ("vpc: {subnets: {private: {a: {id: ((PrivateA)), az: us-west-2b}}}}".into(), "is 10.20.2.0/24 in us-west-2a"),
        ("vpc: {subnets: {private: {a: {id: ((PrivateA))}, b: {id: subnet-0123}}}}".into(), "has no such subnet"),
        (format!("vpc: {{securityGroup: sg-0123, {two}}}"), "sg-0123 is not a security group of the cluster's VPC"),
        (format!("vpc: {{{two}}}\nkubernetesNetworkConfig: {{ipFamily: ipv6}}"), "has no IPv6 range"),
        (format!("vpc: {{{two}}}\nkubernetesNetworkConfig: {{serviceIPv4CIDR: 10.20.128.0/20}}"), "which the VPC or a remote network overlaps"),
        ("vpc: {controlPlaneSubnetIDs: [((PrivateA)), ((PrivateB))]}".into(), "The VPC is yet to be made"),
        (
            "privateCluster: {enabled: true}\nvpc: {subnets: {private: {a: {id: ((PrivateA))}, c: {id: ((PrivateC))}}}}".into(),
            "has no route table of its own for the s3 endpoint",
        ),
        ("iam: {serviceRoleARN: 'arn:aws:iam::123456789012:role/none'}".into(), "there is no role"),
        ("localZones: [us-west-2-sea-1a]".into(), "this account cannot use us-west-2-sea-1a"),
        (format!("vpc: {{publicAccessCIDRs: [203.0.113.0/24]}}\n{WEB}"), "nodes could not join"),
    ] {
        NO_CLUSTER.plan(&body).fails(error);
    }
}
