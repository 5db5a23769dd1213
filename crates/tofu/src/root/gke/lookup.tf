data "google_client_config" "this" {}

output "found" {
  value = nonsensitive(sensitive(data.google_client_config.this.access_token))
}
