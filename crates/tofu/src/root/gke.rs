//! Fills in the built-in GKE module from a cluster's file. Every attribute that the file does not
//! set is listed in `ignore_changes`, so that it keeps its live value.

use keelctl_cluster_spec::{Cluster, Effect, Labels, NodePool, Taint, Version, owner};
use keelctl_manifest::Problems;
use serde_json::json;

use super::settings::{Ignored, Settings, Templates};
use crate::observe::{Creator, Live, POOL_MARK};

pub const TEMPLATES: Templates = Templates {
    provider: include_str!("gke/provider.tf"),
    lookup: include_str!("gke/lookup.tf"),
    cluster: include_str!("gke/cluster.tf"),
    pool: include_str!("gke/pool.tf"),
    kept_pool: include_str!("gke/kept_pool.tf"),
};

// The provider would reset whatever a module leaves out, including what others have set.
const UNMANAGED: &str = "
    remove_default_node_pool initial_node_count node_config ip_allocation_policy
    allow_net_admin description disable_l4_lb_firewall_reconciliation enable_autopilot
    enable_cilium_clusterwide_network_policy enable_fqdn_network_policy enable_kubernetes_alpha
    enable_legacy_abac enable_multi_networking enable_shielded_nodes enable_tpu
    in_transit_encryption_config addons_config anonymous_authentication_config
    authenticator_groups_config autopilot_cluster_policy_config binary_authorization
    cluster_autoscaling confidential_nodes control_plane_endpoints_config cost_management_config
    database_encryption default_snat_status dns_config enable_k8s_beta_apis fleet
    gateway_api_config gke_auto_upgrade_config identity_service_config logging_config
    maintenance_policy mesh_certificates monitoring_config network_performance_config
    network_policy node_pool_auto_config node_pool_defaults notification_config pod_autoscaling
    rbac_binding_config release_channel resource_usage_export_config secret_manager_config
    secret_sync_config security_posture_config service_external_ips_config
    user_managed_keys_config vertical_pod_autoscaling workload_identity_config";
const UNMANAGED_IN_POOL: &str = "
    initial_node_count management network_config node_drain_config placement_policy
    queued_provisioning upgrade_settings";
const UNMANAGED_IN_NODES: &str = "
    resource_labels boot_disk_kms_key enable_confidential_storage flex_start
    local_ssd_encryption_mode max_run_duration node_group preemptible resource_manager_tags
    storage_pools tags advanced_machine_features confidential_nodes containerd_config
    ephemeral_storage_local_ssd_config fast_socket gcfs_config guest_accelerator gvnic
    host_maintenance_policy kubelet_config linux_node_config local_nvme_ssd_block_config
    reservation_affinity sandbox_config secondary_boot_disks shielded_instance_config
    sole_tenant_config windows_node_config workload_metadata_config";
const MANAGED: &str = "
    min_master_version network subnetwork resource_labels private_cluster_config
    master_authorized_networks_config";

/// GKE starts a cluster with a temporary pool, which must not be taken for a declared one.
pub fn check_pool_names(cluster: &Cluster, live: Option<&Live>, problems: &mut Problems) {
    const TEMPORARY: &str = "default-pool";
    let is_taken = live
        .is_none_or(|live| live.pool(TEMPORARY).is_some_and(|it| it.creator == Creator::Bootstrap));
    if let Some(at) = cluster.pools().iter().position(|it| is_taken && it.name == TEMPORARY) {
        let message = format!("GKE gives the name {TEMPORARY} to a new cluster's temporary pool");
        let problem = cluster.problem(&format!("spec.nodePools[{at}].name"), message);
        problems.push(problem.help("Choose another name."));
    }
}

/// `applied` are the labels that the state lists, and `version` is the one to create or upgrade to.
pub fn cluster(
    cluster: &Cluster,
    live: Option<&Live>,
    applied: Option<&Labels>,
    version: Option<&Version>,
) -> Settings {
    let (spec, network) = (cluster.spec(), cluster.network());
    let was_private = live.is_some_and(|live| live.is_private);
    let is_private = spec.private_endpoint.unwrap_or(was_private);

    // The provider removes only labels that the state lists, so those of others stay.
    let mut labels = spec.labels.as_ref().or(live.and(applied)).cloned().unwrap_or_default();
    labels.extend(owner::label());

    let needs_networks = is_private && !was_private && !live.is_some_and(|it| it.limits_networks);
    let private = "private_cluster_config[0].";
    let mut ignored = Ignored::default();
    ignored
        .add("", UNMANAGED)
        .add_if(version.is_none(), "", "min_master_version")
        .add_if(network.name.is_none(), "", "network")
        .add_if(!needs_networks, "", "master_authorized_networks_config")
        .add_if(is_private == was_private, "", "private_cluster_config")
        .add_if(is_private != was_private, private, "private_endpoint_subnetwork");
    let variables = json!({
        "version": version.map(Version::to_string),
        "network": network.name,
        "subnet": network.subnet,
        "pod_cidr": network.pod_cidr,
        "service_cidr": network.service_cidr,
        "private_endpoint": is_private,
        "private_nodes": is_private || was_private,
        "labels": labels,
    });
    Settings { variables, ignored: ignored.to_hcl() }
}

/// Settings under which tofu changes nothing but the deletion protection that an import turns on.
pub fn unchanged(cluster: &Cluster, live: &Live) -> Settings {
    let ignored = Ignored::default().add("", UNMANAGED).add("", MANAGED).to_hcl();
    let mut variables = self::cluster(cluster, Some(live), None, None).variables;
    variables["labels"] = json!(null);
    Settings { variables, ignored }
}

pub fn pool(pool: &NodePool, live: Option<&Live>) -> Settings {
    // The provider cannot remove a pool's last label, so one of ours takes its place.
    let mut labels = pool.labels.clone();
    let running = live.and_then(|live| live.pool(&pool.name));
    if labels.is_empty() && running.is_some_and(|it| !it.node_labels.is_empty()) {
        labels.insert(POOL_MARK.to_owned(), "v1".to_owned());
    }
    let taint = |Taint { key, value, effect }: &Taint| {
        let effect = match effect {
            Effect::NoSchedule => "NO_SCHEDULE",
            Effect::PreferNoSchedule => "PREFER_NO_SCHEDULE",
            Effect::NoExecute => "NO_EXECUTE",
        };
        json!({"key": key, "value": value, "effect": effect})
    };
    let variables = json!({
        "machine_type": pool.machine_type,
        "autoscaled": pool.is_autoscaled(),
        "min_size": pool.min_size,
        "max_size": pool.max_size,
        "disk_size_gb": pool.disk_size_gb,
        "disk_type": pool.disk_type,
        "zones": pool.zones,
        "spot": pool.spot,
        "labels": labels,
        "taints": pool.taints.iter().map(taint).collect::<Vec<_>>(),
    });
    let mut ignored = Ignored::default();
    ignored.add("", UNMANAGED_IN_POOL).add("node_config[0].", UNMANAGED_IN_NODES).add_if(
        pool.spot.is_none(),
        "node_config[0].",
        "spot",
    );
    Settings { variables, ignored: ignored.to_hcl() }
}
