# The API's load balancers and DNS records. The cluster creates those for ingress itself.

locals {
  # The cluster reuses the masters' groups for ingress, so the bootstrap node has a separate one.
  node_groups = {
    for name, node in local.api_nodes :
    name => node.role == "bootstrap" ? "bootstrap" : "master-${local.node_zones[name]}"
  }
  group_zones = { for name, group in local.node_groups : group => local.node_zones[name]... }
}

resource "google_compute_instance_group" "api" {
  for_each = local.group_zones
  zone     = each.value[0]
  network  = local.network

  # The cloud controller may add any group whose name starts with the infra ID to an internal
  # ingress load balancer, after which the group can't be deleted.
  name = each.key == "bootstrap" ? "bootstrap-${var.infra_id}" : "${var.infra_id}-${each.key}-ig"

  lifecycle {
    # Removes a group from the backend service before it is deleted.
    create_before_destroy = true

    # An existing group keeps its name: an instance can't be in two load-balanced groups.
    ignore_changes       = [name]
    replace_triggered_by = [terraform_data.cluster]
  }
}

resource "google_compute_instance_group_membership" "api" {
  for_each       = local.node_groups
  instance_group = google_compute_instance_group.api[each.value].name
  zone           = google_compute_instance_group.api[each.value].zone
  instance       = google_compute_instance.node[each.key].self_link

  lifecycle {
    # A replaced instance has the same self link, but is no longer a member.
    replace_triggered_by = [google_compute_instance.node[each.key].instance_id]
  }
}

# --- Inside the network: ports 6443 and 22623

resource "google_compute_address" "internal" {
  name         = "${var.infra_id}-cluster-ip"
  address_type = "INTERNAL"
  subnetwork   = local.subnets.master
}

resource "google_compute_health_check" "internal" {
  name                = "${var.infra_id}-api-internal"
  check_interval_sec  = 5
  healthy_threshold   = 2
  unhealthy_threshold = 3

  https_health_check {
    port         = 6443
    request_path = "/readyz"
  }
}

resource "google_compute_region_backend_service" "internal" {
  name                  = "${var.infra_id}-api-internal"
  load_balancing_scheme = "INTERNAL"
  protocol              = "TCP"
  network               = local.network
  health_checks         = [google_compute_health_check.internal.id]

  dynamic "backend" {
    for_each = google_compute_instance_group.api

    content {
      group          = backend.value.self_link
      balancing_mode = "CONNECTION"
    }
  }
}

resource "google_compute_forwarding_rule" "internal" {
  name                  = "${var.infra_id}-api-internal"
  load_balancing_scheme = "INTERNAL"
  ip_address            = google_compute_address.internal.address
  ports                 = ["6443", "22623"]
  subnetwork            = local.subnets.master
  backend_service       = google_compute_region_backend_service.internal.id
}

data "google_dns_managed_zones" "private" {
  count   = var.private_zone.may_exist && var.private_zone_exists == null ? 1 : 0
  project = var.private_zone.project
}

# Decided once, so that the zone that this module creates is never taken for an existing one.
resource "terraform_data" "private_zone_exists" {
  triggers_replace = var.infra_id

  # The provider's default description marks a zone that an earlier apply may have created.
  input = anytrue([
    for zone in flatten(data.google_dns_managed_zones.private[*].managed_zones) :
    zone.name == var.private_zone.name && zone.description != "Managed by Terraform"
  ])

  lifecycle {
    ignore_changes = [input]
  }
}

locals {
  private_zone = concat(google_dns_managed_zone.private[*].name, [var.private_zone.name])[0]
}

resource "google_dns_managed_zone" "private" {
  count         = coalesce(var.private_zone_exists, terraform_data.private_zone_exists.input) ? 0 : 1
  project       = var.private_zone.project
  name          = var.private_zone.name
  dns_name      = "${var.cluster_domain}."
  visibility    = "private"
  force_destroy = true

  private_visibility_config {
    networks {
      network_url = local.network
    }
  }
}

resource "google_dns_record_set" "private_api" {
  for_each     = toset(["api", "api-int"])
  project      = var.private_zone.project
  managed_zone = local.private_zone
  name         = "${each.key}.${var.cluster_domain}."
  type         = "A"
  ttl          = 60
  rrdatas      = [google_compute_address.internal.address]
}

resource "google_dns_record_set" "etcd" {
  count        = length(var.etcd_members)
  project      = var.private_zone.project
  managed_zone = local.private_zone
  name         = "${local.etcd_names[count.index]}."
  type         = "A"
  ttl          = 60
  rrdatas      = [google_compute_instance.node[var.etcd_members[count.index]].network_interface[0].network_ip]
}

resource "google_dns_record_set" "etcd_members" {
  count        = min(1, length(var.etcd_members))
  project      = var.private_zone.project
  managed_zone = local.private_zone
  name         = "_etcd-server-ssl._tcp.${var.cluster_domain}."
  type         = "SRV"
  ttl          = 60
  rrdatas      = local.etcd_srv
}

# --- From the internet: port 6443 only

resource "google_compute_address" "public" {
  count = var.private ? 0 : 1
  name  = "${var.infra_id}-cluster-public-ip"
}

# A target pool can check only plain HTTP, which the API serves on this port.
resource "google_compute_http_health_check" "public" {
  count               = var.private ? 0 : 1
  name                = "${var.infra_id}-api"
  port                = 6080
  request_path        = "/readyz"
  check_interval_sec  = 5
  healthy_threshold   = 2
  unhealthy_threshold = 3
}

resource "google_compute_target_pool" "public" {
  count         = var.private ? 0 : 1
  name          = "${var.infra_id}-api-target-pool"
  instances     = [for name in keys(local.api_nodes) : google_compute_instance.node[name].self_link]
  health_checks = [google_compute_http_health_check.public[0].name]
}

resource "google_compute_forwarding_rule" "public" {
  count      = var.private ? 0 : 1
  name       = "${var.infra_id}-api"
  ip_address = google_compute_address.public[0].address
  port_range = "6443"
  target     = google_compute_target_pool.public[0].self_link
}

data "google_dns_managed_zones" "project" {
  count = !var.private && var.public_zone == null ? 1 : 0
}

locals {
  public_zones = compact(concat([var.public_zone], [
    for zone in flatten(data.google_dns_managed_zones.project[*].managed_zones) :
    zone.name if zone.dns_name == "${var.base_domain}." && zone.visibility == "public"
  ]))
}

resource "google_dns_record_set" "public_api" {
  count        = var.private ? 0 : 1
  managed_zone = local.public_zones[0]
  name         = "api.${var.cluster_domain}."
  type         = "A"
  ttl          = 60
  rrdatas      = [google_compute_address.public[0].address]

  lifecycle {
    precondition {
      condition     = length(local.public_zones) > 0
      error_message = "The project has no public DNS zone for ${var.base_domain}. Create one, or set `gcp.private: true` in cluster.yaml."
    }
  }
}
