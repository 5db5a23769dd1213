//! The controller and the command line read a manifest alike, and do the same with it.

use serde_json::{Value, json};

use crate::rig::{Rig, SETTING, STACKS, condition};
use crate::support::eventually;

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn validate_takes_what_the_api_server_takes_and_no_more() {
    let rig = Rig::new("schemas", SETTING);
    rig.cloud.write("template.yaml", SETTING);
    let manifest = "apiVersion: cloudformation.contrib.fluxcd.io/v1alpha1
kind: CloudFormationStack
metadata: {name: shop, namespace: schemas}
spec:
  sourceRef: {kind: GitRepository, name: repo}
  suspend: false
  stackParameters: [{key: Value, value: [1, b]}]
  stackTags: [{key: team, value: 7}]
  imports: [{logicalId: Setting, identifier: {Name: x}}]
  driftDetection: {mode: repair}
  rollbackMonitoringMinutes: 5
";
    for (old, new) in [
        ("false", "no"),
        ("false", "'false'"),
        ("name: shop", "name: Shop"),
        ("name: shop", "name: shop, label: x"),
        ("name: shop", "name: shop, labels: {tier: 1}"),
        ("name: shop", "name: shop, labels: {tier: a b}"),
        ("name: repo", "name: 2026"),
        ("GitRepository", "gitrepository"),
        ("key: team", "key: on"),
        ("Name: x", "Name: 7"),
        ("repair", "Repair"),
        ("Minutes: 5", "Minutes: '5'"),
    ] {
        rig.cloud.write("it.yaml", manifest.replace(old, new));
        let path = rig.cloud.path("it.yaml");
        let theirs = rig.cluster.kubectl(&format!("create --dry-run=server -f {}", path.display()));
        let ours = rig.cloud.run("validate -f it.yaml --source-root .");
        assert_eq!(
            (ours.code == 0, theirs.code == 0),
            (new == "no", new == "no"),
            "{new}\n{ours}\n{theirs}"
        );
    }
    rig.cloud.write("it.yaml", manifest.replace("[1, b]", "'${ssm./x}'"));
    rig.cloud
        .run("validate -f it.yaml --source-root .")
        .exits(1)
        .says("does not fill in ${ssm./x}");
    let _controller = rig.controller("");
    rig.declare("shop", json!({"stackParameters": [{"key": "Value", "value": "a-${var.size}"}]}));
    rig.says("shop", "InvalidSpec", "does not fill in ${var.size}");
    rig.set_value("shop", "a-$${var.size}");
    rig.ready("shop");
    assert_eq!(rig.value("shop"), "a-${var.size}");
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn it_packages_imports_and_moves_so_that_the_command_line_finds_nothing_to_do() {
    let template = "Parameters: {Name: {Type: String}}
Resources:
  Assets: {Type: AWS::S3::Bucket, Properties: {BucketName: !Ref Name}}
  Inner: {Type: AWS::CloudFormation::Stack, Properties: {TemplateURL: a/inner.yaml}}
";
    let inner =
        "Resources: {Layer: {Type: AWS::Lambda::LayerVersion, Properties: {Content: ../lib}}}";
    let rig = Rig::new("packages", SETTING);
    let commit = |template: &str, inner: &str, code: &str| {
        let policy = r#"{"Statement": {"Effect": "Allow", "Action": "Update:*", "Principal": "*", "Resource": "*"}}"#;
        let files = [
            ("template.yaml", template),
            ("a/inner.yaml", inner),
            ("lib/x.py", code),
            ("p.env", "Name=assets"),
            ("policy.json", policy),
        ];
        files.iter().for_each(|(name, text)| rig.cloud.write(name, text));
        rig.commit(&files)
    };
    let agrees = |object: Value| {
        let metadata = json!({"name": "shop", "namespace": "packages"});
        let manifest = json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata, "spec": object["spec"]});
        rig.cloud.write("it.yaml", manifest.to_string());
        rig.cloud.run("plan -f it.yaml --source-root . --detailed-exitcode").ok();
    };
    rig.cloud.bucket("assets");
    let revision = commit(template, inner, "1");
    let _controller = rig.controller("");
    let imports = json!([{"logicalId": "Assets", "identifier": {"BucketName": "assets"}}]);
    rig.declare("shop", json!({"parameterFiles": ["p.env"], "imports": imports}));
    agrees(rig.ready_at("shop", &revision));
    agrees(rig.ready_at("shop", &commit(template, inner, "2")));
    assert!(rig.cloud.ids("Lambda::LayerVersion")[0].ends_with(":2"));

    let template = &template.replace("Assets", "Files");
    let revision = commit(template, inner, "2");
    rig.says("shop", "UnexpectedStatus", "moved: [{from: Assets, to: Files}]");
    rig.edit(
        "shop",
        json!({"moved": [{"from": "Assets", "to": "Files"}], "stackPolicyPath": "policy.json"}),
    );
    agrees(rig.ready_at("shop", &revision));
    assert_eq!(rig.cloud.stack("shop")["Resources"]["Files"], "assets");

    for path in ["../../lib", rig.cloud.path("lib").to_str().unwrap()] {
        commit(template, &inner.replace("../lib", path), "2");
        rig.says("shop", "ChangeSetFailed", &format!("the path `{path}` is outside the source"));
    }
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn in_repair_mode_it_puts_drift_back() {
    let rig = Rig::new("repairs", SETTING);
    let _controller = rig.controller("");
    rig.declare("shop", json!({}));
    rig.ready("shop");
    rig.cloud.ssm(
        "PutParameter",
        json!({"Name": "/shop", "Type": "String", "Value": "theirs", "Overwrite": true}),
    );
    rig.edit("shop", json!({"driftDetection": {"mode": "repair"}}));
    eventually("the repair", || (rig.value("shop") == "one").then_some(()));
    rig.until("shop", |it| condition(it, "Drifted")["reason"] == "NoDrift");
    assert_eq!(condition(&rig.get(STACKS, "shop"), "Ready")["status"], "True");
}
