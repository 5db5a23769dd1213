resource "google_container_node_pool" "pool_{{name}}" {
  name           = "{{name}}"
  cluster        = google_container_cluster.this.name
  location       = var.site.location
  node_locations = var.pools["{{name}}"].zones

  initial_node_count = var.pools["{{name}}"].autoscaled ? var.pools["{{name}}"].min_size : null
  node_count         = var.pools["{{name}}"].autoscaled ? null : var.pools["{{name}}"].min_size

  dynamic "autoscaling" {
    for_each = var.pools["{{name}}"].autoscaled ? [var.pools["{{name}}"]] : []
    content {
      min_node_count = autoscaling.value.min_size
      max_node_count = autoscaling.value.max_size
    }
  }

  node_config {
    machine_type    = var.pools["{{name}}"].machine_type
    disk_size_gb    = var.pools["{{name}}"].disk_size_gb
    disk_type       = var.pools["{{name}}"].disk_type
    spot            = var.pools["{{name}}"].spot
    labels          = var.pools["{{name}}"].labels
    resource_labels = { keelctl-pool = "v1" }

    dynamic "taint" {
      for_each = var.pools["{{name}}"].taints
      content {
        key    = taint.value.key
        value  = taint.value.value
        effect = taint.value.effect
      }
    }
  }

  lifecycle {
    ignore_changes = {{ignored}}
  }
}
