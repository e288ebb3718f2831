# Security groups. Rules are separate resources, since the cluster adds more for its load balancers.
#
# `openshift-install destroy cluster` can delete the ingress load balancer's group only after the node
# group, whose rules refer to it, and that only after the master group. So both have tags that it selects.

resource "aws_security_group" "node" {
  name        = var.names.node_security_group
  description = "Every OpenShift node"
  vpc_id      = local.vpc_id

  # The cloud controller requires this tag on exactly one of a node's groups.
  tags = { Name = var.names.node_security_group, (local.cluster_tag) = "owned" }
}

resource "aws_security_group" "master" {
  name        = "${var.infra_id}-controlplane"
  description = "OpenShift masters and the bootstrap node"
  vpc_id      = local.vpc_id
  tags        = { Name = "${var.infra_id}-controlplane", openshiftClusterID = var.cluster_id }
}

resource "aws_security_group" "lb" {
  name        = "${var.infra_id}-lb"
  description = "Without rules; MachineSets name it"
  vpc_id      = local.vpc_id
  tags        = { Name = "${var.infra_id}-lb" }
}

locals {
  groups = { node = aws_security_group.node.id, master = aws_security_group.master.id }

  rules_between_groups = concat(
    [for ports in local.node_ports.tcp : { to = "node", from = "node", protocol = "tcp", ports = ports }],
    [for ports in local.node_ports.udp : { to = "node", from = "node", protocol = "udp", ports = ports }],
    [{ to = "node", from = "node", protocol = "50", ports = "all" }], # ESP, for IPsec.
    [for ports in local.master_ports : { to = "master", from = "node", protocol = "tcp", ports = ports }],
    [{ to = "master", from = "master", protocol = "tcp", ports = "2379-2380" }],
    [for ports in local.bootstrap_ports : { to = "master", from = "node", protocol = "tcp", ports = ports } if local.bootstrapping],
  )

  all_machine_cidrs = concat(var.machine_cidrs, var.ipv6.machine_cidrs)

  # The load balancers connect from their own addresses in the VPC, so no rule admits the internet.
  rules_from_cidrs = concat(
    [for cidr in local.all_machine_cidrs : { to = "master", from = cidr, protocol = "tcp", port = 6443 }],
    [for cidr in local.all_machine_cidrs : { to = "master", from = cidr, protocol = "tcp", port = 22623 }],
    [for cidr in var.machine_cidrs : { to = "node", from = cidr, protocol = "icmp", port = -1 }],
    [for cidr in var.ipv6.machine_cidrs : { to = "node", from = cidr, protocol = "icmpv6", port = -1 }],
    [for cidr in distinct(concat(local.all_machine_cidrs, var.ssh_cidrs)) : { to = "node", from = cidr, protocol = "tcp", port = 22 }],
  )
}

resource "aws_vpc_security_group_ingress_rule" "from_group" {
  for_each = { for rule in local.rules_between_groups : "${rule.from} to ${rule.to} ${rule.protocol}/${rule.ports}" => rule }

  security_group_id            = local.groups[each.value.to]
  referenced_security_group_id = local.groups[each.value.from]
  ip_protocol                  = each.value.protocol
  from_port                    = each.value.ports == "all" ? -1 : split("-", each.value.ports)[0]
  to_port                      = each.value.ports == "all" ? -1 : reverse(split("-", each.value.ports))[0]
}

resource "aws_vpc_security_group_ingress_rule" "from_range" {
  for_each = { for rule in local.rules_from_cidrs : "${rule.from} to ${rule.to} ${rule.protocol}/${rule.port}" => rule }

  security_group_id = local.groups[each.value.to]
  cidr_ipv4         = strcontains(each.value.from, ":") ? null : each.value.from
  cidr_ipv6         = strcontains(each.value.from, ":") ? each.value.from : null
  ip_protocol       = each.value.protocol
  from_port         = each.value.port
  to_port           = each.value.port
}

resource "aws_vpc_security_group_egress_rule" "all" {
  security_group_id = aws_security_group.node.id
  cidr_ipv4         = "0.0.0.0/0"
  ip_protocol       = "-1"
}

resource "aws_vpc_security_group_egress_rule" "all_ipv6" {
  count             = local.dual_stack ? 1 : 0
  security_group_id = aws_security_group.node.id
  cidr_ipv6         = "::/0"
  ip_protocol       = "-1"
}
