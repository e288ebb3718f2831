mock_provider "aws" {
  source = "mocks/aws"
}

mock_provider "aws" {
  alias = "private_zone"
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

run "plan_current_module" {
  state_key = "cluster"
  command   = plan
}
