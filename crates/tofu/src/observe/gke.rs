//! Reads a cluster from GKE's API. The provider reports neither its status nor its pools'.

use std::env;
use std::error::Error;
use std::time::Duration;

use keelctl_cluster_spec::Labels;
use keelctl_kubeconfig::Entry;
use keelctl_plan::{Failure, Pace};
use kube::client::Body;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Access, Creator, Live, LivePool};

const ENDPOINT: &str = "https://container.googleapis.com/v1/";
const CALL_TIMEOUT: Duration = Duration::from_secs(30);
const PATIENCE: Duration = Duration::from_secs(7);

/// Declares parts of GKE's replies, which leave out every field that has its default value.
macro_rules! replies {
    ($($item:item)*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $item
    )*};
}

replies! {
    struct Listing {
        clusters: Vec<Cluster>,
        missing_zones: Vec<String>,
    }

    pub struct Cluster {
        name: String,
        #[serde(flatten)]
        health: Health,
        current_master_version: String,
        endpoint: String,
        master_auth: MasterAuth,
        resource_labels: Labels,
        private_cluster_config: PrivateConfig,
        master_authorized_networks_config: Switch,
        /// Newer clusters have this in place of the two above.
        control_plane_endpoints_config: Endpoints,
        cluster_ipv4_cidr: Option<String>,
        services_ipv4_cidr: Option<String>,
        node_pools: Vec<Pool>,
    }

    struct Health {
        status: String,
        status_message: String,
        conditions: Vec<Remark>,
    }

    struct Remark {
        message: String,
    }

    struct MasterAuth {
        cluster_ca_certificate: String,
    }

    struct PrivateConfig {
        enable_private_endpoint: bool,
    }

    struct Endpoints {
        ip_endpoints_config: IpEndpoints,
    }

    struct IpEndpoints {
        enable_public_endpoint: Option<bool>,
        authorized_networks_config: Switch,
    }

    struct Switch {
        enabled: bool,
        min_node_count: u32,
        max_node_count: u32,
    }

    struct Pool {
        name: String,
        #[serde(flatten)]
        health: Health,
        version: String,
        config: NodeConfig,
        autoscaling: Switch,
    }

    struct NodeConfig {
        machine_type: String,
        labels: Labels,
        resource_labels: Labels,
    }

    struct ErrorReply {
        error: Remark,
    }
}

impl Health {
    fn is_in_transit(&self) -> bool {
        matches!(&*self.status, "PROVISIONING" | "STOPPING")
    }

    /// RECONCILING is GKE's own upkeep, which may last for hours while the cluster works.
    fn issues(&self, subject: &str) -> Vec<String> {
        if self.is_in_transit() || matches!(&*self.status, "RUNNING" | "RECONCILING") {
            return Vec::new();
        }
        let mut reasons: Vec<&str> = self.conditions.iter().map(|it| it.message.as_str()).collect();
        reasons.push(&self.status_message);
        reasons.retain(|reason| !reason.is_empty());
        reasons.dedup();
        let reasons =
            if reasons.is_empty() { "GKE gives no reason".to_owned() } else { reasons.join("; ") };
        vec![format!("{subject} is {}: {reasons}", self.status)]
    }
}

pub async fn read(token: &str, parent: &str, name: &str) -> Result<Option<Live>, Failure> {
    let id = format!("{parent}/clusters/{name}");
    let failure = |error: CallError| {
        Failure::new(format!("cannot read {id}: {}", error.reason)).hint(match error.code {
            Some(401) => "Renew your credentials, as with `gcloud auth application-default login`.",
            Some(400 | 403 | 404) => {
                "Check the project, the location and your role in the project."
            }
            _ => "Run this again once GKE answers.",
        })
    };
    let found = match get::<Cluster>(token, &id).await {
        Ok(cluster) => Some(cluster),
        // Only a whole listing tells a missing cluster from a missing project or location.
        Err(CallError { code: Some(404), .. }) => {
            let listing: Listing =
                get(token, &format!("{parent}/clusters")).await.map_err(failure)?;
            if let Some(zone) = listing.missing_zones.first() {
                let reason = format!("{zone} does not answer");
                return Err(failure(CallError { code: None, reason }));
            }
            listing.clusters.into_iter().find(|cluster| cluster.name == name)
        }
        Err(error) => return Err(failure(error)),
    };
    Ok(found.map(|cluster| live(id, cluster)))
}

pub fn live(id: String, cluster: Cluster) -> Live {
    let pool = |pool: Pool| LivePool {
        creator: Creator::of(&pool.config.resource_labels),
        is_in_transit: pool.health.is_in_transit(),
        is_changing: pool.health.status == "RECONCILING",
        issues: pool.health.issues(&format!("node pool {}", pool.name)),
        name: pool.name,
        status: Some(pool.health.status),
        machine_type: pool.config.machine_type,
        version: pool.version,
        min_size: pool.autoscaling.enabled.then_some(pool.autoscaling.min_node_count),
        max_size: pool.autoscaling.enabled.then_some(pool.autoscaling.max_node_count),
        node_labels: pool.config.labels,
        subnet: None,
    };
    // gcloud's name for the context: gke_PROJECT_LOCATION_NAME.
    let names: Vec<&str> = id.split('/').skip(1).step_by(2).collect();
    let entry = (!cluster.endpoint.is_empty()).then(|| Entry {
        name: format!("gke_{}", names.join("_")),
        server: format!("https://{}", cluster.endpoint),
        certificate_authority_data: cluster.master_auth.cluster_ca_certificate,
        command: "gke-gcloud-auth-plugin".to_owned(),
        args: Vec::new(),
        env: Vec::new(),
        credentials: None,
    });
    let endpoints = cluster.control_plane_endpoints_config.ip_endpoints_config;
    Live {
        id,
        is_in_transit: cluster.health.is_in_transit(),
        issues: cluster.health.issues("the cluster"),
        status: cluster.health.status,
        version: cluster.current_master_version,
        labels: cluster.resource_labels,
        is_private: cluster.private_cluster_config.enable_private_endpoint
            || endpoints.enable_public_endpoint == Some(false),
        limits_networks: cluster.master_authorized_networks_config.enabled
            || endpoints.authorized_networks_config.enabled,
        pod_cidr: cluster.cluster_ipv4_cidr,
        service_cidr: cluster.services_ipv4_cidr,
        pools: cluster.node_pools.into_iter().map(pool).collect(),
        access: Access { entry, token: None },
    }
}

struct CallError {
    code: Option<u16>,
    reason: String,
}

impl<E: Error> From<E> for CallError {
    fn from(error: E) -> Self {
        Self { code: None, reason: keelctl_plan::root_cause(&error) }
    }
}

async fn get<T: DeserializeOwned>(token: &str, path: &str) -> Result<T, CallError> {
    let call = || async { tokio::time::timeout(CALL_TIMEOUT, get_once(token, path)).await? };
    let is_passing = |error: &CallError| error.code.is_none_or(|code| code == 429 || code >= 500);
    Pace::slowing_to(PATIENCE / 3).retry(PATIENCE, is_passing, call).await
}

/// Follows the provider's own settings for the endpoint, the proxy and the project that pays.
async fn get_once<T: DeserializeOwned>(token: &str, path: &str) -> Result<T, CallError> {
    let endpoint = setting(&["GOOGLE_CONTAINER_CUSTOM_ENDPOINT"]).unwrap_or(ENDPOINT.to_owned());
    let mut config = kube::Config::new(endpoint.trim_end_matches('/').parse()?);
    if config.cluster_url.host().is_some_and(goes_through_proxy) {
        config.proxy_url =
            setting(&["HTTPS_PROXY", "https_proxy"]).map(|it| it.parse()).transpose()?;
    }
    let mut request = http::Request::get(format!("/{path}"))
        .header("authorization", format!("Bearer {token}"))
        .header("user-agent", concat!("keelctl/", env!("CARGO_PKG_VERSION")));
    if setting(&["USER_PROJECT_OVERRIDE"]).is_some_and(|it| it == "true") {
        let project =
            setting(&["GOOGLE_BILLING_PROJECT"]).or(path.split('/').nth(1).map(str::to_owned));
        request = request.header("x-goog-user-project", project.unwrap_or_default());
    }
    let reply = kube::Client::try_from(config)?.send(request.body(Body::empty())?).await?;
    let status = reply.status();
    let body = reply.into_body().collect_bytes().await?;
    if status.is_success() {
        return Ok(serde_json::from_slice(&body)?);
    }
    let reply: ErrorReply = serde_json::from_slice(&body).unwrap_or_default();
    Err(CallError {
        code: Some(status.as_u16()),
        reason: format!("{status}: {}", reply.error.message),
    })
}

fn setting(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| env::var(name).ok().filter(|value| !value.is_empty()))
}

fn goes_through_proxy(host: &str) -> bool {
    let exempt = setting(&["NO_PROXY", "no_proxy"]).unwrap_or_default();
    let covers = |entry: &str| {
        let domain = entry.trim().trim_start_matches(['*', '.']);
        entry.trim() == "*" || host == domain || host.ends_with(&format!(".{domain}"))
    };
    !matches!(host, "127.0.0.1" | "localhost" | "[::1]") && !exempt.split(',').any(covers)
}
