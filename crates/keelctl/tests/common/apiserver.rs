//! A real kube-apiserver with its etcd, on loopback. Nothing else of a cluster runs.

use std::fs;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use axum::http::Request;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct ApiServer {
    pub url: String,
    client: kube::Client,
    runtime: Runtime,
    _processes: [Process; 2],
    _folder: TempDir,
}

pub fn kubeconfig(server: &str, token: &str) -> Value {
    json!({
        "current-context": "it",
        "clusters": [{"name": "it", "cluster": {"server": server, "insecure-skip-tls-verify": true}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "me"}}],
        "users": [{"name": "me", "user": {"token": token}}],
    })
}

impl ApiServer {
    /// `token` may do anything. The server takes some seconds more to answer.
    pub fn start(apiserver: &Path, etcd: &Path, token: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let sockets = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [client, peer, port] = sockets.map(|socket| socket.local_addr().unwrap().port());
        let key = rcgen::KeyPair::generate().unwrap();
        let write = |name, text| fs::write(folder.path().join(name), text).unwrap();
        write("sa.key", key.serialize_pem());
        write("sa.pub", key.public_key_pem());
        write("tokens.csv", format!("{token},me,me,system:masters\n"));
        let serve = |program, args: String| {
            let mut command = Command::new(program);
            command.args(args.split_whitespace()).env_clear().current_dir(folder.path());
            Process(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
        };
        let processes = [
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
        let (url, runtime) = (format!("https://127.0.0.1:{port}"), Runtime::new().unwrap());
        let client = runtime.block_on(async {
            let file: Kubeconfig = serde_json::from_value(kubeconfig(&url, token)).unwrap();
            let config =
                kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
            let mut config = config.unwrap();
            config.proxy_url = None;
            kube::Client::try_from(config).unwrap()
        });
        Self { url, client, runtime, _processes: processes, _folder: folder }
    }

    /// A `PATCH` is a merge patch, and a null body is none.
    pub fn call(&self, method: &str, path: &str, body: &Value) -> kube::Result<Value> {
        let kind =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request =
            Request::builder().method(method).uri(path).header("content-type", kind).body(body);
        self.runtime.block_on(self.client.request(request.unwrap()))
    }
}
