# The settings that AWS and GCP share.

variable "ssh_cidrs" {
  description = "CIDRs, in addition to the machine network, from which nodes accept SSH."
  type        = list(string)
  default     = []
}

variable "region" {
  type = string
}

variable "zones" {
  description = "The zones of the machine pools. If empty, those of the subnets, or the region's first three."
  type        = list(string)
}

variable "base_domain" {
  type = string
}

variable "cluster_domain" {
  type = string
}

variable "private" {
  description = "Whether the API is published only inside the network."
  type        = bool
}

variable "public_zone" {
  description = "The public DNS zone of the base domain. If null, it is looked up by that domain."
  type        = string
}

variable "machine_cidrs" {
  description = "The IPv4 machine networks. A new network spans the first."
  type        = list(string)
}

variable "image" {
  description = "The RHCOS image that new machines boot, unless their machine pool specifies one."
  type        = string

  validation {
    condition     = var.image != null
    error_message = "The release's installer lists no RHCOS image for this region. Set `image` in the platform's section of cluster.yaml, and build again."
  }
}

variable "bootstrap_bucket" {
  description = "The bucket that bootstrap.ign is uploaded to."
  type        = string
}

variable "bootstrap_url" {
  description = "The URL of bootstrap.ign in the bootstrap node's user data. A signed URL replaces it where one is required."
  type        = string
}

variable "nodes" {
  description = "The machines by name. If `zone` is null, `zone_index` selects one, modulo the number of zones."
  type = map(object({
    role          = string
    zone          = string
    zone_index    = number
    instance_type = string
    disk_gib      = number
    disk_type     = string
  }))
}

variable "etcd_members" {
  description = "The masters in order, on releases whose etcd finds its members through DNS."
  type        = list(string)
}

locals {
  api_nodes  = { for name, node in local.nodes : name => node if node.role != "worker" }
  node_zones = { for name, node in local.nodes : name => node.zone != null ? node.zone : element(local.zones, node.zone_index) }

  # The bootstrap node has the masters' machine pool settings, subnet and firewall rules.
  pool_of_role = { bootstrap = "master", master = "master", worker = "worker" }
  node_pools   = { for name, node in local.nodes : name => var.pools[local.pool_of_role[node.role]] }

  # The bootstrap node's user data may contain the proxy's password and a signed URL.
  bootstrap_user_data = sensitive(replace(
    file("${path.module}/user-data/bootstrap.ign"),
    jsonencode(var.bootstrap_url),
    jsonencode(concat(local.signed_bootstrap_urls, [var.bootstrap_url])[0]),
  ))

  user_data = {
    bootstrap = local.bootstrap_user_data
    master    = file("${path.module}/user-data/master.ign")
    worker    = file("${path.module}/user-data/worker.ign")
  }

  etcd_names = [for index, _ in var.etcd_members : "etcd-${index}.${var.cluster_domain}"]
  etcd_srv   = [for name in local.etcd_names : "0 10 2380 ${name}."]

  # The ports that every node must reach on every other node, and on the masters.
  node_ports = {
    tcp = ["1936", "9000-9999", "10250-10259", "30000-32767"]
    udp = ["500", "4500", "4789", "6081", "9000-9999", "30000-32767"]
  }
  master_ports = ["6443", "6641-6642", "22623"]

  # Konnectivity, which releases with that feature gate run on the bootstrap node.
  bootstrap_ports = ["8091"]
}

output "api_url" {
  value = "https://api.${var.cluster_domain}:6443"
}
