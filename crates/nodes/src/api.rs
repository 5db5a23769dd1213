//! The connection to one cluster's Kubernetes API, and the one place where its errors are
//! classified.

use std::error::Error;
use std::fmt::Debug;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use keelctl_plan::{Failure, Pace};
use kube::api::{Api, ListParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// A private endpoint swallows packets, so only a timeout tells that it is out of reach.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const PAGE_SIZE: u32 = 500;
/// For how long failed calls are repeated in long work, such as a drain.
const PATIENCE: Duration = Duration::from_secs(15);
const BRIEF_PATIENCE: Duration = Duration::from_millis(750);

/// Why the Kubernetes API did not do what was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum ApiError {
    /// No connection, or no usable reply.
    #[error("the Kubernetes API cannot be reached from here ({0})")]
    Unreachable(String),
    /// It answers, with an error of its own.
    #[error("the Kubernetes API failed a request ({0})")]
    Failing(String),
    /// It does not let this caller in.
    #[error("the Kubernetes API does not let this caller in ({0})")]
    Denied(String),
    /// The object changed between the read and the write.
    #[error("something else keeps changing a Kubernetes object ({0})")]
    Conflict(String),
    /// It understood the request, and will not have it.
    #[error("the Kubernetes API refused a request ({0})")]
    Refused(String),
}

impl ApiError {
    /// Whether the same call may well work in a moment.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Failing(_) | Self::Conflict(_))
    }

    fn unreachable(error: &dyn Error) -> Self {
        Self::Unreachable(keelctl_plan::root_cause(error))
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        let kube::Error::Api(status) = &error else { return Self::unreachable(&error) };
        let message = status.message.clone();
        match status.code {
            401 | 403 => Self::Denied(message),
            409 => Self::Conflict(message),
            429 | 500.. => Self::Failing(message),
            _ => Self::Refused(message),
        }
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Failure::new(error.to_string()).hint("Run this again; it carries on where it stopped.")
    }
}

/// A source of clients, for work that can outlast a token.
pub trait Connect: Sync {
    /// A client whose token is good for some minutes yet.
    fn api(&self) -> impl Future<Output = Result<ClusterApi, ApiError>> + Send;

    /// Makes calls that are safe to repeat, again if they fail for a passing reason.
    fn with_retries<'a, T: Send + 'a, F: Future<Output = Result<T, ApiError>> + Send + 'a>(
        &'a self,
        calls: impl Fn(ClusterApi) -> F + Send + Sync + 'a,
    ) -> BoxFuture<'a, Result<T, ApiError>> {
        Box::pin(async move {
            let attempt = || async {
                let work = calls(self.api().await?);
                let timed = tokio::time::timeout(CALL_TIMEOUT, work).await;
                timed.map_err(|elapsed| ApiError::unreachable(&elapsed))?
            };
            Pace::slowing_to(PATIENCE / 6).retry(PATIENCE, ApiError::may_pass, attempt).await
        })
    }

    /// The same for calls that can be done without: it gives up soon on an API that is out of reach.
    fn with_brief_retries<'a, T: Send + 'a, F: Future<Output = Result<T, ApiError>> + Send + 'a>(
        &'a self,
        calls: impl Fn(ClusterApi) -> F + Send + Sync + 'a,
    ) -> BoxFuture<'a, Result<T, ApiError>> {
        Box::pin(async move {
            let began = Instant::now();
            let attempt = || async { calls(self.api().await?).await };
            let is_worth_it =
                |error: &ApiError| error.may_pass() && began.elapsed() < CONNECT_TIMEOUT;
            Pace::brisk().retry(BRIEF_PATIENCE, is_worth_it, attempt).await
        })
    }
}

/// A client for one cluster. It lives no longer than its token.
#[derive(Clone)]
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
        Self::from_kubeconfig(kubeconfig).await
    }

    /// A client for a kubeconfig's current context.
    pub async fn from_kubeconfig(kubeconfig: Kubeconfig) -> Result<Self, ApiError> {
        let mut config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
                .await
                .map_err(|error| ApiError::unreachable(&error))?;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        config.read_timeout = Some(CALL_TIMEOUT);
        // A 429 is how a disruption budget says no, and that has to be told at once.
        config.default_retry = false;
        // kubectl never sends loopback traffic to a proxy either.
        if matches!(config.cluster_url.host(), Some("127.0.0.1" | "localhost" | "[::1]")) {
            config.proxy_url = None;
        }
        Ok(Self(kube::Client::try_from(config)?))
    }

    /// The client, for objects that this crate does not know.
    pub fn client(&self) -> kube::Client {
        self.0.clone()
    }
}

/// All pages of a listing.
pub async fn list_all<K: Clone + DeserializeOwned + Debug>(
    api: Api<K>,
    params: ListParams,
) -> Result<Vec<K>, ApiError> {
    let (mut params, mut all) = (params.limit(PAGE_SIZE), Vec::new());
    loop {
        let page = api.list(&params).await?;
        all.extend(page.items);
        match page.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => params = params.continue_token(&token),
            None => return Ok(all),
        }
    }
}

/// Turns "not found", and nothing else, into `None`.
pub fn found<T>(result: kube::Result<T>) -> kube::Result<Option<T>> {
    match result {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        other => other.map(Some),
    }
}
