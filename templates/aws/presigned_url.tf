# Ignition uses neither a proxy nor a custom endpoint for s3://, so the bootstrap node gets a
# presigned HTTPS URL. The AWS provider can't sign one, so this requires the AWS CLI.

data "external" "presigned_url" {
  count = local.bootstrapping ? 1 : 0

  program = concat(
    ["sh", "-c", "url=$(aws s3 presign \"$@\") && printf '{\"url\": \"%s\"}' \"$url\"", "presign"],
    ["s3://${aws_s3_object.bootstrap[0].bucket}/bootstrap.ign", "--region=${var.region}", "--expires-in=3600"],
    [for name, url in var.service_endpoints : "--endpoint-url=${url}" if name == "s3"],
  )
}

locals {
  signed_bootstrap_urls = data.external.presigned_url[*].result.url
}
