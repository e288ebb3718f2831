# An OpenShift cluster on AWS. Terraform reads your credentials as the AWS CLI does.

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

  endpoints {
    ec2     = lookup(var.service_endpoints, "ec2", null)
    elbv2   = lookup(var.service_endpoints, "elasticloadbalancing", null)
    iam     = lookup(var.service_endpoints, "iam", null)
    route53 = lookup(var.service_endpoints, "route53", null)
    s3      = lookup(var.service_endpoints, "s3", null)
    sts     = lookup(var.service_endpoints, "sts", null)
  }
}

# For the records of the private hosted zone, which may belong to another account.
provider "aws" {
  alias  = "private_zone"
  region = var.region

  dynamic "assume_role" {
    for_each = var.private_zone_role[*]

    content {
      role_arn = assume_role.value
    }
  }

  endpoints {
    route53 = lookup(var.service_endpoints, "route53", null)
    sts     = lookup(var.service_endpoints, "sts", null)
  }
}

variable "cluster_id" {
  description = "The clusterID of metadata.json."
  type        = string
}

variable "service_endpoints" {
  description = "Custom endpoint URLs by service name."
  type        = map(string)
}

variable "pools" {
  description = "The settings of the machine pools `master` and `worker`. Null selects the default."
  type = map(object({
    image              = string
    volume_iops        = number
    volume_throughput  = number
    kms_key_arn        = string
    metadata_tokens    = string
    iam_profile        = string
    iam_role           = string
    security_group_ids = list(string)
    amd_sev_snp        = string
  }))
}

variable "ipv6" {
  description = "The IPv6 machine networks of a dual-stack cluster, and whether IPv6 is its primary family."
  type        = object({ machine_cidrs = list(string), primary = bool })
}

variable "tags" {
  type = map(string)
}

variable "subnets" {
  description = "The subnets of an existing VPC. If empty, a VPC is created."
  type        = list(string)
}

variable "subnet_roles" {
  description = "The IDs of those subnets by install-config role. If empty, their routes decide."
  type        = map(list(string))
}

variable "private_zone" {
  description = "The ID of an existing private hosted zone. If null, one is created."
  type        = string
}

variable "private_zone_role" {
  description = "The ARN of the IAM role to assume for that zone, or null."
  type        = string
}

variable "names" {
  description = "The names that the release's MachineSets expect for the nodes' security group and, with the zone appended, their subnets."
  type        = object({ node_security_group = string, private_subnet = string })
}

data "aws_partition" "current" {}

locals {
  cluster_tag = "kubernetes.io/cluster/${var.infra_id}"
  dual_stack  = length(var.ipv6.machine_cidrs) > 0
}
