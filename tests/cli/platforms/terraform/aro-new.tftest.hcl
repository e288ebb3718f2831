mock_provider "azurerm" {
  source = "mocks/aro"
}

run "install" {
  assert {
    condition     = values(azurerm_role_assignment.network)[*].principal_id == ["22222222-2222-2222-2222-222222222222", "33333333-3333-3333-3333-333333333333"]
    error_message = "Both principals have a role on the network."
  }
  assert {
    condition     = azurerm_subnet.role["worker"].address_prefixes == tolist(["10.0.2.0/23"])
    error_message = "Workers get the second half."
  }
  assert {
    condition     = azurerm_redhat_openshift_cluster.cluster.tags.note == file("metacharacters.txt")
    error_message = "Values are not interpreted."
  }
}

run "scaling_fails" {
  command = plan
  variables {
    workers = 5
  }
  expect_failures = [terraform_data.initial_settings]
}

run "renaming_fails" {
  command = plan
  variables {
    name = "other"
  }
  expect_failures = [terraform_data.initial_settings]
}

run "rotating_the_client_secret" {
  variables {
    client_secret = "rotated"
  }

  assert {
    condition     = azurerm_redhat_openshift_cluster.cluster.service_principal[0].client_secret == "rotated"
    error_message = "The client secret is updated."
  }
}
