# The gcp module as the first release of oc-upi wrote it. Existing states were created with it.

locals {
  node_groups = {
    for name, node in local.api_nodes :
    name => node.role == "bootstrap" ? "bootstrap" : "master-${local.node_zones[name]}"
  }
  group_zones = { for name, group in local.node_groups : group => local.node_zones[name]... }
}

resource "google_compute_instance_group" "api" {
  for_each = local.group_zones
  name     = "${var.infra_id}-${each.key}-ig"
  zone     = each.value[0]
  network  = local.network

  lifecycle {
    create_before_destroy = true
  }
}

resource "google_compute_instance_group_membership" "api" {
  for_each       = local.node_groups
  instance_group = google_compute_instance_group.api[each.value].name
  zone           = google_compute_instance_group.api[each.value].zone
  instance       = google_compute_instance.node[each.key].self_link
}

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

resource "google_dns_managed_zone" "private" {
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
  managed_zone = google_dns_managed_zone.private.name
  name         = "${each.key}.${var.cluster_domain}."
  type         = "A"
  ttl          = 60
  rrdatas      = [google_compute_address.internal.address]
}

resource "google_dns_record_set" "etcd" {
  count        = length(var.etcd_members)
  project      = var.private_zone.project
  managed_zone = google_dns_managed_zone.private.name
  name         = "${local.etcd_names[count.index]}."
  type         = "A"
  ttl          = 60
  rrdatas      = [google_compute_instance.node[var.etcd_members[count.index]].network_interface[0].network_ip]
}

resource "google_dns_record_set" "etcd_members" {
  count        = min(1, length(var.etcd_members))
  project      = var.private_zone.project
  managed_zone = google_dns_managed_zone.private.name
  name         = "_etcd-server-ssl._tcp.${var.cluster_domain}."
  type         = "SRV"
  ttl          = 60
  rrdatas      = local.etcd_srv
}

resource "google_compute_address" "public" {
  count = var.private ? 0 : 1
  name  = "${var.infra_id}-cluster-public-ip"
}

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
      error_message = "The project has no public DNS zone for ${var.base_domain}. Make one, or set `gcp.private: true` in cluster.yaml."
    }
  }
}

resource "google_storage_bucket" "bootstrap" {
  count                       = local.bootstrapping ? 1 : 0
  name                        = var.bootstrap_bucket
  location                    = var.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
  force_destroy               = true

  soft_delete_policy {
    retention_duration_seconds = 0
  }
}

resource "google_storage_bucket_object" "bootstrap" {
  count  = local.bootstrapping ? 1 : 0
  bucket = google_storage_bucket.bootstrap[0].name
  name   = "bootstrap.ign"
  source = local.bootstrap_ign
}

resource "google_storage_bucket_iam_member" "read_bootstrap" {
  count  = local.bootstrapping ? 1 : 0
  bucket = google_storage_bucket.bootstrap[0].name
  role   = "roles/storage.objectViewer"
  member = "serviceAccount:${google_service_account.node["bootstrap"].email}"
}

data "google_storage_object_signed_url" "bootstrap" {
  count    = local.bootstrapping && var.sign_bootstrap_url ? 1 : 0
  bucket   = google_storage_bucket_object.bootstrap[0].bucket
  path     = google_storage_bucket_object.bootstrap[0].name
  duration = "1h"
}

locals {
  signed_user_data = {
    for url in data.google_storage_object_signed_url.bootstrap : "bootstrap" => sensitive(replace(
      local.user_data.bootstrap,
      jsonencode("gs://${var.bootstrap_bucket}/bootstrap.ign"),
      jsonencode(url.signed_url),
    ))
  }
}

locals {
  master_tags = ["${var.infra_id}-master"]
  node_tags   = ["${var.infra_id}-master", "${var.infra_id}-worker"]

  health_checkers = ["35.191.0.0/16", "130.211.0.0/22", "209.85.152.0/22", "209.85.204.0/22"]
  clients         = var.private ? ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"] : ["0.0.0.0/0"]

  firewall = {
    api = {
      to     = local.master_tags
      ranges = concat(var.machine_cidrs, var.api_cidrs == null ? local.clients : var.api_cidrs)
      allow  = { tcp = ["6443"] }
    }
    health-checks = {
      to     = local.master_tags
      ranges = local.health_checkers
      allow  = { tcp = ["6080", "6443"] }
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
    internal-cluster = {
      to    = local.node_tags
      tags  = local.node_tags
      allow = merge(local.node_ports, { esp = [] })
    }
    internal-network = {
      to     = local.node_tags
      ranges = concat(var.machine_cidrs, var.ssh_cidrs)
      allow  = { icmp = [], tcp = ["22"] }
    }

    ingress = {
      to     = local.node_tags
      ranges = concat(var.machine_cidrs, local.clients)
      allow  = { tcp = ["80", "443"] }
    }
    ingress-health-checks = {
      to     = local.node_tags
      ranges = local.health_checkers
      allow  = { tcp = ["10256", "30000-32767"] }
    }
  }
}

resource "google_compute_firewall" "rule" {
  for_each = toset([for name in keys(local.firewall) : name if local.shared_vpc || !startswith(name, "ingress")])

  project       = local.network_project
  network       = local.network
  name          = "${var.infra_id}-${each.key}"
  target_tags   = local.firewall[each.key].to
  source_ranges = try(local.firewall[each.key].ranges, null)
  source_tags   = try(local.firewall[each.key].tags, null)

  dynamic "allow" {
    for_each = local.firewall[each.key].allow

    content {
      protocol = allow.key
      ports    = allow.value
    }
  }
}

locals {
  project_roles = {
    master = ["compute.instanceAdmin", "compute.networkAdmin", "compute.securityAdmin", "iam.serviceAccountUser", "storage.admin"]
    worker = ["compute.viewer", "storage.admin"]
  }
  grants = flatten([
    for node, roles in local.project_roles : [for role in roles : { node = node, role = role }]
  ])
}

resource "google_service_account" "node" {
  for_each     = toset(concat(["master", "worker"], local.bootstrapping ? ["bootstrap"] : []))
  account_id   = "${var.infra_id}-${substr(each.key, 0, 1)}"
  display_name = "${var.infra_id}-${each.key}-node"
}

resource "google_project_iam_member" "node" {
  for_each = { for grant in local.grants : "${grant.node} ${grant.role}" => grant }
  project  = var.project
  role     = "roles/${each.value.role}"
  member   = "serviceAccount:${google_service_account.node[each.value.node].email}"
}

resource "google_project_iam_member" "view_host_network" {
  count   = local.shared_vpc ? 1 : 0
  project = local.network_project
  role    = "roles/compute.networkViewer"
  member  = "serviceAccount:${google_service_account.node["master"].email}"
}

resource "google_compute_subnetwork_iam_member" "use_host_subnet" {
  for_each   = toset(local.shared_vpc ? [var.network.master_subnet, var.network.worker_subnet] : [])
  project    = local.network_project
  subnetwork = each.key
  role       = "roles/compute.networkUser"
  member     = "serviceAccount:${google_service_account.node["master"].email}"
}

terraform {
  required_version = ">= 1.5"

  required_providers {
    google = {
      source  = "hashicorp/google"
      version = "~> 7.0"
    }
  }
}

provider "google" {
  project        = var.project
  region         = var.region
  default_labels = var.labels
}

variable "api_cidrs" {
  type    = list(string)
  default = null
}

variable "project" {
  type = string
}

variable "labels" {
  type = map(string)
}

variable "network" {
  type = object({ name = string, project = string, master_subnet = string, worker_subnet = string })
}

variable "private_zone" {
  type = object({ name = string, project = string })
}

variable "sign_bootstrap_url" {
  type = bool
}

locals {
  new_network     = var.network == null
  shared_vpc      = try(var.network.project, null) != null
  network_project = local.shared_vpc ? var.network.project : var.project

  network = one(concat(google_compute_network.cluster[*].self_link, data.google_compute_network.existing[*].self_link))
  subnets = merge(
    { for role, subnet in google_compute_subnetwork.role : role => subnet.self_link },
    { for role, subnet in data.google_compute_subnetwork.existing : role => subnet.self_link },
  )

  region_zones = sort([for zone in flatten(data.google_compute_zones.region[*].names) : zone if can(regex("-[a-z]$", zone))])
  zones        = coalescelist(var.zones, slice(local.region_zones, 0, min(3, length(local.region_zones))))
}

data "google_compute_zones" "region" {
  count = length(var.zones) == 0 ? 1 : 0
}

data "google_compute_network" "existing" {
  count   = local.new_network ? 0 : 1
  project = local.network_project
  name    = var.network.name
}

data "google_compute_subnetwork" "existing" {
  for_each = local.new_network ? {} : { master = var.network.master_subnet, worker = var.network.worker_subnet }
  project  = local.network_project
  name     = each.value

  lifecycle {
    postcondition {
      condition = anytrue([
        for range in var.machine_cidrs :
        cidrsubnet("${cidrhost(self.ip_cidr_range, 0)}/${split("/", range)[1]}", 0, 0) == range
      ])
      error_message = "${self.name} (${self.ip_cidr_range}) lies outside the machine network. Add its range to `network.machine` in cluster.yaml."
    }
  }
}

resource "google_compute_network" "cluster" {
  count                   = local.new_network ? 1 : 0
  name                    = "${var.infra_id}-network"
  auto_create_subnetworks = false
}

resource "google_compute_subnetwork" "role" {
  for_each                 = local.new_network ? { master = 0, worker = 1 } : {}
  name                     = "${var.infra_id}-${each.key}-subnet"
  network                  = local.network
  ip_cidr_range            = cidrsubnet(var.machine_cidrs[0], 1, each.value)
  private_ip_google_access = true
}

resource "google_compute_router" "cluster" {
  count   = local.new_network ? 1 : 0
  name    = "${var.infra_id}-router"
  network = local.network
}

resource "google_compute_router_nat" "role" {
  for_each                           = local.new_network ? { master = 7168, worker = 512 } : {}
  name                               = "${var.infra_id}-nat-${each.key}"
  router                             = google_compute_router.cluster[0].name
  min_ports_per_vm                   = each.value
  nat_ip_allocate_option             = "AUTO_ONLY"
  source_subnetwork_ip_ranges_to_nat = "LIST_OF_SUBNETWORKS"

  subnetwork {
    name                    = local.subnets[each.key]
    source_ip_ranges_to_nat = ["ALL_IP_RANGES"]
  }
}

locals {
  stands_for = { bootstrap = "master", master = "master", worker = "worker" }
}

resource "google_compute_instance" "node" {
  for_each = local.nodes

  name         = "${var.infra_id}-${each.key}"
  zone         = local.node_zones[each.key]
  machine_type = each.value.instance_type
  tags         = ["${var.infra_id}-${local.stands_for[each.value.role]}"]
  metadata     = { user-data = merge(local.user_data, local.signed_user_data)[each.value.role] }

  boot_disk {
    initialize_params {
      image = var.image
      size  = each.value.disk_gib

      type = can(regex("^(c4|n4|m4|x4|a4|g4)", each.value.instance_type)) ? "hyperdisk-balanced" : "pd-ssd"
    }
  }

  network_interface {
    subnetwork = local.subnets[local.stands_for[each.value.role]]
  }

  service_account {
    email  = google_service_account.node[each.value.role].email
    scopes = ["cloud-platform"]
  }

  depends_on = [
    google_compute_firewall.rule,
    google_compute_router_nat.role,
    google_dns_record_set.private_api,
    google_project_iam_member.node,
    google_storage_bucket_iam_member.read_bootstrap,
    google_storage_bucket_object.bootstrap,
  ]

  lifecycle {
    ignore_changes       = [attached_disk, boot_disk, machine_type, metadata, zone]
    replace_triggered_by = [terraform_data.cluster]
  }
}

output "node_addresses" {
  value = { for name, node in google_compute_instance.node : name => node.network_interface[0].network_ip }
}

variable "ssh_cidrs" {
  type    = list(string)
  default = []
}

variable "region" {
  type = string
}

variable "zones" {
  type = list(string)
}

variable "base_domain" {
  type = string
}

variable "cluster_domain" {
  type = string
}

variable "private" {
  type = bool
}

variable "public_zone" {
  type = string
}

variable "machine_cidrs" {
  type = list(string)
}

variable "image" {
  type = string

  validation {
    condition     = var.image != null
    error_message = "The release's installer lists no RHCOS image for this region. Set `image` in the platform's section of cluster.yaml, and build again."
  }
}

variable "bootstrap_bucket" {
  type = string
}

variable "nodes" {
  type = map(object({
    role          = string
    zone          = string
    turn          = number
    instance_type = string
    disk_gib      = number
  }))
}

variable "etcd_members" {
  type = list(string)
}

locals {
  api_nodes  = { for name, node in local.nodes : name => node if node.role != "worker" }
  node_zones = { for name, node in local.nodes : name => node.zone != null ? node.zone : element(local.zones, node.turn) }
  user_data  = { for role in ["bootstrap", "master", "worker"] : role => file("${path.module}/user-data/${role}.ign") }

  etcd_names = [for index, _ in var.etcd_members : "etcd-${index}.${var.cluster_domain}"]
  etcd_srv   = [for name in local.etcd_names : "0 10 2380 ${name}."]

  node_ports = {
    tcp = ["1936", "9000-9999", "10250-10259", "30000-32767"]
    udp = ["500", "4500", "4789", "6081", "9000-9999", "30000-32767"]
  }
  master_ports = ["6443", "6641-6642", "22623"]
}

output "api_url" {
  value = "https://api.${var.cluster_domain}:6443"
}

variable "bootstrap" {
  type    = bool
  default = true
}

variable "infra_id" {
  type = string
}

variable "bootstrap_ign" {
  type = object({ sha256 = string, expires = string })

  validation {
    condition     = var.bootstrap_ign != null
    error_message = "This directory has no bootstrap.ign yet. Run `openshift-install create ignition-configs` on it, then `oc-upi ignition`."
  }
}

locals {
  bootstrap_ign = "${path.module}/../bootstrap.ign"
  nodes         = { for name, node in var.nodes : name => node if var.bootstrap || node.role != "bootstrap" }
  bootstrapping = contains(values(local.nodes)[*].role, "bootstrap")
}

resource "terraform_data" "cluster" {
  triggers_replace = var.infra_id

  lifecycle {
    precondition {
      condition     = !local.bootstrapping || try(filesha256(local.bootstrap_ign) == var.bootstrap_ign.sha256, false)
      error_message = "../bootstrap.ign is missing or belongs to another build. Run `oc-upi build` again."
    }

    precondition {
      condition     = !local.bootstrapping || try(timecmp(plantimestamp(), var.bootstrap_ign.expires) < 0, true)
      error_message = "The certificates in bootstrap.ign have run out. If the cluster is installed, set `bootstrap = false`. If not, run `oc-upi build --fresh`."
    }
  }
}

