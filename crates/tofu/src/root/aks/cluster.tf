variable "cluster" {}
variable "pools" {}

resource "azurerm_kubernetes_cluster" "this" {
  name                    = var.site.name
  resource_group_name     = var.site.resource_group
  location                = var.cluster.location
  dns_prefix              = var.cluster.dns_prefix
  kubernetes_version      = var.cluster.version
  private_cluster_enabled = var.cluster.private_endpoint
  tags                    = var.cluster.tags

  identity {
    type = "SystemAssigned"
  }

  network_profile {
    network_plugin      = "azure"
    network_plugin_mode = "overlay"
    pod_cidr            = var.cluster.pod_cidr
    service_cidr        = var.cluster.service_cidr
    dns_service_ip      = var.cluster.service_cidr == null ? null : cidrhost(var.cluster.service_cidr, 10)
  }

  default_node_pool {
    name                         = var.cluster.system_pool.name
    temporary_name_for_rotation  = var.cluster.system_pool.spare_name
    vm_size                      = var.cluster.system_pool.machine_type
    orchestrator_version         = var.cluster.system_pool.version
    auto_scaling_enabled         = var.cluster.system_pool.autoscaled
    min_count                    = var.cluster.system_pool.min_count
    max_count                    = var.cluster.system_pool.max_count
    node_count                   = var.cluster.system_pool.node_count
    os_disk_size_gb              = var.cluster.system_pool.disk_size_gb
    os_disk_type                 = var.cluster.system_pool.disk_type
    zones                        = var.cluster.system_pool.zones
    vnet_subnet_id               = var.cluster.system_pool.subnet
    node_labels                  = var.cluster.system_pool.labels
    only_critical_addons_enabled = length(var.cluster.system_pool.taints) > 0
    tags                         = { keelctl-pool = "v1" }
  }

  lifecycle {
    ignore_changes = {{ignored}}
  }
}
