data "google_tags_tag_key" "user" {
  count      = length(var.resource_tags)
  parent     = var.resource_tags[count.index].parent
  short_name = var.resource_tags[count.index].key
}

data "google_tags_tag_value" "user" {
  count      = length(var.resource_tags)
  parent     = data.google_tags_tag_key.user[count.index].id
  short_name = var.resource_tags[count.index].value
}

locals {
  resource_tags = length(var.resource_tags) == 0 ? null : zipmap(data.google_tags_tag_key.user[*].id, data.google_tags_tag_value.user[*].id)
  node_sizes    = { for name, node in local.nodes : name => "${node.instance_type} with ${node.disk_gib} GiB of disk" }
}

resource "google_compute_instance" "node" {
  for_each = local.nodes

  name         = "${var.infra_id}-${each.key}"
  zone         = local.node_zones[each.key]
  machine_type = each.value.instance_type
  tags         = concat(["${var.infra_id}-${local.pool_of_role[each.value.role]}"], local.node_pools[each.key].network_tags)
  metadata     = { user-data = local.user_data[each.value.role] }

  boot_disk {
    kms_key_self_link               = local.node_pools[each.key].kms_key
    disk_encryption_service_account = local.node_pools[each.key].kms_key_service_account

    initialize_params {
      image                 = coalesce(local.node_pools[each.key].image, var.image)
      size                  = each.value.disk_gib
      type                  = each.value.disk_type
      resource_manager_tags = local.resource_tags
    }
  }

  network_interface {
    subnetwork = local.subnets[local.pool_of_role[each.value.role]]
  }

  service_account {
    email  = local.service_accounts[each.value.role]
    scopes = ["cloud-platform"]
  }

  dynamic "shielded_instance_config" {
    for_each = local.node_pools[each.key].secure_boot ? [1] : []

    content {
      enable_secure_boot = true
    }
  }

  dynamic "scheduling" {
    for_each = local.node_pools[each.key].on_host_maintenance[*]

    content {
      on_host_maintenance = scheduling.value
    }
  }

  dynamic "confidential_instance_config" {
    for_each = local.node_pools[each.key].confidential_instance_type[*]

    content {
      confidential_instance_type = confidential_instance_config.value
    }
  }

  dynamic "params" {
    for_each = length(var.resource_tags) > 0 ? [1] : []

    content {
      resource_manager_tags = local.resource_tags
    }
  }

  # Ignition does not retry a missing object, and resolvers cache a missing name.
  depends_on = [
    google_compute_firewall.rule,
    google_compute_router_nat.role,
    google_dns_record_set.private_api,
    google_project_iam_member.node,
    google_storage_bucket_iam_member.read_bootstrap,
    google_storage_bucket_object.bootstrap,
  ]

  lifecycle {
    ignore_changes = [
      # The cluster attaches its volumes, and assigns egress IPs as alias ranges.
      attached_disk, network_interface[0].alias_ip_range,
      # A change to these would replace or stop running nodes, all at once.
      boot_disk, confidential_instance_config, machine_type, metadata, params, scheduling, service_account,
      shielded_instance_config, zone,
    ]
    replace_triggered_by = [terraform_data.cluster]

    postcondition {
      condition = !local.size_is_enforced[each.key] || (
        self.machine_type == each.value.instance_type && self.boot_disk[0].initialize_params[0].size == each.value.disk_gib
      )
      error_message = "${each.key} is a ${self.machine_type} with ${self.boot_disk[0].initialize_params[0].size} GiB of disk, but cluster.yaml specifies ${local.node_sizes[each.key]}. Drain the node and resize it in Compute Engine, or list it in the variable `pending_resize` to do that later."
    }

    postcondition {
      condition     = contains(local.new_accounts, each.value.role) || self.service_account[0].email == local.node_pools[each.key].service_account
      error_message = "${each.key} runs as ${self.service_account[0].email}, not as its machine pool's service account, and this plan would delete the module's accounts. Set the variable `retain_service_accounts = true`."
    }
  }
}

output "node_addresses" {
  value = { for name, node in google_compute_instance.node : name => node.network_interface[0].network_ip }
}
