# bootstrap.ign contains the cluster's keys. It is uploaded from disk to a private bucket, and is not in the state.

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
  source_hash            = try(var.bootstrap_ign.sha256, null)
  server_side_encryption = "AES256"

  # An object accepts at most ten tags.
  override_provider {
    default_tags {
      tags = {}
    }
  }
}

locals {
  bootstrap_object_arn = "arn:${data.aws_partition.current.partition}:s3:::${var.bootstrap_bucket}/bootstrap.ign"
  reads_as_master      = local.bootstrapping && local.has_existing_role.master
}

resource "aws_iam_role_policy" "read_bootstrap" {
  count = local.bootstrapping && !local.reads_as_master ? 1 : 0
  name  = "${var.infra_id}-read-bootstrap"
  role  = aws_iam_role.node["bootstrap"].name

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect   = "Allow"
      Action   = "s3:GetObject"
      Resource = local.bootstrap_object_arn
    }]
  })
}

# With an existing role for the masters, the bucket grants the access, and the role stays unchanged.

data "aws_iam_instance_profile" "master" {
  count = local.reads_as_master && var.pools.master.iam_profile != null ? 1 : 0
  name  = var.pools.master.iam_profile
}

data "aws_iam_role" "master" {
  count = local.reads_as_master && var.pools.master.iam_profile == null ? 1 : 0
  name  = var.pools.master.iam_role
}

resource "aws_s3_bucket_policy" "read_bootstrap" {
  count  = local.reads_as_master ? 1 : 0
  bucket = aws_s3_bucket_public_access_block.bootstrap[0].bucket

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "s3:GetObject"
      Principal = { AWS = one(concat(data.aws_iam_instance_profile.master[*].role_arn, data.aws_iam_role.master[*].arn)) }
      Resource  = local.bootstrap_object_arn
    }]
  })
}
