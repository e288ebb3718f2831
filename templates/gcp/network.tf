# A new network with a subnet for the masters and one for the workers, or an existing one.

locals {
  new_network     = var.network == null
  shared_vpc      = try(var.network.project, null) != null
  network_project = local.shared_vpc ? var.network.project : var.project

  network = one(concat(google_compute_network.cluster[*].self_link, data.google_compute_network.existing[*].self_link))
  subnets = merge(
    { for role, subnet in google_compute_subnetwork.role : role => subnet.self_link },
    { for role, subnet in data.google_compute_subnetwork.existing : role => subnet.self_link },
  )

  # Not the special-purpose zones, whose names don't end in one letter.
  region_zones = sort([for zone in flatten(data.google_compute_zones.region[*].names) : zone if can(regex("-[a-z]$", zone))])
  zones        = coalescelist(var.zones, slice(local.region_zones, 0, min(3, length(local.region_zones))))
}

data "google_compute_zones" "region" {
  count = length(var.zones) == 0 ? 1 : 0
}

# --- An existing network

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
        for cidr in var.machine_cidrs :
        cidrsubnet("${cidrhost(self.ip_cidr_range, 0)}/${split("/", cidr)[1]}", 0, 0) == cidr
      ])
      error_message = "${self.name} (${self.ip_cidr_range}) is outside the machine network. Add its CIDR to `network.machine` in cluster.yaml."
    }
  }
}

# --- A new network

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
