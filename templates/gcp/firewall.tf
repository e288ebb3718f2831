# Firewall rules, by the network tags that the cluster also uses for its rules.

locals {
  master_tags = ["${var.infra_id}-master"]
  node_tags   = ["${var.infra_id}-master", "${var.infra_id}-worker"]

  health_checkers = ["35.191.0.0/16", "130.211.0.0/22", "209.85.152.0/22", "209.85.204.0/22"]
  clients         = var.private ? ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"] : ["0.0.0.0/0"]

  # Each rule admits `cidrs` and `tags` to the nodes with the tags `to`.
  firewall = {
    api = {
      to    = local.master_tags
      cidrs = concat(var.machine_cidrs, var.api_cidrs == null ? local.clients : var.api_cidrs)
      allow = { tcp = ["6443"] }
    }
    health-checks = {
      to    = local.master_tags
      cidrs = local.health_checkers
      allow = { tcp = ["6080", "6443"] }
    }
    etcd = {
      to    = local.master_tags
      tags  = local.master_tags
      allow = { tcp = ["2379-2380"] }
    }
    control-plane = {
      to    = local.master_tags
      tags  = local.node_tags
      allow = { tcp = local.master_ports }
    }
    bootstrap = {
      to    = local.master_tags
      tags  = local.node_tags
      allow = { tcp = local.bootstrap_ports }
    }
    internal-cluster = {
      to    = local.node_tags
      tags  = local.node_tags
      allow = merge(local.node_ports, { esp = [] })
    }
    internal-network = {
      to    = local.node_tags
      cidrs = concat(var.machine_cidrs, var.ssh_cidrs)
      allow = { icmp = [], tcp = ["22"] }
    }

    ingress = {
      to    = local.node_tags
      cidrs = concat(var.machine_cidrs, local.clients)
      allow = { tcp = ["80", "443"] }
    }
    ingress-health-checks = {
      to    = local.node_tags
      cidrs = local.health_checkers
      allow = { tcp = ["10256", "30000-32767"] }
    }
  }

  omitted_rules = concat(
    var.cluster_manages_firewall ? ["ingress", "ingress-health-checks"] : [],
    local.bootstrapping ? [] : ["bootstrap"],
  )
}

resource "google_compute_firewall" "rule" {
  for_each = setsubtract(keys(local.firewall), local.omitted_rules)

  project       = local.network_project
  network       = local.network
  name          = "${var.infra_id}-${each.key}"
  target_tags   = local.firewall[each.key].to
  source_ranges = try(local.firewall[each.key].cidrs, null)
  source_tags   = try(local.firewall[each.key].tags, null)

  dynamic "allow" {
    for_each = local.firewall[each.key].allow

    content {
      protocol = allow.key
      ports    = allow.value
    }
  }
}
