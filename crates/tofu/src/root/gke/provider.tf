terraform {
  required_version = ">= 1.9"
  required_providers {
    google = {
      source  = "hashicorp/google"
      version = "~> 7.33"
    }
  }
}

variable "site" {}

provider "google" {
  project                         = var.site.project
  add_terraform_attribution_label = false
}
