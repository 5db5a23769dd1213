resource "azurerm_kubernetes_cluster_node_pool" "pool_{{name}}" {
  name                        = "{{name}}"
  kubernetes_cluster_id       = azurerm_kubernetes_cluster.this.id
  temporary_name_for_rotation = var.pools["{{name}}"].spare_name
  vm_size                     = var.pools["{{name}}"].machine_type
  orchestrator_version        = var.pools["{{name}}"].version
  auto_scaling_enabled        = var.pools["{{name}}"].autoscaled
  min_count                   = var.pools["{{name}}"].min_count
  max_count                   = var.pools["{{name}}"].max_count
  node_count                  = var.pools["{{name}}"].node_count
  os_disk_size_gb             = var.pools["{{name}}"].disk_size_gb
  os_disk_type                = var.pools["{{name}}"].disk_type
  zones                       = var.pools["{{name}}"].zones
  vnet_subnet_id              = var.pools["{{name}}"].subnet
  node_labels                 = var.pools["{{name}}"].labels
  node_taints                 = var.pools["{{name}}"].taints
  priority                    = var.pools["{{name}}"].spot ? "Spot" : "Regular"
  eviction_policy             = var.pools["{{name}}"].spot ? "Delete" : null
  tags                        = { keelctl-pool = "v1" }

  lifecycle {
    ignore_changes = {{ignored}}
  }
}
