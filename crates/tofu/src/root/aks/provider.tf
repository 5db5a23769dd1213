terraform {
  required_version = ">= 1.9"
  required_providers {
    azurerm = {
      source  = "hashicorp/azurerm"
      version = "~> 4.74"
    }
  }
}

variable "site" {}

provider "azurerm" {
  features {}
  subscription_id = var.site.subscription

  # Registering is a write, and would happen in a plan.
  resource_provider_registrations = "none"
}
