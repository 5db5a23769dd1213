//! The node pools in a user's module.

use axum::response::Response;
use base64::prelude::*;
use serde_json::json;

use crate::fakes::google::Google;
use crate::fakes::{Call, Certificate, Fake, Service, reply};
use crate::rig::SECRET;

const MODULE: &str = r#"
variable "pools" {}

resource "google_container_node_pool" "it" {
  for_each   = toset(var.pools)
  name       = each.key
  project    = "p1"
  location   = "europe-west3-a"
  cluster    = "demo"
  node_count = 2
}
"#;

/// A Kubernetes API with one node, which is Ready or not.
struct Kubernetes(&'static str);

impl Service for Kubernetes {
    fn answer(&mut self, _: &Call) -> Response {
        let condition = json!({"type": "Ready", "status": self.0, "message": "no network"});
        let node = json!({"metadata": {"name": "one"}, "status": {"conditions": [condition]}});
        reply(200, json!({"apiVersion": "v1", "kind": "NodeList", "metadata": {}, "items": [node]}))
    }
}

#[test]
#[ignore = "needs tofu"]
fn a_pool_goes_only_when_named_after_its_successor_and_a_check_of_the_nodes() {
    let (rig, google) = Google::start("tofu");
    google.get().cluster = Some(Google::make(json!({"nodePools": []})));
    rig.write("mod/main.tf", MODULE);
    rig.declare("module: {source: ./mod, variables: {pools: [old]}}");
    rig.run("apply --yes", 5).says("nodes were not checked").says("no output `kubeconfig`");

    rig.edit("[old]", "[new]");
    let prune = "apply --yes --prune --allow-destroy cluster/demo/google_container_node_pool.it*";
    rig.run(prune, 5).says("removed once the new node pools are there");
    assert_eq!(google.get().pool_names(), ["old", "new"]);
    rig.run(prune, 5);
    assert_eq!(google.get().pool_names(), ["old", "new"]);

    let certificate = Certificate::generate();
    let api = Fake::serve(Some(&certificate), |_| Kubernetes("True"));
    let server = json!({
        "server": format!("https://{}", api.address),
        "certificate-authority-data": BASE64_STANDARD.encode(&certificate.pem),
    });
    let kubeconfig = json!({
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": server}],
        "users": [{"name": "u", "user": {"token": SECRET}}],
    });
    let output = json!({"kubeconfig": {"value": kubeconfig.to_string(), "sensitive": true}});
    rig.write("mod/access.tf.json", &json!({"output": output}).to_string());
    rig.run(prune, 0);
    assert_eq!(google.get().pool_names(), ["new"]);
    api.get().0 = "False";
    rig.run("apply --yes", 1).says("0 nodes Ready").says("no network");
}
