//! The connection to one cluster's Kubernetes API.

use std::error::Error;
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use kube::api::{Api, ListParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::json;

use crate::Readiness;

/// A private endpoint swallows packets, so only a timeout tells that it is out of reach.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const PAGE_SIZE: u32 = 500;

/// Why the Kubernetes API gave no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ApiError {
    /// No connection, or no usable reply.
    #[error("the Kubernetes API cannot be reached from here ({0})")]
    Unreachable(String),
    /// It does not let this caller in.
    #[error("the Kubernetes API does not let this caller list nodes ({0})")]
    Denied(String),
}

impl ApiError {
    fn unreachable(error: &dyn Error) -> Self {
        let root = std::iter::successors(Some(error), |&cause| cause.source()).last();
        Self::Unreachable(root.unwrap_or(error).to_string())
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match &error {
            kube::Error::Api(status) if matches!(status.code, 401 | 403) => {
                Self::Denied(status.message.clone())
            }
            other => Self::unreachable(other),
        }
    }
}

/// A client for one cluster. It lives no longer than its token.
pub struct ClusterApi(kube::Client);

impl ClusterApi {
    /// A client for `server`, trusting only `authority` (base64 of PEM, as in a kubeconfig).
    pub async fn new(server: &str, authority: &str, token: &str) -> Result<Self, ApiError> {
        let kubeconfig: Kubeconfig = serde_json::from_value(json!({
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": {"server": server, "certificate-authority-data": authority}}],
            "users": [{"name": "it", "user": {"token": token}}],
        }))
        .map_err(|error| ApiError::unreachable(&error))?;
        let mut config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
                .await
                .map_err(|error| ApiError::unreachable(&error))?;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        // kubectl never sends loopback traffic to a proxy either.
        if matches!(config.cluster_url.host(), Some("127.0.0.1" | "localhost" | "[::1]")) {
            config.proxy_url = None;
        }
        Ok(Self(kube::Client::try_from(config)?))
    }

    /// How ready the nodes that match a label selector are.
    pub async fn readiness(&self, selector: &str) -> Result<Readiness, ApiError> {
        let nodes: Api<Node> = Api::all(self.0.clone());
        let mut params = ListParams::default().labels(selector).limit(PAGE_SIZE);
        let mut readiness = Readiness::default();
        loop {
            let page = tokio::time::timeout(CALL_TIMEOUT, nodes.list(&params))
                .await
                .map_err(|elapsed| ApiError::unreachable(&elapsed))??;
            page.items.iter().for_each(|node| readiness.add(node));
            match page.metadata.continue_.filter(|token| !token.is_empty()) {
                Some(token) => params = params.continue_token(&token),
                None => return Ok(readiness),
            }
        }
    }
}
