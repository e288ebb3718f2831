locals {
  # Not the root volume, which grows without a restart.
  node_sizes = { for name, node in local.nodes : name => node.instance_type }

  uses_bootstrap_subnet = { for name, node in local.nodes : name => node.role == "bootstrap" && local.bootstrap_subnet != null }
}

resource "aws_instance" "node" {
  for_each = local.nodes

  ami           = coalesce(local.node_pools[each.key].image, var.image)
  instance_type = each.value.instance_type
  user_data     = local.user_data[each.value.role]

  iam_instance_profile = (
    local.node_pools[each.key].iam_profile != null
    ? local.node_pools[each.key].iam_profile
    : aws_iam_instance_profile.node[each.value.role].name
  )

  subnet_id = (
    local.uses_bootstrap_subnet[each.key]
    ? local.bootstrap_subnet
    : lookup(local.node_subnets, local.node_zones[each.key], null)
  )

  # In a public subnet, the bootstrap node has no outbound route without a public address.
  associate_public_ip_address = local.uses_bootstrap_subnet[each.key] ? local.is_public[local.bootstrap_subnet] : false
  ipv6_address_count          = local.dual_stack ? 1 : null
  enable_primary_ipv6         = var.ipv6.primary ? true : null

  vpc_security_group_ids = concat(
    [for name, id in local.groups : id if name == "node" || each.value.role != "worker"],
    local.node_pools[each.key].security_group_ids,
  )

  # `openshift-install destroy cluster` terminates owned instances first, which detaches their volumes.
  tags = { Name = "${var.infra_id}-${each.key}", (local.cluster_tag) = "owned" }

  root_block_device {
    volume_type = each.value.disk_type
    volume_size = each.value.disk_gib
    iops        = local.node_pools[each.key].volume_iops
    throughput  = local.node_pools[each.key].volume_throughput
    encrypted   = true
    kms_key_id  = local.node_pools[each.key].kms_key_arn
  }

  dynamic "metadata_options" {
    for_each = local.node_pools[each.key].metadata_tokens != null || local.dual_stack ? [1] : []

    content {
      http_endpoint      = "enabled"
      http_tokens        = local.node_pools[each.key].metadata_tokens
      http_protocol_ipv6 = local.dual_stack ? "enabled" : "disabled"
    }
  }

  dynamic "cpu_options" {
    for_each = local.node_pools[each.key].amd_sev_snp[*]

    content {
      amd_sev_snp = cpu_options.value
    }
  }

  # Only resource-name host names have AAAA records.
  dynamic "private_dns_name_options" {
    for_each = local.dual_stack ? [1] : []

    content {
      hostname_type                        = "resource-name"
      enable_resource_name_dns_a_record    = true
      enable_resource_name_dns_aaaa_record = true
    }
  }

  # Ignition does not retry a missing object, and resolvers cache a missing name.
  depends_on = [
    aws_iam_role_policy.node,
    aws_iam_role_policy.read_bootstrap,
    aws_route.private,
    aws_route53_record.private_api,
    aws_route_table_association.private,
    aws_s3_bucket_policy.read_bootstrap,
    aws_s3_object.bootstrap,
    aws_vpc_security_group_egress_rule.all,
    aws_vpc_security_group_egress_rule.all_ipv6,
  ]

  lifecycle {
    # A change to these would replace or restart running nodes, all at once.
    ignore_changes = [
      ami, associate_public_ip_address, cpu_options, enable_primary_ipv6, instance_type, ipv6_address_count,
      private_dns_name_options, root_block_device[0].kms_key_id, subnet_id, user_data,
    ]
    replace_triggered_by = [terraform_data.cluster]

    precondition {
      condition     = contains(keys(local.node_subnets), local.node_zones[each.key])
      error_message = "${each.key} has no private subnet in ${local.node_zones[each.key]}. Check `aws.subnets` and `aws.zones` in cluster.yaml."
    }

    postcondition {
      condition     = !local.size_is_enforced[each.key] || self.instance_type == each.value.instance_type
      error_message = "${each.key} is a ${self.instance_type}, but cluster.yaml specifies ${each.value.instance_type}. Drain the node and change its instance type in EC2, or list it in the variable `pending_resize` to do that later."
    }
  }
}

output "node_addresses" {
  value = { for name, node in aws_instance.node : name => node.private_ip }
}

output "vpc_id" {
  value = local.vpc_id
}
