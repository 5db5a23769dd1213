//! AKS through the real azurerm provider.

use std::fs;

use serde_json::{Value, json};

use crate::fakes::arm::Arm;
use crate::rig::{SECRET, eventually};

const SPEC: &str = r#"version: "1.34"
location: westeurope
aks: {resourceGroup: rg}
labels: {team: "${1 + 1} %{if}"}
nodePools:
- {name: main, machineType: Standard_D2s_v5, minSize: 1, maxSize: 3}"#;
const BATCH: &str = "- {name: batch, machineType: Standard_D4s_v5, minSize: 2, maxSize: 2, spot: true, labels: {kind: batch}, taints: [{key: batch, value: only, effect: NoSchedule}]}";

/// A cluster as `SPEC` describes it, with these tags and settings that keelctl does not have.
fn existing(tags: Value) -> Value {
    let main = json!({
        "name": "main", "mode": "System", "vmSize": "Standard_D2s_v5", "availabilityZones": ["1"],
        "enableAutoScaling": true, "count": 2, "minCount": 1, "maxCount": 3,
    });
    json!({
        "location": "westeurope", "tags": tags, "identity": {"type": "SystemAssigned"},
        "sku": {"name": "Base", "tier": "Standard"},
        "properties": {
            "dnsPrefix": "by-hand", "enableRBAC": true, "agentPoolProfiles": [main],
            "networkProfile": {"networkPlugin": "kubenet", "loadBalancerSku": "standard"},
        },
    })
}

#[test]
#[ignore = "needs tofu"]
fn a_lifecycle() {
    let (rig, arm) = Arm::start();
    rig.declare(&format!("{SPEC}\n{BATCH}"));
    rig.edit("maxSize: 3", "maxSize: 3, labels: {a: b}");
    rig.run("apply --yes", 0).says("3 to add.").never_says("not checked");
    assert_eq!(arm.get().take_writes(), ["PUT demo", "PUT batch"]);
    assert_eq!(arm.get().cluster.as_ref().unwrap()["tags"]["team"], "${1 + 1} %{if}");
    assert_eq!(arm.get().pool("batch").unwrap()["scaleSetPriority"], "Spot");
    assert!(fs::read_to_string(rig.state()).unwrap().contains(SECRET));

    arm.get().cluster.as_mut().unwrap()["tags"]["cost"] = json!("42");
    arm.get().pools[0]["count"] = json!(3);
    rig.run("plan --detailed-exitcode", 0).says("No changes.");

    rig.edit("maxSize: 3, labels: {a: b}", "maxSize: 5");
    rig.edit("minSize: 2, maxSize: 2", "minSize: 4, maxSize: 4");
    rig.edit("team:", "tier:");
    rig.edit("1.34", "1.35");
    rig.run("apply --yes", 0)
        .says("maxSize 3 → 5")
        .says("size 2 → 4")
        .says("version 1.34.1 → 1.35");
    let (tags, pools) = {
        let arm = arm.get();
        (arm.cluster.clone().unwrap()["tags"].take(), arm.pools.clone())
    };
    assert!(tags["cost"] == "42" && tags["team"].is_null() && tags["tier"].is_string(), "{tags}");
    assert_eq!(
        (&pools[0]["maxCount"], &pools[0]["count"], &pools[1]["count"]),
        (&json!(5), &json!(3), &json!(4))
    );
    assert!(pools.iter().all(|pool| pool["orchestratorVersion"] == "1.35"));

    // With no state, and a pool left out of the file.
    fs::remove_file(rig.state()).unwrap();
    rig.declare(SPEC);
    rig.run("destroy --yes --allow-destroy cluster/demo", 0)
        .says("1 to import")
        .says("1 to delete.");
    assert_eq!(arm.get().take_writes().last().unwrap(), "DELETE demo");
    rig.run("destroy --yes", 0).says("Nothing to destroy.");
}

#[test]
#[ignore = "needs tofu"]
fn a_killed_creation_a_lost_state_and_a_lost_cluster_are_healed() {
    let (rig, arm) = Arm::start();
    rig.declare(&format!("{SPEC}\n{BATCH}"));
    arm.get().holds_operations = true;
    let apply = rig.start("apply --yes");
    eventually("the creation starts", || arm.get().cluster.is_some());
    apply.signal("KILL");
    apply.finish(None);
    eventually("tofu and its provider end", || rig.processes().is_empty());

    arm.get().holds_operations = false;
    rig.run("apply --yes", 0).says("← control plane").says("1 to add, 1 to import.");
    fs::remove_file(rig.state()).unwrap();
    rig.run("apply --yes", 0).says("2 to import.");
    assert!(!arm.get().take_writes().iter().any(|write| write.starts_with("DELETE")));

    let state = fs::read(rig.state()).unwrap();
    arm.get().cluster = None;
    arm.get().group_is_gone = true;
    rig.run("apply --yes", 1).says("Resource Group").says("was not found");
    assert_eq!(fs::read(rig.state()).unwrap(), state);
    arm.get().group_is_gone = false;
    rig.run("apply --yes", 0).says("it is gone; it is created again");
    assert_eq!(arm.get().take_writes(), ["PUT demo", "PUT batch"]);
}

#[test]
#[ignore = "needs tofu"]
fn a_foreign_cluster_is_adopted_and_only_its_pool_is_ever_replaced() {
    let (rig, arm) = Arm::start();
    rig.declare(SPEC);
    arm.get().put_cluster(existing(json!({"owner": "them"})));
    rig.run("apply --yes", 3).says("--adopt");
    assert_eq!(arm.get().take_writes(), [""; 0]);
    rig.run("apply --yes --adopt", 0).says("1 to import");
    let cluster = arm.get().cluster.clone().unwrap();
    assert_eq!(
        (&cluster["tags"]["owner"], &cluster["sku"]["tier"]),
        (&json!("them"), &json!("Standard"))
    );

    arm.get().take_writes();
    rig.edit("Standard_D2s_v5", "Standard_D8s_v5");
    rig.run("apply --yes --allow-destroy cluster/demo/nodepool/main", 0)
        .says("± nodepool/main machineType Standard_D2s_v5 → Standard_D8s_v5")
        .says("1 to replace.");
    let writes = arm.get().take_writes();
    let spare = &writes[0]["PUT ".len()..];
    assert_eq!(
        writes,
        [&format!("PUT {spare}"), "DELETE main", "PUT main", &format!("DELETE {spare}")]
    );
    assert_eq!(arm.get().pool("main").unwrap()["availabilityZones"], json!(["1"]));

    rig.edit("aks:", "privateEndpoint: true\n  aks:");
    rig.run("apply --yes --allow-destroy *", 3)
        .says("privateEndpoint (false → true) would replace the cluster");
    assert_eq!(arm.get().take_writes(), [""; 0]);

    rig.edit("privateEndpoint: true", "privateEndpoint: false");
    arm.get().nodes_are_broken = true;
    rig.run("apply --yes", 1).says("0 nodes Ready").says("cni plugin not initialized");
    arm.get().api_is_down = true;
    rig.run("status", 0).says("not healthy").says("its nodes cannot be listed");
    rig.run("kubeconfig --kubeconfig config", 0);
    assert!(rig.read("config").contains("client-key-data"));
}

#[test]
#[ignore = "needs tofu"]
fn an_import_leaves_undeclared_pools_alone() {
    let (rig, arm) = Arm::start();
    arm.get().put_cluster(existing(json!({"keelctl-managed": "v1"})));
    for name in ["apps", "old"] {
        let tags = json!({"keelctl-pool": "v1"});
        arm.get().put_pool(json!({"name": name, "mode": "User", "vmSize": "Standard_D2s_v5", "count": 1, "tags": tags}));
    }
    // The system pool is neither listed first by AKS nor in the file.
    arm.get().pools.reverse();
    rig.declare(&SPEC.replace("main", "apps"));
    let plan = rig.run("plan", 0);
    plan.says("3 to import.").says("it is the system pool").says("--prune removes it");
}

#[test]
#[ignore = "needs tofu"]
fn a_pool_is_not_pruned_while_the_nodes_that_stay_are_not_ready_or_out_of_sight() {
    let (rig, arm) = Arm::start();
    arm.get().put_cluster(existing(json!({"keelctl-managed": "v1"})));
    let tags = json!({"keelctl-pool": "v1"});
    arm.get()
        .put_pool(json!({"name": "old", "mode": "User", "vmSize": "x", "count": 1, "tags": tags}));
    rig.declare(SPEC);
    rig.run("apply --yes", 0);
    arm.get().nodes_are_broken = true;
    rig.run("apply --yes --prune", 3).says("no drain");
    let prune = "apply --yes --prune --allow-destroy cluster/demo/nodepool/old";
    rig.run(prune, 1).says("0 nodes Ready");

    arm.get().cluster.as_mut().unwrap()["properties"]["apiServerAccessProfile"] =
        json!({"authorizedIPRanges": ["192.0.2.0/24"]});
    arm.get().api_is_down = true;
    rig.run(prune, 5).says("nodes were not checked").never_says("Applied and verified");
    assert!(arm.get().pool("old").is_some());
    rig.run(&format!("{prune} --allow-unverified"), 0);
    assert!(arm.get().pool("old").is_none());
}
