//! What a plan looks up and counts before the first write: names, quotas, addresses and pods.

use serde_json::json;

use super::rolling::{BIGGER_DISKS, hold_every_node};
use super::self_managed::OWN;
use super::{HEAD, WEB, live};
use crate::support::{Cloud, Ran};

const IAM: &str = "arn:aws:iam::123456789012";

#[track_caller]
pub fn stops(cloud: &Cloud, code: i32) -> Ran {
    cloud.without_writes(|| cloud.apply().exits(code))
}

fn make_role(cloud: &Cloud, name: &str) {
    let trust = r#"{"Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "ec2.amazonaws.com"}}]}"#;
    cloud.query("iam", "CreateRole", &[("RoleName", name), ("AssumeRolePolicyDocument", trust)]);
}

fn quota(cloud: &Cloud, code: &str, value: usize) {
    cloud.fault(json!({"kind": "quota", "code": code, "value": value}));
}

#[test]
fn every_wrong_name_is_shown_at_once_with_its_line_and_the_nearest_that_exists() {
    let cloud = Cloud::with(&format!(
        "{HEAD}secretsEncryption: {{keyARN: 'arn:aws:kms:us-west-2:123456789012:key/11111111-2222-3333-4444-555555555555'}}
addons: [{{name: coredns, configurationValues: 'replicaCont: 3'}}]
accessConfig:
  accessEntries:
    - principalARN: {IAM}:role/deployr
      accessPolicies: [{{policyARN: 'arn:aws:eks::aws:cluster-access-policy/AmazonEKSVewPolicy', accessScope: {{type: cluster}}}}]
iam:
  withOIDC: true
  serviceAccounts:
    - {{metadata: {{name: a}}, attachPolicyARNs: ['arn:aws:iam::aws:policy/AmazonS3ReadOnlyAcess']}}
    - {{metadata: {{name: b}}, roleName: deployer, wellKnownPolicies: {{externalDNS: true}}}}
fargateProfiles: [{{name: jobs, selectors: [{{namespace: jobs}}], podExecutionRoleARN: '{IAM}:role/nodes'}}]
"
    ));
    make_role(&cloud, "deployer");
    make_role(&cloud, "nodes");
    let errors = cloud.run("plan -f it.yaml -o json").exits(1).json()["errors"].take();
    let lines = errors.as_array().unwrap().iter().map(|it| it["line"].as_u64().unwrap());
    let mut lines: Vec<_> = lines.collect();
    lines.sort_unstable();
    assert_eq!(lines, [6, 7, 10, 11, 15, 16, 17], "{errors:#}");
    stops(&cloud, 1)
        .says("there is no KMS key")
        .says("Did you mean `replicaCount`?")
        .says(&format!("Did you mean `{IAM}:role/deployer`?"))
        .says("cluster-access-policy/AmazonEKSViewPolicy`?")
        .says("Did you mean `arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess`?")
        .says("IAM has a role named `deployer` already")
        .says("does not trust eks-fargate-pods.amazonaws.com");
}

#[test]
fn a_mistyped_instance_type_or_addon_has_the_nearest_name() {
    for (body, near) in [
        ("managedNodeGroups: [{name: a, instanceType: m5.larg}]", "m5.large"),
        ("addons: [{name: aws-ebs-csi-drivr}]", "aws-ebs-csi-driver"),
    ] {
        stops(&Cloud::with(&format!("{HEAD}{body}")), 1).says(&format!("Did you mean `{near}`?"));
    }
}

#[test]
fn a_quota_that_would_be_passed_is_refused_with_its_numbers_and_the_way_to_raise_it() {
    let cloud = Cloud::with(&format!("{HEAD}{WEB}"));
    for code in ["L-F678F1CE", "L-A4707A72", "L-0263D0A3", "L-FE5A380F", "L-1194D53C"] {
        quota(&cloud, code, 0);
    }
    quota(&cloud, "L-1216C47A", 3);
    stops(&cloud, 3)
        .says("the quota of VPCs in us-west-2 is 0: 0 in use, and this needs 1 more")
        .says("--service-code vpc --quota-code L-F678F1CE --desired-value 1")
        .says("the quota of internet gateways")
        .says("the quota of Elastic IPs")
        .says("the quota of NAT gateways")
        .says("the quota of EKS clusters")
        .says("instances in us-west-2 is 3: 0 in use, and this needs 4 more");

    cloud.heal();
    quota(&cloud, "L-1216C47A", 4);
    cloud.converges();
    cloud.append("it.yaml", BIGGER_DISKS);
    stops(&cloud, 3).says("is 4: 4 in use").says("only while nodes are replaced");
}

#[test]
fn clusters_that_fit_one_by_one_are_counted_together() {
    let cloud = Cloud::with(&format!("{HEAD}---\n{}", HEAD.replace("shop", "other")));
    quota(&cloud, "L-F678F1CE", 1);
    stops(&cloud, 3).says("other clusters in these files need 1");
}

#[test]
fn more_nodes_than_their_subnets_have_addresses_are_refused() {
    let body = "vpc: {cidr: 10.0.0.0/24}\nmanagedNodeGroups: [{name: a, desiredCapacity: 100}]";
    let cloud = Cloud::with(&format!("{HEAD}{body}"));
    stops(&cloud, 3).says("100 nodes would start in").says("free addresses in all");
}

#[test]
fn a_check_that_is_denied_is_a_notice_and_stops_nothing() {
    let account = "iam: {withOIDC: true, serviceAccounts: [{metadata: {name: a}, attachPolicyARNs: ['arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess']}]}";
    let cloud = Cloud::with(&format!("{HEAD}{account}"));
    for action in ["GetPolicy", "*ServiceQuota"] {
        cloud.fault(json!({"kind": "call", "action": action, "effect": "accessDenied"}));
    }
    cloud
        .converges()
        .says("the policies that it names were not looked up")
        .says("the quotas of networks were not looked up");
}

#[test]
fn a_roll_says_how_many_pods_it_evicts_and_which_budget_would_hold_it() {
    for group in [WEB, OWN] {
        let cloud = live(group);
        hold_every_node(&cloud);
        cloud.append("it.yaml", BIGGER_DISKS);
        cloud
            .run("plan -f it.yaml")
            .ok()
            .says("pods from 2 nodes")
            .says("allow no eviction now: default/quorum");
    }
}

#[test]
fn a_plan_without_the_kubernetes_api_is_shown_and_only_its_apply_is_refused() {
    let cloud = live(OWN);
    cloud.fault(json!({"kind": "kubernetes"}));
    cloud.append("it.yaml", BIGGER_DISKS);
    cloud.run("plan -f it.yaml").ok().says("cannot be applied from here");
    stops(&cloud, 3).says("the Kubernetes API cannot be reached");
}

#[test]
fn an_unchanged_cluster_of_ten_groups_plans_in_few_calls_and_with_no_lookup() {
    let groups: String =
        (0..10).map(|n| format!("- {{name: g{n}, desiredCapacity: 1}}\n")).collect();
    let policy = "attachPolicyARNs: ['arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess']";
    let accounts: String =
        (0..5).map(|n| format!("  - {{metadata: {{name: a{n}}}, {policy}}}\n")).collect();
    let cloud = live(&format!(
        "managedNodeGroups:\n{groups}iam:\n  withOIDC: true\n  serviceAccounts:\n{accounts}\
         addons: [{{name: vpc-cni}}, {{name: coredns}}, {{name: kube-proxy}}, {{name: metrics-server}}]"
    ));
    cloud.forget_calls();
    cloud.run("plan -f it.yaml").ok().says("No changes.");
    let mut calls: Vec<_> = cloud.calls().iter().map(|it| it["action"].to_string()).collect();
    calls.sort();
    // A thousand other stacks in the account take ten more pages, which makes 80.
    assert!(calls.len() <= 70, "{}: {}", calls.len(), calls.join(" "));
    assert!(!calls.iter().any(|it| it.contains("Quota") || it == "\"GetPolicy\""), "{calls:?}");
    println!("{} calls", calls.len());
}
