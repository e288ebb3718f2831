mock_provider "google" {
  source = "mocks/gcp"
}

run "create_with_previous_module" {
  state_key = "cluster"
  module {
    source = "../previous"
  }
  variables {
    nodes = jsondecode(file("previous-nodes.json"))
  }
}

run "deleting_accounts_in_use_fails" {
  state_key       = "cluster"
  command         = plan
  expect_failures = [google_compute_instance.node]
}

run "plan_current_module" {
  state_key = "cluster"
  command   = plan
  variables {
    retain_service_accounts = true
  }
}
