mock_provider "google" {
  source = "mocks/gcp"
}

override_data {
  target = data.google_dns_managed_zones.private
  values = {
    managed_zones = [
      { name = "corp", dns_name = "demo.example.com.", visibility = "private", description = "", id = "", managed_zone_id = 1, name_servers = [], project = "" },
    ]
  }
}

run "private" {
  assert {
    condition     = length(google_compute_network.cluster) + length(google_compute_router_nat.role) == 0
    error_message = "Existing resources are not created again."
  }
  assert {
    condition     = length(google_compute_address.public) + length(google_dns_record_set.public_api) == 0 && !anytrue([for rule in google_compute_firewall.rule : try(contains(rule.source_ranges, "0.0.0.0/0"), false)])
    error_message = "Nothing is public."
  }
  assert {
    condition     = google_compute_firewall.rule["ingress"].project == "host-project"
    error_message = "The host project gets the rules that the cluster can't create."
  }
  assert {
    condition     = google_compute_instance.node["worker-0"].network_interface[0].subnetwork == data.google_compute_subnetwork.existing["worker"].self_link
    error_message = "Workers are in the compute subnet."
  }
}

run "pool_settings" {
  command = plan

  assert {
    condition     = length(google_dns_managed_zone.private) == 0 && google_dns_record_set.private_api["api"].managed_zone == "corp"
    error_message = "The existing private zone is used."
  }
  assert {
    condition     = google_compute_instance.node["master-0"].boot_disk[0].kms_key_self_link == "projects/example-project/locations/global/keyRings/ring/cryptoKeys/key" && google_compute_instance.node["master-0"].boot_disk[0].initialize_params[0].type == "pd-balanced"
    error_message = "The masters have their pool's disk."
  }
  assert {
    condition     = google_compute_instance.node["master-0"].shielded_instance_config[0].enable_secure_boot && google_compute_instance.node["master-0"].confidential_instance_config[0].confidential_instance_type == "SEV" && google_compute_instance.node["master-0"].scheduling[0].on_host_maintenance == "TERMINATE"
    error_message = "The masters have secure boot and confidential computing."
  }
  assert {
    condition     = keys(google_service_account.node) == ["worker"] && google_storage_bucket_iam_member.read_bootstrap[0].member == "serviceAccount:masters@example-project.iam.gserviceaccount.com"
    error_message = "The existing service account replaces the module's, and may read bootstrap.ign."
  }
  assert {
    condition     = alltrue([for node in google_compute_instance.node : contains(node.tags, "audited") && length(node.params[0].resource_manager_tags) == 1])
    error_message = "Every node has the network tag and the Resource Manager tag."
  }
}

run "new_zone_and_accounts" {
  command = plan
  variables {
    private_zone_exists     = false
    retain_service_accounts = true
  }

  assert {
    condition     = google_dns_managed_zone.private[0].project == "dns-project" && length(google_compute_subnetwork_iam_member.use_host_subnet) == 2
    error_message = "The zone is created, and the module's account may use the host project's subnets."
  }
}

run "outside_the_machine_network" {
  command = plan
  variables {
    machine_cidrs = ["10.0.0.0/16"]
  }
  expect_failures = [data.google_compute_subnetwork.existing]
}
