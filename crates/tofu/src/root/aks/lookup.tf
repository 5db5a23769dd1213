variable "check_group" {
  type    = bool
  default = true
}

data "azurerm_resource_group" "this" {
  count = var.check_group ? 1 : 0
  name  = var.site.resource_group
}

data "azurerm_kubernetes_cluster" "this" {
  name                = var.site.name
  resource_group_name = var.site.resource_group
}

output "found" {
  value = nonsensitive(sensitive(jsonencode(data.azurerm_kubernetes_cluster.this)))
}
