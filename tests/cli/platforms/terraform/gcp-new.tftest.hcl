mock_provider "google" {
  source = "mocks/gcp"
}

run "install" {
  assert {
    condition     = [for name in ["m0", "m1", "m2"] : google_compute_instance.node[name].zone] == ["us-central1-a", "us-central1-b", "us-central1-c"]
    error_message = "Each master has a separate, regular zone."
  }
  assert {
    condition     = [for name, rule in google_compute_firewall.rule : name if try(contains(rule.source_ranges, "0.0.0.0/0"), false)] == ["api"] && one(google_compute_firewall.rule["api"].allow).ports == tolist(["6443"])
    error_message = "Only the API faces the internet."
  }
  assert {
    condition     = length(google_compute_region_backend_service.internal.backend) == 4 && length(google_compute_target_pool.public[0].instances) == 4
    error_message = "The masters and the bootstrap node are behind both load balancers."
  }
  assert {
    condition     = jsondecode(google_compute_instance.node["bootstrap"].metadata.user-data).ignition.config.replace.source == "gs://${google_storage_bucket.bootstrap[0].name}/bootstrap.ign"
    error_message = "The pointer config refers to the object."
  }
  assert {
    condition     = google_dns_managed_zone.private[0].name == "${var.infra_id}-private-zone" && google_compute_subnetwork.role["worker"].name == "${var.infra_id}-worker-subnet" && google_service_account.node["worker"].account_id == "${var.infra_id}-w"
    error_message = "The cluster expects these names."
  }
  assert {
    condition     = !startswith(google_compute_instance_group.api["bootstrap"].name, var.infra_id)
    error_message = "The cloud controller can't adopt the bootstrap node's group."
  }
}

run "plan_remove_bootstrap" {
  command = plan
  variables {
    bootstrap = false
  }
}

run "remove_bootstrap" {
  variables {
    bootstrap = false
  }
}

run "plan_add_worker" {
  command = plan
  variables {
    bootstrap = false
    nodes     = jsondecode(file("added-worker.json")).nodes
    image     = "newer-image"
  }
}

run "resize_fails" {
  command = plan
  variables {
    bootstrap = false
    nodes     = { for name, node in jsondecode(file("added-worker.json")).nodes : name => merge(node, { instance_type = "larger" }) }
  }
  expect_failures = [google_compute_instance.node]
}

run "plan_pending_resize" {
  command = plan
  variables {
    bootstrap      = false
    nodes          = { for name, node in jsondecode(file("added-worker.json")).nodes : name => merge(node, { instance_type = "larger" }) if name != "w0" }
    pending_resize = ["m0", "m1", "m2", "w1", "w2"]
  }
}

run "unmanaged_firewall" {
  command = plan
  variables {
    bootstrap                = false
    cluster_manages_firewall = false
  }

  assert {
    condition     = one(google_compute_firewall.rule["ingress"].allow).ports == tolist(["80", "443"]) && contains(keys(google_compute_firewall.rule), "ingress-health-checks")
    error_message = "The module opens ingress if the cluster does not."
  }
}

run "new_infra_id_with_etcd_records" {
  variables {
    infra_id           = "demo-other"
    etcd_members       = ["m0", "m1", "m2"]
    sign_bootstrap_url = true
    public_zone        = null
  }

  override_data {
    target = data.google_dns_managed_zones.project
    values = {
      managed_zones = [
        { name = "inside", dns_name = "example.com.", visibility = "private", description = "", id = "", managed_zone_id = 1, name_servers = [], project = "" },
        { name = "outside", dns_name = "example.com.", visibility = "public", description = "", id = "", managed_zone_id = 2, name_servers = [], project = "" },
      ]
    }
  }

  assert {
    condition     = jsondecode(google_compute_instance.node["bootstrap"].metadata.user-data).ignition.config.replace.source == "https://storage.example.com/bootstrap.ign?a=1&b=2"
    error_message = "The pointer has the signed URL."
  }
  assert {
    condition     = google_compute_instance_group.api["bootstrap"].name == "bootstrap-demo-other" && google_compute_instance_group.api["master-us-central1-a"].name == "demo-other-master-us-central1-a-ig"
    error_message = "A new cluster has new groups."
  }
  assert {
    condition     = google_dns_record_set.etcd[2].rrdatas == tolist([output.node_addresses.m2]) && google_dns_record_set.public_api[0].managed_zone == "outside"
    error_message = "etcd finds its members, and the public zone is found by its domain."
  }
}
