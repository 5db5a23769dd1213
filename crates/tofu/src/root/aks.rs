//! Fills in the built-in AKS module from a cluster's file. Every attribute that the file does not
//! set is listed in `ignore_changes`, so that it keeps its live value.

use std::cmp::Ordering;

use keelctl_cluster_spec::{Cluster, Labels, NodePool, Taint, Version, owner};
use keelctl_manifest::Problems;
use keelctl_plan::digest;
use serde_json::{Value, json};

use super::settings::{Ignored, Settings, Templates};
use crate::observe::{Live, LivePool};

pub const TEMPLATES: Templates = Templates {
    provider: include_str!("aks/provider.tf"),
    lookup: include_str!("aks/lookup.tf"),
    cluster: include_str!("aks/cluster.tf"),
    pool: include_str!("aks/pool.tf"),
    kept_pool: include_str!("aks/kept_pool.tf"),
};

/// The tag that lists, as short hashes, the keys of the tags that keelctl set.
pub const APPLIED_TAGS: &str = "keelctl-tags-v1";
/// AKS gives spot nodes this label and a taint of the same key.
const SPOT_KEY: &str = "kubernetes.azure.com/scalesetpriority";
const SYSTEM_TAINT: &str = "CriticalAddonsOnly=true:NoSchedule";
const SYSTEM_POOL: &str = "default_node_pool[0].";
const LONGEST_DNS_PREFIX: usize = 54;

// The provider would reset whatever a module leaves out, including what others have set.
const UNMANAGED: &str = "
    dns_prefix dns_prefix_private_cluster identity network_profile ai_toolchain_operator_enabled
    automatic_upgrade_channel azure_policy_enabled cost_analysis_enabled
    custom_ca_trust_certificates_base64 disk_encryption_set_id edge_zone
    http_application_routing_enabled image_cleaner_enabled image_cleaner_interval_hours
    local_account_disabled node_os_upgrade_channel open_service_mesh_enabled
    private_cluster_public_fqdn_enabled role_based_access_control_enabled run_command_enabled
    sku_tier support_plan workload_identity_enabled aci_connector_linux api_server_access_profile
    auto_scaler_profile azure_active_directory_role_based_access_control bootstrap_profile
    confidential_computing http_proxy_config ingress_application_gateway key_management_service
    key_vault_secrets_provider linux_profile maintenance_window maintenance_window_auto_upgrade
    maintenance_window_node_os microsoft_defender monitor_metrics node_provisioning_profile
    oms_agent service_mesh_profile service_principal storage_profile upgrade_override
    web_app_routing windows_profile workload_autoscaler_profile";
const UNMANAGED_IN_POOLS: &str = "
    tags capacity_reservation_group_id fips_enabled gpu_driver gpu_instance
    host_encryption_enabled host_group_id node_public_ip_enabled node_public_ip_prefix_id
    pod_subnet_id proximity_placement_group_id scale_down_mode snapshot_id ultra_ssd_enabled
    workload_runtime kubelet_config linux_os_config node_network_profile upgrade_settings";
const UNMANAGED_IN_USER_POOLS: &str =
    "kubernetes_cluster_id eviction_policy mode os_type spot_max_price windows_profile";

/// The name of the pool that holds the workloads while this one is made again.
pub fn spare_name(pool: &str) -> String {
    format!("spare{}", digest([pool], 7))
}

/// What the provider does not allow in the pool that it keeps inside the cluster's resource.
pub fn check_system_pool(cluster: &Cluster, name: &str, problems: &mut Problems) {
    for (at, pool) in cluster.pools().iter().enumerate().filter(|(_, pool)| pool.name == name) {
        let mut refuse = |field: &str, is_wrong: bool, what: &str| {
            if is_wrong {
                let message = format!("`{name}` is the cluster's system pool, which {what}");
                let problem = cluster.problem(&format!("spec.nodePools[{at}].{field}"), message);
                problems.push(
                    problem.help(
                        "Use another pool for this. A new cluster's system pool is the first.",
                    ),
                );
            }
        };
        let has_other_taints = pool.taints.iter().any(|taint| taint.to_string() != SYSTEM_TAINT);
        refuse("spot", pool.spot == Some(true), "cannot be spot");
        refuse("minSize", pool.min_size == 0, "needs at least one node");
        refuse("taints", has_other_taints, &format!("takes no taint but {SYSTEM_TAINT}"));
    }
}

/// `version` is the one to create or upgrade to.
pub fn cluster(
    cluster: &Cluster,
    live: Option<&Live>,
    system_pool: &str,
    version: Option<&Version>,
) -> Settings {
    let (spec, network) = (cluster.spec(), cluster.network());
    let mut ignored = Ignored::default();
    ignored.add("", UNMANAGED).add_if(
        spec.private_endpoint.is_none(),
        "",
        "private_cluster_enabled",
    );
    let system_pool = match cluster.pool(system_pool) {
        Some(pool) => {
            ignore_unset(ignored.add(SYSTEM_POOL, "type"), SYSTEM_POOL, cluster, pool, live);
            pool_variables(cluster, pool, live)
        }
        None => {
            ignored.add("", "default_node_pool");
            placeholder(system_pool)
        }
    };
    let prefix: String =
        cluster.name().replace('_', "-").chars().take(LONGEST_DNS_PREFIX).collect();
    let variables = json!({
        "location": cluster.location(),
        "dns_prefix": prefix.trim_end_matches('-'),
        "version": version.map(Version::to_string),
        "private_endpoint": spec.private_endpoint,
        "pod_cidr": network.pod_cidr,
        "service_cidr": network.service_cidr,
        "tags": tags(spec.labels.as_ref(), live),
        "system_pool": system_pool,
    });
    Settings { variables, ignored: ignored.to_hcl() }
}

/// Settings under which tofu plans no change of the cluster.
pub fn unchanged(cluster: &Cluster, live: &Live, system_pool: &str) -> Settings {
    Settings { ignored: "all".to_owned(), ..self::cluster(cluster, Some(live), system_pool, None) }
}

pub fn pool(cluster: &Cluster, pool: &NodePool, live: Option<&Live>) -> Settings {
    let mut ignored = Ignored::default();
    ignore_unset(ignored.add("", UNMANAGED_IN_USER_POOLS), "", cluster, pool, live);
    Settings { variables: pool_variables(cluster, pool, live), ignored: ignored.to_hcl() }
}

fn ignore_unset(
    ignored: &mut Ignored,
    block: &str,
    cluster: &Cluster,
    pool: &NodePool,
    live: Option<&Live>,
) {
    let is_autoscaled = pool.is_autoscaled() && live.is_some();
    ignored
        .add(block, UNMANAGED_IN_POOLS)
        .add_if(is_autoscaled, block, "node_count")
        .add_if(pool.zones.is_none(), block, "zones")
        .add_if(pool.disk_type.is_none(), block, "os_disk_type")
        .add_if(cluster.network().subnet.is_none(), block, "vnet_subnet_id");
}

/// The provider replaces all tags at once, so those of others are sent along.
fn tags(wanted: Option<&Labels>, live: Option<&Live>) -> Labels {
    let mut tags = live.map(|live| live.labels.clone()).unwrap_or_default();
    if let Some(wanted) = wanted {
        let hash = |key: &String| digest([key], 4);
        let applied = tags.remove(APPLIED_TAGS).unwrap_or_default();
        tags.retain(|key, _| !applied.split(' ').any(|it| it == hash(key)));
        tags.extend(wanted.clone());
        if !wanted.is_empty() {
            tags.insert(
                APPLIED_TAGS.to_owned(),
                wanted.keys().map(hash).collect::<Vec<_>>().join(" "),
            );
        }
    }
    tags.extend(owner::label());
    tags
}

fn pool_variables(cluster: &Cluster, pool: &NodePool, live: Option<&Live>) -> Value {
    let running = live.and_then(|live| live.pool(&pool.name));
    let is_spot =
        pool.spot.unwrap_or(running.is_some_and(|it| it.node_labels.contains_key(SPOT_KEY)));
    let mut labels = pool.labels.clone();
    let mut taints: Vec<String> = pool.taints.iter().map(Taint::to_string).collect();
    if is_spot {
        labels.insert(SPOT_KEY.to_owned(), "spot".to_owned());
        taints.retain(|taint| !taint.starts_with(SPOT_KEY));
        taints.push(format!("{SPOT_KEY}=spot:NoSchedule"));
    }
    // AKS upgrades a pool only when it is asked to.
    let is_behind = |version: &&Version| {
        running.is_some_and(|it: &LivePool| version.compare(&it.version) == Some(Ordering::Greater))
    };
    // All pools of a cluster must be in one network.
    let usual_subnet =
        running.or(live.and_then(|it| it.pools.first())).and_then(|it| it.subnet.clone());
    json!({
        "name": pool.name,
        "spare_name": spare_name(&pool.name),
        "machine_type": pool.machine_type,
        "version": cluster.spec().version.as_ref().filter(is_behind).map(Version::to_string),
        "autoscaled": pool.is_autoscaled(),
        "min_count": pool.is_autoscaled().then_some(pool.min_size),
        "max_count": pool.is_autoscaled().then_some(pool.max_size),
        "node_count": (!pool.is_autoscaled()).then_some(pool.min_size),
        "disk_size_gb": pool.disk_size_gb,
        "disk_type": pool.disk_type,
        "zones": pool.zones,
        "subnet": cluster.network().subnet.or(usual_subnet),
        "spot": is_spot,
        "labels": labels,
        "taints": taints,
    })
}

/// Stands for a system pool that the files do not list, whose every attribute is ignored.
fn placeholder(name: &str) -> Value {
    json!({
        "name": name, "taints": [], "spare_name": null, "machine_type": null, "version": null,
        "autoscaled": null, "min_count": null, "max_count": null, "node_count": null,
        "disk_size_gb": null, "disk_type": null, "zones": null, "subnet": null, "labels": null,
    })
}
