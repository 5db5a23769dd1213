//! Reading ClusterConfig files.

use std::fs::{self, File};

use serde_json::{Value, json};

use super::{HEAD, WEB};
use crate::support::{Cloud, Home, Server, data};

fn faults(file: &str) -> Vec<String> {
    let home = Home::offline();
    home.write("it.yaml", file);
    let errors = home.run("validate -f it.yaml -o json").json()["errors"].clone();
    errors
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{}: {}", it["line"], it["message"].as_str().unwrap()))
        .collect()
}

#[test]
fn all_faults_are_shown_at_once_with_line_and_suggestion() {
    let home = Home::offline();
    let groups = "managedNodeGroups:\n  - name: web\n    instancetype: m5.large\n    volumeSize: 80GB\n    minSize: 3\n    maxSize: 1\n";
    home.write("it.yaml", format!("{HEAD}iam: {{withOIDC: true}}\n{groups}"));
    insta::assert_snapshot!(home.run("validate -f it.yaml").exits(1).stderr);
}

#[test]
fn each_check_of_a_group_points_at_its_field() {
    for (field, message) in [
        (
            "instanceTypes: [m5.large, m6g.large]",
            "`m6g.large` has another architecture than the types before it",
        ),
        (
            "instanceType: g4dn.xlarge",
            "accelerated types such as `g4dn.xlarge` are not supported yet",
        ),
        ("instanceType: M5.Large", "`M5.Large` is not an instance type"),
        ("amiFamily: Ubuntu2404", "the amiFamily `Ubuntu2404` is not supported yet"),
        ("amiFamily: Botlerocket", "`Botlerocket` is not an amiFamily"),
        (
            "bottlerocket: {enableAdminContainer: true}",
            "`bottlerocket` is set for a group of another family",
        ),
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
        ("updateConfig: {}", "EKS would refuse this `updateConfig`"),
    ] {
        assert_eq!(
            faults(&format!("{HEAD}managedNodeGroups:\n  - name: web\n    {field}\n")),
            [format!("8: {message}")]
        );
    }
}

#[test]
fn a_private_key_given_by_mistake_is_not_echoed() {
    let home = Home::offline();
    home.write(
        "it.yaml",
        format!("{HEAD}{WEB}    ssh: {{publicKey: '-----BEGIN PRIVATE KEY----- c2VjcmV0'}}\n"),
    );
    home.run("validate -f it.yaml").exits(1).says("this is a private key").never_says("c2VjcmV0");
}

#[test]
fn every_field_of_eksctls_schema_is_known_by_name() {
    let Some(schema) = data("eksctl/schema.json") else { return };
    let schema: Value = serde_json::from_str(&fs::read_to_string(schema).unwrap()).unwrap();
    let all = |name: &str| -> Value {
        schema["definitions"][name]["properties"]
            .as_object()
            .unwrap()
            .keys()
            .map(|key| (key.as_str(), Value::Null))
            .collect()
    };
    let with = |mut object: Value, more: Value| {
        object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        object
    };
    let group = with(
        all("ManagedNodeGroup"),
        json!({"name": "web", "ssh": all("NodeGroupSSH"), "iam": all("NodeGroupIAM")}),
    );
    let config = with(
        all("ClusterConfig"),
        json!({
            "apiVersion": "eksctl.io/v1alpha5",
            "kind": "ClusterConfig",
            "metadata": with(all("ClusterMeta"), json!({"name": "shop", "region": "us-west-2"})),
            "vpc": all("ClusterVPC"),
            "cloudWatch": {"clusterLogging": all("ClusterCloudWatchLogging")},
            "managedNodeGroups": [group],
        }),
    );
    assert_eq!(faults(&format!("{config:#}")), [""; 0]);
}

#[test]
fn eksctls_other_examples_are_valid_or_refused_by_name() {
    let Some(examples) = data("eksctl/examples") else { return };
    for path in fs::read_dir(examples).unwrap().map(|entry| entry.unwrap().path()) {
        let faults = faults(&fs::read_to_string(&path).unwrap());
        assert!(
            faults.is_empty() || faults.iter().any(|fault| fault.contains("not supported yet")),
            "{path:?}: {faults:?}"
        );
        assert!(
            faults.iter().all(|fault| !fault.starts_with("null") && !fault.contains("unknown")),
            "{path:?}: {faults:?}"
        );
    }
}

#[test]
fn one_cluster_split_over_a_folder_stdin_or_windows_files_plans_the_same() {
    let cloud = Cloud::with(&format!("{HEAD}  version: 1.35\n{WEB}  - name: batch\n"));
    let expected = cloud.run("plan -f it.yaml").ok().stdout;

    cloud.write("split/a.yaml", format!("{HEAD}{WEB}"));
    cloud.write(
        "split/b.yml",
        format!("---\n{HEAD}  version: '1.35'\n---\n{HEAD}managedNodeGroups: [{{name: batch}}]\n"),
    );
    cloud.write("split/unrelated.yaml", "apiVersion: v1\nkind: ConfigMap\n");
    assert_eq!(cloud.run("plan -f split").ok().stdout, expected);
    cloud.write("windows.yaml", format!("\u{feff}{}", cloud.read("it.yaml").replace('\n', "\r\n")));
    assert_eq!(cloud.run("plan -f windows.yaml").ok().stdout, expected);
    let piped =
        Server::start(cloud.keelctl("plan -f -").stdin(File::open(cloud.path("it.yaml")).unwrap()))
            .finish();
    assert_eq!(piped.ok().stdout, expected);

    cloud.write("split/c.yaml", format!("{HEAD}  version: '1.36'\n"));
    cloud.run("plan -f split").exits(1).says("b.yml").says("c.yaml");
}
