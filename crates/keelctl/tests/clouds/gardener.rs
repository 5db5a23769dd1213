//! Shoots against a real kube-apiserver.

use axum::response::Response;
use base64::prelude::*;
use serde_json::{Value, json};

use crate::fakes::garden::{Garden, kubeconfig};
use crate::fakes::{Call, Fake, Service, reply};
use crate::rig::{Rig, SECRET, eventually};

const SPEC: &str = r#"version: "1.34"
location: eu-west-1
labels: {team: data}
network: {nodeCIDR: 10.250.0.0/16, podCIDR: 100.96.0.0/11}
gardener:
  project: dev
  kubeconfig: garden.json
  provider: aws
  credentialsBinding: aws
  infrastructureConfig: {networks: {vpc: {cidr: 10.250.0.0/16}}}
nodePools:
- {name: main, machineType: m6i.large, minSize: 1, maxSize: 3, diskSizeGB: 50, labels: {a: b}}
- {name: batch, machineType: m6i.large, minSize: 0, maxSize: 2, taints: [{key: batch, effect: NoSchedule}]}"#;

/// Runs an apply that changes the spec, and has Gardener succeed.
fn apply(rig: &Rig, garden: &Garden, line: &str) -> crate::rig::Ran {
    let running = rig.start(line);
    garden.await_change();
    garden.report("Reconcile", "Succeeded", "done");
    running.finish(Some(0))
}

#[test]
#[ignore = "needs apiserver"]
fn a_shoots_lifecycle() {
    let (rig, garden) = Garden::start();
    rig.declare(SPEC);
    apply(&rig, &garden, "apply --yes").says("3 to add.");
    let shoot = garden.shoot();
    let manager = &shoot["metadata"]["managedFields"][0];
    assert_eq!((&manager["manager"], &manager["operation"]), (&json!("keelctl"), &json!("Apply")));
    assert_eq!(shoot["spec"]["provider"]["workers"][0]["volume"]["size"], "50Gi");

    // What Gardener and other people fill in is no change, and stays.
    let mut workers = shoot["spec"]["provider"]["workers"].clone();
    workers[0]["machine"]["image"] = json!({"name": "gardenlinux"});
    workers[0]["labels"]["theirs"] = json!("1");
    garden.patch(json!({
        "metadata": {"labels": {"cost": "42"}, "finalizers": ["gardener.cloud/gardener"]},
        "spec": {
            "kubernetes": {"version": "1.34.2"}, "purpose": "production",
            "provider": {"workers": workers, "infrastructureConfig": {"enableECRAccess": true}},
        },
    }));
    garden.report("Reconcile", "Succeeded", "done");
    rig.run("plan --detailed-exitcode", 0).says("No changes.");

    rig.edit("maxSize: 3", "maxSize: 5");
    rig.edit("team: data", "tier: gold");
    rig.edit(", labels: {a: b}", "");
    rig.edit("- {name: batch", "# {name: batch");
    apply(&rig, &garden, "apply --yes")
        .says("maxSize 3 → 5")
        .says("nodepool/batch not in these files");
    let shoot = garden.shoot();
    let (spec, main) = (&shoot["spec"], &shoot["spec"]["provider"]["workers"][0]);
    assert_eq!(
        shoot["metadata"]["labels"],
        json!({"cost": "42", "keelctl-managed": "v1", "tier": "gold"})
    );
    assert_eq!((&main["maximum"], &main["labels"]), (&json!(5), &json!({"theirs": "1"})));
    assert_eq!(
        (&spec["purpose"], &main["machine"]["image"]["name"]),
        (&json!("production"), &json!("gardenlinux"))
    );
    assert_eq!(
        (&spec["kubernetes"]["version"], &spec["provider"]["workers"][1]["name"]),
        (&json!("1.34.2"), &json!("batch"))
    );

    rig.run("plan --prune --out saved.json", 0);
    rig.edit("provider: aws", "provider: aws\n    hibernated: true");
    apply(&rig, &garden, "apply --yes --prune")
        .says("- nodepool/batch")
        .says("hibernated false → true");
    assert_eq!(garden.shoot()["spec"]["hibernation"]["enabled"], true);
    assert_eq!(garden.shoot()["spec"]["provider"]["workers"].as_array().unwrap().len(), 1);
    rig.run("apply --yes --plan saved.json", 3).says("the saved plan is stale");
    garden.patch(json!({"status": {"hibernated": true}}));
    rig.run("status", 0).says("healthy").says("Hibernated");

    eventually("the deletion guard is active", || !garden.allows_deletion());
    let destroy = rig.start("destroy --yes");
    eventually("the deletion starts", || {
        garden.shoot()["metadata"]["deletionTimestamp"].is_string()
    });
    garden.patch(json!({"metadata": {"finalizers": null}}));
    destroy.finish(Some(0));
    assert_eq!(garden.shoot(), Value::Null);
    rig.run("destroy --yes", 0).says("Nothing to destroy.");
    rig.edit("project: dev", "project: typo");
    rig.run("destroy --yes", 1).says("garden-typo");
}

#[test]
#[ignore = "needs apiserver"]
fn a_foreign_shoot_a_failed_operation_and_a_sick_cluster() {
    let (rig, garden) = Garden::start();
    rig.declare(SPEC);
    garden.create(json!({"region": "eu-west-1", "provider": {"type": "aws"}, "kubernetes": {"version": "1.34.0"}}));
    garden.report("Create", "Succeeded", "done");
    rig.run("apply --yes", 3).says("--adopt");
    rig.run("destroy --yes", 3).says("without the label");

    let running = rig.start("apply --yes --adopt");
    garden.await_change();
    garden.report("Reconcile", "Failed", "no more vCPUs");
    running
        .finish(Some(1))
        .says("Reconcile of Shoot demo failed: no more vCPUs (ERR_INFRA_QUOTA_EXCEEDED)");
    rig.run("status", 0).says("not healthy").says("no more vCPUs");

    let running = rig.start("apply --yes");
    eventually("a retry is asked for", || {
        garden.shoot()["metadata"]["annotations"]["gardener.cloud/operation"] == "retry"
    });
    garden.report("Reconcile", "Succeeded", "done");
    running.finish(Some(0)).says("retries what failed");

    garden.report("Reconcile", "Error", "the cloud is slow");
    rig.run("apply --yes --timeout 5s", 4).says("tries again after: the cloud is slow");

    garden.report("Reconcile", "Succeeded", "done");
    garden.patch(json!({"status": {"conditions": [{"type": "EveryNodeReady", "status": "False", "message": "2 are not"}]}}));
    rig.run("apply --yes", 1).says("EveryNodeReady is False: 2 are not");
    let progressing = json!({"type": "EveryNodeReady", "status": "Progressing", "message": "wait"});
    garden.patch(json!({"status": {"conditions": [progressing]}}));
    rig.run("apply --yes --timeout 3s", 4);
}

/// A Shoot that another manager made, with the pools of `SPEC` and a label, and that we adopted.
fn adopted() -> (Rig, Garden) {
    let (rig, garden) = Garden::start();
    let worker = |name| json!({"name": name, "machine": {"type": "m6i.large"}, "minimum": 1, "maximum": 2, "labels": {"a": "b"}});
    let provider = json!({"type": "aws", "workers": [worker("main"), worker("batch")]});
    garden.create(json!({
        "region": "eu-west-1", "provider": provider, "kubernetes": {"version": "1.34.0"}, "secretBindingName": "old",
    }));
    garden.patch(json!({"metadata": {"labels": {"team": "data"}}}));
    garden.report("Create", "Succeeded", "done");
    rig.declare(SPEC);
    apply(&rig, &garden, "apply --yes --adopt");
    (rig, garden)
}

#[test]
#[ignore = "needs apiserver"]
fn what_another_manager_also_set_goes_when_it_is_dropped_or_pruned() {
    let (rig, garden) = adopted();
    rig.edit("- {name: batch", "# {name: batch");
    rig.edit(", labels: {a: b}", "");
    rig.edit("{team: data}", "{}");
    apply(&rig, &garden, "apply --yes --prune").says("- nodepool/batch");
    let shoot = garden.shoot();
    let [main] = &shoot["spec"]["provider"]["workers"].as_array().unwrap()[..] else {
        panic!("{shoot}")
    };
    assert_eq!((&main["name"], &main["labels"]), (&json!("main"), &Value::Null));
    assert_eq!(shoot["metadata"]["labels"], json!({"keelctl-managed": "v1"}));
    assert_eq!(shoot["spec"]["secretBindingName"], Value::Null);
}

#[test]
#[ignore = "needs apiserver"]
fn an_edit_that_waits_for_the_maintenance_window_is_not_called_verified() {
    let (rig, garden) = adopted();
    garden.patch(json!({"spec": {"maintenance": {"confineSpecUpdateRollout": true}}}));
    garden.report("Reconcile", "Succeeded", "done");
    rig.edit("maxSize: 3", "maxSize: 5");
    let running = rig.start("apply --yes");
    garden.await_change();
    garden.report("Reconcile", "Succeeded", "done");
    running.finish(Some(5)).says("rolls it out only in the maintenance window");

    // Gardener would not have raised the generation for that edit, as a CRD's server does.
    let metadata = garden.shoot()["metadata"].take();
    let generation = metadata["generation"].as_u64().unwrap();
    assert_eq!(metadata["annotations"]["keelctl/deferred-v1"], (generation - 1).to_string());
    rig.start("apply --yes").finish(Some(0));
    let waiting = json!({"keelctl/deferred-v1": generation.to_string()});
    garden.patch(json!({"metadata": {"annotations": waiting}}));
    rig.start("apply --yes").finish(Some(5)).says("only in the maintenance window");
}

/// The one part of Gardener's API that a CRD cannot have.
struct AdminKubeconfig;

impl Service for AdminKubeconfig {
    fn answer(&mut self, call: &Call) -> Response {
        let is_asked = call.method == "POST"
            && call.uri.path().ends_with("/namespaces/garden-dev/shoots/demo/adminkubeconfig")
            && call.body["kind"] == "AdminKubeconfigRequest";
        let mut issued = kubeconfig("https://api.demo.example");
        issued["users"][0]["user"] =
            json!({"client-certificate-data": "Q0VSVA==", "client-key-data": SECRET});
        let status = json!({"kubeconfig": BASE64_STANDARD.encode(issued.to_string())});
        reply(if is_asked { 201 } else { 404 }, json!({"status": status}))
    }
}

#[test]
fn an_admin_kubeconfig_is_merged_and_not_shown() {
    let (rig, fake) = (Rig::new(), Fake::serve(None, |_| AdminKubeconfig));
    rig.declare(SPEC);
    rig.write("garden.json", &kubeconfig(&format!("http://{}", fake.address)).to_string());
    rig.run("kubeconfig --kubeconfig config", 0).says("garden-dev--demo");
    let config = rig.read("config");
    assert!(config.contains("https://api.demo.example") && config.contains(SECRET), "{config}");
}
