//! Parameters from the cluster and from other stacks, and outputs to the cluster.

use serde_json::{Value, json};

use crate::rig::{Rig, SETTING};
use crate::support::eventually;

fn from(source: Value) -> Value {
    json!([{"key": "Value", "valueFrom": source}])
}

/// As docs/controller.md says to.
fn allow_values(rig: &Rig) {
    let binding =
        "cfn-values --clusterrole cfn-values-role --serviceaccount flux-system:cfn-controller";
    rig.cluster.kubectl(&format!("create rolebinding {binding} -n {}", rig.namespace)).ok();
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn a_secret_is_deployed_rotated_and_never_shown() {
    let hidden = SETTING
        .replace("Default: one", "NoEcho: true")
        .replace("Outputs:\n", "Outputs:\n  Url: {Value: !Sub 'db://${Value}'}\n");
    let rig = Rig::new("secrets", SETTING);
    let controller = rig.controller("--log-level=trace");
    rig.call(
        "POST",
        "secrets",
        "",
        json!({"metadata": {"name": "db"}, "stringData": {"password": "s3cr3t-1"}}),
    );
    let rotate = |password| {
        rig.call("PATCH", "secrets", "db", json!({"stringData": {"password": password}}))
    };
    let parameters = from(json!({"secretKeyRef": {"name": "db", "key": "password"}}));
    rig.declare("shop", json!({"interval": "1s", "stackParameters": parameters}));
    rig.says("shop", "ParameterFailed", "forbidden");
    allow_values(&rig);
    rig.says("shop", "ChangeSetFailed", "is not NoEcho");
    let object = rig.ready_at("shop", &rig.commit(&[("template.yaml", &hidden)]));
    assert_eq!(object["status"]["outputs"], json!({"Name": "/shop", "Url": "(hidden)"}));
    assert_eq!(rig.value("shop"), "s3cr3t-1");

    // At rest, even across a restart, the Secret's version tells that nothing is to be done.
    let first_log = controller.interrupt().ok();
    let controller = rig.cloud.without_writes(|| {
        let controller = rig.controller("--log-level=trace");
        eventually("three checks", || (rig.accepted("DescribeStacks").len() >= 4).then_some(()));
        controller
    });
    let reason = "s3cr3t-2 is weaker than s3cr3t-1";
    rig.cloud
        .fault(json!({"kind": "resource", "operation": "update", "reason": reason, "times": 1}));
    rotate("s3cr3t-2");

    eventually("the failure", || {
        rig.flux
            .record()
            .events
            .iter()
            .find(|it| it.to_string().contains("(hidden) is weaker than (hidden)"))
            .cloned()
    });
    eventually("the rotation", || (rig.accepted("ExecuteChangeSet").len() == 2).then_some(()));
    rig.ready("shop");
    assert_eq!(rig.value("shop"), "s3cr3t-2");

    rig.edit("shop", json!({"writeOutputsTo": {"kind": "ConfigMap", "name": "out"}}));
    rig.says("shop", "OutputsFailed", "output Url holds a NoEcho value");
    rig.edit("shop", json!({"writeOutputsTo": {"kind": "Secret", "name": "db"}}));
    rig.says("shop", "OutputsFailed", "something else made it");
    rig.edit("shop", json!({"writeOutputsTo": {"kind": "Secret", "name": "out"}}));
    let object = rig.ready("shop");
    assert_eq!(object["status"]["outputs"], json!({"Name": "(hidden)", "Url": "(hidden)"}));
    assert_eq!(rig.get("secrets", "out")["data"]["Url"], "ZGI6Ly9zM2NyM3QtMg==");
    assert_eq!(rig.get("secrets", "db")["data"].as_object().unwrap().len(), 1);

    let log = controller.interrupt().ok();
    let seen =
        json!([object, rig.get("events", ""), rig.get("configmaps", ""), rig.flux.record().events]);
    assert!(!format!("{seen}{first_log}{log}").contains("s3cr3t"));
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn values_flow_from_a_config_map_through_stacks_into_a_config_map() {
    let echo = SETTING.replace("Name: {Value: !Ref Setting}", "Echo: {Value: !Ref Value}");
    let rig = Rig::new("flow", &echo);
    allow_values(&rig);
    let _controller = rig.controller("--no-cross-namespace-refs --requeue-dependency=1h");
    let output = |stack| from(json!({"stackOutput": {"stackName": stack, "outputKey": "Echo"}}));
    let target = json!({"kind": "ConfigMap", "name": "out"});
    rig.declare("app", json!({"stackParameters": output("base"), "writeOutputsTo": target}));
    rig.says("app", "DependencyNotReady", "parameter Value: stack base does not exist");
    rig.call("POST", "configmaps", "", json!({"metadata": {"name": "in"}, "data": {"other": ""}}));
    rig.declare(
        "base",
        json!({"stackParameters": from(json!({"configMapKeyRef": {"name": "in", "key": "size"}}))}),
    );
    rig.says("base", "ParameterFailed", "ConfigMap in has no key size");
    for size in ["small", "large"] {
        rig.call("PATCH", "configmaps", "in", json!({"data": {"size": size}}));
        rig.reconcile("base");
        eventually(size, || {
            (rig.get("configmaps", "out")["data"] == json!({"Echo": size})).then_some(())
        });
    }
    let owner = &rig.get("configmaps", "out")["metadata"]["ownerReferences"][0];
    assert_eq!(owner["uid"], rig.ready("app")["metadata"]["uid"]);

    rig.cloud.query(
        "cloudformation",
        "CreateStack",
        &[("StackName", "theirs"), ("TemplateBody", &echo)],
    );
    rig.edit("app", json!({"stackParameters": output("theirs")}));
    rig.says("app", "AccessDenied", "belongs to no object of this namespace");
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn a_number_or_a_boolean_needs_no_quotes() {
    let rig = Rig::new("scalars", SETTING);
    let _controller = rig.controller("");
    let entry = |value: Value| json!([{"key": "Value", "value": value}]);
    rig.declare("shop", json!({"stackTags": entry(json!(7))}));
    for (value, text) in
        [(json!(40), "40"), (json!(0.5), "0.5"), (json!(true), "true"), (json!([1, "b"]), "1,b")]
    {
        rig.edit("shop", json!({"stackParameters": entry(value)}));
        rig.ready("shop");
        assert_eq!(rig.value("shop"), text);
    }
    rig.edit("shop", json!({"stackParameters": entry(json!({"a": 1}))}));
    rig.says("shop", "InvalidSpec", "stackParameters[0].value must be text");
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn an_output_built_from_a_secret_in_any_form_reaches_no_status_and_no_config_map() {
    let keys = &SETTING
        .replace("Default: one", "NoEcho: true, Default: s3cr3t")
        .replace("Outputs:\n", "Outputs:\n  Login: {Value: {'Fn::Base64': !Ref Value}}\n");
    let echo = SETTING.replace("Name: {Value: !Ref Setting}", "Echo: {Value: !Ref Value}");
    let rig = Rig::new("derived", keys);
    rig.commit(&[("template.yaml", keys), ("echo.yaml", &echo)]);
    allow_values(&rig);
    let controller = rig.controller("--log-level=trace");
    rig.declare("keys", json!({}));
    let login = from(json!({"stackOutput": {"stackName": "keys", "outputKey": "Login"}}));
    rig.declare("app", json!({"templatePath": "echo.yaml", "stackParameters": login}));
    let objects = ["keys", "app"].map(|name| rig.ready(name));
    assert_eq!(objects[0]["status"]["outputs"], json!({"Login": "(hidden)", "Name": "/keys"}));
    assert_eq!(objects[1]["status"]["outputs"], json!({"Echo": "(hidden)"}));

    rig.edit("keys", json!({"writeOutputsTo": {"kind": "ConfigMap", "name": "out"}}));
    rig.says("keys", "OutputsFailed", "output Login holds");
    let log = controller.interrupt().ok();
    let seen = json!([objects, rig.get("events", ""), rig.get("configmaps", "")]);
    assert!(!format!("{seen}{log}").contains(rig.value("app").as_str().unwrap()));
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn a_stack_is_not_deleted_while_another_object_takes_its_output() {
    let rig = Rig::new("readers", SETTING);
    let _controller = rig.controller("--requeue-dependency=1s");
    let name = from(json!({"stackOutput": {"stackName": "base", "outputKey": "Name"}}));
    rig.declare("base", json!({"destroyStackOnDeletion": true}));
    rig.declare("app", json!({"stackParameters": name}));
    rig.ready("app");
    rig.cloud.without_writes(|| {
        rig.delete("base");
        rig.says("base", "DependencyNotReady", "once readers/app no longer uses it");
    });
    rig.set_value("app", "own");
    rig.until_gone("base");
    assert_eq!(rig.accepted("DeleteStack").len(), 1);
}
