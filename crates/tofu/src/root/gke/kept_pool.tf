# The files do not list this pool, so it is left as it is.
resource "google_container_node_pool" "pool_{{name}}" {
  name     = "{{name}}"
  cluster  = google_container_cluster.this.name
  location = var.site.location

  lifecycle {
    ignore_changes = all
  }
}
