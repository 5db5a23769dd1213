//! A real kube-apiserver that serves Shoots. The test plays the gardenlet.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use axum::http::Request;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};

use super::RUNTIME;
use crate::rig::{Rig, SECRET, eventually, tools};

const SHOOTS: &str = "/apis/core.gardener.cloud/v1beta1/namespaces/garden-dev/shoots";

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Garden {
    client: kube::Client,
    _servers: [Server; 2],
}

pub fn kubeconfig(server: &str) -> Value {
    json!({
        "current-context": "garden",
        "clusters": [{"name": "garden", "cluster": {"server": server, "insecure-skip-tls-verify": true}}],
        "contexts": [{"name": "garden", "context": {"cluster": "garden", "user": "me"}}],
        "users": [{"name": "me", "user": {"token": format!("{SECRET}-token")}}],
    })
}

impl Garden {
    pub fn start() -> Option<(Rig, Self)> {
        let (etcd, apiserver, rig) =
            (tools::program("etcd")?, tools::program("kube-apiserver")?, Rig::new());
        let sockets = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [client, peer, port] = sockets.map(|socket| socket.local_addr().unwrap().port());
        let key = rcgen::KeyPair::generate().unwrap();
        rig.write("sa.key", &key.serialize_pem());
        rig.write("sa.pub", &key.public_key_pem());
        rig.write("tokens.csv", &format!("{SECRET}-token,me,me,system:masters\n"));
        let serve = |program, args: String| {
            let mut command = Command::new(program);
            command.args(args.split_whitespace()).env_clear().current_dir(rig.dir.path());
            Server(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
        };
        let servers = [
            serve(apiserver, format!(
                "--etcd-servers=http://127.0.0.1:{client} --bind-address=127.0.0.1 --secure-port={port}
                 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=certs
                 --token-auth-file=tokens.csv --authorization-mode=RBAC --service-account-key-file=sa.pub
                 --service-account-signing-key-file=sa.key --service-account-issuer=https://127.0.0.1
                 --service-cluster-ip-range=10.0.0.0/24"
            )),
            serve(etcd, format!(
                "--data-dir=etcd --unsafe-no-fsync --listen-peer-urls=http://127.0.0.1:{peer}
                 --listen-client-urls=http://127.0.0.1:{client} --advertise-client-urls=http://127.0.0.1:{client}"
            )),
        ];

        let file = kubeconfig(&format!("https://127.0.0.1:{port}"));
        rig.write("garden.json", &file.to_string());
        let client = RUNTIME.block_on(async {
            let file: Kubeconfig = serde_json::from_value(file).unwrap();
            let config =
                kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
            let mut config = config.unwrap();
            config.proxy_url = None;
            kube::Client::try_from(config).unwrap()
        });
        let garden = Self { client, _servers: servers };
        garden.install();
        Some((rig, garden))
    }

    /// The Shoot API, and Gardener's guard against a deletion that was not confirmed.
    fn install(&self) {
        let admission = "/apis/admissionregistration.k8s.io/v1";
        let confirmed = "oldObject.metadata.?annotations['confirmation.gardener.cloud/deletion'].orValue('') == 'true'";
        let rule = json!({"apiGroups": ["core.gardener.cloud"], "apiVersions": ["*"], "operations": ["DELETE"], "resources": ["shoots"]});
        let version = json!({
            "name": "v1beta1", "served": true, "storage": true, "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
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
        let kind =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request =
            Request::builder().method(method).uri(path).header("content-type", kind).body(body);
        RUNTIME.block_on(self.client.request(request.unwrap())).ok()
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
