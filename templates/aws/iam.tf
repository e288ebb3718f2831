# An IAM role and instance profile for each node role, unless its machine pool specifies existing
# ones. Operators don't use these: they have the cluster's credentials.

locals {
  actions = {
    bootstrap = ["ec2:Describe*"]
    worker    = ["ec2:DescribeInstances", "ec2:DescribeRegions"]

    # The cloud controller runs on the masters, and manages volumes and ingress load balancers.
    # Actions: openshift/installer ca2b0eb131, pkg/infrastructure/aws/clusterapi/iam.go.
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
        "SetSecurityGroups",
      ]),
      ["kms:DescribeKey"],
    )
  }

  role_pools = {
    for role, pool in local.pool_of_role : role => var.pools[pool] if local.bootstrapping || role != "bootstrap"
  }
  has_existing_role = { for role, pool in local.role_pools : role => pool.iam_profile != null || pool.iam_role != null }
  roles             = { for role, exists in local.has_existing_role : role => local.actions[role] if !exists }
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
  for_each = { for role, pool in local.role_pools : role => pool if pool.iam_profile == null }
  name     = "${var.infra_id}-${each.key}-profile"
  role     = each.value.iam_role != null ? each.value.iam_role : aws_iam_role.node[each.key].name
}
