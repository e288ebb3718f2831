# An Azure Red Hat OpenShift cluster. Terraform reads your credentials from the Azure CLI.
# `oc-upi build` rewrites this file and terraform.tfvars.json. That file and the state contain secrets.

terraform {
  required_version = ">= 1.5"

  required_providers {
    azurerm = {
      source  = "hashicorp/azurerm"
      version = "~> 4.0"
    }
  }
}

provider "azurerm" {
  subscription_id                = var.subscription
  resource_providers_to_register = ["Microsoft.RedHatOpenShift"]

  features {}
}

resource "azurerm_resource_group" "cluster" {
  count    = var.new_resource_group ? 1 : 0
  name     = var.resource_group
  location = var.region
  tags     = var.tags
}

locals {
  # The settings that the provider can change only by replacing the cluster, by cluster.yaml field.
  immutable_settings = {
    "name"                     = var.name
    "release"                  = var.release
    "fips"                     = var.fips
    "workers"                  = var.workers
    "network.machine"          = var.machine_cidr
    "aro.subscription"         = var.subscription
    "aro.region"               = var.region
    "aro.resourceGroup"        = var.resource_group
    "aro.managedResourceGroup" = var.managed_resource_group
    "aro.domain"               = var.domain
    "aro.private"              = var.private
    "aro.userDefinedRouting"   = var.user_defined_routing
    "aro.vnet"                 = try([for key, value in var.vnet : value if key != "nat_gateways"], null)
    "aro.podCidr"              = var.pod_cidr
    "aro.serviceCidr"          = var.service_cidr
    "aro.masterSize"           = var.master_size
    "aro.workerSize"           = var.worker_size
    "aro.workerDiskGiB"        = var.worker_disk_gib
  }
  encoded_settings = { for field, value in local.immutable_settings : field => jsonencode(value) }
}

# Their values when the cluster was created. A plan fails if they differ, instead of ignoring the change or
# replacing the cluster.
resource "terraform_data" "initial_settings" {
  input = local.encoded_settings

  # Until the cluster exists, the settings may still be corrected.
  depends_on = [azurerm_redhat_openshift_cluster.cluster]

  lifecycle {
    ignore_changes = [input]

    postcondition {
      condition = alltrue([for field, value in self.input : value == local.encoded_settings[field]])
      error_message = format(
        "ARO can't change these settings of an existing cluster: %s. Restore them in cluster.yaml, and scale or upgrade with `oc`; or run `terraform destroy` first.",
        join(", ", [for field, value in self.input : "`${field}` (was ${value})" if value != local.encoded_settings[field]]),
      )
    }
  }
}

resource "azurerm_redhat_openshift_cluster" "cluster" {
  name                = var.name
  location            = var.region
  resource_group_name = var.resource_group
  tags                = var.tags

  cluster_profile {
    domain                      = var.domain
    version                     = var.release
    pull_secret                 = var.pull_secret
    fips_enabled                = var.fips
    managed_resource_group_name = var.managed_resource_group
  }

  network_profile {
    pod_cidr                                     = var.pod_cidr
    service_cidr                                 = var.service_cidr
    outbound_type                                = var.user_defined_routing ? "UserDefinedRouting" : "Loadbalancer"
    preconfigured_network_security_group_enabled = local.preconfigured_nsg
  }

  main_profile {
    vm_size   = var.master_size
    subnet_id = local.subnets.master
  }

  worker_profile {
    vm_size      = var.worker_size
    disk_size_gb = var.worker_disk_gib
    node_count   = var.workers
    subnet_id    = local.subnets.worker
  }

  api_server_profile {
    visibility = var.private ? "Private" : "Public"
  }

  ingress_profile {
    visibility = var.private ? "Private" : "Public"
  }

  service_principal {
    client_id     = var.client_id
    client_secret = var.client_secret
  }

  # The provider's default of 90 minutes is close to the duration of a slow install.
  timeouts {
    create = "3h"
    update = "3h"
    delete = "2h"
  }

  depends_on = [azurerm_resource_group.cluster, azurerm_role_assignment.network]

  lifecycle {
    # These change when the cluster is scaled or upgraded with `oc`, and the provider would replace it.
    ignore_changes = [
      api_server_profile, cluster_profile, ingress_profile, main_profile, network_profile, worker_profile,
    ]
  }
}

output "console_url" {
  value = azurerm_redhat_openshift_cluster.cluster.console_url
}

output "api_url" {
  value = azurerm_redhat_openshift_cluster.cluster.api_server_profile[0].url
}

output "api_address" {
  description = "With a custom domain, the address for its `api` record."
  value       = azurerm_redhat_openshift_cluster.cluster.api_server_profile[0].ip_address
}

output "ingress_address" {
  description = "With a custom domain, the address for its `*.apps` record."
  value       = azurerm_redhat_openshift_cluster.cluster.ingress_profile[0].ip_address
}
