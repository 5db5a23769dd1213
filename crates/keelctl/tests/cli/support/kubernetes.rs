//! A sandbox cluster's Kubernetes API, past its token check, its faults and the call log.

use serde_json::Value;

use super::{Cloud, Home, Server, tool};

pub struct Kubernetes<'a> {
    cloud: &'a Cloud,
    cluster: String,
}

impl Cloud {
    /// A sandbox that runs a real control plane for each cluster.
    pub fn with_kubernetes() -> Self {
        let (programs, home) = (tool("apiserver", "kube-apiserver"), Home::offline());
        let mut command =
            home.keelctl("sandbox serve --kubernetes --listen 127.0.0.1:0 --time-scale 0.0005");
        let mut server = Server::start(command.env("PATH", programs.parent().unwrap()));
        let endpoint = server.until_it_says("Ctrl-C").stdout.trim().to_owned();
        Self::served_by(server, endpoint)
    }

    pub fn kubernetes(&self, cluster: &str) -> Kubernetes<'_> {
        Kubernetes { cloud: self, cluster: cluster.to_owned() }
    }
}

impl Kubernetes<'_> {
    /// Gives the status and the body. A `PATCH` is a merge patch.
    pub fn call(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        let kind =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        self.call_as(kind, method, path, body)
    }

    pub fn call_as(&self, kind: &str, method: &str, path: &str, body: Value) -> (u16, Value) {
        let path = format!("/_sandbox/kubernetes/{}{path}", self.cluster);
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let (status, reply) = self.cloud.request("", method, &path, (kind, &body));
        (status, serde_json::from_str(&reply).unwrap_or(Value::String(reply)))
    }

    #[track_caller]
    fn accepted(&self, method: &str, path: &str, body: Value) -> Value {
        let (status, reply) = self.call(method, path, body);
        assert!(status < 300, "{method} {path}: {status} {reply}");
        reply
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.accepted("GET", path, Value::Null)
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path)["items"].take()).unwrap()
    }

    #[track_caller]
    pub fn create(&self, path: &str, object: Value) -> Value {
        self.accepted("POST", path, object)
    }

    #[track_caller]
    pub fn patch(&self, path: &str, patch: Value) -> Value {
        self.accepted("PATCH", path, patch)
    }

    #[track_caller]
    pub fn delete(&self, path: &str) {
        self.accepted("DELETE", path, Value::Null);
    }
}
