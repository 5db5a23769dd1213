//! What the archived controller's users have keeps working.

use std::fs;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::rig::{Cluster, Rig, SETTING, condition};
use crate::support::{Cloud, Server, eventually, ministack, repository};

/// Those of its Deployment.
const OLD_FLAGS: &str =
    "--watch-all-namespaces --log-level=info --log-encoding=json --enable-leader-election";
const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const SOURCES: &str = "source.toolkit.fluxcd.io";
const EXAMPLES: [(&str, &str); 3] = [
    ("my-cfn-stack", "Hello World"),
    ("my-other-cfn-stack", "ABC 123"),
    ("yet-another-cfn-stack", "How are you"),
];

/// Deploys, updates and deletes the examples. `meanwhile` runs once they are Ready.
fn run_examples(cluster: &Arc<Cluster>, cloud: Cloud, meanwhile: impl FnOnce(&Rig)) {
    let rig = Rig::over(cluster.clone(), cloud, "flux-system");
    let controller = Server::start(&mut rig.command(OLD_FLAGS));
    let configuration = cluster.flux.join("my-flux-configuration");
    cluster.kubectl(&format!("apply -f {}", configuration.display())).ok();
    let names = ["template.yaml", "another-template.yaml", "yet-another-template.yaml"];
    let folder = cluster.flux.join("my-cloudformation-templates");
    let commit = |mark: &str| {
        let text = |name| {
            fs::read_to_string(folder.join(name)).unwrap().replace("World", &format!("World{mark}"))
        };
        let texts = names.map(text);
        let files: Vec<_> = names.into_iter().zip(texts.iter().map(String::as_str)).collect();
        rig.offer("gitrepositories", "my-cfn-templates-repo", &rig.flux.pack(&files));
    };
    let value = |(name, _): (&str, &str)| {
        let stack = format!("{name}-deployed-by-flux");
        let listing =
            rig.cloud.query("cloudformation", "ListStackResources", &[("StackName", &stack)]);
        let id = listing.split("PhysicalResourceId>").nth(1).unwrap().trim_end_matches("</");
        rig.cloud.ssm("GetParameter", json!({"Name": id}))["Parameter"]["Value"].clone()
    };

    commit("");
    for (name, _) in EXAMPLES {
        let object = rig.ready_at(name, "main@sha1:1");
        assert_eq!(
            object["metadata"]["finalizers"],
            json!(["finalizers.cloudformation.contrib.fluxcd.io"])
        );
        assert_eq!(object["status"]["stackName"], format!("{name}-deployed-by-flux"));
        let change_set = object["status"]["lastAppliedChangeSet"].as_str().unwrap();
        assert!(change_set.contains("/flux-1-main-sha1-1/"), "{change_set}");
    }
    assert_eq!(EXAMPLES.map(value), EXAMPLES.map(|(_, value)| value));
    meanwhile(&rig);
    commit("!");
    EXAMPLES.iter().for_each(|(name, _)| drop(rig.ready_at(name, "main@sha1:2")));
    assert_eq!(EXAMPLES.map(value), ["Hello World!", "ABC 123", "How are you"]);
    assert_eq!(rig.flux.record().downloads, 2);

    cluster.kubectl(&format!("delete -f {}", configuration.display())).ok();
    rig.cloud.run("stack list").ok().never_says("deployed-by-flux");
    controller.interrupt().ok().never_says("forbidden");
}

#[test]
#[ignore = "needs apiserver, data, kubectl, ministack"]
fn the_examples_work_unchanged_under_either_crd_and_against_either_cloud() {
    let cluster = Cluster::start();
    let old = cluster.flux.join("cloudformation.contrib.fluxcd.io_cloudformationstacks.yaml");
    cluster.kubectl(&format!("replace -f {}", old.display())).ok();
    run_examples(&cluster, Cloud::new(), |rig| {
        cluster.kubectl("explain cfnstack.spec.region").exits(1);
        let stack = rig.cloud.stack("my-cfn-stack-deployed-by-flux");
        let tags = Cloud::tags(&stack);
        assert_eq!(tags["cfn-flux-controller/name"], "my-cfn-stack");
        assert_eq!(tags["cfn-flux-controller/namespace"], "flux-system");
        assert!(tags["cfn-flux-controller/version"].is_string());
    });
    let (cloud, _home) = ministack();
    run_examples(&cluster, cloud, |_| {
        cluster
            .kubectl(&format!("replace -f {}/deploy/base/crd.yaml", repository().display()))
            .ok();
    });
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn its_stacks_are_taken_over_with_no_write_and_keep_their_tags() {
    // With a NoEcho parameter, only the old status can tell that there is nothing to do.
    let template = SETTING.replace("Default: one", "NoEcho: true");
    let rig = Rig::new("takeover", &template);
    let tags = [
        ("cfn-flux-controller/version", "v0.2.23"),
        ("cfn-flux-controller/name", "shop"),
        ("cfn-flux-controller/namespace", "takeover"),
        ("env", "prod"),
        ("team", "data"),
    ];
    let mut fields: Vec<(String, &str)> = [
        ("StackName", "shop"),
        ("TemplateBody", &template),
        ("Parameters.member.1.ParameterKey", "Value"),
        ("Parameters.member.1.ParameterValue", "hunter2"),
    ]
    .map(|(key, value)| (key.to_owned(), value))
    .into();
    for (number, (key, value)) in (1..).zip(tags) {
        fields.push((format!("Tags.member.{number}.Key"), key));
        fields.push((format!("Tags.member.{number}.Value"), value));
    }
    let fields: Vec<_> = fields.iter().map(|(key, value)| (key.as_str(), *value)).collect();
    rig.cloud.query("cloudformation", "CreateStack", &fields);
    rig.cloud.until_stack_is("shop", "CREATE_COMPLETE");
    let parameters = json!([{"key": "Value", "value": "hunter2"}]);
    let tag = json!([{"key": "team", "value": "data"}]);
    rig.declare("shop", json!({"interval": "1s", "stackParameters": parameters, "stackTags": tag}));
    let ready = json!({"type": "Ready", "status": "True", "reason": "Succeeded", "message": "", "lastTransitionTime": "2024-07-16T00:00:00Z"});
    let status = json!({"observedGeneration": 1, "lastAppliedRevision": "main@sha1:1", "conditions": [ready]});
    rig.call("PATCH", crate::rig::STACKS, "takeover/shop/status", json!({"status": status}));

    let _controller = rig.cloud.without_writes(|| {
        let controller = rig.controller("--stack-tags=env=prod");
        eventually("three checks", || (rig.accepted("DescribeStacks").len() >= 4).then_some(()));
        controller
    });
    let object = rig.says("shop", "Succeeded", "up to date");
    assert_eq!(condition(&object, "Ready")["lastTransitionTime"], "2024-07-16T00:00:00Z");
    assert_eq!(rig.accepted("GetTemplate").len(), 1);
    assert_eq!(rig.flux.record().events, [Value::Null; 0]);

    rig.edit("shop", json!({"stackTags": null}));
    rig.ready("shop");
    let kept: Value = tags[..4].iter().copied().collect();
    assert_eq!(Cloud::tags(&rig.cloud.stack("shop")), kept);
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn sources_are_read_at_the_version_that_is_served_before_and_after_flux_is_upgraded() {
    let cluster = Cluster::start();
    let kinds = [("Bucket", "buckets"), ("OCIRepository", "ocirepositories")];
    let serve = |plural: &str, served: &str| {
        let path = format!("{CRDS}/{plural}.{SOURCES}");
        let mut version = cluster.api.call("GET", &path, &Value::Null).unwrap();
        let version = version["spec"]["versions"][0].take();
        let versions = ["v1", "v1beta2"].map(|name| {
            let mut version = version.clone();
            version["name"] = json!(name);
            (version["served"], version["storage"]) = (json!(name == served), json!(name == "v1"));
            version
        });
        cluster.api.call("PATCH", &path, &json!({"spec": {"versions": versions}})).unwrap();
    };
    let rig = Rig::over(cluster.clone(), Cloud::new(), "flux-system");
    let offer = |plural: &str, version: &str, value: &str| {
        let artifact = rig.flux.pack(&[("template.yaml", &SETTING.replace("one", value))]);
        let path = format!("/apis/{SOURCES}/{version}/namespaces/flux-system/{plural}/old/status");
        let status = json!({"status": {"artifact": artifact}});
        eventually(version, || cluster.api.call("PATCH", &path, &status).ok());
        artifact["revision"].as_str().unwrap().to_owned()
    };
    for (kind, plural) in kinds {
        rig.source("flux-system", kind, "old");
        serve(plural, "v1beta2");
        offer(plural, "v1beta2", "first");
        rig.declare(plural, json!({"sourceRef": {"kind": kind, "name": "old"}}));
    }
    let _controller = rig.controller("--requeue-dependency=1h");
    for (_, plural) in kinds {
        rig.ready(plural);
        rig.ready_at(plural, &offer(plural, "v1beta2", "second"));
        serve(plural, "v1");
        rig.ready_at(plural, &offer(plural, "v1", "third"));
        assert_eq!(rig.value(plural), "third");
    }
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn its_flags_paths_duplicate_keys_and_number_of_tags_are_taken() {
    let twice = SETTING.replace("Default: one", "Default: one, Default: two");
    let rig = Rig::new("alike", &twice);
    let _controller = rig.controller("--watch-all-namespaces=1 --enable-leader-election=F");
    let tags = |count| {
        (0..count).map(|it| json!({"key": format!("k{it}"), "value": "v"})).collect::<Value>()
    };
    rig.declare("shop", json!({"templatePath": "../template.yaml", "stackTags": tags(47)}));
    rig.ready("shop");
    assert_eq!(rig.value("shop"), "two");
    rig.edit("shop", json!({"stackTags": tags(46)}));
    rig.ready("shop");
    let live = Cloud::tags(&rig.cloud.stack("shop"));
    assert_eq!((&live["k45"], &live["k46"]), (&json!("v"), &Value::Null));
}
