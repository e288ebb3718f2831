# A new VPC with a private and a public subnet in each zone, or the subnets of an existing one.

locals {
  new_vpc = length(var.subnets) == 0
  vpc_id  = local.new_vpc ? aws_vpc.cluster[0].id : data.aws_subnet.existing[var.subnets[0]].vpc_id

  region_zones = sort(flatten(data.aws_availability_zones.region[*].names))
  zones = coalescelist(
    var.zones,
    keys(local.existing_node_subnets),
    slice(local.region_zones, 0, min(3, length(local.region_zones))),
    ["any zone"], # Only without a private subnet, which the nodes' precondition reports.
  )

  # Subnet IDs by zone.
  node_subnets = merge(
    { for zone, subnet in aws_subnet.private : zone => subnet.id },
    local.existing_node_subnets,
  )
  internal_api_subnets = merge(
    { for zone, subnet in aws_subnet.private : zone => subnet.id },
    { for zone, ids in local.existing_subnets.ControlPlaneInternalLB : zone => ids[0] },
  )
  external_api_subnets = merge(
    { for zone, subnet in aws_subnet.public : zone => subnet.id },
    { for zone, ids in local.existing_subnets.ControlPlaneExternalLB : zone => ids[0] },
  )
}

# --- An existing VPC

data "aws_subnet" "existing" {
  for_each = toset(var.subnets)
  id       = each.key

  lifecycle {
    postcondition {
      condition = anytrue([
        for cidr in var.machine_cidrs :
        cidrsubnet("${cidrhost(self.cidr_block, 0)}/${split("/", cidr)[1]}", 0, 0) == cidr
      ])
      error_message = "${self.id} (${self.cidr_block}) is outside the machine network. Set `network.machine` in cluster.yaml to the VPC's CIDR."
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
  # As for the installer, a subnet is public if its routes lead to an internet gateway.
  is_public = {
    for id, tables in data.aws_route_tables.of_subnet :
    id => contains(data.aws_route_tables.public[0].ids, concat(tables.ids, data.aws_route_tables.main[0].ids)[0])
  }

  # Subnet IDs by role and zone. Without explicit roles, only the external load balancer is public.
  existing_subnets = {
    for role, public in { ClusterNode = false, ControlPlaneInternalLB = false, ControlPlaneExternalLB = true } : role => {
      for id, subnet in data.aws_subnet.existing : subnet.availability_zone => id...
      if(length(var.subnet_roles) == 0 ? local.is_public[id] == public : contains(lookup(var.subnet_roles, role, []), id))
    }
  }
  existing_node_subnets = { for zone, ids in local.existing_subnets.ClusterNode : zone => ids[0] }
  bootstrap_subnet      = try(var.subnet_roles.BootstrapNode[0], null)
}

# The cluster puts its ingress load balancer in the subnets that have this tag.
resource "aws_ec2_tag" "existing_subnet" {
  for_each    = toset(var.subnets)
  resource_id = each.key
  key         = local.cluster_tag
  value       = "shared"
}

# --- A new VPC

data "aws_availability_zones" "region" {
  count = local.new_vpc && length(var.zones) == 0 ? 1 : 0

  filter {
    name   = "zone-type"
    values = ["availability-zone"]
  }
}

locals {
  new_zones = local.new_vpc ? { for index, zone in local.zones : zone => index } : {}

  # Private subnets share the first three quarters of the CIDR, public ones the last.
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

# bootstrap.ign and the image registry's traffic stay off the NAT gateways.
resource "aws_vpc_endpoint" "s3" {
  count           = local.new_vpc ? 1 : 0
  vpc_id          = local.vpc_id
  service_name    = "com.amazonaws.${var.region}.s3"
  route_table_ids = values(aws_route_table.private)[*].id
  tags            = { Name = "${var.infra_id}-s3" }
}
