# The API's load balancers and DNS records. The cluster creates those for ingress itself.

locals {
  balancers = merge(
    { int = local.internal_api_subnets },
    { for name in var.private ? [] : ["ext"] : name => local.external_api_subnets },
  )

  # AWS reserves the prefix `internal-` in the names of load balancers.
  balancer_prefix = replace(var.infra_id, "/^internal-/", "int-")
  record_types    = local.dual_stack ? ["A", "AAAA"] : ["A"]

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
  name                             = "${local.balancer_prefix}-${each.key}"
  ip_address_type                  = local.dual_stack ? "dualstack" : "ipv4"
  load_balancer_type               = "network"
  internal                         = each.key == "int"
  subnets                          = values(each.value)
  enable_cross_zone_load_balancing = true
  depends_on                       = [aws_internet_gateway.cluster]

  lifecycle {
    # Removing a subnet would replace the load balancer of a running cluster.
    ignore_changes = [subnets]

    precondition {
      condition     = length(setsubtract(values(local.node_zones), keys(each.value))) == 0 || each.key == "int"
      error_message = "A public cluster needs a public subnet in each of its zones. Add them to `aws.subnets`, or set `aws.private: true`."
    }
  }
}

# Targets are addresses, not instances, so that a master can reach itself through the balancer.
resource "aws_lb_target_group" "api" {
  for_each             = local.listeners
  name                 = "${var.infra_id}-${each.key}"
  vpc_id               = local.vpc_id
  protocol             = "TCP"
  port                 = each.value.port
  target_type          = "ip"
  ip_address_type      = var.ipv6.primary ? "ipv6" : "ipv4"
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
  target_id        = var.ipv6.primary ? aws_instance.node[each.value[1]].ipv6_addresses[0] : aws_instance.node[each.value[1]].private_ip
}

# The cluster finds this zone by exactly these two tags, and adds *.apps to it.
resource "aws_route53_zone" "private" {
  count         = var.private_zone == null ? 1 : 0
  name          = var.cluster_domain
  force_destroy = true
  tags          = { Name = "${var.infra_id}-int", (local.cluster_tag) = "owned" }

  vpc {
    vpc_id = local.vpc_id
  }

  lifecycle {
    # Other VPCs may be associated later, so that their hosts can resolve the cluster.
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
  provider = aws.private_zone

  for_each = {
    for pair in setproduct(["api", "api-int"], local.record_types) :
    trimsuffix(join(" ", pair), " A") => { name = pair[0], type = pair[1] }
  }

  zone_id = local.private_zone
  name    = "${each.value.name}.${var.cluster_domain}"
  type    = each.value.type

  alias {
    name                   = aws_lb.api["int"].dns_name
    zone_id                = aws_lb.api["int"].zone_id
    evaluate_target_health = false
  }
}

resource "aws_route53_record" "public_api" {
  count   = var.private ? 0 : length(local.record_types)
  zone_id = coalesce(var.public_zone, one(data.aws_route53_zone.public[*].zone_id))
  name    = "api.${var.cluster_domain}"
  type    = local.record_types[count.index]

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
