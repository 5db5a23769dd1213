variable "cluster" {}
variable "pools" {}

resource "google_container_cluster" "this" {
  name               = var.site.name
  location           = var.site.location
  min_master_version = var.cluster.version
  network            = var.cluster.network
  subnetwork         = var.cluster.subnet
  resource_labels    = var.cluster.labels

  # keelctl guards deletion itself.
  deletion_protection = false

  # GKE makes no cluster without a pool. The label finds this one if a creation is cut off.
  remove_default_node_pool = true
  initial_node_count       = 1
  node_config {
    resource_labels = { keelctl-pool = "bootstrap" }
  }

  ip_allocation_policy {
    cluster_ipv4_cidr_block  = var.cluster.pod_cidr
    services_ipv4_cidr_block = var.cluster.service_cidr
  }

  dynamic "private_cluster_config" {
    for_each = var.cluster.private_nodes ? [1] : []
    content {
      enable_private_nodes    = true
      enable_private_endpoint = var.cluster.private_endpoint
    }
  }

  # A private endpoint needs this list, even if empty.
  dynamic "master_authorized_networks_config" {
    for_each = var.cluster.private_endpoint ? [1] : []
    content {}
  }

  lifecycle {
    ignore_changes = {{ignored}}
  }
}
