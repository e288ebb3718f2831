# bootstrap.ign contains the cluster's keys. It is uploaded from disk to a private bucket, and is not in the state.

resource "google_storage_bucket" "bootstrap" {
  count                       = local.bootstrapping ? 1 : 0
  name                        = var.bootstrap_bucket
  location                    = var.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
  force_destroy               = true

  # Otherwise the keys could be restored for a week after they were deleted.
  soft_delete_policy {
    retention_duration_seconds = 0
  }
}

resource "google_storage_bucket_object" "bootstrap" {
  count  = local.bootstrapping ? 1 : 0
  bucket = google_storage_bucket.bootstrap[0].name
  name   = "bootstrap.ign"
  source = local.bootstrap_ign
}

resource "google_storage_bucket_iam_member" "read_bootstrap" {
  count  = local.bootstrapping ? 1 : 0
  bucket = google_storage_bucket.bootstrap[0].name
  role   = "roles/storage.objectViewer"
  member = "serviceAccount:${local.service_accounts.bootstrap}"
}

data "google_storage_object_signed_url" "bootstrap" {
  count    = local.bootstrapping && var.sign_bootstrap_url ? 1 : 0
  bucket   = google_storage_bucket_object.bootstrap[0].bucket
  path     = google_storage_bucket_object.bootstrap[0].name
  duration = "1h"
}

locals {
  signed_bootstrap_urls = data.google_storage_object_signed_url.bootstrap[*].signed_url
}

resource "google_tags_location_tag_binding" "bootstrap" {
  count     = local.bootstrapping ? length(var.resource_tags) : 0
  parent    = "//storage.googleapis.com/projects/_/buckets/${google_storage_bucket.bootstrap[0].name}"
  location  = var.region
  tag_value = data.google_tags_tag_value.user[count.index].id
}
