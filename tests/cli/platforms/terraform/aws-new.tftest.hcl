mock_provider "aws" {
  source = "mocks/aws"
}

mock_provider "aws" {
  alias = "private_zone"
}

run "install" {
  assert {
    condition     = { for zone, subnet in aws_subnet.private : zone => subnet.cidr_block } == { us-east-2a = "10.0.0.0/18", us-east-2b = "10.0.64.0/18", us-east-2c = "10.0.128.0/18" }
    error_message = "The first three zones share three quarters of the CIDR."
  }
  assert {
    condition     = aws_subnet.public["us-east-2c"].cidr_block == "10.0.224.0/20"
    error_message = "Public subnets are in the last quarter."
  }
  assert {
    condition     = length(distinct([for name in ["m0", "m1", "m2"] : aws_instance.node[name].subnet_id])) == 3
    error_message = "Each master has a separate zone."
  }
  assert {
    condition     = alltrue([for rule in aws_vpc_security_group_ingress_rule.from_range : rule.cidr_ipv4 == "10.0.0.0/16"])
    error_message = "Nothing is open beyond the VPC."
  }
  assert {
    condition     = [for name, listener in aws_lb_listener.api : listener.port if local.listeners[name].balancer == "ext"] == [6443] && aws_lb.api["int"].internal
    error_message = "Only the API faces the internet."
  }
  assert {
    condition     = length(aws_lb_target_group_attachment.api) == 12 && aws_route53_record.public_api[0].zone_id == "Z0000000EXAMPLE"
    error_message = "The masters and the bootstrap node are behind all three listeners."
  }
  assert {
    condition     = aws_route53_zone.private[0].tags == tomap({ Name = "${var.infra_id}-int", "kubernetes.io/cluster/${var.infra_id}" = "owned" })
    error_message = "The cluster finds its zone by these tags."
  }
  assert {
    condition     = jsondecode(aws_instance.node["bootstrap"].user_data).ignition.config.replace.source == "s3://${aws_s3_object.bootstrap[0].bucket}/${aws_s3_object.bootstrap[0].key}"
    error_message = "The pointer config refers to the object."
  }
  assert {
    condition     = aws_subnet.private["us-east-2a"].tags.Name == "${var.infra_id}-subnet-private-us-east-2a" && aws_iam_instance_profile.node["worker"].name == "${var.infra_id}-worker-profile"
    error_message = "MachineSets expect these names."
  }
  assert {
    condition     = alltrue([for tags in concat(values(aws_instance.node)[*].tags, [aws_security_group.node.tags]) : tags[local.cluster_tag] == "owned"]) && aws_security_group.master.tags.openshiftClusterID == var.cluster_id
    error_message = "The installer's destroy command selects the instances and both groups."
  }
  assert {
    condition     = strcontains(aws_iam_role_policy.node["master"].policy, "elasticloadbalancing:SetSecurityGroups")
    error_message = "The cloud controller may set the security groups of a load balancer."
  }
}

run "plan_remove_bootstrap" {
  command = plan
  variables {
    bootstrap = false
  }
}

run "remove_bootstrap" {
  variables {
    bootstrap = false
  }
}

run "plan_add_worker" {
  command = plan
  variables {
    bootstrap = false
    nodes     = jsondecode(file("added-worker.json")).nodes
    image     = "newer-image"
  }
}

run "resize_fails" {
  command = plan
  variables {
    bootstrap = false
    nodes     = { for name, node in jsondecode(file("added-worker.json")).nodes : name => merge(node, { instance_type = "larger" }) }
  }
  expect_failures = [aws_instance.node]
}

run "plan_pending_resize" {
  command = plan
  variables {
    bootstrap      = false
    nodes          = { for name, node in jsondecode(file("added-worker.json")).nodes : name => merge(node, { instance_type = "larger" }) if name != "w0" }
    pending_resize = ["m0", "m1", "m2", "w1", "w2"]
  }
}

run "new_infra_id_with_etcd_records" {
  variables {
    infra_id     = "internal-other"
    etcd_members = ["m0", "m1", "m2"]
    public_zone  = null
  }

  assert {
    condition     = output.node_addresses.m0 != run.install.node_addresses.m0
    error_message = "A new cluster has new machines."
  }
  assert {
    condition     = aws_lb.api["int"].name == "int-other-int"
    error_message = "No load balancer name has the reserved prefix."
  }
  assert {
    condition     = aws_route53_record.etcd[2].records == toset([output.node_addresses.m2]) && contains(aws_route53_record.etcd_members[0].records, "0 10 2380 etcd-2.demo.example.com.")
    error_message = "etcd finds its members."
  }
}
