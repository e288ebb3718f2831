mock_provider "azurerm" {
  source = "mocks/aro"
}

run "private" {
  assert {
    condition     = length(azurerm_virtual_network.cluster) + length(azurerm_resource_group.cluster) == 0
    error_message = "Existing resources are not created again."
  }
  assert {
    condition     = [for role in azurerm_role_assignment.network : basename(role.scope)] == ["both", "old", "both", "old"]
    error_message = "Both principals have a role on the network and, once, on the shared route table."
  }
  assert {
    condition     = azurerm_redhat_openshift_cluster.cluster.ingress_profile[0].visibility == "Private"
    error_message = "Nothing is public."
  }
}

run "small_subnet_fails" {
  command = plan

  override_data {
    target = data.azurerm_subnet.existing
    values = { address_prefixes = ["10.8.0.0/28"] }
  }
  expect_failures = [data.azurerm_subnet.existing]
}
