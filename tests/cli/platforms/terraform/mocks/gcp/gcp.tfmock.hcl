mock_data "google_compute_zones" {
  defaults = { names = ["us-central1-a", "us-central1-ai1a", "us-central1-b", "us-central1-c", "us-central1-f"] }
}

mock_data "google_compute_subnetwork" {
  defaults = { ip_cidr_range = "10.8.16.0/20" }
}

mock_data "google_storage_object_signed_url" {
  defaults = { signed_url = "https://storage.example.com/bootstrap.ign?a=1&b=2" }
}

mock_resource "google_compute_address" {
  defaults = { address = "192.0.2.1" }
}
