mock_provider "aws" {
  source = "mocks/aws"
}

mock_provider "aws" {
  alias = "private_zone"
}

mock_provider "external" {
  mock_data "external" {
    defaults = { result = { url = "https://s3.example.com/bootstrap.ign?a=1&b=2" } }
  }
}

# The first subnet has no route table of its own, and the second one's leads to the internet.
override_data {
  target = data.aws_subnet.existing
  values = { vpc_id = "vpc-0abc", availability_zone = "us-east-2b", cidr_block = "10.8.16.0/20" }
}

override_data {
  target = data.aws_route_tables.of_subnet["subnet-0000000000000000a"]
  values = { ids = [] }
}

override_data {
  target = data.aws_route_tables.of_subnet["subnet-0000000000000000b"]
  values = { ids = ["rtb-public"] }
}

override_data {
  target = data.aws_route_tables.main
  values = { ids = ["rtb-main"] }
}

override_data {
  target = data.aws_route_tables.public
  values = { ids = ["rtb-public"] }
}

run "private" {
  assert {
    condition     = length(aws_vpc.cluster) + length(aws_subnet.private) + length(aws_route53_zone.private) == 0
    error_message = "Existing resources are not created again."
  }
  assert {
    condition     = keys(aws_lb.api) == ["int"] && length(aws_route53_record.public_api) == 0
    error_message = "Nothing is public."
  }
  assert {
    condition     = toset(values(aws_instance.node)[*].subnet_id) == toset(["subnet-0000000000000000a"])
    error_message = "Nodes are in the private subnet."
  }
  assert {
    condition     = length(aws_ec2_tag.existing_subnet) == 2 && aws_route53_record.private_api["api-int"].zone_id == "Z0PRIVATE"
    error_message = "The subnets are tagged, and the records are in the specified zone."
  }
}

run "pool_settings" {
  command = plan

  assert {
    condition     = [for key in ["volume_type", "iops", "volume_size", "kms_key_id"] : tostring(aws_instance.node["master-0"].root_block_device[0][key])] == ["io2", "4000", "200", "arn:aws:kms:us-east-2:111122223333:key/k"]
    error_message = "The masters have their pool's root volume."
  }
  assert {
    condition     = alltrue([for node in aws_instance.node : node.metadata_options[0].http_tokens == "required" && contains(node.vpc_security_group_ids, "sg-0extra")])
    error_message = "Every node has the settings of defaultMachinePlatform."
  }
  assert {
    condition     = aws_instance.node["bootstrap"].iam_instance_profile == "masters" && aws_iam_instance_profile.node["worker"].role == "workers" && length(aws_iam_role.node) == 0 && length(aws_s3_bucket_policy.read_bootstrap) == 1
    error_message = "Existing profiles and roles replace the module's, and may read bootstrap.ign."
  }
  assert {
    condition     = aws_instance.node["worker-0"].ami == "ami-0worker" && aws_instance.node["master-0"].ami == var.image
    error_message = "Only the workers have their pool's image."
  }
  assert {
    condition     = jsondecode(aws_instance.node["bootstrap"].user_data).ignition.config.replace.source == "https://s3.example.com/bootstrap.ign?a=1&b=2"
    error_message = "Behind a proxy, the pointer config has the presigned URL."
  }
}

run "dual_stack_with_subnet_roles" {
  state_key = "dual_stack"
  variables {
    ipv6 = { machine_cidrs = ["2001:db8::/56"], primary = true }
    subnet_roles = {
      BootstrapNode          = ["subnet-0000000000000000b"]
      ClusterNode            = ["subnet-0000000000000000a"]
      ControlPlaneInternalLB = ["subnet-0000000000000000b"]
    }
  }

  override_resource {
    target = aws_instance.node
    values = { ipv6_addresses = ["2001:db8::5"] }
  }

  assert {
    condition     = aws_lb.api["int"].ip_address_type == "dualstack" && aws_route53_record.private_api["api-int AAAA"].type == "AAAA" && toset(values(aws_lb_target_group_attachment.api)[*].target_id) == toset(["2001:db8::5"])
    error_message = "The API is served over IPv6."
  }
  assert {
    condition     = aws_vpc_security_group_ingress_rule.from_range["2001:db8::/56 to master tcp/6443"].cidr_ipv6 == "2001:db8::/56" && aws_instance.node["worker-0"].ipv6_address_count == 1
    error_message = "Nodes have IPv6 addresses and rules."
  }
  assert {
    condition     = aws_lb.api["int"].subnets == toset(["subnet-0000000000000000b"]) && aws_instance.node["bootstrap"].subnet_id == "subnet-0000000000000000b" && aws_instance.node["master-0"].subnet_id == "subnet-0000000000000000a"
    error_message = "The roles select the subnets."
  }
}

run "public" {
  variables {
    private = false
  }

  assert {
    condition     = aws_lb.api["ext"].subnets == toset(["subnet-0000000000000000b"])
    error_message = "The public load balancer is in the public subnet."
  }
}

run "public_without_a_public_subnet" {
  command = plan
  variables {
    private = false
    subnets = ["subnet-0000000000000000a"]
  }
  expect_failures = [aws_lb.api]
}

run "outside_the_machine_network" {
  command = plan
  variables {
    machine_cidrs = ["10.0.0.0/16"]
  }
  expect_failures = [data.aws_subnet.existing]
}
