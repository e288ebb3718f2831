# The bootstrap node reaches S3 directly, so it fetches the s3:// URL with its IAM role.

locals {
  signed_bootstrap_urls = []
}
