//! GKE through the real google provider.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::fakes::google::{CLUSTER_ID, Google};
use crate::rig::{SECRET, eventually};

const SPEC: &str = r#"version: "1.34"
location: europe-west3-a
gke: {project: p1}
labels: {team: data}
nodePools:
- {name: main, machineType: e2-standard-4, minSize: 1, maxSize: 3, diskSizeGB: 100}"#;
const BATCH: &str = "- {name: batch, machineType: e2-small, minSize: 2, maxSize: 2, spot: true, labels: {kind: batch}, taints: [{key: batch, value: only, effect: NoSchedule}]}";

const PRUNE_OLD: &str = "apply --yes --prune --allow-destroy cluster/demo/nodepool/old";

/// A cluster as `SPEC` describes it, with these labels.
fn existing(labels: Value) -> Value {
    let main = json!({
        "name": "main", "initialNodeCount": 2,
        "config": {"machineType": "e2-standard-4", "tags": ["by-hand"]},
        "autoscaling": {"enabled": true, "minNodeCount": 1, "maxNodeCount": 3},
    });
    Google::make(
        json!({"resourceLabels": labels, "nodePools": [main], "description": "by hand", "networkPolicy": {"enabled": true}}),
    )
}

fn ours() -> Value {
    existing(json!({"team": "data", "keelctl-managed": "v1"}))
}

fn lifecycle(binary: &str) {
    let (rig, google) = Google::start(binary);
    rig.declare(&format!("{SPEC}\n{BATCH}"));
    rig.run("apply --yes", 0).says("+ nodepool/main machineType e2-standard-4").says("3 to add.");
    assert_eq!(
        google.get().take_writes(),
        ["POST clusters", "DELETE nodePools/default-pool", "POST nodePools", "POST nodePools"]
    );
    let batch = google.get().pool("batch").unwrap()["config"].clone();
    assert_eq!((&batch["spot"], &batch["labels"]), (&json!(true), &json!({"kind": "batch"})));
    assert_eq!(
        batch["taints"],
        json!([{"effect": "NO_SCHEDULE", "key": "batch", "value": "only"}])
    );
    assert_eq!(fs::metadata(rig.folder()).unwrap().permissions().mode() & 0o777, 0o700);
    assert!(fs::read_to_string(rig.state()).unwrap().contains(SECRET));

    // The autoscaler's size, and a label that someone else adds, are no change.
    google.get().pool("main").unwrap()["size"] = json!(3);
    google.get().cluster.as_mut().unwrap()["resourceLabels"]["cost"] = json!("42");
    rig.run("plan --detailed-exitcode", 0).says("No changes.");

    rig.edit("maxSize: 3", "maxSize: 5");
    rig.edit("minSize: 2, maxSize: 2", "minSize: 4, maxSize: 4");
    rig.edit(
        ", labels: {kind: batch}, taints: [{key: batch, value: only, effect: NoSchedule}]",
        "",
    );
    rig.edit("team: data", "tier: gold");
    rig.edit("1.34", "1.35");
    let applied = rig.run("apply --yes", 0);
    applied.says("maxSize 3 → 5").says("size 2 → 4").says("version 1.34.1-gke.100 → 1.35");
    let cluster = google.get().cluster.clone().unwrap();
    assert_eq!(
        cluster["resourceLabels"],
        json!({"cost": "42", "keelctl-managed": "v1", "tier": "gold"})
    );
    assert_eq!(cluster["currentMasterVersion"], "1.35.0-gke.1");
    assert_eq!(google.get().pool("main").unwrap()["autoscaling"]["maxNodeCount"], 5);
    assert_eq!(google.get().pool("main").unwrap()["size"], 3);
    assert_eq!(google.get().pool("batch").unwrap()["size"], 4);
    assert_eq!(
        google.get().pool("batch").unwrap()["config"]["labels"],
        json!({"keelctl-pool": "v1"})
    );
    assert_eq!(google.get().pool("batch").unwrap()["config"]["taints"], Value::Null);

    rig.run("destroy --yes", 0).says("1 to delete.");
    assert!(google.get().cluster.is_none());
    google.get().take_writes();
    rig.run("destroy --yes", 0).says("Nothing to destroy.");
    assert_eq!(google.get().take_writes(), [""; 0]);
}

#[test]
#[ignore = "needs tofu"]
fn a_lifecycle_with_opentofu() {
    lifecycle("tofu");
}

#[test]
#[ignore = "needs terraform, tofu"]
fn a_lifecycle_with_terraform() {
    lifecycle("terraform");
}

#[test]
#[ignore = "needs tofu"]
fn a_lost_state_and_a_lost_cluster_are_healed() {
    let (rig, google) = Google::start("tofu");
    rig.declare(SPEC);
    // It appears between the plan and the creation, which fails with "already exists".
    google.get().rival = Some(ours());
    rig.run("apply --yes", 0).says("2 to add.").says("2 to import.");

    fs::remove_file(rig.state()).unwrap();
    rig.run("plan --out saved.json", 0).says("2 to import.");
    assert!(!rig.read("saved.json").contains(SECRET));
    rig.run("apply --yes --plan saved.json", 0);
    rig.run("apply --yes --plan saved.json", 3).says("stale");
    assert_eq!(google.get().cluster, Some(ours()));

    let state = fs::read(rig.state()).unwrap();
    google.get().cluster = None;
    google.get().project_is_gone = true;
    rig.run("apply --yes", 1).says("Not found: project p1");
    rig.run("destroy --yes", 1).says("Not found: project p1");
    assert_eq!(fs::read(rig.state()).unwrap(), state);

    google.get().project_is_gone = false;
    rig.run("apply --yes", 0).says("it is gone; it is created again");
    assert_eq!(google.get().pool_names(), ["main"]);

    fs::write(rig.state(), "{\"version\": 4, \"cut off").unwrap();
    rig.run("destroy --yes", 0).says("set aside").says("1 to import").says("1 to delete.");
    assert!(google.get().cluster.is_none());
    let files = fs::read_dir(rig.folder()).unwrap().flatten();
    let mut kept = files.filter(|file| file.file_name().to_string_lossy().contains("unreadable"));
    assert_eq!(
        fs::read_to_string(kept.next().unwrap().path()).unwrap(),
        "{\"version\": 4, \"cut off"
    );
}

#[test]
#[ignore = "needs tofu"]
fn a_creation_that_was_killed_is_imported_and_finished() {
    let (rig, google) = Google::start("tofu");
    rig.declare(SPEC);
    google.get().holds_creation = true;
    let apply = rig.start("apply --yes");
    eventually("the creation starts", || google.get().polls > 0);
    rig.run("plan", 1).says("another keelctl is using");
    apply.signal("KILL");
    apply.finish(None);
    eventually("tofu and its provider end", || rig.processes().is_empty());

    rig.run("plan", 0).says("being created").never_says("to add");
    google.get().holds_creation = false;
    rig.run("apply --yes", 0).says("← control plane").says("left over").never_says("to replace");
    assert_eq!(google.get().pool_names(), ["main"]);
    assert_eq!(
        google
            .get()
            .writes
            .iter()
            .filter(|it| it.contains(" clusters"))
            .filter(|it| !it.contains("Labels"))
            .count(),
        1
    );
}

#[test]
#[ignore = "needs tofu"]
fn ctrl_c_reaches_tofu_once_and_it_saves_its_state() {
    let (rig, google) = Google::start("tofu");
    rig.declare(SPEC);
    google.get().holds_creation = true;
    let apply = rig.start("apply --yes");
    eventually("the creation starts", || google.get().polls > 0);
    apply.signal("INT");
    apply.signal("INT");
    apply.finish(Some(130));
    assert_eq!(rig.processes(), [""; 0]);
    assert!(fs::read_to_string(rig.state()).unwrap().contains(CLUSTER_ID));

    google.get().holds_creation = false;
    rig.run("plan", 0).says("+ nodepool/main").never_says("control plane");
}

#[test]
#[ignore = "needs tofu"]
fn a_foreign_cluster_is_refused_until_adopted_and_never_replaced() {
    let (rig, google) = Google::start("tofu");
    rig.declare(&format!("{SPEC}\nnetwork: {{name: other}}"));
    google.get().cluster = Some(existing(json!({"owner": "them"})));
    google.get().add_pool(json!({"name": "default-pool"}));
    rig.run("apply --yes", 3).says("--adopt");
    rig.run("destroy --yes --allow-destroy *", 3).says("without the label");
    rig.run("apply --yes --adopt --allow-destroy *", 3)
        .says("network.name")
        .says("would replace the cluster");
    assert_eq!(google.get().take_writes(), [""; 0]);

    rig.edit("name: other", "name: default");
    rig.run("apply --yes --adopt", 0).says("labels.keelctl-managed (none) → v1");
    assert_eq!(google.get().take_writes(), ["POST clusters/demo setResourceLabels"]);
    let labels = json!({"keelctl-managed": "v1", "owner": "them", "team": "data"});
    assert_eq!(google.get().cluster.as_ref().unwrap()["resourceLabels"], labels);
}

#[test]
#[ignore = "needs tofu"]
fn an_omitted_pool_stays_until_pruned_and_goes_only_once_those_that_stay_work() {
    let (rig, google) = Google::start("tofu");
    rig.declare(SPEC);
    google.get().cluster = Some(ours());
    google
        .get()
        .add_pool(json!({"name": "old", "initialNodeCount": 2, "config": {"resourceLabels": {"keelctl-pool": "v1"}}}));
    rig.run("apply --yes", 0)
        .says("nodepool/old not in these files; left alone (--prune removes it)");
    assert_eq!(google.get().pool_names(), ["main", "old"]);

    google.get().pool("main").unwrap()["status"] = json!("ERROR");
    google.get().pool("main").unwrap()["conditions"] = json!([{"message": "Quota CPUS exceeded"}]);
    rig.run("apply --yes", 1).says("node pool main is ERROR: Quota CPUS exceeded");
    rig.run(PRUNE_OLD, 1).says("node pool main is ERROR: Quota CPUS exceeded");
    let status = rig.run("status -o json", 0).json()["otherClusters"][0].clone();
    assert_eq!((&status["healthy"], &status["version"]), (&json!(false), &json!("1.34.1-gke.100")));
    google.get().pool("main").unwrap()["status"] = json!("RECONCILING");
    rig.run(PRUNE_OLD, 5).says("still updating node pool main");
    assert_eq!(google.get().pool_names(), ["main", "old"]);

    google.get().pool("main").unwrap()["status"] = json!("RUNNING");
    google.get().take_writes();
    rig.declare(&format!("{SPEC}\n{BATCH}"));
    rig.run(PRUNE_OLD, 0).says("- nodepool/old");
    assert_eq!(google.get().take_writes(), ["POST nodePools", "DELETE nodePools/old"]);

    rig.run("kubeconfig --kubeconfig -", 0)
        .says("gke-gcloud-auth-plugin")
        .says("https://192.0.2.1");
    rig.run("render --out-dir out", 0);
    assert!(
        rig.read("out/europe-west3-a/demo/keelctl_.auto.tfvars.json").contains("e2-standard-4")
    );
}

#[test]
#[ignore = "needs tofu"]
fn a_private_cluster_is_made_once_its_network_is_found() {
    let (rig, google) = Google::start("tofu");
    rig.declare(&format!("{SPEC}\nnetwork: {{name: nowhere}}\nprivateEndpoint: true"));
    rig.run("apply --yes", 1).says("Not found: network");
    assert_eq!(google.get().take_writes(), ["POST clusters"]);

    rig.edit("name: nowhere", "name: shared, podCIDR: 10.4.0.0/14");
    rig.run("apply --yes", 0);
    let cluster = google.get().cluster.clone().unwrap();
    assert_eq!(
        cluster["controlPlaneEndpointsConfig"]["ipEndpointsConfig"]["enablePublicEndpoint"],
        false
    );
    assert_eq!(
        (&cluster["network"], &cluster["clusterIpv4Cidr"]),
        (&json!("shared"), &json!("10.4.0.0/14"))
    );
}

#[test]
#[ignore = "needs tofu"]
fn a_pool_that_is_made_again_is_a_named_loss_that_shows_each_setting_it_drops() {
    let (rig, google) = Google::start("tofu");
    let mut cluster = ours();
    let main = &mut cluster["nodePools"][0];
    (main["size"], main["autoscaling"]["maxNodeCount"]) = (json!(8), json!(9));
    main["config"] = json!({
        "machineType": "e2-standard-4", "diskSizeGb": 500, "tags": ["db-client"],
        "serviceAccount": "nodes@p1.example", "bootDiskKmsKey": "projects/p1/keys/disks",
        "accelerators": [{"acceleratorType": "nvidia-l4", "acceleratorCount": "1"}],
        "metadata": {"join-token": format!("{SECRET}-metadata")},
    });
    google.get().cluster = Some(cluster);
    rig.declare(&SPEC.replace("maxSize: 3, diskSizeGB: 100", "maxSize: 9"));
    rig.run("apply --yes", 0);

    rig.edit("maxSize: 9", "maxSize: 9, spot: true");
    google.get().take_writes();
    rig.run("apply --yes", 3).says("--allow-destroy cluster/demo/nodepool/main");
    assert_eq!(google.get().take_writes(), [""; 0]);
    let applied = rig.run("apply --yes --allow-destroy cluster/demo/nodepool/main", 0);
    for shown in [
        "spot false → true",
        "size 8 → 1",
        "diskSizeGB 500 →",
        "nodes@p1.example",
        "nvidia-l4",
        "db-client",
        "projects/p1/keys/disks",
        "no drain",
    ] {
        applied.says(shown);
    }
    assert_eq!(google.get().pool("main").unwrap()["config"]["spot"], true);

    // Tofu would replace a pool whose creation it saw fail, though GKE has finished it.
    let mut state: Value = serde_json::from_slice(&fs::read(rig.state()).unwrap()).unwrap();
    state["resources"][1]["instances"][0]["status"] = json!("tainted");
    fs::write(rig.state(), state.to_string()).unwrap();
    google.get().take_writes();
    rig.run("apply --yes", 0).says("the state is corrected first");
    assert_eq!(google.get().take_writes(), [""; 0]);
}
