//! Maps the attributes of the google and azurerm providers to the names that the user's file has
//! for them.

/// An attribute, and its field. One that is not listed keeps the provider's name.
const FIELDS: [(&str, &str); 29] = [
    ("min_master_version", "version"),
    ("kubernetes_version", "version"),
    ("orchestrator_version", "version"),
    ("network", "network.name"),
    ("subnetwork", "network.subnet"),
    ("vnet_subnet_id", "network.subnet"),
    ("private_cluster_config.0.enable_private_endpoint", "privateEndpoint"),
    ("private_cluster_enabled", "privateEndpoint"),
    ("effective_labels", "labels"),
    ("tags", "labels"),
    ("node_config.0.machine_type", "machineType"),
    ("vm_size", "machineType"),
    ("autoscaling.0.min_node_count", "minSize"),
    ("min_count", "minSize"),
    ("autoscaling.0.max_node_count", "maxSize"),
    ("max_count", "maxSize"),
    ("node_count", "size"),
    ("auto_scaling_enabled", "autoscaling"),
    ("node_config.0.disk_size_gb", "diskSizeGB"),
    ("os_disk_size_gb", "diskSizeGB"),
    ("node_config.0.disk_type", "diskType"),
    ("os_disk_type", "diskType"),
    ("node_locations", "zones"),
    ("node_config.0.spot", "spot"),
    ("priority", "spot"),
    ("node_config.0.labels", "labels"),
    ("node_labels", "labels"),
    ("node_config.0.taint", "taints"),
    ("node_taints", "taints"),
];

/// Attributes that only the state has, or that repeat another.
const BOOKKEEPING: [&str; 6] = [
    "deletion_protection",
    "deletion_policy",
    "resource_labels",
    "terraform_labels",
    "temporary_name_for_rotation",
    "tags.keelctl-tags-v1",
];

/// Attributes that name a pool's parts or count its nodes, and are none of its settings.
const DERIVED: [&str; 9] = [
    "id",
    "operation",
    "name_prefix",
    "node_count",
    "initial_node_count",
    "instance_group_urls",
    "managed_instance_group_urls",
    "node_config.0.effective_taints",
    "node_image_version",
];

/// What follows `attribute` in `path`, if `path` is it or is inside it.
pub fn inside<'a>(path: &'a str, attribute: &str) -> Option<&'a str> {
    path.strip_prefix(attribute).filter(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// The field for an attribute, if the file has one.
pub fn field(path: &str) -> Option<String> {
    FIELDS
        .iter()
        .find_map(|(attribute, field)| Some(format!("{field}{}", inside(path, attribute)?)))
}

pub fn is_derived(path: &str) -> bool {
    DERIVED.iter().any(|attribute| inside(path, attribute).is_some())
}

pub fn is_bookkeeping(path: &str) -> bool {
    BOOKKEEPING.iter().any(|attribute| inside(path, attribute).is_some())
}
