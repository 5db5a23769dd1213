//! An object from its creation to its deletion, and what is seen of it on the way.

use serde_json::{Value, json};

use crate::rig::{Rig, SETTING, STACKS, condition};
use crate::support::{Cloud, Server, eventually};

/// The body of `path` at the address that the log gives for `what`.
fn fetch(controller: &mut Server, what: &str, path: &str) -> String {
    let log = controller.until_it_says("leading").stderr;
    let mut lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let line = lines.find(|line| line["message"] == format!("serving {what}")).unwrap();
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let url = format!("http://{}{path}", line["address"].as_str().unwrap());
    agent.get(url).call().unwrap().body_mut().read_to_string().unwrap()
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn create_update_rest_and_delete_with_events_probes_and_metrics() {
    let rig = Rig::new("lifecycle", SETTING);
    let mut controller = rig.controller(
        "--metrics-addr=127.0.0.1:0 --health-addr=127.0.0.1:0 --stack-tags=env=prod,team=ops",
    );
    rig.cloud.fault(json!({"kind": "hold"}));
    let tags = json!([{"key": "team", "value": "data"}]);
    rig.declare("shop", json!({"destroyStackOnDeletion": true, "stackTags": tags}));
    let object = rig.says("shop", "Progressing", "creating stack shop");
    assert_eq!(condition(&object, "Ready")["status"], "Unknown");
    assert_eq!(condition(&object, "Reconciling")["status"], "True");
    rig.annotate("shop", "event.toolkit.fluxcd.io/summary", "the shop");
    rig.cloud.heal();
    let object = rig.ready("shop");
    assert_eq!(object["status"]["conditions"].as_array().unwrap().len(), 1);
    assert_eq!(object["status"]["outputs"], json!({"Name": "/shop"}));
    assert_eq!(
        object["status"]["lastAppliedChangeSet"],
        object["status"]["lastAttemptedChangeSet"]
    );
    let tags = Cloud::tags(&rig.cloud.stack("shop"));
    assert_eq!([&tags["env"], &tags["team"]], ["prod", "data"]);

    let event = rig.event("Succeeded");
    assert_eq!(event["involvedObject"]["uid"], object["metadata"]["uid"]);
    assert_eq!(event["involvedObject"]["kind"], "CloudFormationStack");
    assert_eq!(
        [&event["severity"], &event["reportingController"]],
        ["info", "cfn-flux-controller"]
    );
    let metadata = json!({"cloudformation.contrib.fluxcd.io/revision": "main@sha1:1", "event.toolkit.fluxcd.io/summary": "the shop"});
    assert_eq!(event["metadata"], metadata);
    eventually("an Event", || {
        rig.get("events", "").to_string().contains("is up to date").then_some(())
    });
    assert_eq!(
        [fetch(&mut controller, "health", "/healthz"), fetch(&mut controller, "health", "/readyz")],
        ["ok"; 2]
    );
    let labels = r#"kind="CloudFormationStack",name="shop",namespace="lifecycle""#;
    let line = format!(r#"gotk_reconcile_condition{{{labels},type="Ready",status="True"}} 1"#);
    eventually(&line, || {
        fetch(&mut controller, "metrics", "/metrics").contains(&line).then_some(())
    });

    // The command line reads the same object, and agrees that there is nothing to do.
    rig.cloud.write("it.json", object.to_string());
    rig.cloud.write("template.yaml", SETTING);
    rig.cloud.run("plan -f it.json --source-root . --detailed-exitcode").ok();

    rig.set_value("shop", "two");
    let object = rig.ready("shop");
    assert_eq!(rig.value("shop"), "two");
    assert!(
        object["status"]["lastAppliedChangeSet"].as_str().unwrap().contains("/flux-2-main-sha1-1/")
    );

    rig.cloud.forget_calls();
    rig.ready_at("shop", &rig.commit(&[("template.yaml", SETTING), ("README", "another file")]));
    assert_eq!(rig.cloud.calls(), [Value::Null; 0]);
    rig.cloud.without_writes(|| rig.reconcile("shop"));
    assert_eq!(rig.accepted("GetTemplate").len(), 1);

    rig.delete("shop");
    rig.until_gone("shop");
    assert_eq!(rig.cloud.ids("SSM::Parameter"), [""; 0]);
    let is_forgotten = |text: String| (!text.contains(labels)).then_some(());
    eventually("no more metrics", || is_forgotten(fetch(&mut controller, "metrics", "/metrics")));
    controller.interrupt().ok().never_says("WARN").never_says("ERROR");
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn the_interval_undoes_a_deletion_and_reports_drift() {
    let rig = Rig::new("interval", SETTING);
    let _controller = rig.controller("");
    rig.declare("shop", json!({"interval": "1s", "driftDetection": {}}));
    rig.until("shop", |it| condition(it, "Drifted")["status"] == "False");
    rig.cloud.ssm(
        "PutParameter",
        json!({"Name": "/shop", "Type": "String", "Value": "theirs", "Overwrite": true}),
    );
    let object = rig
        .cloud
        .without_writes(|| rig.until("shop", |it| condition(it, "Drifted")["status"] == "True"));
    assert_eq!(object["status"]["drift"]["resources"][0]["properties"], json!(["Value"]));
    assert!(
        !object.to_string().contains("theirs") && condition(&object, "Ready")["status"] == "True"
    );
    assert_eq!(rig.event("DriftDetected")["message"], "changed outside CloudFormation: Setting");

    rig.edit("shop", json!({"driftDetection": null}));
    rig.until("shop", |it| condition(it, "Drifted").is_null() && it["status"]["drift"].is_null());
    rig.cloud.query("cloudformation", "DeleteStack", &[("StackName", "shop")]);
    eventually("a new stack", || (rig.accepted("ExecuteChangeSet").len() == 1).then_some(()));
    rig.ready("shop");
    assert_eq!(rig.value("shop"), "one");
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn dependencies_go_first_for_each_revision_and_no_worker_waits_on_them() {
    let rig = Rig::new("order", SETTING);
    let _controller = rig.controller("--concurrent=1 --requeue-dependency=1h");
    rig.declare("app", json!({"dependsOn": [{"name": "base"}]}));
    rig.says("app", "DependencyNotReady", "order/base does not exist");
    rig.cloud.fault(json!({"kind": "hold", "stack": "base"}));
    rig.declare("base", json!({}));
    rig.cloud.until_stack_is("base", "CREATE_IN_PROGRESS");
    rig.declare("other", json!({}));
    rig.ready("other");
    assert_eq!(rig.cloud.stack("app"), Value::Null);
    rig.cloud.heal();
    rig.ready("app");

    rig.cloud.fault(json!({"kind": "hold", "stack": "base"}));
    let revision = rig.commit(&[("template.yaml", &SETTING.replace("one", "two"))]);
    rig.says("app", "DependencyNotReady", "order/base is not ready");
    rig.ready_at("other", &revision);
    assert_eq!(rig.value("app"), "one");
    rig.cloud.heal();
    rig.ready_at("app", &revision);
    assert_eq!(rig.value("app"), "two");
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn suspended_renamed_and_unmarked_objects_leave_their_stacks() {
    let rig = Rig::new("leaving", SETTING);
    let _controller = rig.controller("");
    rig.declare("paused", json!({"destroyStackOnDeletion": true}));
    rig.declare("kept", json!({}));
    rig.ready("paused");
    rig.ready("kept");
    rig.edit("paused", json!({"suspend": true}));
    rig.until("paused", |it| it["status"]["observedGeneration"] == 2);
    rig.declare("after", json!({"dependsOn": [{"name": "paused"}]}));
    rig.says("after", "DependencyNotReady", "paused is not ready");
    rig.edit("kept", json!({"stackName": "renamed"}));
    rig.ready("kept");
    rig.event("StackAbandoned");
    rig.ready_at("kept", &rig.commit(&[("template.yaml", &SETTING.replace("one", "two"))]));

    rig.call("PATCH", STACKS, "kept", json!({"metadata": {"finalizers": ["example.com/theirs", "finalizers.cloudformation.contrib.fluxcd.io"]}}));
    rig.cloud.without_writes(|| {
        rig.delete("paused");
        rig.delete("kept");
        rig.until_gone("paused");
        rig.until("kept", |it| it["metadata"]["finalizers"] == json!(["example.com/theirs"]));
    });
    assert_eq!(["paused", "kept", "renamed"].map(|stack| rig.value(stack)), ["one", "one", "two"]);
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn shards_and_single_namespaces_take_only_their_own() {
    let rig = Rig::new("shards", SETTING);
    rig.cluster.namespace("shards-far");
    let label = |name, shard| {
        rig.call("PATCH", STACKS, name, json!({"metadata": {"labels": {"shard": shard}}}))
    };
    rig.declare("first", json!({}));
    rig.declare("second", json!({"dependsOn": [{"name": "first"}]}));
    rig.declare("shards-far/third", json!({}));
    label("first", "a");
    label("second", "b");
    label("shards-far/third", "b");
    let mut b = rig.command(
        "--watch-label-selector=shard=b --watch-all-namespaces=false --requeue-dependency=1s",
    );
    let _b = Server::start(b.env("RUNTIME_NAMESPACE", "shards"));
    rig.says("second", "DependencyNotReady", "first is not ready");
    let _a =
        Server::start(&mut rig.command("--watch-label-selector=shard=a --enable-leader-election"));
    rig.ready("second");
    assert_eq!(rig.get(STACKS, "shards-far/third")["status"], json!({"observedGeneration": -1}));

    rig.cloud.forget_calls();
    label("second", "a");
    eventually("the other shard's look", || rig.accepted("GetTemplate").pop());
    assert_eq!(rig.cloud.writes(), [""; 0]);
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn a_running_stack_is_polled_no_more_often_than_its_object_asks() {
    let rig = Rig::new("polls", SETTING);
    let _controller = rig.controller("");
    rig.cloud.fault(json!({"kind": "hold"}));
    rig.declare("shop", json!({"pollInterval": "9s"}));
    rig.says("shop", "Progressing", "");
    rig.cloud.until_stack_is("shop", "CREATE_IN_PROGRESS");
    let polls = eventually("three polls", || {
        Some(rig.accepted("DescribeStackEvents")).filter(|polls| polls.len() >= 3)
    });
    assert!(polls[2] - polls[1] >= 7000, "{polls:?}");
}
