# A new virtual network or an existing one, and the roles that Azure needs on it.

locals {
  new_vnet          = var.vnet == null
  preconfigured_nsg = try(var.vnet.preconfigured_nsg, false)

  subnets = merge(
    { for role, subnet in azurerm_subnet.role : role => subnet.id },
    { for role, subnet in data.azurerm_subnet.existing : role => subnet.id },
  )
}

resource "azurerm_virtual_network" "cluster" {
  count               = local.new_vnet ? 1 : 0
  name                = "${var.name}-vnet"
  location            = var.region
  resource_group_name = var.resource_group
  address_space       = [var.machine_cidr]
  tags                = var.tags
  depends_on          = [azurerm_resource_group.cluster]
}

resource "azurerm_subnet" "role" {
  for_each             = local.new_vnet ? { master = 0, worker = 1 } : {}
  name                 = "${each.key}-subnet"
  resource_group_name  = var.resource_group
  virtual_network_name = azurerm_virtual_network.cluster[0].name
  address_prefixes     = [cidrsubnet(var.machine_cidr, 1, each.value)]

  # Azure reaches the masters through a private link.
  private_link_service_network_policies_enabled = each.key != "master"

  lifecycle {
    # The service sets these itself.
    ignore_changes = [private_endpoint_network_policies, service_endpoints]
  }
}

data "azurerm_virtual_network" "existing" {
  count               = local.new_vnet ? 0 : 1
  name                = var.vnet.name
  resource_group_name = var.vnet.resource_group
}

data "azurerm_subnet" "existing" {
  for_each             = local.new_vnet ? {} : { master = var.vnet.master_subnet, worker = var.vnet.worker_subnet }
  name                 = each.value
  virtual_network_name = var.vnet.name
  resource_group_name  = var.vnet.resource_group

  lifecycle {
    postcondition {
      condition     = tonumber(split("/", self.address_prefixes[0])[1]) <= 27
      error_message = "${self.name} is too small: the service needs a /27 or larger."
    }
  }
}

locals {
  existing_subnets = values(data.azurerm_subnet.existing)

  # The network, and the resources attached to its subnets.
  scopes = merge(
    { vnet = one(concat(azurerm_virtual_network.cluster[*].id, data.azurerm_virtual_network.existing[*].id)) },
    {
      for id in distinct(compact(concat(
        local.existing_subnets[*].route_table_id,
        local.preconfigured_nsg ? local.existing_subnets[*].network_security_group_id : [],
        try(var.vnet.nat_gateways, []),
      ))) : id => id
    },
  )
  principals = { cluster = var.object_id, resource_provider = var.resource_provider_object_id }
}

resource "azurerm_role_assignment" "network" {
  for_each = { for pair in setproduct(keys(local.principals), keys(local.scopes)) : join(" ", pair) => pair }

  principal_id         = local.principals[each.value[0]]
  principal_type       = "ServicePrincipal"
  scope                = local.scopes[each.value[1]]
  role_definition_name = "Network Contributor"
}
