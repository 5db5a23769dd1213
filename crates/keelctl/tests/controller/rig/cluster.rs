//! A cluster with Flux's source CRDs and `deploy/base` installed.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use serde_json::{Value, json};

use crate::apiserver::{ApiServer, kubeconfig};
use crate::support::{Home, Ran, Server, data, eventually, repository, tool};

const ADMIN_TOKEN: &str = "admin";

pub struct Cluster {
    pub api: ApiServer,
    /// The service account's.
    pub kubeconfig: Value,
    /// The public data of Flux and the archived controller.
    pub flux: PathBuf,
    kubectl: PathBuf,
    home: Home,
}

impl Cluster {
    /// One for all tests that overlap, since a start takes seconds. It ends with the last of them.
    pub fn shared() -> Arc<Self> {
        static SHARED: Mutex<Weak<Cluster>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        let cluster = shared.upgrade().unwrap_or_else(Self::start);
        *shared = Arc::downgrade(&cluster);
        cluster
    }

    pub fn start() -> Arc<Self> {
        let (apiserver, etcd) = (tool("apiserver", "kube-apiserver"), tool("apiserver", "etcd"));
        let (kubectl, flux) = (tool("kubectl", "kubectl"), data("flux"));
        let (api, home) = (ApiServer::start(&apiserver, &etcd, ADMIN_TOKEN), Home::offline());
        home.write(".kube/config", kubeconfig(&api.url, ADMIN_TOKEN).to_string());
        let mut cluster = Self { api, kubeconfig: Value::Null, flux, kubectl, home };
        cluster.namespace("flux-system");
        let sources = ["buckets", "gitrepositories", "ocirepositories"].map(|kind| {
            format!("-f {}/source.toolkit.fluxcd.io_{kind}.yaml", cluster.flux.display())
        });
        cluster.kubectl(&format!("create {}", sources.join(" "))).ok();
        cluster.kubectl(&format!("apply -k {}/deploy/base", repository().display())).ok();
        cluster.kubectl("wait crd --all --for condition=Established --timeout 100s").ok();
        let token = cluster.kubectl("create token cfn-controller -n flux-system").ok().stdout;
        cluster.kubeconfig = kubeconfig(&cluster.api.url, token.trim());
        Arc::new(cluster)
    }

    pub fn namespace(&self, name: &str) {
        let namespace = json!({"metadata": {"name": name}});
        eventually("a namespace", || self.api.call("POST", "/api/v1/namespaces", &namespace).ok());
    }

    /// As the administrator.
    pub fn kubectl(&self, arguments: &str) -> Ran {
        Server::start(self.home.command(&self.kubectl).args(arguments.split_whitespace())).finish()
    }
}
