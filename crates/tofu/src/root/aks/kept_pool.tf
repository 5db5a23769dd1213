# The files do not list this pool, so it is left as it is.
resource "azurerm_kubernetes_cluster_node_pool" "pool_{{name}}" {
  name                  = "{{name}}"
  kubernetes_cluster_id = azurerm_kubernetes_cluster.this.id

  lifecycle {
    ignore_changes = all
  }
}
