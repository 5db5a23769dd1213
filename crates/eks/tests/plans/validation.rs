//! Errors and warnings that need no cloud.

use crate::support::validate;

/// Each error, after its line.
fn errors(body: &str) -> Vec<String> {
    let problems = validate(body).problems;
    let errors = problems.iter().filter(|problem| !problem.is_warning());
    let line = |it: &keelctl_manifest::Problem| it.location().map_or(0, |place| place.line());
    errors.map(|error| format!("{}: {}", line(error), error.message())).collect()
}

#[test]
fn each_check_of_a_group_points_at_its_field() {
    for (field, message) in [
        (
            "instanceTypes: [m5.large, m6g.large]",
            "`m6g.large` has another architecture than the types before it",
        ),
        ("instanceType: M5.Large", "`M5.Large` is not an instance type"),
        ("amiFamily: Botlerocket", "`Botlerocket` is not an amiFamily"),
        ("maxSize: 0", "maxSize cannot be 0"),
        ("volumeSize: 5", "volumeSize 5 is out of range"),
        ("volumeType: sc1", "EC2 cannot boot from this volumeType"),
        ("tags: {a: x, A: y}", "the tag `a` differs from another only in letter case"),
        ("volumeThroughput: 5", "volumeThroughput 5 is out of range"),
        ("volumeKmsKeyID: abc", "a key is given for a volume that is not encrypted"),
        ("availabilityZones: [us-east-1a]", "`us-east-1a` is not a zone of us-west-2"),
        (
            "labels: {node-role.kubernetes.io/worker: ''}",
            "the label `node-role.kubernetes.io/worker` is reserved",
        ),
        ("labels: {a: not valid}", "`not valid` cannot be a label's value"),
        ("taints: {a: b}", "the taint `a` has no effect"),
        (
            "tags: {alpha.eksctl.io/cluster-name: other}",
            "the tag `alpha.eksctl.io/cluster-name` is reserved",
        ),
        (
            "iam: {attachPolicyARNs: [AdministratorAccess]}",
            "`AdministratorAccess` is not a policy's ARN",
        ),
        ("ssh: {publicKeyName: a, publicKeyPath: b}", "more than one key is given"),
        ("updateConfig: {}", "this `updateConfig` is not valid"),
    ] {
        let body = format!("managedNodeGroups:\n  - name: web\n    {field}");
        assert_eq!(errors(&body), [format!("8: {message}")]);
    }
}

#[test]
fn each_error_beside_the_groups_is_named_with_its_place() {
    let account =
        |more: &str| format!("iam: {{serviceAccounts: [{{metadata: {{name: a}}, {more}}}]}}");
    let entry = |more: &str| {
        format!("accessConfig: {{accessEntries: [{{principalARN: 'IAM:role/a', {more}}}]}}")
    };
    let policy = |resource: &str| {
        format!(
            "attachPolicy: {{Statement: [{{Effect: Allow, Action: a, Resource: '{resource}'}}]}}"
        )
    };
    let cases = [
        (account(""), "has no role and no policy"),
        (account("attachPolicyARNs: [AmazonS3FullAccess]"), "is not the ARN of an IAM policy"),
        (account(&policy("${aws:userid}/${BUCKET}")), "unfilled placeholder `${BUCKET}`"),
        (account("attachPolicy: {Version: 2012-10-17}"), "has no statement"),
        (
            "iam: {serviceAccounts: [{metadata: {name: b-c, namespace: a}, attachPolicyARNs: [AWS/x]}, {metadata: {name: c, namespace: a-b}, attachPolicyARNs: [AWS/x]}]}".to_owned(),
            "would share the stack eksctl-shop-addon-iamserviceaccount-a-b-c",
        ),
        (entry("kubernetesGroups: ['system:masters']"), "AmazonEKSClusterAdminPolicy"),
        (entry("type: EC2_LINUX, kubernetesUsername: x"), "has no effect on an entry for nodes"),
        (entry("accessPolicies: [{policyARN: EKS/ViewPolicy, accessScope: {type: namespace}}]"), "has no namespaces"),
        ("iamIdentityMappings: [{arn: 'IAM:role/a', username: '{{ user }}'}]".to_owned(), "unfilled placeholder `{{ user }}`"),
        ("iamIdentityMappings: [{account: 123456789012, username: a}]".to_owned(), "has no effect beside `account`"),
        ("addons: [{name: coredns}, {name: CoreDNS}]".to_owned(), "`addons[1]` repeats `addons[0]`"),
        ("addons: [{name: coredns, configurationValues: 'a: ['}]".to_owned(), "not a JSON or YAML object"),
        ("addons: [{name: vpc-cni, attachPolicyARNs: [AWS/x], podIdentityAssociations: [{namespace: a, serviceAccountName: b, roleARN: 'IAM:role/a'}]}]".to_owned(), "in two ways"),
        ("fargateProfiles: [{name: a}]".to_owned(), "needs 1 to 5 selectors"),
        ("capabilities: [{name: a, type: ARGOCD}]".to_owned(), "needs `configuration.argocd.awsIdc`"),
        ("karpenter: {version: latest}".to_owned(), "is not a usable Karpenter version"),
    ];
    for (body, error) in cases {
        validate(&body).fails(error).says("it.yaml:6");
    }
    let variables =
        "iamIdentityMappings: [{arn: 'IAM:role/a', username: 'system:node:{{EC2PrivateDNSName}}'}]";
    validate(&format!("{variables}\n{}", account(&policy("${aws:PrincipalTag/team}/${*}")))).ok();
}

#[test]
fn fields_that_cannot_work_together_are_errors_and_idle_ones_are_warnings() {
    const HYBRID: &str = "remoteNetworkConfig:\n  remoteNodeNetworks: [{cidrs: [10.80.0.0/24]}]\n";
    let given = "id: vpc-1, subnets: {private: {us-west-2a: {}}}";
    for (body, is_error, message) in [
        (
            format!("vpc: {{{given}}}\nlocalZones: [us-west-2-lax-1a]"),
            true,
            "`localZones` cannot go with a VPC of yours",
        ),
        (
            format!("vpc: {{{given}, nat: {{gateway: Single}}}}"),
            false,
            "`vpc.nat` has no effect in a VPC of yours",
        ),
        (
            "vpc: {securityGroup: sg-1, extraCIDRs: [10.0.0.0/8]}".into(),
            false,
            "keelctl adds no rule",
        ),
        ("vpc: {publicAccessCIDRs: [10.0.0.0/8]}".into(), true, "is a private range"),
        (
            "vpc: {subnets: {private: {us-west-2a: {cidr: 10.0.0.0/24}}}}".into(),
            true,
            "cannot be a subnet of 192.168.0.0/16",
        ),
        (
            "kubernetesNetworkConfig: {ipFamily: IPv6}\nvpc: {nat: {gateway: Single}}".into(),
            true,
            "cannot go with an IPv6 cluster",
        ),
        (
            "kubernetesNetworkConfig: {serviceIPv4CIDR: 8.8.0.0/16}".into(),
            true,
            "EKS cannot give Services 8.8.0.0/16",
        ),
        (format!("{HYBRID}  iam: {{provider: ira}}"), true, "needs a CA certificate"),
        (
            format!("{HYBRID}  remotePodNetworks: [{{cidrs: [10.80.0.0/16]}}]"),
            true,
            "10.80.0.0/16 overlaps 10.80.0.0/24",
        ),
        (
            "secretsEncryption: {keyARN: 'arn:aws:kms:eu-west-1:111122223333:key/k'}".into(),
            true,
            "this key is in eu-west-1",
        ),
        (
            "cloudWatch: {clusterLogging: {enableTypes: [api], logRetentionInDays: 2}}".into(),
            true,
            "cannot keep logs for 2 days",
        ),
        ("autoModeConfig: {nodePools: [system]}".into(), true, "cannot go with Auto Mode off"),
        ("kubeAPIServerConfig: {eventTTL: 1h30m}".into(), true, "not a duration that EKS takes"),
        ("  version: '1.29'".into(), false, "EKS has retired Kubernetes 1.29"),
    ] {
        assert_eq!(validate(&body).says(message).problems.has_errors(), is_error, "{body}");
    }
}

#[test]
fn an_unquoted_version_keeps_its_zero_and_what_is_retired_is_a_warning() {
    validate("  version: 1.30").ok().says("EKS has retired Kubernetes 1.30").never_says("1.3 ");
    let old = "nodeGroups: [{name: a, amiFamily: AmazonLinux2}]";
    validate(old).ok().says("AmazonLinux2 is retired");
}

#[test]
fn a_placeholder_is_named_but_other_programs_variables_are_left_alone() {
    for placeholder in ["${NAME}", "<name>", "{{ name }}"] {
        validate(&format!("nodeGroups:\n- name: a\n  instanceName: x-{placeholder}"))
            .fails(&format!("unfilled placeholder `{placeholder}`"))
            .says("it.yaml:8");
    }
    let others = r#"
iamIdentityMappings:
  - {arn: "arn:aws:iam::123456789012:role/a", username: "admin:{{SessionName}}"}
nodeGroups:
  - name: a
    preBootstrapCommands: ["echo ${HOME} <in >out {{ x }}"]
    iam: {attachPolicy: {Statement: [{Effect: Allow, Action: "s3:*", Resource: "arn:aws:s3:::${aws:username}"}]}}
"#;
    assert_eq!(errors(others), [""; 0]);
}

#[test]
fn a_file_past_a_limit_is_refused_with_that_limit() {
    let aliases = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1));
    for (body, reason) in [
        (format!("#{}", " ".repeat(11 << 20)), "10 MB"),
        (format!("vpc: {}{}", "[".repeat(101), "]".repeat(101)), "100"),
        (format!("a0: &a0 x\n{}", aliases.collect::<String>()), "alias"),
    ] {
        let found = errors(&body);
        assert!(matches!(&found[..], [error] if error.contains(reason)), "{found:?}");
    }
}
