# The machines of an OpenShift cluster on vSphere, cloned from an RHCOS template that
# `./govc.sh import` or the vSphere Client has imported. Terraform reads your credentials from
# VSPHERE_USER and VSPHERE_PASSWORD.

terraform {
  required_version = ">= 1.5"

  required_providers {
    vsphere = {
      source  = "vmware/vsphere"
      version = "~> 2.13"
    }
  }
}

provider "vsphere" {
  vsphere_server = var.vcenter
}

variable "vcenter" {
  description = "The vCenter whose machines are created. With several, use a workspace for each."
  type        = string
}

variable "placements" {
  description = "The inventory objects of each failure domain."
  type = map(object({
    vcenter         = string
    datacenter      = string
    compute_cluster = string
    resource_pool   = string
    datastore       = string
    networks        = list(string)
    folder          = string
    new_folder      = bool
    template        = string
    tag_ids         = list(string)
    host_group      = string
  }))

  validation {
    condition     = alltrue([for placement in var.placements : placement.resource_pool != null && length(placement.networks) > 0])
    error_message = "The compute cluster or the network is not known. Set `vsphere.cluster` and `vsphere.network` in cluster.yaml."
  }
}

variable "nodes" {
  description = "The machines by name. Each one's Ignition config is in guestinfo/."
  type = map(object({
    role             = string
    vm_name          = string
    placement        = string
    cpus             = number
    cores_per_socket = number
    memory_mib       = number
    disk_gib         = number
    data_disks       = list(object({ name = string, size_gib = number, thin = bool, eager = bool }))
    mac              = string
    adapters         = list(object({ port_group = string, mac = string }))
    guestinfo        = map(string)
  }))
}

variable "anti_affinity_rules" {
  description = "The masters that share a compute cluster, with a failure domain in that cluster."
  type        = list(object({ placement = string, nodes = list(string) }))
}

locals {
  placements = { for name, placement in var.placements : name => placement if placement.vcenter == var.vcenter }

  # The provider expects a folder path relative to the datacenter's VM folder.
  folders     = { for name, placement in local.placements : name => trimprefix(placement.folder, "/${placement.datacenter}/vm/") }
  new_folders = { for name, placement in local.placements : placement.folder => name... if placement.new_folder }

  networks = merge([
    for name, placement in local.placements :
    { for index, network in placement.networks : "${name}/${index}" => { placement = name, name = network } }
  ]...)

  vcenter_nodes = { for name, node in local.nodes : name => node if contains(keys(local.placements), node.placement) }
  node_sizes    = { for name, node in local.nodes : name => "${node.cpus} CPUs, ${node.memory_mib} MiB of memory and ${node.disk_gib} GiB of disk" }
  host_groups   = { for name, placement in local.placements : name => placement if placement.host_group != null }

  # The port groups of the nodes' additional networks, by failure domain.
  port_groups = {
    for entry in distinct(flatten([
      for node in local.vcenter_nodes : [for adapter in node.adapters : { placement = node.placement, name = adapter.port_group }]
    ])) : "${entry.placement}/${entry.name}" => entry
  }

  anti_affinity_rules = { for rule in var.anti_affinity_rules : rule.placement => rule.nodes if contains(keys(local.placements), rule.placement) }
}

data "vsphere_datacenter" "placement" {
  for_each = local.placements
  name     = each.value.datacenter
}

data "vsphere_resource_pool" "placement" {
  for_each      = local.placements
  name          = each.value.resource_pool
  datacenter_id = data.vsphere_datacenter.placement[each.key].id
}

data "vsphere_datastore" "placement" {
  for_each      = local.placements
  name          = each.value.datastore
  datacenter_id = data.vsphere_datacenter.placement[each.key].id
}

# The provider interprets the name as a glob pattern.
data "vsphere_network" "placement" {
  for_each      = local.networks
  name          = replace(each.value.name, "[", "\\[")
  datacenter_id = data.vsphere_datacenter.placement[each.value.placement].id
}

data "vsphere_network" "port_group" {
  for_each      = local.port_groups
  name          = replace(each.value.name, "[", "\\[")
  datacenter_id = data.vsphere_datacenter.placement[each.value.placement].id
}

data "vsphere_virtual_machine" "template" {
  for_each      = local.placements
  name          = each.value.template
  datacenter_id = data.vsphere_datacenter.placement[each.key].id
}

resource "vsphere_folder" "cluster" {
  for_each      = local.new_folders
  type          = "vm"
  path          = local.folders[each.value[0]]
  datacenter_id = data.vsphere_datacenter.placement[each.value[0]].id
}

resource "vsphere_virtual_machine" "node" {
  for_each = local.vcenter_nodes

  name             = each.value.vm_name
  folder           = local.folders[each.value.placement]
  resource_pool_id = data.vsphere_resource_pool.placement[each.value.placement].id
  datastore_id     = data.vsphere_datastore.placement[each.value.placement].id
  num_cpus         = each.value.cpus
  memory           = each.value.memory_mib
  guest_id         = data.vsphere_virtual_machine.template[each.value.placement].guest_id
  firmware         = data.vsphere_virtual_machine.template[each.value.placement].firmware
  scsi_type        = data.vsphere_virtual_machine.template[each.value.placement].scsi_type

  tags                    = local.placements[each.value.placement].tag_ids
  num_cores_per_socket    = each.value.cores_per_socket
  efi_secure_boot_enabled = data.vsphere_virtual_machine.template[each.value.placement].efi_secure_boot_enabled

  # disk.EnableUUID, without which the cluster can't tell its volumes apart.
  enable_disk_uuid = true

  # A master has no guest tools until the bootstrap node has served its config.
  wait_for_guest_net_timeout = 0

  extra_config = merge(each.value.guestinfo, {
    "guestinfo.ignition.config.data" = sensitive(file("${path.module}/guestinfo/${each.key}.b64"))
  })

  clone {
    template_uuid = data.vsphere_virtual_machine.template[each.value.placement].id
  }

  disk {
    label            = "disk0"
    size             = each.value.disk_gib
    thin_provisioned = data.vsphere_virtual_machine.template[each.value.placement].disks[0].thin_provisioned
    eagerly_scrub    = data.vsphere_virtual_machine.template[each.value.placement].disks[0].eagerly_scrub
  }

  # install-config's `diskSetup` finds a data disk by its SCSI unit number.
  dynamic "disk" {
    for_each = each.value.data_disks

    content {
      label            = "data-${disk.value.name}"
      unit_number      = disk.key + 1
      size             = disk.value.size_gib
      thin_provisioned = disk.value.thin
      eagerly_scrub    = disk.value.eager
    }
  }

  # The node's MAC address is that of its first interface.
  dynamic "network_interface" {
    for_each = local.placements[each.value.placement].networks

    content {
      network_id     = data.vsphere_network.placement["${each.value.placement}/${network_interface.key}"].id
      use_static_mac = network_interface.key == 0 && each.value.mac != null
      mac_address    = network_interface.key == 0 ? each.value.mac : null
    }
  }

  dynamic "network_interface" {
    for_each = each.value.adapters

    content {
      network_id     = data.vsphere_network.port_group["${each.value.placement}/${network_interface.value.port_group}"].id
      use_static_mac = network_interface.value.mac != null
      mac_address    = network_interface.value.mac
    }
  }

  depends_on = [vsphere_folder.cluster]

  lifecycle {
    # The cluster attaches its volumes as disks, and any other change would replace, restart or
    # move running nodes, all at once.
    ignore_changes       = all
    replace_triggered_by = [terraform_data.cluster]

    postcondition {
      condition = !local.size_is_enforced[each.key] || (
        self.num_cpus == each.value.cpus && self.memory == each.value.memory_mib && self.disk[0].size == each.value.disk_gib
      )
      error_message = "${each.key} has ${self.num_cpus} CPUs, ${self.memory} MiB of memory and ${self.disk[0].size} GiB of disk, but cluster.yaml specifies ${local.node_sizes[each.key]}. Drain the node and resize it in vCenter, or list it in the variable `pending_resize` to do that later."
    }
  }
}

data "vsphere_compute_cluster" "placement" {
  for_each      = { for name in distinct(concat(keys(local.host_groups), keys(local.anti_affinity_rules))) : name => local.placements[name] }
  name          = each.value.compute_cluster
  datacenter_id = data.vsphere_datacenter.placement[each.key].id
}

# DRS moves the masters to separate hosts. The rule is created after they have started.
resource "vsphere_compute_cluster_vm_anti_affinity_rule" "masters" {
  for_each            = local.anti_affinity_rules
  name                = "${var.infra_id}-masters"
  compute_cluster_id  = data.vsphere_compute_cluster.placement[each.key].id
  virtual_machine_ids = [for name in each.value : vsphere_virtual_machine.node[name].id]
}

# A failure domain that is a host group has a VM group and a rule, with the names that the cluster expects.

resource "vsphere_compute_cluster_vm_group" "placement" {
  for_each            = local.host_groups
  name                = "${var.infra_id}-${each.key}"
  compute_cluster_id  = data.vsphere_compute_cluster.placement[each.key].id
  virtual_machine_ids = [for name, node in local.vcenter_nodes : vsphere_virtual_machine.node[name].id if node.placement == each.key]
}

resource "vsphere_compute_cluster_vm_host_rule" "placement" {
  for_each                 = local.host_groups
  name                     = "${var.infra_id}-${each.key}"
  compute_cluster_id       = data.vsphere_compute_cluster.placement[each.key].id
  vm_group_name            = vsphere_compute_cluster_vm_group.placement[each.key].name
  affinity_host_group_name = each.value.host_group
  mandatory                = true
}

output "mac_addresses" {
  value = { for name, node in vsphere_virtual_machine.node : name => node.network_interface[0].mac_address }
}
