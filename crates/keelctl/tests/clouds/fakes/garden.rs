//! A real kube-apiserver that serves Shoots. The test plays the gardenlet.

use serde_json::{Value, json};

use crate::apiserver::{self, ApiServer};
use crate::rig::{Rig, SECRET, eventually, tools};

const SHOOTS: &str = "/apis/core.gardener.cloud/v1beta1/namespaces/garden-dev/shoots";

pub struct Garden(ApiServer);

pub fn kubeconfig(server: &str) -> Value {
    apiserver::kubeconfig(server, &format!("{SECRET}-token"))
}

impl Garden {
    pub fn start() -> (Rig, Self) {
        let (etcd, apiserver, rig) =
            (tools::program("etcd"), tools::program("kube-apiserver"), Rig::new());
        let garden = Self(ApiServer::start(&apiserver, &etcd, &format!("{SECRET}-token")));
        rig.write("garden.json", &kubeconfig(&garden.0.url).to_string());
        garden.install();
        (rig, garden)
    }

    /// The Shoot API, and Gardener's guard against a deletion that was not confirmed.
    fn install(&self) {
        let admission = "/apis/admissionregistration.k8s.io/v1";
        let confirmed = "oldObject.metadata.?annotations['confirmation.gardener.cloud/deletion'].orValue('') == 'true'";
        let rule = json!({"apiGroups": ["core.gardener.cloud"], "apiVersions": ["*"], "operations": ["DELETE"], "resources": ["shoots"]});
        // As in Gardener's own schema, workers are merged by name.
        let open = |properties| json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties});
        let mut worker = open(json!({"name": {"type": "string"}}));
        worker["required"] = json!(["name"]);
        let workers = json!({"type": "array", "items": worker, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]});
        let provider = open(json!({"workers": workers}));
        let schema = open(json!({"spec": open(json!({"provider": provider}))}));
        let version = json!({
            "name": "v1beta1", "served": true, "storage": true, "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": schema},
        });
        for (path, name, spec) in [
            ("/api/v1/namespaces".to_owned(), "garden-dev", json!({})),
            (
                format!("{admission}/validatingadmissionpolicies"),
                "confirm",
                json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": confirmed}]}),
            ),
            (
                format!("{admission}/validatingadmissionpolicybindings"),
                "confirm",
                json!({"policyName": "confirm", "validationActions": ["Deny"]}),
            ),
            (
                "/apis/apiextensions.k8s.io/v1/customresourcedefinitions".to_owned(),
                "shoots.core.gardener.cloud",
                json!({"group": "core.gardener.cloud", "scope": "Namespaced", "names": {"plural": "shoots", "kind": "Shoot"}, "versions": [version]}),
            ),
        ] {
            let object = json!({"metadata": {"name": name}, "spec": spec});
            eventually(&path, || self.call("POST", &path, &object).is_some());
        }
        eventually("Shoots are served", || self.call("GET", SHOOTS, &Value::Null).is_some());
    }

    fn call(&self, method: &str, path: &str, body: &Value) -> Option<Value> {
        self.0.call(method, path, body).ok()
    }

    pub fn create(&self, spec: Value) {
        let shoot = json!({"apiVersion": "core.gardener.cloud/v1beta1", "kind": "Shoot", "metadata": {"name": "demo"}, "spec": spec});
        self.call("POST", SHOOTS, &shoot).unwrap();
    }

    /// The Shoot named demo, or null.
    pub fn shoot(&self) -> Value {
        self.call("GET", &format!("{SHOOTS}/demo"), &Value::Null).unwrap_or_default()
    }

    pub fn patch(&self, patch: Value) {
        let part = if patch.get("status").is_some() { "/status" } else { "" };
        self.call("PATCH", &format!("{SHOOTS}/demo{part}"), &patch).unwrap();
    }

    pub fn allows_deletion(&self) -> bool {
        self.call("DELETE", &format!("{SHOOTS}/demo?dryRun=All"), &Value::Null).is_some()
    }

    /// Waits for a spec that no operation has seen.
    pub fn await_change(&self) {
        eventually("the Shoot changes", || {
            let shoot = self.shoot();
            shoot["metadata"]["generation"] != shoot["status"]["observedGeneration"]
        });
    }

    /// Reports on the Shoot's current spec.
    pub fn report(&self, kind: &str, state: &str, description: &str) {
        let errors = (state == "Failed")
            .then(|| json!([{"description": description, "codes": ["ERR_INFRA_QUOTA_EXCEEDED"]}]));
        self.patch(json!({"status": {
            "observedGeneration": self.shoot()["metadata"]["generation"],
            "lastOperation": {"type": kind, "state": state, "progress": 40, "description": description},
            "lastErrors": errors,
        }}));
    }
}
