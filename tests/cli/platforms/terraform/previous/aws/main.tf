# The aws module as the first release of oc-upi wrote it. Existing states were created with it.

locals {
  balancers = merge(
    { int = local.private_subnets },
    { for name in var.private ? [] : ["ext"] : name => local.public_subnets },
  )

  listeners = {
    for name, listener in {
      aint = { balancer = "int", port = 6443, health = "/readyz" }
      sint = { balancer = "int", port = 22623, health = "/healthz" }
      aext = { balancer = "ext", port = 6443, health = "/readyz" }
    } : name => listener if listener.balancer == "int" || !var.private
  }
}

resource "aws_lb" "api" {
  for_each                         = local.balancers
  name                             = "${var.infra_id}-${each.key}"
  load_balancer_type               = "network"
  internal                         = each.key == "int"
  subnets                          = values(each.value)
  enable_cross_zone_load_balancing = true
  depends_on                       = [aws_internet_gateway.cluster]

  lifecycle {
    precondition {
      condition     = length(setsubtract(values(local.node_zones), keys(each.value))) == 0 || each.key == "int"
      error_message = "A public cluster needs a public subnet in each of its zones. Add them to `aws.subnets`, or set `aws.private: true`."
    }
  }
}

resource "aws_lb_target_group" "api" {
  for_each             = local.listeners
  name                 = "${var.infra_id}-${each.key}"
  vpc_id               = local.vpc_id
  protocol             = "TCP"
  port                 = each.value.port
  target_type          = "ip"
  deregistration_delay = 60

  health_check {
    protocol            = "HTTPS"
    path                = each.value.health
    interval            = 10
    healthy_threshold   = 2
    unhealthy_threshold = 2
  }
}

resource "aws_lb_listener" "api" {
  for_each          = local.listeners
  load_balancer_arn = aws_lb.api[each.value.balancer].arn
  protocol          = "TCP"
  port              = each.value.port

  default_action {
    type             = "forward"
    target_group_arn = aws_lb_target_group.api[each.key].arn
  }
}

resource "aws_lb_target_group_attachment" "api" {
  for_each = { for pair in setproduct(keys(local.listeners), keys(local.api_nodes)) : join(" ", pair) => pair }

  target_group_arn = aws_lb_target_group.api[each.value[0]].arn
  target_id        = aws_instance.node[each.value[1]].private_ip
}

resource "aws_route53_zone" "private" {
  count         = var.private_zone == null ? 1 : 0
  name          = var.cluster_domain
  force_destroy = true
  tags          = { Name = "${var.infra_id}-int", (local.cluster_tag) = "owned" }

  vpc {
    vpc_id = local.vpc_id
  }

  lifecycle {
    ignore_changes = [vpc]
  }
}

data "aws_route53_zone" "public" {
  count        = !var.private && var.public_zone == null ? 1 : 0
  name         = var.base_domain
  private_zone = false
}

locals {
  private_zone = coalesce(var.private_zone, one(aws_route53_zone.private[*].zone_id))
}

resource "aws_route53_record" "private_api" {
  for_each = toset(["api", "api-int"])
  zone_id  = local.private_zone
  name     = "${each.key}.${var.cluster_domain}"
  type     = "A"

  alias {
    name                   = aws_lb.api["int"].dns_name
    zone_id                = aws_lb.api["int"].zone_id
    evaluate_target_health = false
  }
}

resource "aws_route53_record" "public_api" {
  count   = var.private ? 0 : 1
  zone_id = coalesce(var.public_zone, one(data.aws_route53_zone.public[*].zone_id))
  name    = "api.${var.cluster_domain}"
  type    = "A"

  alias {
    name                   = aws_lb.api["ext"].dns_name
    zone_id                = aws_lb.api["ext"].zone_id
    evaluate_target_health = false
  }
}

resource "aws_route53_record" "etcd" {
  count   = length(var.etcd_members)
  zone_id = local.private_zone
  name    = local.etcd_names[count.index]
  type    = "A"
  ttl     = 60
  records = [aws_instance.node[var.etcd_members[count.index]].private_ip]
}

resource "aws_route53_record" "etcd_members" {
  count   = min(1, length(var.etcd_members))
  zone_id = local.private_zone
  name    = "_etcd-server-ssl._tcp.${var.cluster_domain}"
  type    = "SRV"
  ttl     = 60
  records = local.etcd_srv
}

resource "aws_s3_bucket" "bootstrap" {
  count         = local.bootstrapping ? 1 : 0
  bucket        = var.bootstrap_bucket
  force_destroy = true
}

resource "aws_s3_bucket_public_access_block" "bootstrap" {
  count                   = local.bootstrapping ? 1 : 0
  bucket                  = aws_s3_bucket.bootstrap[0].bucket
  block_public_acls       = true
  block_public_policy     = true
  ignore_public_acls      = true
  restrict_public_buckets = true
}

resource "aws_s3_object" "bootstrap" {
  count                  = local.bootstrapping ? 1 : 0
  bucket                 = aws_s3_bucket_public_access_block.bootstrap[0].bucket
  key                    = "bootstrap.ign"
  source                 = local.bootstrap_ign
  source_hash            = var.bootstrap_ign.sha256
  server_side_encryption = "AES256"

  override_provider {
    default_tags {
      tags = {}
    }
  }
}

resource "aws_iam_role_policy" "read_bootstrap" {
  count = local.bootstrapping ? 1 : 0
  name  = "${var.infra_id}-read-bootstrap"
  role  = aws_iam_role.node["bootstrap"].name

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect   = "Allow"
      Action   = "s3:GetObject"
      Resource = "arn:${data.aws_partition.current.partition}:s3:::${var.bootstrap_bucket}/bootstrap.ign"
    }]
  })
}

locals {
  actions = {
    bootstrap = ["ec2:Describe*"]
    worker    = ["ec2:DescribeInstances", "ec2:DescribeRegions"]

    master = concat(
      formatlist("ec2:%s", [
        "AttachVolume", "AuthorizeSecurityGroupIngress", "CreateSecurityGroup", "CreateTags",
        "CreateVolume", "DeleteSecurityGroup", "DeleteVolume", "Describe*", "DetachVolume",
        "ModifyInstanceAttribute", "ModifyVolume", "RevokeSecurityGroupIngress",
      ]),
      formatlist("elasticloadbalancing:%s", [
        "AddTags", "ApplySecurityGroupsToLoadBalancer", "AttachLoadBalancerToSubnets",
        "ConfigureHealthCheck", "CreateListener", "CreateLoadBalancer", "CreateLoadBalancerListeners",
        "CreateLoadBalancerPolicy", "CreateTargetGroup", "DeleteListener", "DeleteLoadBalancer",
        "DeleteLoadBalancerListeners", "DeleteTargetGroup", "DeregisterInstancesFromLoadBalancer",
        "DeregisterTargets", "Describe*", "DetachLoadBalancerFromSubnets", "ModifyListener",
        "ModifyLoadBalancerAttributes", "ModifyTargetGroup", "ModifyTargetGroupAttributes",
        "RegisterInstancesWithLoadBalancer", "RegisterTargets",
        "SetLoadBalancerPoliciesForBackendServer", "SetLoadBalancerPoliciesOfListener",
      ]),
      ["kms:DescribeKey"],
    )
  }
  roles = { for role, actions in local.actions : role => actions if local.bootstrapping || role != "bootstrap" }
}

resource "aws_iam_role" "node" {
  for_each = local.roles
  name     = "${var.infra_id}-${each.key}-role"

  assume_role_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRole"
      Principal = { Service = "ec2.${data.aws_partition.current.dns_suffix}" }
    }]
  })
}

resource "aws_iam_role_policy" "node" {
  for_each = local.roles
  name     = "${var.infra_id}-${each.key}-policy"
  role     = aws_iam_role.node[each.key].name

  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = each.value, Resource = "*" }]
  })
}

resource "aws_iam_instance_profile" "node" {
  for_each = local.roles
  name     = "${var.infra_id}-${each.key}-profile"
  role     = aws_iam_role.node[each.key].name
}

terraform {
  required_version = ">= 1.5"

  required_providers {
    aws = {
      source  = "hashicorp/aws"
      version = "~> 6.0"
    }
  }
}

provider "aws" {
  region = var.region

  default_tags {
    tags = var.tags
  }
}

variable "tags" {
  type = map(string)
}

variable "subnets" {
  type = list(string)
}

variable "private_zone" {
  type = string
}

variable "names" {
  type = object({ node_security_group = string, private_subnet = string })
}

data "aws_partition" "current" {}

locals {
  cluster_tag = "kubernetes.io/cluster/${var.infra_id}"
}

locals {
  new_vpc = length(var.subnets) == 0
  vpc_id  = local.new_vpc ? aws_vpc.cluster[0].id : data.aws_subnet.existing[var.subnets[0]].vpc_id

  region_zones = sort(flatten(data.aws_availability_zones.region[*].names))
  zones = coalescelist(
    var.zones,
    keys(local.existing_private),
    slice(local.region_zones, 0, min(3, length(local.region_zones))),
    ["any zone"], # Only without a private subnet, which the nodes then report.
  )

  private_subnets = merge(
    { for zone, subnet in aws_subnet.private : zone => subnet.id },
    { for zone, ids in local.existing_private : zone => ids[0] },
  )
  public_subnets = merge(
    { for zone, subnet in aws_subnet.public : zone => subnet.id },
    { for zone, ids in local.existing_public : zone => ids[0] },
  )
}

data "aws_subnet" "existing" {
  for_each = toset(var.subnets)
  id       = each.key

  lifecycle {
    postcondition {
      condition = anytrue([
        for range in var.machine_cidrs :
        cidrsubnet("${cidrhost(self.cidr_block, 0)}/${split("/", range)[1]}", 0, 0) == range
      ])
      error_message = "${self.id} (${self.cidr_block}) lies outside the machine network. Set `network.machine` in cluster.yaml to the VPC's range."
    }
  }
}

data "aws_route_tables" "of_subnet" {
  for_each = toset(var.subnets)

  filter {
    name   = "association.subnet-id"
    values = [each.key]
  }
}

data "aws_route_tables" "main" {
  count  = local.new_vpc ? 0 : 1
  vpc_id = data.aws_subnet.existing[var.subnets[0]].vpc_id

  filter {
    name   = "association.main"
    values = ["true"]
  }
}

data "aws_route_tables" "public" {
  count  = local.new_vpc ? 0 : 1
  vpc_id = data.aws_subnet.existing[var.subnets[0]].vpc_id

  filter {
    name   = "route.gateway-id"
    values = ["igw-*"]
  }
}

locals {
  is_public = {
    for id, tables in data.aws_route_tables.of_subnet :
    id => contains(data.aws_route_tables.public[0].ids, concat(tables.ids, data.aws_route_tables.main[0].ids)[0])
  }
  existing_private = { for id, subnet in data.aws_subnet.existing : subnet.availability_zone => id... if !local.is_public[id] }
  existing_public  = { for id, subnet in data.aws_subnet.existing : subnet.availability_zone => id... if local.is_public[id] }
}

resource "aws_ec2_tag" "existing_subnet" {
  for_each    = toset(var.subnets)
  resource_id = each.key
  key         = local.cluster_tag
  value       = "shared"
}

data "aws_availability_zones" "region" {
  count = local.new_vpc && length(var.zones) == 0 ? 1 : 0

  filter {
    name   = "zone-type"
    values = ["availability-zone"]
  }
}

locals {
  new_zones = local.new_vpc ? { for index, zone in local.zones : zone => index } : {}

  zone_bits = length(local.zones) > 3 ? 3 : 2
}

resource "aws_vpc" "cluster" {
  count                = local.new_vpc ? 1 : 0
  cidr_block           = var.machine_cidrs[0]
  enable_dns_hostnames = true
  enable_dns_support   = true
  tags                 = { Name = "${var.infra_id}-vpc" }
}

resource "aws_subnet" "private" {
  for_each          = local.new_zones
  vpc_id            = local.vpc_id
  availability_zone = each.key
  cidr_block        = cidrsubnet(var.machine_cidrs[0], local.zone_bits, each.value)

  tags = {
    Name                              = "${var.names.private_subnet}${each.key}"
    (local.cluster_tag)               = "shared"
    "kubernetes.io/role/internal-elb" = "1"
  }
}

resource "aws_subnet" "public" {
  for_each          = local.new_zones
  vpc_id            = local.vpc_id
  availability_zone = each.key
  cidr_block        = cidrsubnet(var.machine_cidrs[0], local.zone_bits + 2, 3 * pow(2, local.zone_bits) + each.value)

  tags = {
    Name                     = "${var.infra_id}-public-${each.key}"
    (local.cluster_tag)      = "shared"
    "kubernetes.io/role/elb" = "1"
  }
}

resource "aws_internet_gateway" "cluster" {
  count  = local.new_vpc ? 1 : 0
  vpc_id = local.vpc_id
  tags   = { Name = "${var.infra_id}-igw" }
}

resource "aws_route_table" "public" {
  count  = local.new_vpc ? 1 : 0
  vpc_id = local.vpc_id
  tags   = { Name = "${var.infra_id}-public" }
}

resource "aws_route" "public" {
  count                  = local.new_vpc ? 1 : 0
  route_table_id         = aws_route_table.public[0].id
  destination_cidr_block = "0.0.0.0/0"
  gateway_id             = aws_internet_gateway.cluster[0].id
}

resource "aws_route_table_association" "public" {
  for_each       = local.new_zones
  subnet_id      = aws_subnet.public[each.key].id
  route_table_id = aws_route_table.public[0].id
}

resource "aws_eip" "nat" {
  for_each = local.new_zones
  domain   = "vpc"
  tags     = { Name = "${var.infra_id}-nat-${each.key}" }
}

resource "aws_nat_gateway" "zone" {
  for_each      = local.new_zones
  allocation_id = aws_eip.nat[each.key].id
  subnet_id     = aws_subnet.public[each.key].id
  tags          = { Name = "${var.infra_id}-nat-${each.key}" }
  depends_on    = [aws_route.public, aws_route_table_association.public]
}

resource "aws_route_table" "private" {
  for_each = local.new_zones
  vpc_id   = local.vpc_id
  tags     = { Name = "${var.infra_id}-private-${each.key}" }
}

resource "aws_route" "private" {
  for_each               = local.new_zones
  route_table_id         = aws_route_table.private[each.key].id
  destination_cidr_block = "0.0.0.0/0"
  nat_gateway_id         = aws_nat_gateway.zone[each.key].id
}

resource "aws_route_table_association" "private" {
  for_each       = local.new_zones
  subnet_id      = aws_subnet.private[each.key].id
  route_table_id = aws_route_table.private[each.key].id
}

resource "aws_vpc_endpoint" "s3" {
  count           = local.new_vpc ? 1 : 0
  vpc_id          = local.vpc_id
  service_name    = "com.amazonaws.${var.region}.s3"
  route_table_ids = values(aws_route_table.private)[*].id
  tags            = { Name = "${var.infra_id}-s3" }
}

resource "aws_instance" "node" {
  for_each = local.nodes

  ami                         = var.image
  instance_type               = each.value.instance_type
  user_data                   = local.user_data[each.value.role]
  iam_instance_profile        = aws_iam_instance_profile.node[each.value.role].name
  subnet_id                   = lookup(local.private_subnets, local.node_zones[each.key], null)
  associate_public_ip_address = false
  vpc_security_group_ids      = each.value.role == "worker" ? [local.groups.node] : values(local.groups)
  tags                        = { Name = "${var.infra_id}-${each.key}", (local.cluster_tag) = "shared" }

  root_block_device {
    volume_type = "gp3"
    volume_size = each.value.disk_gib
    encrypted   = true
  }

  depends_on = [
    aws_iam_role_policy.node,
    aws_iam_role_policy.read_bootstrap,
    aws_route.private,
    aws_route53_record.private_api,
    aws_route_table_association.private,
    aws_s3_object.bootstrap,
    aws_vpc_security_group_egress_rule.all,
  ]

  lifecycle {
    ignore_changes       = [ami, associate_public_ip_address, instance_type, subnet_id, user_data]
    replace_triggered_by = [terraform_data.cluster]

    precondition {
      condition     = contains(keys(local.private_subnets), local.node_zones[each.key])
      error_message = "${each.key} has no private subnet in ${local.node_zones[each.key]}. Check `aws.subnets` and `aws.zones` in cluster.yaml."
    }
  }
}

output "node_addresses" {
  value = { for name, node in aws_instance.node : name => node.private_ip }
}

output "vpc_id" {
  value = local.vpc_id
}

resource "aws_security_group" "node" {
  name        = var.names.node_security_group
  description = "Every OpenShift node"
  vpc_id      = local.vpc_id

  tags = { Name = var.names.node_security_group, (local.cluster_tag) = "shared" }
}

resource "aws_security_group" "master" {
  name        = "${var.infra_id}-controlplane"
  description = "OpenShift masters and the bootstrap node"
  vpc_id      = local.vpc_id
  tags        = { Name = "${var.infra_id}-controlplane" }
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
  )

  rules_from_ranges = concat(
    [for range in var.machine_cidrs : { to = "master", from = range, protocol = "tcp", port = 6443 }],
    [for range in var.machine_cidrs : { to = "master", from = range, protocol = "tcp", port = 22623 }],
    [for range in var.machine_cidrs : { to = "node", from = range, protocol = "icmp", port = -1 }],
    [for range in distinct(concat(var.machine_cidrs, var.ssh_cidrs)) : { to = "node", from = range, protocol = "tcp", port = 22 }],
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
  for_each = { for rule in local.rules_from_ranges : "${rule.from} to ${rule.to} ${rule.protocol}/${rule.port}" => rule }

  security_group_id = local.groups[each.value.to]
  cidr_ipv4         = each.value.from
  ip_protocol       = each.value.protocol
  from_port         = each.value.port
  to_port           = each.value.port
}

resource "aws_vpc_security_group_egress_rule" "all" {
  security_group_id = aws_security_group.node.id
  cidr_ipv4         = "0.0.0.0/0"
  ip_protocol       = "-1"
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

