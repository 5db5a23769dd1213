//! Users' own modules.

use std::fs;

use serde_json::json;

use crate::fakes::google::{CLUSTER_ID, Google};
use crate::rig::{Rig, SECRET};

const MODULE: &str = r#"
variable "keelctl_name" {}
variable "note" {}
variable "generation" { default = 1 }
variable "pools" { default = ["a"] }
variable "admin" { sensitive = true }

resource "terraform_data" "cluster" {
  input            = { name = var.keelctl_name, note = var.note, admin = var.admin }
  triggers_replace = var.generation
}

resource "terraform_data" "disk" {
  for_each = toset(var.pools)
}

output "endpoint" { value = "https://${var.keelctl_name}.example" }
output "kubeconfig" {
  sensitive = true
  value = yamlencode({
    contexts = [{ name = "c", context = { cluster = "c", user = "u" } }]
    clusters = [{ name = "c", cluster = { server = "https://demo.example" } }]
    users    = [{ name = "u", user = { token = var.admin } }]
  })
}
"#;

fn with_module(extra: &str) -> Rig {
    let rig = Rig::with_tofu("tofu", None);
    rig.write("mod/main.tf", MODULE);
    rig.declare(&format!(
        "module:
  source: ./mod
  address: terraform_data.cluster
  variables:
    note: '${{file(\"/etc/hostname\")}} \"%{{if}}'
    admin: {SECRET}-one
{extra}"
    ));
    rig
}

#[test]
#[ignore = "needs tofu"]
fn a_lifecycle_keeps_text_as_text_and_secrets_secret() {
    let rig = with_module("");
    rig.run("destroy --yes", 3).says("there is no state");
    rig.run("apply --yes", 0).says("2 to add.").says("input.admin (hidden)");
    assert!(
        fs::read_to_string(rig.state()).unwrap().contains(r#"${file(\"/etc/hostname\")} \"%{if}"#)
    );

    // The module is reused until its source changes.
    let marker = rig.folder().join("main/marker");
    fs::write(&marker, "").unwrap();
    rig.run("plan --detailed-exitcode", 0);
    assert!(marker.exists());
    rig.write("mod/more.tf", "resource \"terraform_data\" \"more\" {}");
    rig.edit("-one", "-two");
    for format in ["text", "json", "markdown"] {
        rig.run(&format!("plan -o {format} --out saved.json"), 0).says("terraform_data.more");
    }
    assert!(!rig.folder().join("plans").exists());
    assert!(!marker.exists() && !rig.read("saved.json").contains(SECRET));
    rig.run("apply --yes", 0);
    rig.run("apply --yes --plan saved.json", 3).says("stale");

    let status = rig.run("status -o json", 0).json()["otherClusters"][0].clone();
    assert_eq!(
        (&status["healthy"], &status["endpoint"]),
        (&json!(true), &json!("https://demo.example"))
    );
    rig.run("kubeconfig --kubeconfig config", 0);
    assert!(rig.read("config").contains(&format!("{SECRET}-two")));
    rig.run("render --out-dir out", 0);
    assert!(!rig.read("out/module/demo/keelctl_.auto.tfvars.json").contains(SECRET));

    rig.run("destroy --yes", 0).says("3 to delete.");
    rig.run("destroy --yes", 0).says("Nothing to destroy.");
}

#[test]
#[ignore = "needs tofu"]
fn the_safety_rules_hold_for_a_module() {
    let mut rig = with_module("    generation: 1\n    pools: [a, b]");
    rig.env("TF_CLI_ARGS_plan", "-destroy");
    rig.run("apply --yes", 0).says("3 to add.");

    rig.edit("generation: 1", "generation: 2");
    rig.run("apply --yes --allow-destroy *", 3)
        .says("triggers_replace (1 → 2) would replace the cluster");
    rig.edit("generation: 2", "generaton: 1");
    rig.run("apply --yes", 1).says("the module has no variable `generaton`").says("c.yaml:11");
    rig.edit("generaton", "generation");

    rig.edit("[a, b]", "[a]");
    rig.run("apply --yes", 3).says("--allow-destroy");
    rig.run("apply --yes --allow-destroy cluster/demo/terraform_data.disk*", 0)
        .says("1 to delete.");

    // The provider quotes a secret from the state.
    rig.write(
        "mod/fail.tf",
        r#"resource "terraform_data" "fail" {
  input = "x"
  lifecycle {
    postcondition {
      condition     = self.output == "y"
      error_message = "wrong password ${nonsensitive(var.admin)}"
    }
  }
}"#,
    );
    rig.run("apply --yes", 1).says("wrong password (hidden)");
}

#[test]
#[ignore = "needs tofu"]
fn a_backend_holds_the_state_and_a_local_one_is_not_left_behind() {
    let rig = with_module("");
    rig.run("apply --yes", 0);
    let remote = rig.path("remote.tfstate");
    rig.edit(
        "  module:",
        &format!("  backend: {{type: local, config: {{path: {remote:?}}}}}\n  module:"),
    );
    rig.run("apply --yes", 3).says("state push");

    fs::rename(rig.state(), &remote).unwrap();
    rig.run("plan --detailed-exitcode", 0);
    rig.edit("remote.tfstate", "typo.tfstate");
    rig.run("apply --yes", 3).says("`backend` has changed");
    rig.edit("typo.tfstate", "remote.tfstate");
    rig.run("destroy --yes", 0).says("2 to delete.");
    assert!(!rig.state().exists() && !rig.read("remote.tfstate").contains("terraform_data"));
}

#[test]
#[ignore = "needs tofu"]
fn a_modules_cluster_is_imported_by_its_id() {
    let (rig, google) = Google::start("tofu");
    rig.write(
        "mod/main.tf",
        r#"
variable "keelctl_labels" {}
resource "google_container_cluster" "main" {
  project             = "p1"
  name                = "demo"
  location            = "europe-west3-a"
  resource_labels     = var.keelctl_labels
  deletion_protection = false
}"#,
    );
    rig.declare(&format!(
        "module: {{source: ./mod, address: google_container_cluster.main, importID: {CLUSTER_ID}}}"
    ));
    rig.run("plan", 0).says("1 to add.");

    google.get().cluster = Some(Google::make(json!({"resourceLabels": {"keelctl-managed": "v1"}})));
    rig.run("destroy --yes", 0).says("1 to import").says("1 to delete.");
    assert!(google.get().cluster.is_none());
}

#[test]
#[ignore = "needs tofu"]
fn a_state_that_is_not_this_clusters_is_neither_changed_nor_destroyed() {
    let rig = with_module("");
    let remote = rig.path("remote.tfstate");
    let backend = format!("  backend: {{type: local, config: {{path: {remote:?}}}}}\n  module:");
    rig.edit("  module:", &backend);
    rig.run("apply --yes", 0);
    let state = rig.read("remote.tfstate");

    rig.edit("{name: demo}", "{name: copy}");
    rig.run("apply --yes", 3).says("holds the state of cluster").says("/demo");
    rig.run("destroy --yes --allow-destroy *", 3).says("holds the state of cluster");
    assert_eq!(rig.read("remote.tfstate"), state);

    rig.write("remote.tfstate", &state.replace("keelctl_cluster", "theirs"));
    rig.run("destroy --yes", 3).says("--allow-destroy");
    rig.run("apply --yes", 3).says("a state that keelctl did not write");
    rig.run("apply --yes --adopt", 0);
    rig.run("destroy --yes", 0).says("2 to delete.");
}

#[test]
#[ignore = "needs tofu"]
fn what_does_not_match_the_module_is_named() {
    let rig = with_module("location: here");
    rig.edit("terraform_data.cluster", "terraform_data.clustre");
    rig.run("apply --yes", 1).says("no resource `terraform_data.clustre`").says("c.yaml:7");
    rig.edit("clustre", "cluster");
    rig.write("mod/keelctl_data.tf", "resource \"terraform_data\" \"data\" {}");
    rig.run("apply --yes", 1).says("the module has a file keelctl_data.tf");
    fs::rename(rig.path("mod/keelctl_data.tf"), rig.path("mod/data.tf")).unwrap();
    rig.run("apply --yes", 0).says("3 to add.");

    let rescued = rig.folder().join("main/errored.tfstate");
    fs::write(&rescued, "{}").unwrap();
    rig.run("apply --yes", 1).says("a state that was never saved");
    fs::remove_file(rescued).unwrap();

    rig.edit("location: here", "location: there");
    rig.run("plan", 0).says("a cluster of this name in another place");
    rig.edit("location: there", "location: here");

    fs::remove_file(rig.path("mod/data.tf")).unwrap();
    rig.run("destroy --yes", 3).says("cluster/demo/terraform_data.data");
    rig.run("destroy --yes --allow-destroy cluster/demo/terraform_data.data", 0)
        .says("3 to delete.");
}
