# A service account for each node role, unless its machine pool specifies an existing one, whose
# permissions the module leaves unchanged. Operators have the cluster's credentials.

locals {
  # openshift/installer ca2b0eb131: upi/gcp and pkg/infrastructure/gcp/clusterapi/iam.go.
  project_roles = {
    master = ["compute.instanceAdmin", "compute.networkAdmin", "compute.securityAdmin", "iam.serviceAccountUser", "storage.admin"]
    worker = ["artifactregistry.reader", "compute.viewer", "storage.admin"]
  }

  role_pools = {
    for role, pool in local.pool_of_role : role => var.pools[pool] if local.bootstrapping || role != "bootstrap"
  }
  new_accounts = toset([
    for role, pool in local.role_pools : role if pool.service_account == null || var.retain_service_accounts
  ])
  service_accounts = {
    for role, pool in local.role_pools :
    role => pool.service_account != null ? pool.service_account : google_service_account.node[role].email
  }

  grants = flatten([
    for node, roles in local.project_roles : [for role in roles : { node = node, role = role }]
    if contains(local.new_accounts, node)
  ])
  grants_host_access = local.shared_vpc && contains(local.new_accounts, "master")
}

resource "google_service_account" "node" {
  for_each     = local.new_accounts
  account_id   = "${var.infra_id}-${substr(each.key, 0, 1)}"
  display_name = "${var.infra_id}-${each.key}-node"
}

resource "google_project_iam_member" "node" {
  for_each = { for grant in local.grants : "${grant.node} ${grant.role}" => grant }
  project  = var.project
  role     = "roles/${each.value.role}"
  member   = "serviceAccount:${google_service_account.node[each.value.node].email}"
}

# On a shared VPC the masters look up the network, and put internal load balancers in its subnets.
resource "google_project_iam_member" "view_host_network" {
  count   = local.grants_host_access ? 1 : 0
  project = local.network_project
  role    = "roles/compute.networkViewer"
  member  = "serviceAccount:${google_service_account.node["master"].email}"
}

resource "google_compute_subnetwork_iam_member" "use_host_subnet" {
  for_each   = toset(local.grants_host_access ? [var.network.master_subnet, var.network.worker_subnet] : [])
  project    = local.network_project
  subnetwork = each.key
  role       = "roles/compute.networkUser"
  member     = "serviceAccount:${google_service_account.node["master"].email}"
}
