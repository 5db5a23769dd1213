//! Reads an AKS cluster through the provider, and its health from its nodes.

use keelctl_cluster_spec::Labels;
use keelctl_kubeconfig::Entry;
use keelctl_nodes::{ApiError, ClusterApi};
use keelctl_plan::{Failure, count};
use serde::{Deserialize, Deserializer};

use super::{Access, Creator, Live, LivePool, Observer};
use crate::cluster_id::ClusterId;
use crate::folder::Folder;
use crate::tool::{Diagnostic, TofuError};

const CLUSTER: &str = "data.azurerm_kubernetes_cluster.this";

#[derive(Deserialize)]
struct Cluster {
    id: String,
    current_kubernetes_version: Option<String>,
    kubernetes_version: Option<String>,
    private_cluster_enabled: Option<bool>,
    api_server_authorized_ip_ranges: Option<Vec<String>>,
    kube_config_raw: Option<String>,
    #[serde(deserialize_with = "or_default")]
    tags: Labels,
    #[serde(deserialize_with = "or_default")]
    kube_config: Vec<Login>,
    #[serde(deserialize_with = "or_default")]
    network_profile: Vec<Network>,
    #[serde(deserialize_with = "or_default")]
    agent_pool_profile: Vec<Pool>,
}

#[derive(Deserialize)]
struct Login {
    password: Option<String>,
}

#[derive(Deserialize)]
struct Network {
    pod_cidr: Option<String>,
    service_cidr: Option<String>,
}

#[derive(Deserialize)]
struct Pool {
    name: String,
    vm_size: String,
    orchestrator_version: String,
    auto_scaling_enabled: bool,
    count: u32,
    min_count: u32,
    max_count: u32,
    vnet_subnet_id: Option<String>,
    #[serde(deserialize_with = "or_default")]
    tags: Labels,
    #[serde(deserialize_with = "or_default")]
    node_labels: Labels,
}

fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    from: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

fn set(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

pub async fn read(
    observer: &Observer,
    folder: &Folder,
    id: &ClusterId,
) -> Result<Option<Live>, Failure> {
    let lookup = observer.lookup(folder, id).await?;
    let is_about_cluster = |it: &Diagnostic| it.address.as_deref() == Some(CLUSTER);
    let is_about_group = |it: &Diagnostic| {
        it.address.as_ref().is_some_and(|it| it.starts_with("data.azurerm_resource_group"))
    };
    let says_absent = |it: &Diagnostic| is_about_cluster(it) && it.says_lookup_found_nothing();
    let found = match lookup.found(&[]).await {
        Err(errors) if errors.diagnostics.iter().all(says_absent) => return Ok(None),
        // The cluster is there. A role may cover it and not its group.
        Err(errors) if errors.diagnostics.iter().all(is_about_group) => {
            lookup.found(&["-var=check_group=false"]).await?
        }
        Err(TofuError { command, mut diagnostics }) => {
            diagnostics.retain(|it| !says_absent(it));
            return Err(TofuError { command, diagnostics }.into());
        }
        Ok(found) => found,
    };
    parse(id, &found).map(Some)
}

/// Reads the data source's attributes.
pub fn parse(id: &ClusterId, attributes: &str) -> Result<Live, Failure> {
    // The parser's own message could quote a credential.
    let unreadable =
        |_| Failure::new("keelctl cannot read what the azurerm provider says of the cluster");
    Ok(live(id, serde_json::from_str(attributes).map_err(unreadable)?))
}

fn live(id: &ClusterId, cluster: Cluster) -> Live {
    let pool = |pool: Pool| LivePool {
        creator: Creator::of(&pool.tags),
        name: pool.name,
        machine_type: pool.vm_size,
        version: pool.orchestrator_version,
        min_size: Some(if pool.auto_scaling_enabled { pool.min_count } else { pool.count }),
        max_size: Some(if pool.auto_scaling_enabled { pool.max_count } else { pool.count }),
        node_labels: pool.node_labels,
        subnet: set(pool.vnet_subnet_id),
        ..LivePool::default()
    };
    let network = cluster.network_profile.into_iter().next();
    let (pod_cidr, service_cidr) =
        network.map(|it| (it.pod_cidr, it.service_cidr)).unwrap_or_default();
    Live {
        id: cluster.id,
        status: "PRESENT".to_owned(),
        version: set(cluster.current_kubernetes_version)
            .or(cluster.kubernetes_version)
            .unwrap_or_default(),
        labels: cluster.tags,
        is_private: cluster.private_cluster_enabled.unwrap_or_default(),
        limits_networks: cluster.api_server_authorized_ip_ranges.is_some_and(|it| !it.is_empty()),
        pod_cidr: set(pod_cidr),
        service_cidr: set(service_cidr),
        pools: cluster.agent_pool_profile.into_iter().map(pool).collect(),
        access: Access {
            entry: cluster
                .kube_config_raw
                .and_then(|text| Entry::from_kubeconfig(id.name(), &text)),
            token: cluster.kube_config.into_iter().find_map(|login| set(login.password)),
        },
        ..Live::default()
    }
}

/// What is wrong with pools that should each have so many Ready nodes, or why that is unknown.
pub async fn check_nodes(live: &Live, pools: &[(String, u32)]) -> Result<Vec<String>, String> {
    let (Some(entry), Some(token)) = (&live.access.entry, &live.access.token) else {
        return Err("the cluster has no local account to ask its Kubernetes API with".to_owned());
    };
    match ask_for_nodes(entry, token, pools).await {
        // An API that is open to every network must answer, so its silence is a problem of the cluster.
        Err(reason) if !live.is_private && !live.limits_networks => {
            Ok(vec![format!("its nodes cannot be listed: {reason}")])
        }
        answer => answer.map_err(|error| error.to_string()),
    }
}

async fn ask_for_nodes(
    entry: &Entry,
    token: &str,
    pools: &[(String, u32)],
) -> Result<Vec<String>, ApiError> {
    let api = ClusterApi::new(&entry.server, &entry.certificate_authority_data, token).await?;
    let mut issues = Vec::new();
    for (name, least) in pools {
        let nodes = api.readiness(&format!("kubernetes.azure.com/agentpool={name}")).await?;
        if nodes.ready < *least as usize {
            issues.push(format!(
                "node pool {name} has {} Ready, of {least}",
                count(nodes.ready, "node")
            ));
            issues.extend(nodes.not_ready);
        }
    }
    Ok(issues)
}
